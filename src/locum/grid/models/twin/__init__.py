"""A twin of the grid: the power flow's equations are known, and its parameters are fitted to the training rows."""
