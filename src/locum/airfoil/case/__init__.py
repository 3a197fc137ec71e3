"""The benchmark `airfoil`."""
