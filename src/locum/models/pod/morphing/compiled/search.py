"""Find the cell that holds a point, or is nearest to it, in a tree of bounding boxes.

A box is its lowest and its highest corner: six numbers. A branch is its first cell, the cell after its last, and its
first child, which is 0 for a leaf. The second child follows the first.
"""

from numpy import ndarray

from locum._support.compiled import inline, kernel, step

LEAF = 2  # cells
NEWTON_STEPS = 8
INSIDE = 1e-9  # how far below zero a shape function may be at a point within the cell


@kernel
def bound_cells(points: ndarray, corners: ndarray, boxes: ndarray) -> None:
    for cell in range(len(corners)):
        for axis in range(3):
            low = high = points[corners[cell, 0], axis]
            for corner in range(1, corners.shape[1]):
                value = points[corners[cell, corner], axis]
                low, high = min(low, value), max(high, value)
            boxes[cell, axis], boxes[cell, axis + 3] = low, high


@kernel
def build_tree(codes: ndarray, cell_boxes: ndarray, branches: ndarray, boxes: ndarray) -> int:
    """Fill the branches and their boxes, from cells that are sorted by Morton code. Returns how many there are."""
    branches[0, 0], branches[0, 1] = 0, len(codes)
    count, branch = 1, 0
    while branch < count:
        first, stop = branches[branch, 0], branches[branch, 1]
        branches[branch, 2] = 0
        if stop - first > LEAF:
            # Split where the highest bit that differs turns to one.
            low, high, differing = first, stop - 1, codes[first] ^ codes[stop - 1]
            while high - low > 1:
                middle = (low + high) // 2
                if codes[middle] ^ codes[first] < codes[middle] ^ codes[stop - 1]:
                    low = middle
                else:
                    high = middle
            split = high if differing else (first + stop) // 2
            branches[branch, 2] = count
            branches[count, 0], branches[count, 1] = first, split
            branches[count + 1, 0], branches[count + 1, 1] = split, stop
            count += 2
        branch += 1
    for branch in range(count - 1, -1, -1):
        child = branches[branch, 2]
        parts = boxes if child else cell_boxes
        first, stop = (child, child + 2) if child else (branches[branch, 0], branches[branch, 1])
        for axis in range(3):
            least, most = parts[first, axis], parts[first, axis + 3]
            for part in range(first + 1, stop):
                least, most = min(least, parts[part, axis]), max(most, parts[part, axis + 3])
            boxes[branch, axis], boxes[branch, axis + 3] = least, most
    return count


@inline
def _box_gap(boxes: ndarray, box: int, x: float, y: float, z: float) -> float:
    """The squared distance from a point to a box."""
    dx = max(max(boxes[box, 0] - x, x - boxes[box, 3]), 0.0)
    dy = max(max(boxes[box, 1] - y, y - boxes[box, 4]), 0.0)
    dz = max(max(boxes[box, 2] - z, z - boxes[box, 5]), 0.0)
    return dx * dx + dy * dy + dz * dz


@inline
def _polynomial(terms: ndarray, row: int, r: float, s: float, t: float) -> tuple[float, float, float, float]:
    """The value and the three slopes of the polynomial in 1, r, s, t, rs, rt, st and rst that is `terms[row]`."""
    by_r = terms[row, 1] + terms[row, 4] * s + (terms[row, 5] + terms[row, 7] * s) * t
    by_s = terms[row, 2] + terms[row, 4] * r + (terms[row, 6] + terms[row, 7] * r) * t
    by_t = terms[row, 3] + terms[row, 5] * r + (terms[row, 6] + terms[row, 7] * r) * s
    return terms[row, 0] + by_r * r + (terms[row, 2] + terms[row, 6] * t) * s + terms[row, 3] * t, by_r, by_s, by_t


@step
def _project(
    points: ndarray, corners: ndarray, shapes: ndarray, count: int, dimension: int, query: ndarray, work: ndarray
) -> float:
    """Put in `work[3]` the weights of a cell's corners at its point nearest to `query`. Returns the squared distance.

    The cell's own coordinates come from Gauss-Newton steps, and weights below zero are then cut off.
    """
    for axis in range(3):
        for term in range(8):
            work[axis, term] = 0.0
        for corner in range(count):
            offset = points[corners[corner], axis] - query[axis]
            for term in range(8):
                work[axis, term] += shapes[corner, term] * offset
    r = s = t = 0.4
    for steps in range(1 if count == dimension + 1 else NEWTON_STEPS):
        x, xr, xs, xt = _polynomial(work, 0, r, s, t)
        y, yr, ys, yt = _polynomial(work, 1, r, s, t)
        z, zr, zs, zt = _polynomial(work, 2, r, s, t)
        rr, rs, rt = xr * xr + yr * yr + zr * zr, xr * xs + yr * ys + zr * zs, xr * xt + yr * yt + zr * zt
        ss = xs * xs + ys * ys + zs * zs
        tt = xt * xt + yt * yt + zt * zt if dimension > 2 else 1.0
        st = xs * xt + ys * yt + zs * zt
        gr, gs, gt = x * xr + y * yr + z * zr, x * xs + y * ys + z * zs, x * xt + y * yt + z * zt
        a, b, c = ss * tt - st * st, rt * st - rs * tt, rs * st - rt * ss
        determinant = rr * a + rs * b + rt * c
        if not determinant > 0:
            break
        d, e, f = rr * tt - rt * rt, rs * rt - rr * st, rr * ss - rs * rs
        dr, ds, dt = a * gr + b * gs + c * gt, b * gr + d * gs + e * gt, c * gr + e * gs + f * gt
        r, s, t = r - dr / determinant, s - ds / determinant, t - dt / determinant
        if count > dimension + 1:
            r, s, t = min(max(r, -0.2), 1.2), min(max(s, -0.2), 1.2), min(max(t, -0.2), 1.2)
            is_outside = steps > 0 and max(abs(r - 0.5), abs(s - 0.5), abs(t - 0.5)) > 0.69
            if is_outside or abs(dr) + abs(ds) + abs(dt) < 1e-5 * determinant:
                break
    total, is_inside = 0.0, True
    for corner in range(count):
        weight = _polynomial(shapes, corner, r, s, t)[0]
        is_inside &= weight > -INSIDE
        work[3, corner] = max(weight, 0.0)
        total += work[3, corner]
    x = y = z = 0.0
    for corner in range(count):
        weight = work[3, corner] = work[3, corner] / total
        x += weight * (points[corners[corner], 0] - query[0])
        y += weight * (points[corners[corner], 1] - query[1])
        z += weight * (points[corners[corner], 2] - query[2])
    squared = x * x + y * y + z * z
    size = work[0, 1] * work[0, 1] + work[1, 1] * work[1, 1] + work[2, 1] * work[2, 1]
    return 0.0 if is_inside and squared < 1e-14 * size else squared


@inline
def _project_on_line(points: ndarray, start: int, end: int, x: float, y: float, z: float, work: ndarray) -> float:
    """As `_project`, but far quicker: a point is nearly as close to many lines of a boundary."""
    x, y, z = x - points[start, 0], y - points[start, 1], z - points[start, 2]
    u, v, w = points[end, 0] - points[start, 0], points[end, 1] - points[start, 1], points[end, 2] - points[start, 2]
    share = min(max((x * u + y * v + z * w) / (u * u + v * v + w * w + 1e-300), 0.0), 1.0)
    work[3, 0], work[3, 1] = 1 - share, share
    x, y, z = x - share * u, y - share * v, z - share * w
    return x * x + y * y + z * z


@kernel
def find_nearest(
    mesh: tuple, tree: tuple, queries: ndarray, facing: ndarray, found: tuple, work: ndarray, stack: ndarray
) -> None:
    """Fill each query's cell, weights and squared distance. The last must start as the furthest to look.

    If `facing` has rows, only the cells whose normals point the same way as a query's row count.
    """
    points, corners, kinds, normals, shapes, counts, dimension = mesh
    cell_boxes, branches, boxes = tree
    cells, weights, squares = found
    for query in range(len(queries)):
        x, y, z, best = queries[query, 0], queries[query, 1], queries[query, 2], squares[query]
        stack[0], depth = 0, 1
        while depth and best > 0:
            depth -= 1
            branch = stack[depth]
            child = branches[branch, 2]
            if _box_gap(boxes, branch, x, y, z) >= best:  # a nearer cell was found meanwhile
                continue
            if child:
                one, other = _box_gap(boxes, child, x, y, z), _box_gap(boxes, child + 1, x, y, z)
                if max(one, other) < best:
                    stack[depth] = child + (one <= other)
                    depth += 1
                if min(one, other) < best:
                    stack[depth] = child + (one > other)
                    depth += 1
                continue
            for cell in range(branches[branch, 0], branches[branch, 1]):
                if _box_gap(cell_boxes, cell, x, y, z) >= best:
                    continue
                agreement = 0.0
                for axis in range(3 if len(facing) else 0):
                    agreement += facing[query, axis] * normals[cell, axis]
                if agreement < 0:
                    continue
                count = counts[kinds[cell]]
                if dimension == 1:
                    squared = _project_on_line(points, corners[cell, 0], corners[cell, 1], x, y, z, work)
                else:
                    functions = shapes[kinds[cell]]
                    squared = _project(points, corners[cell], functions, count, dimension, queries[query], work)
                if squared < best:
                    best, cells[query] = squared, cell
                    for corner in range(corners.shape[1]):
                        weights[query, corner] = work[3, corner] if corner < count else 0.0
        squares[query] = best
