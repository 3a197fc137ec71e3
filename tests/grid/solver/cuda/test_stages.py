from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from locum.grid.solver.cuda.launch_plan import block_shape
from locum.grid.solver.cuda.stages import NO_PIVOT, staged_pattern


def each_stage(jobs):
    """Its jobs' targets and pivots, and its terms' targets and factors."""
    for first, stop in zip(jobs.stages[:-1], jobs.stages[1:], strict=True):
        target, terms = jobs.target[first:stop], slice(jobs.first_term[first], jobs.first_term[stop])
        assert len(set(target)) == len(target)
        owner = np.repeat(target, np.diff(jobs.first_term[first : stop + 1]))
        yield target, jobs.pivot[first:stop], owner, jobs.left[terms], jobs.right[terms]


def factorised(jobs, factors):
    for target, pivot, owner, left, right in each_stage(jobs):
        is_pivot = pivot == target
        is_divided = (pivot != NO_PIVOT) & ~is_pivot
        assert not np.isin(np.r_[left, right, pivot[is_divided]], target).any()
        np.subtract.at(factors, owner, factors[left] * factors[right])
        factors[target[is_pivot]] **= -1
        factors[target[is_divided]] *= factors[pivot[is_divided]]
    return factors


def solved(jobs, factors, x):
    for target, pivot, owner, left, right in each_stage(jobs):
        assert not np.isin(right, target).any()
        np.subtract.at(x, owner, factors[left] * x[right])
        x[target] *= np.where(pivot == NO_PIVOT, 1, factors[pivot])
    return x


@pytest.mark.parametrize("split_share", [0, 0.2, 1])
def test_the_jobs_solve_a_system_and_none_needs_another_of_its_stage(grids, split_share):
    circuit, rng = grids("case300").solver.circuit, np.random.default_rng(0)
    pattern = staged_pattern(circuit, 1 + (rng.random(len(circuit.kv)) < split_share).astype(np.uint8))
    row = np.repeat(pattern.order, (pattern.stop - pattern.start)[pattern.order])
    entries = rng.uniform(-1, 1, len(row)) + 20 * (row == pattern.column)
    matrix, x = np.eye(2 * len(circuit.kv)), rng.random(2 * len(circuit.kv))
    matrix[row, pattern.column] = entries
    factors = factorised(pattern.factoring, entries)

    assert_allclose(solved(pattern.solving, factors, matrix @ x), x)
    assert_allclose(solved(pattern.solving_transposed, factors, matrix.T @ x), x)


@pytest.mark.parametrize("buses", [1, 14, 9241, 10**6])
@pytest.mark.parametrize("rows", [1, 33, 8192, 10**8])
def test_every_shape_of_block_is_one_that_the_kernel_can_run(rows, buses):
    width, threads = block_shape(SimpleNamespace(processors=132, most_rows=32, most_lanes=1024), rows, buses)
    assert width.bit_count() == threads.bit_count() == 1
    assert width <= min(rows, 32) and threads >= 2 and width * threads <= 1024
