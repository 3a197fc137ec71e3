"""grid2op environments: the grid, and its chronics."""
