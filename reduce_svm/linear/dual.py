"""The dual method on a dataset: all rows at once if they fit, and else a pool at a time.

Only the shares are kept for every row. A round's first pass measures the gap, and grades each row
by its violation. The rows that can move are then dealt at random into as few pools as hold them,
and each pool is fetched and solved in turn. So the order of the rows does not matter. Taking the
worst violators first would be slower: they all pull one way, and w swings to and fro.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
import scipy.sparse as sp

from reduce_svm.arrays import Array
from reduce_svm.dataset.block import Block
from reduce_svm.dataset.dataset import Dataset
from reduce_svm.dataset.hashing import random_keys
from reduce_svm.events import emit
from reduce_svm.execution.passes import added, fold
from reduce_svm.linear.conditioning import feature_scales
from reduce_svm.linear.coordinates import Duals, descend, half_square, judge
from reduce_svm.linear.problem import Bounds, LinearProblem, progress
from reduce_svm.pipeline.job import Job
from reduce_svm.sampling.classes import Classes, stands_for
from reduce_svm.selection.recovery import in_chunks

_GRADES = 256
_GRADES_AN_OCTAVE, _FINEST = 3, 2.0**-30
_POOL_GAIN, _TURN_GAIN = 0.02, 0.1  # of its gap, what a pool is left with: alone, or one of several
_FEWEST_ROWS = 1000
_HELD_COPIES = 2.5  # as read and as joined, and what the allocator keeps of those
_EXAMPLE_BYTES = 72  # a running problem's costs, violations, order and batches


@dataclass(frozen=True)
class _Check:
    """For each problem the loss, the bound's terms and the support vectors; and rows' grades.

    `volumes` has the bytes that each grade's rows would take in a pool.
    """

    totals: Array
    volumes: Array
    grades: list[tuple[int, Array]]


@dataclass(frozen=True)
class _Deal:
    """The source rows whose grade is above `level`, divided among pools."""

    grades: Array
    level: float
    n_pools: int
    seed: int

    @classmethod
    def of(cls, found: _Check, n_source: int, pool_bytes: float, seed: int) -> Self:
        """Rows that cannot move yet fill the room that is left, the nearest to moving first."""
        grades = np.zeros(n_source, np.uint8)
        for first, run in found.grades:
            grades[first : first + len(run)] = run
        above = np.append(0, np.cumsum(found.volumes[::-1]))
        n_pools = max(1, math.ceil(above[_GRADES // 2] / pool_bytes))
        level = _GRADES - np.interp(n_pools * pool_bytes, above, np.arange(_GRADES + 1))
        return cls(grades, float(level), n_pools, seed % 2**62)

    def fetch(self, number: int, block: Block) -> Block:
        wanted = self.grades[block.rows] + random_keys(self.seed, block.rows) >= self.level
        wanted &= (random_keys(self.seed + 1, block.rows) * self.n_pools).astype(int) == number
        return Block(block.X, block.y, block.weight, block.rows).take(np.flatnonzero(wanted))


class Room:
    """How the solver's share of memory divides among weights, shares and rows."""

    def __init__(self, job: Job, problem: LinearProblem, classes: Classes) -> None:
        self._memory, count = job.memory, len(problem.costs)
        # On a cluster, arguments and results are also held as messages, and w by every worker.
        sent = 1 if job.engine.is_local else 2 * job.memory.copies
        vectors = count + (problem.scales is not None)
        self._weights = 8 * vectors * problem.size * (2 * sent + job.engine.n_processes - 1)
        shares = 8 * count * problem.features.copies
        running = min(count, job.engine.slots) * problem.features.copies
        self.copies = _HELD_COPIES * job.memory.copies
        self.extra = shares * sent + _EXAMPLE_BYTES * running
        sample = classes.sample  # holds rare classes out of proportion
        row_bytes = np.average(_row_bytes(sample), weights=stands_for(sample, classes.counts))
        self._row = self.copies * row_bytes + self.extra
        self._states = (shares + 3) * (sent + job.engine.n_processes - 1)
        self._n_rows, self.n_source = int(classes.counts.sum()), sum(classes.data.lengths or ())
        self._what = f"The dual method on {self._n_rows:,} rows and {problem.size - 1:,} features"

    @property
    def holds_all(self) -> bool:
        return self._weights + self._n_rows * self._row <= self._memory.solver_bytes

    def require(self) -> None:
        """Raises unless all rows fit, or a small pool does."""
        if not self.holds_all:
            self.pool_bytes()

    def pool_bytes(self) -> float:
        fixed = self._weights + self._states * self.n_source
        least = fixed + min(self._n_rows, _FEWEST_ROWS) * self._row
        self._memory.require_solver(least, self._what, "hash the features to fewer weights")
        return self._memory.solver_bytes - fixed


def maximise(job: Job, problem: LinearProblem, classes: Classes) -> tuple[Array, list[Bounds]]:
    """Solve the dual. Returns the weights, of shape (problems, size), and their bounds."""
    Room(job, problem, classes).require()  # before a vector of scales is made
    problem = replace(problem, scales=feature_scales(problem, classes.sample))
    room, n_rows = Room(job, problem, classes), int(classes.counts.sum())
    if not room.holds_all:
        return _in_rounds(job, problem, classes.data, room)
    block = job.all_rows(classes.data)
    with job.stage("dual", n_rows) as counts:
        weights, bounds = job.engine.call("dual", _solve_whole, problem, block)
        counts.n_support = max(b.n_support for b in bounds)
    return weights, bounds


def _zero(problem: LinearProblem, n_rows: int) -> Duals:
    count, n_examples = len(problem.costs), n_rows * problem.features.copies
    return Duals(*(np.zeros((count, size)) for size in (problem.size, problem.size, n_examples)))


def _solve_whole(problem: LinearProblem, block: Block) -> tuple[Array, list[Bounds]]:
    start = _zero(problem, len(block))
    duals, bounds = descend(problem, block, start, problem.tol, gain=0.0, seed=problem.seed)
    return duals.weights, bounds


def _in_rounds(
    job: Job, problem: LinearProblem, data: Dataset, room: Room
) -> tuple[Array, list[Bounds]]:
    pool_bytes = room.pool_bytes()
    duals, bounds = _zero(problem, room.n_source), [Bounds() for _ in problem.costs]
    with job.stage("dual", data.n_rows or 0) as counts:
        while True:
            job.count_pass()
            grade = partial(_check, problem, duals.weights, duals.shares, room.copies, room.extra)
            grade = partial(in_chunks, grade, _merge, 1 + len(bounds) * problem.features.copies)
            found = fold(job.engine, data, "check", grade, _merge)
            for p, (loss, bound, n_support) in enumerate(found.totals):
                objective = half_square(duals.weights[p]) + loss
                bounds[p].record(objective, bound - half_square(duals.sums[p]), n_support)
            emit(progress(bounds, problem.tol))
            if all(b.is_final(problem) for b in bounds):
                counts.n_support = max(b.n_support for b in bounds)
                return duals.weights, bounds
            deal = _Deal.of(found, room.n_source, pool_bytes, problem.seed + 2 * bounds[0].n_iter)
            for number in range(deal.n_pools):
                duals, n_pooled = _solve_pool(job, problem, data, duals, deal, number)
                counts.rows_out = max(counts.rows_out or 0, n_pooled)


def _solve_pool(
    job: Job, problem: LinearProblem, data: Dataset, duals: Duals, deal: _Deal, number: int
) -> tuple[Duals, int]:
    job.count_pass()
    pool = fold(job.engine, data, "fetch", partial(deal.fetch, number), Block.join)
    examples = _examples(problem, pool)
    start = duals._replace(shares=duals.shares.take(examples, axis=1))
    tol, gain = problem.tol / 4, _POOL_GAIN if deal.n_pools == 1 else _TURN_GAIN
    solved, _ = job.engine.call("dual", descend, problem, pool, start, tol, gain, deal.seed)
    duals.shares[:, examples] = solved.shares
    return solved._replace(shares=duals.shares), len(pool)


def _examples(problem: LinearProblem, block: Block) -> Array:
    copies = problem.features.copies
    return (block.rows[:, None] * copies + np.arange(copies)).ravel()


def _check(
    problem: LinearProblem, weights: Array, shares: Array, copies: float, extra: float, block: Block
) -> _Check:
    """Measure and grade a block. In a pool, a row takes `copies` times its bytes, plus `extra`."""
    violations = problem.features.dots(block.X, problem.constant, weights)
    own, totals = shares.take(_examples(problem, block), axis=1), np.empty((len(weights), 3))
    for p in range(len(weights)):
        costs = problem.signed_costs(p, block)
        totals[p, :2] = judge(problem.loss, costs, own[p], violations[p])[:2]
    totals[:, 2] = np.count_nonzero(own, axis=1)
    worst = violations.max(axis=0).reshape(len(block), -1).max(axis=1)
    octaves = np.sign(worst) * np.log2(1 + np.abs(worst) / _FINEST)
    grades = np.clip(_GRADES / 2 + _GRADES_AN_OCTAVE * octaves, 0, _GRADES - 1).astype(np.uint8)
    volumes = np.bincount(grades, copies * _row_bytes(block) + extra, _GRADES)
    by_row = np.zeros(block.rows[-1] + 1 - block.rows[0], np.uint8)
    by_row[block.rows - block.rows[0]] = grades
    return _Check(totals, volumes, [(block.rows[0], by_row)])


def _row_bytes(block: Block) -> Array:
    X = block.X
    if sp.issparse(X):
        return 32 + np.diff(X.indptr) * float(X.data.itemsize + X.indices.itemsize)
    return np.full(len(block), 24.0 + X[0].nbytes)


def _merge(parts: Sequence[_Check]) -> _Check:
    totals, volumes = added([p.totals for p in parts]), added([p.volumes for p in parts])
    return _Check(totals, volumes, [run for part in parts for run in part.grades])
