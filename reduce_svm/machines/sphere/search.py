"""One pair of classes: search for violators, move the centre, tighten eps, and check."""

import math
from dataclasses import dataclass

import numpy as np

from reduce_svm.arrays import Array
from reduce_svm.machines.sphere.core import Core
from reduce_svm.machines.sphere.matrix import SphereGram
from reduce_svm.machines.sphere.movers import mover_for
from reduce_svm.solver.progress import ProgressReporter

_FIRST_EPS = 0.1
_FIRST_ROWS = 256  # of each class
_BAND = 0.2  # rows this near to violating are held too, which spares most later searches
_FALL = 8  # of W, after which the margins are computed afresh
_BORDER = 0.02  # margins this near to the support vectors' are computed again in float64


@dataclass(frozen=True)
class Method:
    """The estimator's parameters; `name` is its `method`."""

    name: str
    stopping: str
    tol: float
    n_probes: int
    full_check: bool


class Enclosure:
    """Encloses the rows of `gram`. Each class's rows are drawn in the order of their `keys`.

    Attributes
    ----------
    rounding : float
        The error of float32 in the final margins, or infinity if it was not enough.
    stalled : bool
    """

    def __init__(
        self, gram: SphereGram, keys: Array, method: Method, progress: ProgressReporter
    ) -> None:
        self._gram, self._method, self._progress = gram, method, progress
        order = np.argsort(keys)
        self._queues = [order[gram.sign[order] == sign] for sign in (1, -1)]
        self._drawn = 0
        self.rounding, self.stalled = 0.0, False

        rows = self._draw(min(method.n_probes, _FIRST_ROWS))
        first, coef = np.argmin(gram.ridge[rows]), np.zeros(len(rows))
        coef[first] = 1
        part = gram.take(rows)
        self.core = Core(rows, part, coef, part.times(coef))
        self._mover = mover_for(method.name, method.stopping, self.core.margin[first])
        self.core.rescale()
        self._fresh_W = self.core.W

    def run(self) -> None:
        tol = self._method.tol
        n_looser = max(0, math.ceil(math.log10(_FIRST_EPS / tol) - 0.3))
        for eps in np.geomspace(_FIRST_EPS, tol, n_looser, endpoint=False):
            self._settle(eps)
            while not self.stalled and self._probe(eps):
                self._settle(eps)
        search = self._scan if self._method.full_check else self._probe
        while not self.stalled and (search(tol) or self._violated(tol) or self._misled(tol)):
            self._settle(tol)

    def _violated(self, eps: float) -> bool:
        return not self._mover.shortfall(self.core, eps).max() <= 0

    def _settle(self, eps: float) -> None:
        while not self.stalled and self._violated(eps):
            sound = self._mover.move(self.core, eps, self._progress)
            if sound and self._fresh_W > _FALL * self.core.W:
                sound = self._refresh()
            if not sound:
                self._go_to_float64()

    def _refresh(self) -> bool:
        """Margins are g / W, so the rounding of earlier moves grows as W falls."""
        core = self.core
        core.margin = core.gram.times(core.coef)
        sound, self._fresh_W = core.rescale(), core.W
        return sound

    def _go_to_float64(self) -> None:
        self.stalled = not self._gram.in_float32
        if not self.stalled:
            self._gram, self.rounding = self._gram.to_float64(), math.inf
            self.core.gram = self._gram.take(self.core.rows)
            self.stalled = not self._refresh()

    def _draw(self, count: int) -> Array:
        """The next rows of each class, so that a small class is searched as closely as a large."""
        turns = self._drawn + np.arange(count)
        self._drawn += count
        drawn = [queue.take(turns[: len(queue)], mode="wrap") for queue in self._queues]
        return np.sort(np.concatenate(drawn))

    def _probe(self, eps: float) -> bool:
        """The probabilistic search: whether `n_probes` rows of each class hold a violator.

        If they do, it draws on, in batches that double, while violators stay about that common and
        until it has enough to repay a move.
        """
        count, seen = self._method.n_probes, np.zeros(len(self._gram), bool)
        seen[self.core.rows] = True
        found: list[Array] = []
        margins, wanted = [], max(count, 2 * len(self.core.rows))
        while True:
            rows = self._draw(count)
            rows = rows[~seen[rows]]
            seen[rows] = True
            near, margin, violators = self._look_at(rows, eps)
            if not (violators or found):
                return False
            found.append(near)
            margins.append(margin)
            wanted -= len(near)
            if wanted <= 0 or violators * self._method.n_probes < count:
                self._admit(np.concatenate(found), np.concatenate(margins), eps)
                return True
            count *= 2

    def _scan(self, eps: float) -> bool:
        """The full check: whether any row outside the core is a violator."""
        outside = np.delete(np.arange(len(self._gram)), self.core.rows)
        near, margin, violators = self._look_at(outside, eps)
        self._admit(near, margin, eps)
        return violators > 0

    def _look_at(self, rows: Array, eps: float) -> tuple[Array, Array, int]:
        """Of rows outside the core: those that are near, their margins, and how many violate."""
        if not len(rows):
            return rows, np.empty(0), 0
        core, support = self.core, np.flatnonzero(self.core.coef)
        margin = self._gram.product(core.rows[support], core.coef[support], rows)
        shortfall = self._mover.threshold(eps, core.W, 2 + self._gram.ridge[rows]) - margin
        near = shortfall > -_BAND
        return rows[near], margin[near], int(np.count_nonzero(shortfall > 0))

    def _admit(self, rows: Array, margin: Array, eps: float) -> None:
        if not len(rows):
            return
        core = self.core
        stays = (core.coef > 0) | (self._mover.shortfall(core, eps) > -_BAND)
        stays |= self._mover.keeps_rows
        held, new = (core.rows, core.coef, core.margin), (rows, np.zeros(len(rows)), margin)
        rows, coef, margin = (np.append(a[stays], b) for a, b in zip(held, new, strict=True))
        order = np.argsort(rows)
        self.core = Core(rows[order], self._gram.take(rows[order]), coef[order], margin[order])

    def _misled(self, eps: float) -> bool:
        """Compute the deciding margins from scratch in float64, and say whether work is left."""
        core = self.core
        close = np.flatnonzero((core.coef > 0) | (core.margin < 1 + _BORDER))
        margin = core.gram.take(close).to_float64().times(core.coef[close])
        error = float(np.abs(margin - core.margin[close]).max())
        core.margin[close], self.rounding = margin, max(self.rounding, error)
        if core.rescale() and error < _BORDER / 4 and not self._violated(eps):
            return False
        self._go_to_float64()
        return True
