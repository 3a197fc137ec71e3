"""A neural field, for meshes of any shape."""
