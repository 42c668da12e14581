"""Class probabilities from a one-against-one model's decision values.

Each pair's log-odds are a rising line in its decision value (Platt, 1999). The pairs are coupled
in closed form (Price, Knerr, Personnaz and Dreyfus, 1994): p(a) is in proportion to
1 / (1 + the sum over b of the odds of b against a).
"""

import math
from dataclasses import dataclass
from itertools import combinations
from typing import Self

import numpy as np
from scipy.special import expit, log_softmax

from reduce_svm.arrays import Array, Matrix
from reduce_svm.runtime.jit import no_alloc
from reduce_svm.solver.model import PairwiseModel

_LIKELIEST_SLOPE = 3.0  # log-odds for each standard deviation of the decision values
_SAFE_EXPONENT = 300
_MOST_STEPS, _TOL = 100, 1e-10


@dataclass(frozen=True)
class Calibration:
    """For each pair, its first class has the log-odds `slope` x decision + `offset`."""

    slope: Array
    offset: Array

    @classmethod
    def fit(cls, margins: Array, codes: Array, weight: Array) -> Self:
        """From y f(x) of rows that f has not seen. `weight` is the rows that each stands for."""
        members = [np.flatnonzero(codes == code) for code in range(margins.shape[1] + 1)]
        lines = [
            _fit_line(margins[first, b - 1], -margins[second, a], weight[first], weight[second])
            for (a, first), (b, second) in combinations(enumerate(members), 2)
        ]
        return cls(*np.array(lines).T.copy())

    def log_probabilities(self, model: PairwiseModel, X: Matrix) -> Array:
        """Shape (n, k)."""
        # 1 + the sum of the odds against a class is exp(top) x total, which cannot overflow.
        shape = (model.n_classes, X.shape[0])
        top, total = np.zeros(shape), np.ones(shape)

        def add(rows: slice, firsts: range, pairs: slice, sums: Array) -> None:
            lines = (model.bias[pairs], self.slope[pairs], self.offset[pairs])
            _add_odds(sums, *lines, firsts.start, firsts.stop, rows.start, top, total)

        model.scan(X, add)
        return np.ascontiguousarray(log_softmax(-top - np.log(total), axis=0).T)


@no_alloc
def _add_odds(
    sums: Array,
    bias: Array,
    slope: Array,
    offset: Array,
    first: int,
    stop: int,
    start: int,
    top: Array,
    total: Array,
) -> None:
    pair = 0
    for a in range(first, stop):
        for b in range(a + 1, len(top)):
            for i in range(sums.shape[1]):
                log_odds, row = (
                    (sums[pair, i] + bias[pair]) * slope[pair] + offset[pair],
                    np.uintp(start + i),
                )
                if abs(log_odds) < _SAFE_EXPONENT and top[a, row] == top[b, row] == 0:
                    odds = math.exp(log_odds)
                    total[a, row], total[b, row] = total[a, row] + 1 / odds, total[b, row] + odds
                    continue
                for code, against in ((a, -log_odds), (b, log_odds)):
                    share = math.exp(-abs(against - top[code, row]))
                    if against > top[code, row]:
                        top[code, row], total[code, row] = against, total[code, row] * share + 1
                    else:
                        total[code, row] += share
            pair += 1


def _fit_line(first: Array, second: Array, first_weight: Array, second_weight: Array) -> Array:
    """Logistic regression on two classes' decision values, by damped Newton steps.

    A gamma prior keeps the slope positive on noise, and finite where the classes are apart. The
    offset is free, so the mean probability is the first class's share exactly.
    """
    means = np.array([first.mean(), second.mean()])
    centre, spread = means.mean(), np.sqrt(means.var() + (first.var() + second.var()) / 2)
    spread = max(spread, 1e-6)  # any less is rounding
    sign = np.repeat([1.0, -1.0], [len(first), len(second)])
    design = np.array([(np.append(first, second) - centre) / spread * sign, sign])
    weight = np.append(first_weight, second_weight)

    def loss(line: Array) -> float:
        if line[0] <= 0:
            return np.inf
        prior = line[0] / _LIKELIEST_SLOPE - np.log(line[0])
        return weight @ np.logaddexp(0, -line @ design) + prior

    line = np.array([0.1, np.log(first_weight.sum() / second_weight.sum())])
    for _ in range(_MOST_STEPS):
        wrong, before = expit(-line @ design), loss(line)
        gradient = [1 / _LIKELIEST_SLOPE - 1 / line[0], 0] - design @ (weight * wrong)
        curvature = (design * (weight * wrong * (1 - wrong))) @ design.T
        step = np.linalg.solve(curvature + np.diag([line[0] ** -2, _TOL]), gradient)
        if step @ gradient < _TOL * before:
            break
        while loss(line - step) > before:
            step /= 2
        line -= step
    return np.array([line[0] / spread, line[1] - line[0] * centre / spread])
