"""Linear models of a grid: the DC approximation B θ = P, and its like for the magnitudes, which starts continuation."""

from numpy import ndarray

from locum._support.compiled import inline, step
from locum.grid.solver.simd.arithmetic import Value, add, exp, log, rotation
from locum.grid.solver.simd.lanes import like, load, store, where
from locum.grid.solver.simd.threads import barrier, sum_over_threads, thread_range
from locum.grid.solver.sparse.elimination import eliminator, finish_factors, substitute
from locum.grid.solver.sparse.pattern import Matrix, Pattern
from locum.grid.solver.steps.block import Linear, Nodes, Patches, Start
from locum.grid.solver.steps.patches import patched


@inline
def _susceptance(row: tuple, slot: int, is_diagonal: bool) -> Value:
    matrix, patches, pattern, first = row
    return patched(matrix, patches, pattern, first, slot).real


_eliminate = eliminator(_susceptance)


@step
def solve_dc(
    matrix: Matrix,
    shunt_p: ndarray,
    patches: Patches,
    pattern: Pattern,
    held: ndarray,
    nodes: Nodes,
    linear: Linear,
    loading: float,
) -> Value:
    """Set each node's angle and power, for `loading` times its target and shunt. Slacks keep the angles `held`.

    Returns the error.
    """
    for position in thread_range(pattern.size[0]):
        node = load(pattern.order, position)
        store(nodes.angle, node, where(load(nodes.free_p, node) > 0.0, 0.0, load(held, node)))
    barrier()
    return _solve(matrix, shunt_p, patches, pattern, nodes, nodes.angle, nodes.free_p, linear, loading)


@step
def follow_taps(
    matrix: Matrix, shunt_p: ndarray, patches: Patches, pattern: Pattern, nodes: Nodes, linear: Linear, sizes: ndarray
) -> None:
    """Store in `sizes` the magnitudes that the set-points and taps give by themselves.

    From a flat start, a stiff branch beside a generator would carry a current that Newton's method never recovers from.
    """
    for position in thread_range(pattern.size[0]):
        node = load(pattern.order, position)
        store(sizes, node, log(load(nodes.magnitude, node)))
    barrier()
    _solve(matrix, shunt_p, patches, pattern, nodes, sizes, nodes.free_q, linear, 0.0)
    for position in thread_range(pattern.size[0]):
        node = load(pattern.order, position)
        store(sizes, node, where(load(nodes.free_q, node) > 0.0, exp(load(sizes, node)), load(nodes.magnitude, node)))
    barrier()


@step
def start_from_dc(start: Start, pattern: Pattern, nodes: Nodes, sizes: ndarray) -> None:
    """Voltages of these `sizes`, at the DC angles."""
    for position in thread_range(pattern.size[0]):
        node = load(pattern.order, position)
        turn = rotation(load(nodes.angle, node) / 2048.0)
        for _ in range(10):
            turn *= turn
        phase = where(load(nodes.free_p, node) > 0.0, turn, load(start.phase, node))
        store(nodes.voltage, node, load(sizes, node) * phase)
    barrier()


@step
def _solve(
    matrix: Matrix,
    shunt_p: ndarray,
    patches: Patches,
    pattern: Pattern,
    nodes: Nodes,
    unknown: ndarray,
    is_free: ndarray,
    linear: Linear,
    loading: float,
) -> Value:
    """Move the free entries of `unknown` to the solution. Returns the error."""
    _balance(matrix, shunt_p, patches, pattern, nodes, unknown, is_free, linear.x, loading)
    for position in thread_range(pattern.size[0]):
        node = load(pattern.order, position)
        row, free = (matrix, patches, pattern, load(patches.first, node)), load(is_free, node)
        _eliminate(pattern, linear.factors, node, row, free, free)
    finish_factors(pattern, linear.factors, is_free, is_free)
    substitute(pattern, linear.factors, linear.x)
    for position in thread_range(pattern.size[0]):
        node = load(pattern.order, position)
        add(unknown, node, load(linear.x, node))
    barrier()
    return _balance(matrix, shunt_p, patches, pattern, nodes, unknown, is_free, linear.x, loading)


@step
def _balance(
    matrix: Matrix,
    shunt_p: ndarray,
    patches: Patches,
    pattern: Pattern,
    nodes: Nodes,
    unknown: ndarray,
    is_free: ndarray,
    mismatch: ndarray,
    loading: float,
) -> Value:
    error = like(mismatch, 0.0)
    for position in thread_range(pattern.size[0]):
        node = load(pattern.order, position)
        power = like(mismatch, loading * load(shunt_p, node))
        for entry in range(matrix.start[node], matrix.start[node + 1]):
            shared = load(matrix.value, entry)
            power += shared.real * load(unknown, load(matrix.column, entry)) + shared.imag
        patch = patches.first[node]
        while patch >= 0:
            own = load(patches.value, patch)
            power += own.real * load(unknown, load(patches.column, patch)) + own.imag
            patch = load(patches.following, patch)
        target = load(nodes.target, node) * loading
        missing = (target.real + 0.0 * (target.imag + load(nodes.magnitude, node)) - power) * load(is_free, node)
        store(nodes.power, node, power)
        store(mismatch, node, missing)
        error += missing * missing
    return sum_over_threads(error)
