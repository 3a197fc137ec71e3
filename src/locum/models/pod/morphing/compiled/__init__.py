"""The loops that numba compiles. They have a folder of their own, since any edit in it compiles them again."""
