"""The model `pod`: morphing onto a common mesh, proper orthogonal decomposition, and Gaussian processes."""
