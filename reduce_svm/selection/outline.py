"""The compiled geometry of convex-concave hulls in the plane."""

import numpy as np

from reduce_svm.arrays import Array
from reduce_svm.runtime.jit import jit, no_alloc


@jit
def mark_outlines(x: Array, y: Array, ends: Array, n_neighbors: int, kept: Array) -> None:
    """Mark the outline of each run of distinct points, which is sorted by x and then y."""
    hull, start = np.empty(2 * len(x), np.int64), 0
    nearest, distances = np.empty(min(n_neighbors, len(x)), np.int64), np.empty(len(x))
    for stop in ends:
        xs, ys, marks = x[start:stop], y[start:stop], kept[start:stop]
        corners = _convex_hull(xs, ys, hull)
        if corners < 3 or len(xs) <= 3:
            for point in range(len(xs)):
                marks[point] = True
        else:
            for edge in range(corners):
                _walk(xs, ys, hull[edge], hull[edge + 1], nearest, distances, marks)
        start = stop


@no_alloc
def _convex_hull(x: Array, y: Array, hull: Array) -> int:
    """Andrew's monotone chain. Writes the corners anticlockwise, then the first again."""
    n, size, floor = len(x), 0, 2
    for step in range(2 * n - 1):
        point = step if step < n else 2 * n - 2 - step
        floor = size + 1 if step == n else floor
        while size >= floor:
            a, b = hull[size - 2], hull[size - 1]
            if (x[b] - x[a]) * (y[point] - y[a]) > (y[b] - y[a]) * (x[point] - x[a]):
                break
            size -= 1
        hull[size] = point
        size += 1
    return size - 1


@no_alloc
def _walk(
    x: Array, y: Array, a: int, b: int, nearest: Array, distances: Array, marks: Array
) -> None:
    """From corner a to corner b, always to the most outward of the nearest points ahead."""
    ex, ey, here = x[b] - x[a], y[b] - y[a], a
    marks[a] = True
    while here != b:
        count = 0
        for point in range(len(x)):
            dx, dy = x[point] - x[here], y[point] - y[here]
            ahead = dx * ex + dy * ey > 0 and (x[b] - x[point]) * ex + (y[b] - y[point]) * ey > 0
            distance = dx * dx + dy * dy
            if (ahead or point == b) and (count < len(nearest) or distance < distances[count - 1]):
                count = min(count + 1, len(nearest))
                at = count - 1
                while at and distances[at - 1] > distance:
                    nearest[at], distances[at] = nearest[at - 1], distances[at - 1]
                    at -= 1
                nearest[at], distances[at] = point, distance
        best, lowest = b, np.inf
        for point in nearest[:count]:
            dx, dy = x[point] - x[here], y[point] - y[here]
            inward = np.arctan2(dy * ex - dx * ey, dx * ex + dy * ey)
            if inward < lowest:
                best, lowest = point, inward
        marks[best], here = True, best
