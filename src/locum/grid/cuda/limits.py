"""The shape of a thread block."""

WARP = 32
LARGEST_CREW = 16  # warps; that many fill a multiprocessor's registers at 128 a thread
