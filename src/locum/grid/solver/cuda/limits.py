"""The shape of a thread block."""

WARP = 32
MOST_LANES = 1024  # of all threads; they fill a multiprocessor at 64 registers each, which is faster than half at 128
