"""The centres of a budget model: rows whose kernel functions span the support vectors'."""

import math
from dataclasses import replace

import numpy as np
from scipy.linalg import cho_solve, solve_triangular

from reduce_svm.arrays import Array, Matrix, take_rows
from reduce_svm.dataset.block import Block
from reduce_svm.kernels.kernel import Kernel
from reduce_svm.kernels.primitives import tile
from reduce_svm.kernels.space import Points, Space
from reduce_svm.runtime.threads import check_stop
from reduce_svm.solver.model import PairwiseModel
from reduce_svm.solver.pool import pool_order
from reduce_svm.solver.reduced import Basis, cholesky

_CANDIDATES = 2.5  # for each centre
_SUPPORTING = 1.05  # the y f(x) up to which a row counts as a support vector of a loose solve
_PROPOSALS = 128
# A row this well spanned already would only bring huge coefficients that cancel.
_SPANNED = 1e-6


def projected_model(first: PairwiseModel, rows: Block, count: int, seed: int) -> PairwiseModel:
    """At most `count` centres among the rows that support `first`, and its projection on them."""
    rng, k = np.random.default_rng(seed), first.n_classes
    margins = first.margins(rows).min(axis=1)
    # Support vectors come first, in random order; then the rows nearest to being one.
    rank = np.where(margins < _SUPPORTING, rng.random(len(rows)), margins)
    support = 1 + np.bincount(rows.y[margins < _SUPPORTING], minlength=k)
    quotas = 1 + support * (count - k) // support.sum()
    # A pair uses only its own classes' centres, so among many classes each must span itself.
    groups = [(rows.y == code, quotas[code]) for code in range(k)]
    chosen = []
    for members, quota in groups if k > 2 else [(rows.y >= 0, count)]:
        ranked = np.flatnonzero(members)[np.argsort(rank[members], kind="stable")]
        ranked = ranked[: math.ceil(_CANDIDATES * quota)]
        chosen.append(ranked[spanning_rows(first.kernel, take_rows(rows.X, ranked), quota, rng)])
    centres = rows.take(np.concatenate(chosen))
    centres = centres.take(pool_order(centres))

    basis = Basis(replace(first, support=centres, coef=np.zeros((len(centres), k - 1))))
    values = replace(first, precise=True).decisions(centres.X) - first.bias
    return basis.model_at(
        [
            np.append(cho_solve(cholesky(basis.gram(pair), 1e-8), values[own, pair]), bias)
            for pair, ((own, _), bias) in enumerate(zip(basis.cells, first.bias, strict=True))
        ]
    )


def spanning_rows(kernel: Kernel, X: Matrix, count: int, rng: np.random.Generator) -> Array:
    """At most `count` positions: the pivots of `pivoted_cholesky`."""
    chosen, _ = pivoted_cholesky(Space.suited_to(kernel, X, np.float64).embed(X), count, rng)
    return np.sort(chosen) if len(chosen) else np.arange(1)


def pivoted_cholesky(
    points: Points, count: int, rng: np.random.Generator, spanned: float = _SPANNED
) -> tuple[Array, Array]:
    """At most `count` pivots, and F with F'F near the kernel (Chen, Epperly, Tropp and Webber).

    A pivot is drawn in proportion to the part of its row that is not yet spanned. Pivots are
    proposed in batches and thinned by rejection, so that the work is matrix products.
    """
    n, count = len(points), min(count, len(points))
    left = diagonal(points)
    floor = spanned * left.mean()
    factor, chosen = np.empty((count, n)), np.empty(0, np.intp)
    while len(chosen) < count and (left > floor).any():
        check_stop()
        odds = np.where(left > floor, left, 0)
        proposed = np.array(list(dict.fromkeys(rng.choice(n, _PROPOSALS, p=odds / odds.sum()))))
        known = factor[: len(chosen)]
        rows = tile(points, points, proposed)[:, :n] - known[:, proposed].T @ known
        bars = np.maximum(rng.random(len(proposed)) * left[proposed], floor)
        kept, root = _thin(rows[:, proposed], bars, count - len(chosen))
        new = solve_triangular(root, rows[kept], lower=True)
        factor[len(chosen) : len(chosen) + len(kept)] = new
        chosen = np.append(chosen, proposed[kept])
        left[proposed] = rows[np.arange(len(proposed)), proposed]
        left -= np.einsum("ij,ij->j", new, new)
    return chosen, factor[: len(chosen)]


def diagonal(points: Points) -> Array:
    n = len(points)
    parts = map(points.take, np.array_split(np.arange(n), -(-n // _PROPOSALS)))
    return np.concatenate([tile(part, part).diagonal() for part in parts])


def _thin(square: Array, bars: Array, most: int) -> tuple[list[int], Array]:
    """Accept in turn each row whose unspanned part clears its bar; also their Cholesky factor."""
    kept: list[int] = []
    columns = np.zeros_like(square)
    for i in range(len(square)):
        if len(kept) < most and square[i, i] > bars[i]:
            columns[:, i] = square[i] / np.sqrt(square[i, i])
            square = square - np.outer(columns[:, i], columns[:, i])
            kept.append(i)
    return kept, columns[np.ix_(kept, kept)]
