"""Solving a pool: one dual problem for each pair of classes."""

import math
import time
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from reduce_svm.arrays import Array
from reduce_svm.dataset.hashing import Copies, distinct_hashes
from reduce_svm.kernels.places import order_by_place
from reduce_svm.runtime.jit import no_alloc
from reduce_svm.runtime.threads import allowed_threads, thread_map
from reduce_svm.solver import strategies
from reduce_svm.solver.dual import Solution, patience_for, solve
from reduce_svm.solver.gram import Gram
from reduce_svm.solver.limits import Limits
from reduce_svm.solver.pool import Pool, Problem
from reduce_svm.solver.progress import ProgressReporter
from reduce_svm.solver.small_pairs import solve_small_pairs


def solve_pool(
    problem: Problem, pool: Pool, tol: float, seconds: float = math.inf, cache_bytes: float = 0
) -> Pool:
    """Solve the pending pairs. Those that the time does not suffice for stay pending."""
    alpha, residual, pairs = pool.alpha.copy(), pool.residual.copy(), pool.pairs.copy()
    pool = replace(pool, alpha=alpha, residual=residual, pairs=pairs)
    deadline, gram = time.monotonic() + seconds, Gram.of(problem.kernel, pool.block.X)
    gram = gram.to_float64() if problem.precise else gram
    solve_small_pairs(problem, pool, gram, tol, deadline)
    if not len(pending := np.flatnonzero(pairs["pending"])):
        return pool
    cache_bytes /= min(len(pending), allowed_threads())
    limits = Limits(deadline, cache_bytes, ProgressReporter(tol, alpha, pairs))
    solve_rows = partial(_solve_rows, problem, gram, pool.block.target, tol, limits)
    places = np.argsort(order_by_place(gram.points.matrix)) if gram.space.local else None
    edges = np.searchsorted(pool.block.y, np.arange(pool.n_classes + 1))
    classes = np.transpose(np.triu_indices(pool.n_classes, 1))
    bounds = problem.C * pool.block.weight
    repeats = strategies.merged_copies(gram, distinct_hashes(pool.hashes) is not None)

    def solve_pair(pair: int) -> None:
        a, b = classes[pair]
        rows_a = edges[a] + np.flatnonzero(pool.member[edges[a] : edges[a + 1], b - 1])
        rows_b = edges[b] + np.flatnonzero(pool.member[edges[b] : edges[b + 1], a])
        rows = np.concatenate([rows_a, rows_b])
        rows = rows if places is None else rows[np.argsort(places[rows])]
        first = rows < edges[b]
        cells, sign = (rows, np.where(first, b - 1, a)), np.where(first, 1.0, -1.0)
        members = _Members(rows, sign, bounds[rows], alpha[cells], residual[cells])
        if copies := repeats and distinct_hashes(pool.hashes[rows]):
            solution = _solve_merged(solve_rows, copies, members)
        else:
            solution = solve_rows(members)
        alpha[cells], residual[cells] = np.abs(solution.coef), solution.residual
        pairs[pair] = (
            solution.bias,
            solution.top,
            solution.bottom,
            max(pairs[pair]["rounding"], solution.rounding),
            pairs[pair]["steps"] + solution.steps,
            solution.status == "paused",
            solution.status == "stalled",
        )

    thread_map(solve_pair, pending.tolist())
    return pool


class Patience:
    """Finds the pairs that stall over many calls of `solve_pool`, each too short to notice."""

    def __init__(self, pool: Pool) -> None:
        self._best, self._steps = np.full(len(pool.pairs), np.inf), pool.pairs["steps"].copy()

    def mark_stalled(self, pool: Pool) -> None:
        pairs = pool.pairs
        gaps = pairs["top"] - pairs["bottom"]
        better = gaps < self._best / 2
        self._best[better], self._steps[better] = gaps[better], pairs["steps"][better]
        stalled = pairs["pending"] & (pairs["steps"] - self._steps > patience_for(len(pool)))
        pairs["stalled"][stalled], pairs["pending"][stalled] = True, False


class _Members(NamedTuple):
    """The rows of one pair of classes, among the pool's. All arrays have shape (n,)."""

    rows: Array
    sign: Array
    bound: Array
    alpha: Array
    residual: Array


def _solve_rows(
    problem: Problem, gram: Gram, targets: Array, tol: float, limits: Limits, members: _Members
) -> Solution:
    rows, sign, bound, alpha, residual = members
    lower, upper = np.minimum(sign * bound, 0), np.maximum(sign * bound, 0)
    if len(rows) < len(gram) or gram.space.local:
        gram = gram.take(gram.device.put(rows))
    target = targets[rows] if len(targets) else sign
    dual = (gram, target, lower, upper, tol, sign * alpha, residual)
    manner = {name: getattr(problem, name) for name in ("total", "step", "checked")}
    return solve(*dual, limits=limits, rough_above=problem.tol, **manner)


def _solve_merged(solve_rows: partial[Solution], copies: Copies, members: _Members) -> Solution:
    """Solve with each row's copies as one heavier row, then spread its multiplier over them."""
    (leads, group), (rows, sign, bound, alpha, residual) = copies, members
    capacity, total = np.bincount(group, bound), np.bincount(group, alpha)
    known, has_residual = np.full(len(total), np.nan), ~np.isnan(residual)
    known[group[has_residual]] = residual[has_residual]
    solution = solve_rows(_Members(rows[leads], sign[leads], capacity, total, known))

    total = np.abs(solution.coef)
    alpha = np.where((total == capacity)[group], bound, 0.0)
    _fill_in_turn(total * (total < capacity), group, bound, alpha)
    return replace(solution, coef=sign * alpha, residual=solution.residual[group])


@no_alloc
def _fill_in_turn(left: Array, group: Array, bound: Array, alpha: Array) -> None:
    """Fill each group's rows to their bounds in turn, so that few become support vectors."""
    for row in range(len(group)):
        share = min(bound[row], left[group[row]])
        alpha[row] += share
        left[group[row]] -= share
