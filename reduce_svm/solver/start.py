"""Feasible multipliers for the dual solver to start from."""

import numpy as np

from reduce_svm.arrays import Array
from reduce_svm.solver.gram import Gram

_GUIDING_ROWS = 256
_DRIFT = 1e-11  # of the multipliers' sum, by which its constraint may be missed


def balanced(start: Array, lower: Array, upper: Array) -> Array:
    """Clip to the bounds, then scale the heavier sign down until the sum is zero."""
    coef = np.clip(start, lower, upper)
    positive, negative = coef[coef > 0].sum(), -coef[coef < 0].sum()
    if abs(positive - negative) > _DRIFT * positive:
        heavier = coef > 0 if positive > negative else coef < 0
        coef[heavier] *= min(positive, negative) / max(positive, negative)
    return coef


def adding_up_to(total: float, gram: Gram, start: Array, upper: Array) -> Array:
    """`start` scaled to `total`. If its bounds forbid that, the most outlying rows get theirs."""
    for factor in (1, total / (start.sum() or 1)):
        coef = np.clip(factor * start, 0, upper)
        if abs(coef.sum() - total) <= _DRIFT * total:
            return coef
    guides = np.flatnonzero(start)
    if not len(guides):
        guides, start = np.arange(0, len(start), 1 + len(start) // _GUIDING_ROWS), upper
    sums = gram.product(gram.device.put(guides), gram.device.put(start[guides]))
    return filled_in_order(np.argsort(gram.device.fetch(sums), kind="stable"), upper, total)


def filled_in_order(order: Array, room: Array, total: float) -> Array:
    """Amounts that add up to `total`, with each row full before the next gets any."""
    amounts, ordered = np.zeros(len(room)), room[order]
    amounts[order] = np.clip(total - (np.cumsum(ordered) - ordered), 0, ordered)
    return amounts
