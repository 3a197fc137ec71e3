"""A Fourier neural operator, for regular grids."""
