"""The power flow on an NVIDIA card: the steps of `grid/solver`, compiled again with a warp for the lanes."""
