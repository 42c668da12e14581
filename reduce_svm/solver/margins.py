"""Rows' margins, y f(x), with bounds on their errors that are tight wherever that matters."""

import numpy as np
import scipy.sparse as sp

from reduce_svm.arrays import Array, take_rows, value_cost
from reduce_svm.dataset.block import Block
from reduce_svm.dataset.hashing import distinct_rows
from reduce_svm.kernels.bounded import BoundedExpansion, precisions
from reduce_svm.kernels.rounding import U64
from reduce_svm.kernels.space import GRID_FEATURES
from reduce_svm.runtime.jit import no_alloc
from reduce_svm.solver.model import PairwiseModel, pair_table

# These choose only how a row is computed. The bounds hold at any values.
_FINE = 1 / 16  # of tol: an error in float64 that is not worth extended precision
_SCREENING_ERROR = 0.05  # and one in float32 that leaves few rows in doubt: mnist, covtype
_GRID_ERROR = 1.0  # on a grid, a tighter bound would take a second sum of all rows: checkerboard
_WORTH_SCREENING = 2e7  # multiply-adds: tiny, shuttle
_WIDEST_SCREENED = 5000  # stored values a row, beyond which float32's bound settles few rows
_WORTH_A_COPY = 0.05  # the share of the rows, from which leaving them out pays: usps
_MANY_TERMS = 1000  # of a sum, from which looking for copies of rows costs little: cod_rna, a9a


class BoundedMargins:
    """Computes each row in float32, and again more precisely while its error could matter."""

    def __init__(self, model: PairwiseModel, tol: float) -> None:
        self._model, self._tol = model, tol
        self._pairs, self._signs = pair_table(model.n_classes)
        centres, weights, n = model.support.X, model.weights, len(model.support)
        self._merges = n >= _MANY_TERMS and np.float32 in precisions(model.kernel)
        if self._merges and (copies := distinct_rows(centres, model.support.y)):
            merged = sp.csr_array((np.ones(n), (copies.numbers, np.arange(n)))) @ weights
            centres, weights = take_rows(centres, copies.firsts), merged
        groups = self._pairs[: 1 if model.n_classes == 2 else None]
        n_terms = int(np.bincount(model.weights.indices).max(initial=0))
        self._sums = BoundedExpansion(model.kernel, centres, weights, groups, n_terms)

    def __call__(self, block: Block, grows: Array, shrinks: Array) -> tuple[Array, Array]:
        """The margins and their errors. Meeting a target gives a margin of 1.

        `grows` and `shrinks` say which ways each multiplier can move. All have shape (n, k - 1).
        """
        margins, errors = np.zeros(grows.shape), np.full(grows.shape, np.inf)
        doubtful, free = np.ones(len(block), bool), grows & shrinks
        # A free multiplier's row lies on the margin, where float32 settles nothing.
        few = np.count_nonzero(free) < _WORTH_A_COPY * len(block)
        screened = doubtful if few else ~free.any(axis=1)
        for dtype, enough in self._attempts(block, int(screened.sum())):
            screens = dtype is np.float32
            rows = np.flatnonzero(doubtful & screened if screens else doubtful)
            if len(rows):
                part = block if len(rows) == len(block) else block.take(rows)
                known = (margins, errors, grows, shrinks, doubtful, self._tol)
                _keep_better(
                    rows, *self._evaluate(part, dtype, enough), *known, enough * (not screens)
                )
        return margins, errors

    def _attempts(self, block: Block, n_screened: int) -> list[tuple[type, float]]:
        """Precisions in turn, each with the error below which its bound is not worth tightening."""
        model, cost = self._model, value_cost(block.X)
        pays = n_screened * len(model.support) * cost > _WORTH_SCREENING and cost < _WIDEST_SCREENED
        attempts: list[tuple[type, float]] = []
        if np.float32 in precisions(model.kernel) and pays and not model.precise:
            gridded = model.kernel.name == "rbf" and block.X.shape[1] <= GRID_FEATURES
            attempts += [(np.float32, _GRID_ERROR)] * gridded + [(np.float32, _SCREENING_ERROR)]
        return [*attempts, (np.float64, _FINE * self._tol), (np.longdouble, _FINE * self._tol)]

    def _evaluate(self, block: Block, dtype: type, enough: float) -> tuple[Array, Array]:
        X, many = block.X, self._model.n_classes > 2
        group = block.y if many else np.zeros(len(block), np.uint8)
        # Each row of a regression stands twice.
        merges = len(block.target) or (self._merges and X.shape[1] > GRID_FEATURES)
        if copies := merges and distinct_rows(X, group):
            X, group = take_rows(X, copies.firsts), group[copies.firsts]
        sums, errors = self._sums(X, group, dtype, enough)
        if copies:
            sums, errors = sums[copies.numbers], errors[copies.numbers]
        bias = self._model.bias[self._pairs[block.y]] if many else self._model.bias
        if len(block.target):
            # A target was rounded when epsilon was added to it.
            offset = bias - block.target[:, None]
            errors = errors + U64 * (abs(block.target[:, None]) + abs(offset))
            margins = 1 + (sums + offset) * self._signs[block.y]
        else:
            margins = (sums + bias) * self._signs.take(block.y, axis=0)
        # The last additions round numbers near 1, in the rows that can decide the gap.
        return np.ascontiguousarray(margins, float), np.ascontiguousarray(errors + 4 * U64, float)


@no_alloc
def _keep_better(
    rows: Array,
    values: Array,
    bounds: Array,
    margins: Array,
    errors: Array,
    grows: Array,
    shrinks: Array,
    doubtful: Array,
    tol: float,
    fine: float,
) -> None:
    """Keep the tighter values. A row stays `doubtful` while its error could decide the gap."""
    for i, row in enumerate(rows):
        doubtful[row] = False
        for j in range(margins.shape[1]):
            if bounds[i, j] < errors[row, j] and np.isfinite(values[i, j]):
                margins[row, j], errors[row, j] = values[i, j], bounds[i, j]
            lack, error = 1 - margins[row, j], errors[row, j]
            excess = max(lack if grows[row, j] else -np.inf, -lack if shrinks[row, j] else -np.inf)
            doubtful[row] |= error > fine and -error < excess <= tol + error
