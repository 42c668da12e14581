"""Classification, regression and novelty detection, each stated as the stages' one problem.

The last two give each row a `target`, which the decision function should reach: from above in
class 0, and from below in class 1. They are solved in a `unit` that plays the margin's part, so
that the stages' bands and tolerances suit them as they suit a classifier.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from reduce_svm.arrays import Array
from reduce_svm.dataset.block import Block
from reduce_svm.dataset.dataset import Dataset
from reduce_svm.dataset.hashing import random_keys
from reduce_svm.dataset.targets import with_targets
from reduce_svm.kernels.expansion import Expansion
from reduce_svm.sampling.classes import Classes
from reduce_svm.sampling.survey import Survey, encoded
from reduce_svm.solver.gram import Gram
from reduce_svm.solver.model import PairwiseModel
from reduce_svm.solver.pairs import solve_pool
from reduce_svm.solver.pool import Pool, Problem

_PILOT_ROWS, _PILOT_TOL = 768, 0.02
# A bound times the kernel's largest value. It limits the pilot's steps, as the clock may not: a
# checkpoint is resumed in the same unit.
_PILOT_BOUND = 1000
_FINEST_UNIT = 2.0**-10  # of the targets' spread
_FINEST_PILOT = 2.0**-15  # of the first; in some problems all decisions are truly 0
_FINEST_TOL = 2.0**-36  # of the decision values, which float64 resolves with room to spare
_FARTHEST_ERROR = 32  # spreads. Any farther target is an outlier, and counts as this far.

Merit = Callable[[PairwiseModel, Block], Array]


def _is_right(model: PairwiseModel, block: Block) -> Array:
    return model.predict(block.X) == block.y


@dataclass(frozen=True)
class Statement:
    """`merit` is each row's part in the score, named `measure`, by which models are compared."""

    classes: Classes
    problem: Problem
    unit: float = 1.0
    merit: Merit = _is_right
    measure: str = "Accuracy"
    compares_models: ClassVar[bool] = True  # whether a higher score means a better model

    def source_rows(self, block: Block) -> Block:
        """Some of the problem's rows, as the user has them."""
        return replace(block, y=self.classes.labels[block.y])

    def published(self, model: PairwiseModel) -> PairwiseModel:
        """In the user's units, with each source row once."""
        return model

    def restated(self, model: PairwiseModel) -> PairwiseModel:
        """A published model in this problem's terms."""
        return model


class _InUnits(Statement):
    """That of a task without classes."""

    def restated(self, model: PairwiseModel) -> PairwiseModel:
        support = replace(model.support, y=1 * (model.coef[:, 0] < 0))
        return replace(
            model, support=support, coef=model.coef / self.unit, bias=model.bias / self.unit
        )

    def published(self, model: PairwiseModel) -> PairwiseModel:
        support = model.support
        rows, first, own = np.unique(support.rows, return_index=True, return_inverse=True)
        sums = np.bincount(own, model.coef[:, 0], len(rows))
        kept = np.flatnonzero(sums)
        support = Block(support.take(first[kept]).X, np.zeros(len(kept), np.intp), rows=rows[kept])
        coef, bias = self.unit * sums[kept, None], self.unit * model.bias
        return replace(model, support=support, coef=coef, bias=bias)


@dataclass(frozen=True)
class _OfRegression(_InUnits):
    epsilon: float = 0.0

    def source_rows(self, block: Block) -> Block:
        block = block.take(np.unique(block.rows, return_index=True)[1])
        return replace(block, y=block.target * self.unit - self.epsilon * (2 * block.y - 1))


class _OfNovelty(_InUnits):
    compares_models = False

    def source_rows(self, block: Block) -> Block:
        return replace(block, y=np.empty(0))


class Task(ABC):
    """A kind of model, with its own parameters. Its `repr` is part of a checkpoint's name."""

    copies: ClassVar[int] = 1  # of each source row in the problem
    has_classes: ClassVar[bool] = False  # whose border a selector could look for

    def rows(self, data: Dataset) -> Dataset:
        """What the survey is to see."""
        return data

    @abstractmethod
    def state(
        self, data: Dataset, found: Survey, class_weight: Any, problem: Problem, seed: int
    ) -> Statement:
        """The rows as the stages take them, and `problem` made to suit them."""


@dataclass(frozen=True)
class Classification(Task):
    has_classes: ClassVar[bool] = True

    def state(
        self, data: Dataset, found: Survey, class_weight: Any, problem: Problem, seed: int
    ) -> Statement:
        classes = Classes.of(data, found, class_weight)
        return Statement(classes, replace(problem, n_classes=len(classes.labels)))


@dataclass(frozen=True)
class Regression(Task):
    """Each row stands twice: for the lower edge of its tube, and for the upper."""

    epsilon: float
    copies: ClassVar[int] = 2

    def rows(self, data: Dataset) -> Dataset:
        return with_targets(data)

    def state(
        self, data: Dataset, found: Survey, class_weight: Any, problem: Problem, seed: int
    ) -> Statement:
        data, spread = _weighted(data, found), _spread(found.sample.target)
        unit = self._unit(found.sample, spread, problem, seed)
        edges = partial(_edges, self.epsilon, unit)
        row_bytes = max(data.row_bytes, 2 * found.sample.nbytes // len(found.sample))
        data = replace(data.map(edges), row_bytes=2 * row_bytes)
        counts = np.repeat(found.weighted_counts, 2)
        classes = Classes(np.arange(2), np.ones(2), counts, data, edges(found.sample))
        merit = _Explained.of(found.sample.target / unit, self.epsilon / unit, spread / unit)
        targets = found.sample.target
        extent = max(self.epsilon, np.ptp(np.quantile(targets, [0.005, 0.995])), 4 * spread)
        problem = _in_units(_resolving(problem, extent, targets), unit)
        return _OfRegression(classes, problem, unit, merit, "Deviation explained", self.epsilon)

    def _unit(self, sample: Block, spread: float, problem: Problem, seed: int) -> float:
        """A small model's typical error."""
        seen, unseen = _pilot_rows(sample, seed)
        stiffness = max(Gram.of(problem.kernel, seen.X).ceiling * seen.weight.mean(), 1e-100)
        eased = replace(problem, C=min(problem.C, _PILOT_BOUND * spread / stiffness))
        pilot = _pilot(_in_units(eased, spread), _edges(self.epsilon, spread, seen))
        errors = np.abs(unseen.target / spread - pilot.decisions(unseen.X)[:, 0])
        return spread * _power_of_two(max(float(np.median(errors)), _FINEST_UNIT))


def _spread(targets: Array) -> float:
    """The median distance from the median, which neither outliers nor a mass of ties decide."""
    with np.errstate(over="ignore", invalid="ignore"):
        _require_finite(float(targets.var()))
    distances = np.abs(targets - np.median(targets))
    return _power_of_two(float(np.median(distances[distances > 0]))) if distances.any() else 1.0


def _edges(epsilon: float, unit: float, block: Block) -> Block:
    both = block.take(np.repeat(np.arange(len(block)), 2))
    codes = np.tile(np.arange(2), len(block))
    return replace(both, y=codes, target=(both.target + epsilon * (2 * codes - 1)) / unit)


@dataclass(frozen=True)
class _Explained:
    """Like R squared, but of absolute errors: squares would let a few outliers choose the model."""

    epsilon: float
    farthest: float
    deviation: float  # the mean error of the median

    @classmethod
    def of(cls, targets: Array, epsilon: float, spread: float) -> Self:
        farthest = _FARTHEST_ERROR * spread
        deviation = np.minimum(np.abs(targets - np.median(targets)), farthest).mean()
        return cls(epsilon, farthest, float(deviation) or 1.0)

    def __call__(self, model: PairwiseModel, block: Block) -> Array:
        errors = np.abs(model.margins(block)[:, 0] - 1 - self.epsilon)
        return 1 - np.minimum(errors, self.farthest) / self.deviation


@dataclass(frozen=True)
class Novelty(Task):
    """All rows are in class 0, and their multipliers add up to the share `nu` of their bounds."""

    nu: float

    def state(
        self, data: Dataset, found: Survey, class_weight: Any, problem: Problem, seed: int
    ) -> Statement:
        data, (seen, unseen) = _weighted(data, found), _pilot_rows(found.sample, seed)
        # Rounded, so that the order of summation cannot change the model.
        problem = replace(problem, nu=self.nu, total=self.nu * float(f"{found.weight:.12g}"))
        even = _even_decisions(problem, seen, unseen)
        # Multipliers that average 1 suit the pilot, unless its tolerance would hide all decisions.
        guess = _power_of_two(
            min(problem.total / len(seen) / self.nu, 32 * (_low_range(even) or 1))
        )
        pilot = _pilot(_in_units(problem, guess), _aimed_at_zero(seen))
        shares = [self.nu / 2, min(1.5 * self.nu + 0.05, (1 + self.nu) / 2)]
        low, high = np.quantile(pilot.decisions(unseen.X), shares)
        unit = guess * _power_of_two(max((high - low) / 2, _PILOT_TOL))

        problem = _resolving(problem, _decision_scale(problem, pilot, guess, seen, unseen), even)

        counts, sample = np.append(found.weighted_counts, 0), _aimed_at_zero(found.sample)
        classes = Classes(np.arange(2), np.ones(2), counts, data.map(_aimed_at_zero), sample)
        return _OfNovelty(classes, _in_units(problem, unit), unit, _is_inside, "Share inside")


def _even_decisions(problem: Problem, seen: Block, unseen: Block) -> Array:
    """The kernel sums of both sets of rows, were the total spread evenly over `seen`."""
    weights = (problem.total * seen.weight / seen.weight.sum())[:, None]
    density = Expansion(problem.kernel, seen.X, weights, precise=True)
    return np.append(density(seen.X), density(unseen.X))


def _decision_scale(
    problem: Problem, pilot: PairwiseModel, unit: float, seen: Block, unseen: Block
) -> float:
    """The range of the `pilot`'s lower decisions, solved again while its tolerance hides them."""
    X, finest = Block.join([seen, unseen]).X, unit * _FINEST_PILOT
    while (scale := _low_range(pilot.decisions(X))) < min(
        8 * _PILOT_TOL, 8 / unit
    ) and unit > finest:
        unit /= 32
        pilot = _pilot(_in_units(problem, unit), _aimed_at_zero(seen))
    return unit * max(scale, _PILOT_TOL)


def _low_range(values: Array) -> float:
    """Of about their lower half, where a one-class model has its border."""
    return float(np.ptp(np.quantile(values, [0.05, 0.55])))


def _aimed_at_zero(block: Block) -> Block:
    return replace(block, target=np.zeros(len(block)))


def _is_inside(model: PairwiseModel, block: Block) -> Array:
    return model.decisions(block.X)[:, 0] >= 0


def _weighted(data: Dataset, found: Survey) -> Dataset:
    if not found.weighted_counts.any():
        raise ValueError("Every sample weight is zero; at least one row needs a positive one.")
    return encoded(data, found.labels, np.zeros(1, np.intp), np.ones(1))


def _pilot_rows(sample: Block, seed: int) -> tuple[Block, Block]:
    """Rows to fit a small model to, and rows on which it shows the unit."""
    order = np.argsort(random_keys(seed, sample.rows))[: 2 * _PILOT_ROWS]
    return sample.take(order[::2]), sample.take(order[1::2] if len(order) > 1 else order)


def _pilot(problem: Problem, rows: Block) -> PairwiseModel:
    pool = solve_pool(problem.on_sample(rows), Pool.of(rows, 2), _PILOT_TOL)
    return pool.model(replace(problem, tol=_PILOT_TOL))


def _require_finite(spread: float) -> None:
    if not math.isfinite(spread):
        raise ValueError("The spread of the targets or of the weights overflows. Scale them.")


def _power_of_two(value: float) -> float:
    """Dividing by one changes no digit."""
    _require_finite(value)
    return 2.0 ** math.floor(math.log2(value)) if value else 1.0


def _resolving(problem: Problem, scale: float, values: Array) -> Problem:
    """`tol` suits decision `values` that vary on a scale of 1. On a smaller one it shrinks."""
    finest = _FINEST_TOL * float(np.median(np.abs(values)))
    return replace(problem, tol=min(problem.tol, max(problem.tol * _power_of_two(scale), finest)))


def _in_units(problem: Problem, unit: float) -> Problem:
    return replace(problem, C=problem.C / unit, tol=problem.tol / unit, total=problem.total / unit)
