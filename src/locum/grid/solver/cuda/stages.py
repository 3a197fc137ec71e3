"""One pattern for a whole batch, with its arithmetic cut into short jobs that many threads can do at once."""

from typing import NamedTuple

import numpy as np
from numpy import ndarray

from locum.grid.solver.circuit import Circuit
from locum.grid.solver.sparse.pattern import Matrix, pattern_of
from locum.grid.solver.units import index

FACTORING_TERMS, SOLVING_TERMS = 8, 4  # in a job; more only where they cannot be taken earlier
NO_PIVOT = -1


class Jobs(NamedTuple):
    """A job subtracts some products from its target, and may then apply a pivot. It needs no other job of its stage."""

    stages: ndarray  # where each begins among the jobs
    target: ndarray  # per job
    pivot: ndarray  # a slot, or NO_PIVOT
    first_term: ndarray  # where its range begins in the next two
    left: ndarray  # per product, a slot
    right: ndarray  # and another slot, or a node


class StagedPattern(NamedTuple):
    """A `Pattern` whose updates are jobs."""

    order: ndarray
    size: ndarray
    start: ndarray
    diagonal: ndarray
    stop: ndarray
    column: ndarray
    source: ndarray
    factoring: Jobs  # its targets are slots
    solving: Jobs  # and these have nodes
    solving_transposed: Jobs


class _Results(NamedTuple):
    target: ndarray
    due: ndarray  # the stage that finishes it
    pivot: ndarray


class _Terms(NamedTuple):
    result: ndarray
    ready: ndarray  # the first stage in which both of its factors are known
    left: ndarray
    right: ndarray


def staged_pattern(circuit: Circuit, busbars: ndarray) -> StagedPattern:
    """A node needs only those below it in the elimination tree, so the stages follow the levels of that tree."""
    pattern, heights, most = (
        pattern_of(circuit.filled, circuit.ac, busbars),
        _heights(circuit.filled),
        int(busbars.max()),
    )
    nodes = pattern.order[: pattern.size[0]]
    level = np.concatenate([most * heights + k for k in range(most)])  # a busbar follows the one before it
    row = np.repeat(nodes, pattern.stop[nodes] - pattern.start[nodes])
    slot, column, diagonal = np.arange(len(row)), pattern.column[: len(row)], pattern.diagonal[row].astype(int)

    # An entry is due at the level of its row or column, whichever is lower; right of the pivot, it waits for that.
    due = 2 * np.minimum(level[row], level[column]) + (slot > diagonal)
    updated = np.repeat(slot, np.diff(pattern.first_update[: len(row) + 1]))
    left, above = pattern.left[: len(updated)], pattern.above[: len(updated)]
    entries = _Results(slot, due, np.where(slot >= diagonal, diagonal, NO_PIVOT))
    factoring = _jobs(entries, _Terms(updated, due[above] + 1, left, above), FACTORING_TERMS)

    pivot = np.full(len(level), NO_PIVOT)
    pivot[row] = diagonal
    none, apart = np.full(len(level), NO_PIVOT), slot[slot != diagonal]
    solving = _up_and_down(level, row[apart], column[apart], apart, np.append(pivot, none))
    transposed = _up_and_down(level, column[apart], row[apart], apart, np.append(none, pivot))
    shape = nodes, pattern.size, pattern.start, pattern.diagonal, pattern.stop, column, pattern.source[: len(row)]
    return StagedPattern(*shape, factoring, solving, transposed)


def _up_and_down(level: ndarray, row: ndarray, column: ndarray, slot: ndarray, pivot: ndarray) -> Jobs:
    """Substitution. Each node has two results, and two of `pivot`: on the way to the tree's root, and back."""
    due = np.append(level, 2 * level.max() + 1 - level)
    way = np.where(level[column] > level[row], len(level), 0)
    results = _Results(np.tile(np.arange(len(level)), 2), due, pivot)
    return _jobs(results, _Terms(way + row, due[way + column] + 1, slot, column), SOLVING_TERMS)


def _jobs(results: _Results, terms: _Terms, terms_a_job: int) -> Jobs:
    """Near the root a result has a hundred terms, and a stage has few results. So all but a result's latest terms go to
    the stages before its own, where other threads would be idle.
    """
    latest_first = np.argsort(terms.result * (results.due.max() + 2) - terms.ready, kind="stable")
    result, ready, left, right = (values[latest_first] for values in terms)
    later_terms = np.arange(len(result)) - np.searchsorted(result, result)
    stage = np.maximum(ready, results.due[result] - later_terms // terms_a_job)

    pivoted, count = np.flatnonzero(results.pivot != NO_PIVOT), len(results.due)
    keys, job = np.unique(
        np.append(stage * count + result, results.due[pivoted] * count + pivoted), return_inverse=True
    )
    job = job[: len(result)]
    sizes = np.bincount(job, minlength=len(keys))
    order = np.lexsort((-sizes, keys // count))  # the threads of a warp wait least for jobs of the same size
    job_stage, job_result = np.divmod(keys[order], count)
    by_job = np.argsort(np.argsort(order)[job], kind="stable")
    return Jobs(
        stages=index(np.append(np.unique(job_stage, return_index=True)[1], len(keys))),
        target=index(results.target[job_result]),
        pivot=np.where(job_stage == results.due[job_result], results.pivot[job_result], NO_PIVOT).astype(np.int32),
        first_term=index(np.append(0, np.cumsum(sizes[order]))),
        left=index(left[by_job]),
        right=index(right[by_job]),
    )


def _heights(filled: Matrix) -> ndarray:
    height = np.zeros(len(filled.start) - 1, np.int64)
    for bus, columns in enumerate(np.split(filled.column, filled.start[1:-1])):
        height[bus] = 1 + height[columns[columns < bus]].max(initial=-1)
    return height
