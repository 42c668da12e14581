"""Dual coordinate descent on rows in memory (Hsieh et al., 2008), with momentum.

The plain method keeps w equal to v, the examples' weighted sum. Here w is drawn towards its value
before the sweep, with a `stiffness` that grows from 1 while the problem resists. That is one
sweep for each step of a proximal point method, and takes about the square root of the sweeps.
A feature that dwarfs the others is stiffer still, so that the sweep sees it at their scale.
The bound still needs v to meet w in that feature at its own scale; a separate step sees to that.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import NamedTuple

import numpy as np

from reduce_svm.arrays import Array
from reduce_svm.dataset.block import Block
from reduce_svm.events import emitter
from reduce_svm.linear.chunk import Chunk, add, add_each, dot, overflow_error, squared_norm
from reduce_svm.linear.problem import Bounds, HingeLoss, LinearProblem, progress, row_terms
from reduce_svm.runtime.jit import inline, no_alloc, summing
from reduce_svm.runtime.threads import check_stop, thread_map

_MOST_SWEEPS = 100  # between two looks at all examples
_GAIN = 0.03  # of the gap, what those sweeps aim to leave
_BALANCE = 0.1  # the stiffness grows while w's lag behind v is a smaller share of the gap
_GROWTH = 1.2
# The large features' part of the gap is cancelled where it outweighs the rest this many times, and
# once sweeps have brought that rest to this share of their goal.
_OUTWEIGHS, _SETTLED = 1e4, 0.1
_MOST_CANCELLINGS = 50  # passes over the examples near the margin


class Duals(NamedTuple):
    """w and v, of shape (problems, size), and the shares, of shape (problems, examples)."""

    weights: Array
    sums: Array
    shares: Array


def descend(
    problem: LinearProblem, block: Block, start: Duals, tol: float, gain: float, seed: int
) -> tuple[Duals, list[Bounds]]:
    """Change the block's shares until their part of the gap is within `tol`, or `gain` times
    what it was. Writes to `start` if it can. The bounds hold only if the block is all the rows."""
    duals = Duals(*(np.require(array, None, ["C", "W"]) for array in start))
    norms, bounds = np.full(duals.shares.shape[1], -1.0), [Bounds() for _ in problem.costs]
    emit = emitter()

    def report() -> None:
        if not gain:  # else the block is a pool, whose gap is not the fit's
            emit(progress(bounds, tol))

    def solve(p: int) -> None:
        ascent = _Ascent(problem, block, p, duals, norms, np.random.default_rng([seed, p]))
        ascent.run(bounds[p], tol, gain, report)

    thread_map(solve, range(len(bounds)))
    return duals, bounds


class _Ascent:
    """One problem's sweeps. `norms` is filled as examples first move, for all problems."""

    def __init__(
        self,
        problem: LinearProblem,
        block: Block,
        p: int,
        duals: Duals,
        norms: Array,
        rng: np.random.Generator,
    ) -> None:
        self._problem, self._X, self._norms, self._rng = problem, block.X, norms, rng
        self._w, self._v, self._shares = duals.weights[p], duals.sums[p], duals.shares[p]
        self._costs = problem.signed_costs(p, block)
        self._stiffness, self._balance = 1.0, _BALANCE
        scales = np.empty(0) if problem.scales is None else problem.scales
        self._large = np.flatnonzero(scales > 1).astype(np.uint64)
        self._scales = scales[self._large]

    def run(self, bounds: Bounds, tol: float, gain: float, report: Callable[[], None]) -> None:
        violations, objective, gap = self._check()
        enough = gain * gap
        while True:
            bounds.record(objective, objective - gap, np.count_nonzero(self._shares))
            report()
            if gap <= max(enough, tol * objective) or bounds.is_spent(self._problem.max_iter):
                return
            goal = 0.8 * max(enough, tol * (objective - gap))
            self._sweep_until(violations, max(_GAIN * gap, goal))
            before, (violations, objective, gap) = gap, self._check()
            if gap > before:  # tend to the plain method, which is sure to converge
                self._balance /= 2

    def _check(self) -> tuple[Array, float, float]:
        """All the examples' violations, the objective and the gap."""
        problem, w, products = self._problem, self._w, np.zeros(len(self._costs))
        if w.any():
            (products,) = problem.features.dots(self._X, problem.constant, w[None])
        loss, _, gap = judge(problem.loss, self._costs, self._shares, products)
        return products, half_square(w) + loss, gap + _move(w, self._v, 0.0, 0.0)

    def _sweep_until(self, violations: Array, goal: float) -> None:
        """Examples that are pushed against a bound by more than the slack sit these sweeps out."""
        slack = first = float(violations.max(initial=0))
        active = np.flatnonzero(violations >= -slack)
        for _ in range(_MOST_SWEEPS):
            with self._scaled() if len(self._large) else nullcontext():
                gap, slack, lag = self._sweep(active, max(slack, first / 2))
            if not np.isfinite(gap + lag):
                raise overflow_error()
            growth = _GROWTH if lag < self._balance * gap else 1 / _GROWTH
            self._stiffness = max(1.0, self._stiffness * growth)
            active, seen, hidden = active[active >= 0], gap + lag, half_square(self._lead())
            if seen + hidden <= goal:
                return
            if seen <= _SETTLED * goal and hidden > _OUTWEIGHS * goal:
                break
        if hidden > _OUTWEIGHS * seen:
            self._cancel_lead(active, seen)

    def _sweep(self, active: Array, slack: float) -> tuple[float, float, float]:
        """The examples' gap and their worst violation, as they were met; and |v - w|^2 / 2."""
        problem, stiffness, totals = self._problem, self._stiffness, np.zeros(2)
        self._rng.shuffle(active)
        # The sweep leaves v - stiffness * w unchanged, so v need not be touched during it.
        _move(self._w, self._v, 1 / stiffness, -stiffness)
        state = self._costs, self._shares, self._norms, self._w
        for examples, chunk in problem.features.chunks(self._X, active):
            if problem.scales is not None:
                chunk.values[:] /= problem.scales[chunk.listed_columns()]
            rules = problem.loss, stiffness, slack, chunk.norm_table()
            _sweep_chunk(chunk, problem.constant, examples, *state, *rules, totals)
            del chunk  # so that the next one takes its place in the cache
        return totals[0], totals[1], _move(self._w, self._v, 0.0, stiffness)

    @contextmanager
    def _scaled(self) -> Iterator[None]:
        """In the scaled features' terms, w is larger, and v's lead and its changes are smaller."""
        large, scales, w, v = self._large, self._scales, self._w, self._v
        before = w[large]
        w[large] = before * scales
        v[large] = before * scales + (v[large] - before) / scales
        yield
        v[large] = before + (v[large] - before * scales) * scales
        w[large] /= scales

    def _lead(self) -> Array:
        """v - w in the large features, at their own scale."""
        return self._v[self._large] - self._w[self._large]

    def _cancel_lead(self, active: Array, goal: float) -> None:
        """Shift shares until v's lead over w in the large features adds only `goal` to the gap.

        Sweeps would take long to, but the shifts are so small that no other feature minds them.
        """
        problem, large, scales = self._problem, self._large, self._scales
        lead = np.append(self._lead() / scales, 0)
        batches = problem.features.batches(self._X, active) if len(active) else []
        for examples in batches * _MOST_CANCELLINGS:
            check_stop()
            chunk, amounts = problem.features.chunk(self._X, examples), np.zeros(len(examples))
            part = chunk.only(large)
            part.values[:] /= scales[part.columns]
            damping = 2 * half_square(part.values) / len(examples)
            state = self._costs, self._shares, problem.loss.cap
            _cancel_chunk(part, examples, *state, damping, part.norm_table(), lead, amounts)
            add_each(chunk, problem.constant, amounts, np.zeros_like(examples), self._v[None])
            self._v[large] = self._w[large] + lead[:-1] * scales  # free of the sum's rounding
            if half_square(lead[:-1] * scales) <= goal:
                return


def half_square(w: Array) -> float:
    return np.einsum("i,i", w, w) / 2  # BLAS would wake threads that then spin beside ours


@summing
def _move(w: Array, v: Array, pull: float, shift: float) -> float:
    """Move w the share `pull` of its way to v, add `shift` times w to v; return |v - w|^2 / 2."""
    total = 0.0
    for k in range(len(w)):
        w[k] += pull * (v[k] - w[k])
        v[k] += shift * w[k]
        total += (v[k] - w[k]) ** 2
    return total / 2


@inline
def _violation(loss: HingeLoss, shortfall: float, share: float) -> float:
    """How hard the share is pushed to move. Negative if it is pushed against its bound."""
    push = shortfall - loss.ridge * share
    return push if share == 0 else -push if share == loss.cap else abs(push)


@no_alloc
def judge(
    loss: HingeLoss, costs: Array, shares: Array, products: Array
) -> tuple[float, float, float]:
    """The examples' terms in the objective, the bound and the gap.

    Turns each product with w into the example's violation.
    """
    value = bound = gap = 0.0
    for e in range(len(costs)):
        cost, margin = abs(costs[e]), np.copysign(1.0, costs[e]) * products[e]
        own_value, own_bound = row_terms(loss, 1 - margin, shares[e])
        value, bound = value + cost * own_value, bound + cost * own_bound
        gap += cost * (own_value - own_bound + shares[e] * margin)
        products[e] = _violation(loss, 1 - margin, shares[e])
    return value, bound, gap


@no_alloc
def _sweep_chunk(
    chunk: Chunk,
    constant: float,
    examples: Array,
    costs: Array,
    shares: Array,
    norms: Array,
    w: Array,
    loss: HingeLoss,
    stiffness: float,
    slack: float,
    table: Array,
    totals: Array,
) -> None:
    """Sums the gap and finds the worst violation, as met. Crosses out safe examples with -1."""
    for i in range(len(examples)):
        e = examples[i]
        cost, share = abs(costs[e]), shares[e]
        margin = np.copysign(1.0, costs[e]) * dot(chunk, constant, i, w)
        violation = _violation(loss, 1 - margin, share)
        if violation < -slack:
            examples[i] = -1
        if violation <= 0:
            continue
        value, bound = row_terms(loss, 1 - margin, share)
        totals[0] += cost * (value - bound + share * margin)
        totals[1] = max(totals[1], violation)
        if norms[e] < 0:
            norms[e] = squared_norm(chunk, i, table) + constant**2
        if norms[e] == np.inf:
            totals[0] = np.inf
        step = (1 - margin - loss.ridge * share) / (cost * norms[e] / stiffness + loss.ridge)
        shares[e] = min(max(share + step, 0.0), loss.cap)
        add(chunk, constant, i, costs[e] * (shares[e] - share) / stiffness, w)


@no_alloc
def _cancel_chunk(
    chunk: Chunk,
    examples: Array,
    costs: Array,
    shares: Array,
    cap: float,
    damping: float,
    table: Array,
    lead: Array,
    amounts: Array,
) -> None:
    """Kaczmarz's steps towards a `lead` of zero. `amounts` gets what each example adds to v."""
    for i in range(len(examples)):
        e, product = examples[i], dot(chunk, 0.0, i, lead)
        if product:
            step = -product / (costs[e] * (squared_norm(chunk, i, table) + damping))
            step = min(max(step, -shares[e]), cap - shares[e])
            shares[e], amounts[i] = min(shares[e] + step, cap), costs[e] * step
            add(chunk, 0.0, i, amounts[i], lead)
