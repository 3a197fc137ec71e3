"""An inflated 3-D tyre pressed on flat ground, solved by CalculiX. Units are mm, N and MPa."""
