"""What `sparse/elimination.py` means on a GPU: the threads share out the jobs of `stages.py`, stage by stage."""

from numpy import ndarray

from locum.grid.solver.cuda.stages import NO_PIVOT, Jobs, StagedPattern
from locum.grid.solver.simd.arithmetic import Value
from locum.grid.solver.simd.lanes import load, store
from locum.grid.solver.simd.threads import barrier, thread_range
from locum.grid.solver.sparse.entries import apply, apply_transposed, invert, minus_product, product, read, write

__all__ = ["IN_STAGES", "finish_factors", "substitute", "substitute_transposed"]

IN_STAGES = True


def finish_factors(pattern: StagedPattern, factors: ndarray, free_p: ndarray, free_q: ndarray) -> None:
    """Turn a matrix into its factors."""
    jobs = pattern.factoring
    barrier()
    for stage in range(len(jobs.stages) - 1):
        first = load(jobs.stages, stage)
        for k in thread_range(load(jobs.stages, stage + 1) - first):
            slot, pivot = load(jobs.target, first + k), load(jobs.pivot, first + k)
            entry = read(factors, slot)
            for term in range(load(jobs.first_term, first + k), load(jobs.first_term, first + k + 1)):
                entry = minus_product(
                    read(factors, load(jobs.left, term)), read(factors, load(jobs.right, term)), entry
                )
            if pivot == slot:
                node = load(pattern.column, slot)
                entry = invert(entry, load(free_p, node), load(free_q, node))
            elif pivot != NO_PIVOT:
                entry = product(read(factors, pivot), entry)
            write(factors, slot, entry)
        barrier()


def substitute(pattern: StagedPattern, factors: ndarray, x: ndarray) -> None:
    _substitute(pattern.solving, factors, x, False)


def substitute_transposed(pattern: StagedPattern, factors: ndarray, x: ndarray) -> None:
    _substitute(pattern.solving_transposed, factors, x, True)


def _substitute(jobs: Jobs, factors: ndarray, x: ndarray, is_transposed: bool) -> None:
    for stage in range(len(jobs.stages) - 1):
        first = load(jobs.stages, stage)
        for k in thread_range(load(jobs.stages, stage + 1) - first):
            node, pivot = load(jobs.target, first + k), load(jobs.pivot, first + k)
            total = load(x, node)
            for term in range(load(jobs.first_term, first + k), load(jobs.first_term, first + k + 1)):
                total -= _applied(factors, load(jobs.left, term), load(x, load(jobs.right, term)), is_transposed)
            store(x, node, total if pivot == NO_PIVOT else _applied(factors, pivot, total, is_transposed))
        barrier()


def _applied(factors: ndarray, slot: int, value: Value, is_transposed: bool) -> Value:
    entry = read(factors, slot)
    return apply_transposed(entry, value) if is_transposed else apply(entry, value)
