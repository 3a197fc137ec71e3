"""Models that stand in for the tyre solvers."""
