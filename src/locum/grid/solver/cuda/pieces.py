"""Take a batch from the host through a GPU in pieces. Each has a stream, so that copies overlap the solving."""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from numpy import ndarray

from locum._support.cores import available_cores
from locum.grid.flow import Flow
from locum.grid.inputs import some_rows
from locum.grid.solver.cuda.gpu import STREAMS, Gpu, copy_on_host
from locum.grid.solver.cuda.marshal import Tables

SMALLEST_PIECE_BYTES, LARGEST_PIECE_BYTES = 2**25, 2**27  # of inputs and outputs
PIECES_IN_MEMORY = 4 * STREAMS  # so that those in flight take a quarter of what is free


class Piece(NamedTuple):
    tables: Tables
    first: int  # the number of its first row, for messages
    rows: int
    sharers: int  # how many pieces are on the GPU at once


def solve_in_pieces(
    solve: Callable[[Piece], Flow], gpu: Gpu, tables: Tables, chosen: ndarray | None, flow: Flow, threads: int | None
) -> None:
    """Fill the `chosen` rows of `flow`, or all."""
    rows, wholes = len(flow.status if chosen is None else chosen), (flow.status, flow.detail, *flow.values())
    total_bytes = rows * sum(values[:1].nbytes for values in (*wholes, *tables.values()))
    largest = min(LARGEST_PIECE_BYTES, gpu.free_bytes(enough=PIECES_IN_MEMORY * LARGEST_PIECE_BYTES) / PIECES_IN_MEMORY)
    pieces = max(total_bytes / largest, min(total_bytes / SMALLEST_PIECE_BYTES, STREAMS), 1)
    size = gpu.most_rows * max(1, math.ceil(rows / round(pieces) / gpu.most_rows))
    firsts = range(0, rows, size)

    def round_trip(first: int) -> None:
        span = slice(first, first + size) if chosen is None else chosen[first : first + size]
        with gpu.own_stream():
            part = solve(Piece(some_rows(tables, span), first, min(size, rows - first), min(STREAMS, len(firsts))))
            results = [gpu.download(tensor) for tensor in (part.status, part.detail, *part.values())]
            gpu.finish()
        for whole, result in zip(wholes, results, strict=True):
            if chosen is None:
                copy_on_host(whole[span], result)
            else:
                whole[span] = result

    with ThreadPoolExecutor(min(STREAMS, threads or max(2, available_cores()))) as pool:
        list(pool.map(round_trip, firsts))
