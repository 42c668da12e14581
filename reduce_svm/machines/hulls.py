"""The nearest points of two classes' reduced convex hulls (Bennett and Bredensteiner, 2000).

    minimise  1/2 c'Kc   subject to  0 <= y c <= weight  and, in each class,  sum(y c) = nu W / 2,

where W is the total weight. Divided by its margin, the solution is the SVM at C = 1 / margin. So
it is kept in that scale, where the solver's tolerances hold, and C follows the margin.
"""

from dataclasses import dataclass, replace

import numpy as np

from reduce_svm.arrays import Array
from reduce_svm.dataset.block import Block
from reduce_svm.dataset.hashing import random_keys
from reduce_svm.kernels.kernel import Kernel
from reduce_svm.sampling.survey import lowest_per_class
from reduce_svm.solver.dual import ACCEPTED
from reduce_svm.solver.gram import Gram
from reduce_svm.solver.nu import margin_excess
from reduce_svm.solver.pairs import solve_pool
from reduce_svm.solver.pool import Pool, Problem
from reduce_svm.solver.start import filled_in_order
from reduce_svm.solver.steps import HostSteps, Variables

_FIRST_ROWS, _GROWTH = 2000, 4
_LOOSE_TOL = 0.05
_BAND, _ROOM = 2.0, 1.25  # a level solves the rows within this y f(x), and this many times nu's
# The hulls as good as meet if no margin shows at this multiple of the first C, or after a solve
# of this many steps a row: the next would take over ten times as many.
_LARGEST_C, _MOST_STEPS, _FEWEST_ROWS = 1e10, 150, 1000


@dataclass(frozen=True)
class NearestPoints:
    """A two-class pool, solved as `problem`. If the hulls `meet`, its margin is none, and it may
    hold only some of the rows.
    """

    problem: Problem
    pool: Pool
    meet: bool = False


def nearest_points(
    kernel: Kernel, rows: Block, nu: float, tol: float, cache_bytes: float
) -> NearestPoints:
    """Solve two classes' rows, sorted by class and number, via samples that grow fourfold."""
    keys, counts = random_keys(0, rows.rows), np.bincount(rows.y)
    first_C = 1 / max(Gram.of(kernel, rows.X).ceiling * rows.weight.mean(), 1e-200)
    limits = (_LARGEST_C * first_C, cache_bytes)
    shares, last = [1.0], None
    while shares[-1] * len(rows) > 1.5 * _FIRST_ROWS:
        shares.append(shares[-1] / _GROWTH)
    for share in reversed(shares):
        chosen = lowest_per_class(keys, rows.y, np.ceil(share * counts).astype(np.intp))
        sample = rows.take(np.flatnonzero(chosen))
        # Each class of a sample stands for the whole one's weight, so that nu stays feasible.
        factors = np.bincount(rows.y, rows.weight) / np.bincount(sample.y, sample.weight)
        sample = replace(sample, weight=sample.weight * factors[sample.y])
        if last is None or last.meet:
            problem = Problem(kernel, first_C, tol, 2, "nu")
            pool = _started(problem, sample, nu, keys[chosen], np.inf)
        else:
            problem, margins = last.problem, last.pool.model(last.problem).margins(sample)[:, 0]
            pool = _started(problem, sample, nu, margins, _BAND)
        if share == 1 and len(pool) == len(rows):
            return _solved(NearestPoints(problem, pool), min(tol, _LOOSE_TOL), *limits)
        last = _solved(NearestPoints(problem, pool), _LOOSE_TOL, *limits)
        if last.meet and share >= min(1, _GROWTH * shares[-1]):
            return last  # more rows only widen the hulls, though the first sample may mislead
    assert last is not None
    left_out = rows.take(np.flatnonzero(~np.isin(rows.rows, last.pool.block.rows)))
    whole = last.pool.with_rows(left_out, np.ones((len(left_out), 1), bool))
    return _solved(replace(last, pool=whole), min(tol, _LOOSE_TOL), *limits)


def _started(problem: Problem, rows: Block, nu: float, rank: Array, band: float) -> Pool:
    """The rows of rank up to `band`, with each class's lowest at their bounds."""
    bounds, alpha, kept = problem.C * rows.weight, np.zeros(len(rows)), rank <= band
    for code in (0, 1):
        own = np.flatnonzero(rows.y == code)
        order, total = own[np.argsort(rank[own], kind="stable")], nu * bounds.sum() / 2
        alpha += filled_in_order(order, bounds, total)
        kept |= filled_in_order(order, bounds, _ROOM * total) > 0
    return replace(Pool.of(rows.take(np.flatnonzero(kept)), 2), alpha=alpha[kept, None])


def _solved(state: NearestPoints, tol: float, most_C: float, cache_bytes: float) -> NearestPoints:
    """Solve and rescale in turn, until the gap is within `tol` of a margin of 1."""
    problem, pool, gap = state.problem, state.pool, _LOOSE_TOL
    sign = 1.0 - 2 * pool.block.y
    while True:
        before = pool.pairs["steps"][0]
        pool = solve_pool(problem, pool.with_pending(True), gap, cache_bytes=cache_bytes)
        bounds = sign * problem.C * pool.block.weight
        coef, residual = sign * pool.alpha[:, 0], pool.residual[:, 0]
        variables = Variables(coef, residual, np.minimum(bounds, 0), np.maximum(bounds, 0))
        margin = 1 + margin_excess(HostSteps(), variables)
        reached = pool.pairs["top"][0] - pool.pairs["bottom"][0]
        # A margin within the gap says only that C must grow.
        steps = pool.pairs["steps"][0] - before
        hopeless = margin < gap and steps > _MOST_STEPS * max(len(pool), _FEWEST_ROWS)
        factor = 1.0 if hopeless else min(1 / max(margin, gap), most_C / problem.C)
        meet = factor <= 1 and margin * factor < 0.999
        problem, pool = _rescaled(problem, pool, sign, factor)
        if (
            meet
            or pool.pairs["stalled"][0]
            or (margin * factor > 0.999 and reached <= ACCEPTED * tol * margin)
        ):
            return NearestPoints(problem, pool, meet)
        gap = tol if 0.5 < factor < 2 else _LOOSE_TOL


def _rescaled(problem: Problem, pool: Pool, sign: Array, factor: float) -> tuple[Problem, Pool]:
    C, weight, pairs = factor * problem.C, pool.block.weight[:, None], pool.pairs.copy()
    bounded = pool.alpha == problem.C * weight
    alpha = np.where(bounded, C * weight, np.minimum(factor * pool.alpha, C * weight))
    residual = sign[:, None] - factor * (sign[:, None] - pool.residual)
    for name in ("bias", "top", "bottom", "rounding"):
        pairs[name] *= factor
    return replace(problem, C=C), replace(pool, alpha=alpha, residual=residual, pairs=pairs)
