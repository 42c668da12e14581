"""The problem that LIBLINEAR solves, once for each class against the rest (Fan et al., 2008).

Minimise |w|^2 / 2 + sum_i cost_i loss(t_i), where t_i = 1 - sign_i <w, f_i> is the shortfall of
example i, whose features are f_i. Both losses are the maximum of a t - ridge a^2 / 2 over the
shares 0 <= a <= cap. So any shares prove a lower bound: sum_i cost_i (a_i - ridge a_i^2 / 2) -
|v|^2 / 2, where v = sum_i cost_i a_i sign_i f_i.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple, SupportsInt

import numpy as np

from reduce_svm.arrays import Array
from reduce_svm.dataset.block import Block
from reduce_svm.events import SolveProgress
from reduce_svm.linear.chunk import overflow_error
from reduce_svm.linear.features import FeatureMap
from reduce_svm.runtime.jit import inline

_INSPECTED = 512
_PATIENCE = 40  # iterations that improve neither bound, after which rounding has the last word


class HingeLoss(NamedTuple):
    ridge: float
    cap: float


LOSSES = {"hinge": HingeLoss(0.0, 1.0), "squared_hinge": HingeLoss(0.5, math.inf)}


@inline
def row_terms(loss: HingeLoss, shortfall: float, share: float) -> tuple[float, float]:
    """An example's terms in the objective and in the lower bound, for a cost of 1."""
    short = max(shortfall, 0.0)
    return short**2 / (2 * loss.ridge) if loss.ridge else short, share - loss.ridge * share**2 / 2


@dataclass(frozen=True)
class LinearProblem:
    """`costs[p, c]` is the cost in problem p of a row of class c and weight 1, times its sign.

    `scales` says how many times too large each feature is for the dual method, if any is.
    """

    features: FeatureMap
    constant: float
    loss: HingeLoss
    costs: Array
    tol: float
    max_iter: int
    seed: int
    scales: Array | None = None

    @property
    def size(self) -> int:
        """The length of a weight vector, with the constant feature's entry."""
        return self.features.size + 1

    def spread(self, sample: Block) -> Array:
        """A few of its examples, in an order that owes nothing to that of the rows."""
        examples = np.random.default_rng(self.seed).permutation(len(sample) * self.features.copies)
        return examples[:_INSPECTED]

    def mean_cost(self, block: Block, examples: Array) -> float:
        return float(np.abs(self.signed_costs(0, block, examples)).mean())

    def signed_costs(self, p: int, block: Block, examples: Array | None = None) -> Array:
        copies = self.features.copies
        examples = np.arange(len(block) * copies) if examples is None else examples
        rows = examples // copies if copies > 1 else examples
        return (self.costs[p] / copies).take(block.y.take(rows)) * block.weight.take(rows)


def cost_table(C: float, class_weight: Array) -> Array:
    """`costs` (problems, k). As in LIBLINEAR, rows of "the rest" lose their class's weight."""
    if len(class_weight) == 2:
        return np.array([[-C, C]])
    return C * np.where(np.eye(len(class_weight)), 1, -1 / class_weight)


@dataclass
class Bounds:
    """The `objective` of one problem's weights, and the highest lower bound that is proved."""

    objective: float = math.inf
    lower: float = 0.0
    n_support: int = 0
    n_iter: int = 0
    _lowest: float = math.inf
    _last_gain: int = 0

    @property
    def gap(self) -> float:
        """The duality gap, as a share of the objective."""
        return max(0.0, 1 - self.lower / self.objective) if self.objective else 0.0

    def record(self, objective: float, lower: float, n_support: SupportsInt) -> None:
        if not math.isfinite(objective):
            raise overflow_error()
        self.n_iter += 1
        if objective < self._lowest or lower > self.lower:
            self._last_gain = self.n_iter
        self.objective, self._lowest = float(objective), min(self._lowest, objective)
        self.lower, self.n_support = max(self.lower, float(lower)), int(n_support)

    def note_gain(self) -> None:
        self._last_gain = self.n_iter

    def is_spent(self, max_iter: int) -> bool:
        return self.n_iter >= max_iter or self.n_iter - self._last_gain > _PATIENCE

    def is_final(self, problem: LinearProblem) -> bool:
        return self.gap <= problem.tol or self.is_spent(problem.max_iter)


def progress(bounds: list[Bounds], tol: float) -> SolveProgress:
    gaps, n_support = [b.gap for b in bounds], max(b.n_support for b in bounds)
    return SolveProgress(max(gaps), tol, n_support, sum(gap <= tol for gap in gaps), len(gaps))
