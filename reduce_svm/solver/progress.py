"""Progress events from a long solve."""

import time

import numpy as np

from reduce_svm.arrays import Array
from reduce_svm.events import SolveProgress, emitter

_INTERVAL_SECONDS = 0.25


class ProgressReporter:
    """Emits a pool's progress a few times a second. Between reports, a round only reads the clock.

    `alpha` and `pairs` are the pool's, which the solve fills in as each pair ends.
    """

    def __init__(self, tol: float, alpha: Array, pairs: Array) -> None:
        self._tol, self._alpha, self._pairs, self._emit = tol, alpha, pairs, emitter()
        self.due = time.monotonic() + _INTERVAL_SECONDS

    def report(self, gap: float, n_support: int) -> None:
        """Takes one pair's gap and support vectors, once the clock has passed `due`."""
        self.due = time.monotonic() + _INTERVAL_SECONDS
        n_pairs = len(self._pairs)
        if n_pairs > 1:  # pairs share their rows, so their counts do not add up
            n_support = max(n_support, int(self._alpha.any(axis=1).sum()))
        done = n_pairs - int(np.count_nonzero(self._pairs["pending"]))
        self._emit(SolveProgress(float(gap), float(self._tol), int(n_support), done, n_pairs))
