"""Steady, turbulent flow around a NACA four-digit airfoil of 1 m chord, meshed by Gmsh and solved by OpenFOAM."""
