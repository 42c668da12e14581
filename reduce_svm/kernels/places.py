"""Sorting rows so that each panel is compact, and distant sources can be skipped."""

import numpy as np

from reduce_svm.arrays import Array
from reduce_svm.runtime.jit import no_alloc

_LEAF = 16
_PROBES = 24


def order_by_place(X: Array) -> Array:
    """The leaves of a k-d tree, in order."""
    order = np.arange(len(X))
    _split(X, order, np.empty((2, X.shape[1])), np.empty((128, 2), np.int64))
    return order


def bounding_boxes(X: Array, lanes: int) -> Array:
    """Each panel's least and greatest value of each feature: shape (panels, 2, d)."""
    boxes = np.empty((-(-len(X) // lanes), 2, X.shape[1]), X.dtype)
    _bound(X, lanes, boxes)
    return boxes


@no_alloc
def _bound(X: Array, lanes: int, boxes: Array) -> None:
    for i in range(len(X)):
        low, high, row, opens = boxes[i // lanes, 0], boxes[i // lanes, 1], X[i], i % lanes == 0
        for k in range(len(row)):
            low[k] = row[k] if opens or row[k] < low[k] else low[k]
            high[k] = row[k] if opens or row[k] > high[k] else high[k]


@no_alloc
def _split(X: Array, order: Array, moments: Array, stack: Array) -> None:
    """Cuts at the mean of the most spread feature, which unlike a median parts a 0/1 column."""
    stack[0, 0], stack[0, 1], depth = 0, len(order), 1
    while depth:
        depth -= 1
        start, stop = stack[depth, 0], stack[depth, 1]
        count = min(stop - start, _PROBES)
        for k in range(X.shape[1]):
            moments[0, k] = moments[1, k] = 0
        for probe in range(count):
            row = X[order[start + probe * (stop - start) // count]]
            for k in range(len(row)):
                moments[0, k] += row[k]
                moments[1, k] += row[k] * row[k]
        feature, widest = 0, 0.0
        for k in range(X.shape[1]):
            spread = count * moments[1, k] - moments[0, k] ** 2
            if spread > widest:
                feature, widest = k, spread
        middle, mean = start, moments[0, feature] / count
        for i in range(start, stop):
            row_number = order[i]
            order[i], order[middle] = order[middle], row_number
            middle += X[row_number, feature] < mean
        if middle in (start, stop):
            middle = (start + stop) // 2
        # The smaller part is split first, so that the stack stays logarithmic.
        small, large = (start, middle), (middle, stop)
        for first, last in (large, small) if 2 * middle < start + stop else (small, large):
            if last - first > _LEAF:
                stack[depth, 0], stack[depth, 1] = first, last
                depth += 1
