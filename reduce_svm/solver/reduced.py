"""The SVM on a fixed basis of centres, by preconditioned quasi-Newton steps.

For each pair of classes, with K the kernel matrix of the two classes' centres,

    minimise  1/2 c'Kc + C sum_i w_i L(1 - y_i f(x_i)),   f(x) = sum_j c_j k(z_j, x) + b,

where L is the hinge with its corner rounded over [-SMOOTHING, SMOOTHING]. The loss and its
gradient come from all rows, the curvature from a sample of the rows inside the rounded corner.
With targets, y f(x) is as `PairwiseModel.margins` has it; with one class, each row adds nu w b.
After Keerthi, Chapelle and DeCoste (2006).
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import LinAlgError, cho_factor, cho_solve

from reduce_svm.arrays import Array, take_rows
from reduce_svm.dataset.block import Block
from reduce_svm.kernels.device import device_of
from reduce_svm.kernels.primitives import SharedWeights, kernel_sums, tile
from reduce_svm.kernels.space import Points, Space
from reduce_svm.runtime.threads import check_stop
from reduce_svm.solver.gram import FLOAT32_ERROR
from reduce_svm.solver.model import PairwiseModel, pair_table

SMOOTHING = 1.0
_MEMORY = 8  # steps that correct the sampled curvature
_DAMPING, _EASING = 0.12, 4
# A share of the objective, and a number of steps, after which a new curvature is worth its cost.
_LARGE_GAIN, _MANY_STEPS = 0.05, 3
_TRUSTED_GAIN = 200  # times the tolerance, for which one curvature may still judge convergence
_USUAL_LOSS = 10  # any more is a far target's or a heavy row's, and says nothing of what is to gain
_TILE_ROWS = 1024
_HARMLESS_ERROR = 7.5e-3  # of a decision value


class Loss(NamedTuple):
    """Each pair's weighted loss, and its gradient in the layout of the model.

    `usual` is the loss again, with each row's cut off at what an ordinary row might have.
    """

    value: Array
    coef: Array
    bias: Array
    usual: Array

    def plus(self, other: "Loss", factor: float = 1.0) -> "Loss":
        return Loss(*(mine + factor * its for mine, its in zip(self, other, strict=True)))


def block_loss(
    model: PairwiseModel, block: Block, nu: float, usual_weight: float
) -> tuple[Loss, Array]:
    """The block's loss, and a mask (n, k - 1) of where its rows lie in the rounded corner."""
    k, centres = model.n_classes, model.support
    pairs, signs = pair_table(k)
    shortfall = 1 + SMOOTHING - model.margins(block)
    slope = np.clip(shortfall / (2 * SMOOTHING), 0, 1)
    pulls = slope * block.weight[:, None]
    values = pulls * (shortfall - SMOOTHING * slope)
    push = np.full(len(model.bias), nu * block.weight.sum())
    loss = Loss(push * model.bias, np.zeros(model.coef.shape), push, np.zeros(len(push)))

    targets = model.embedded_support
    pulling = pulls.any(axis=1)
    for code in np.unique(block.y[pulling]):
        rows = np.flatnonzero(pulling & (block.y == code))
        forces = -pulls[rows] * signs[code]
        loss.value[pairs[code]] += values[rows].sum(axis=0)
        loss.usual[pairs[code]] += np.minimum(values[rows], _USUAL_LOSS * usual_weight).sum(axis=0)
        loss.bias[pairs[code]] += forces.sum(axis=0)
        sources = targets.space.embed(take_rows(block.X, rows))
        sums = kernel_sums(targets, sources, SharedWeights(forces))
        # A centre of this class takes part in all its pairs; another, only in the one they share.
        own, other = np.flatnonzero(centres.y == code), np.flatnonzero(centres.y != code)
        rival = centres.y[other]
        loss.coef[own] += sums[:, own].T
        loss.coef[other, code - (code > rival)] += sums[rival - (rival > code), other]
    return loss, (slope > 0) & (slope < 1)


class Basis:
    """The centres, sorted by class. A pair's `cells` index its coefficients among the model's."""

    def __init__(self, model: PairwiseModel) -> None:
        self.model = model
        X, codes = model.support.X, model.support.y
        self.points = Space.suited_to(model.kernel, X, np.float64).embed(X)
        self.classes = np.transpose(np.triu_indices(model.n_classes, 1))
        self.cells = []
        for a, b in self.classes:
            rows = np.flatnonzero((codes == a) | (codes == b))
            self.cells.append((rows, np.where(codes[rows] == a, b - 1, a)))

    def vector(self, pair: int, coef: Array, bias: Array) -> Array:
        return np.append(coef[self.cells[pair]], bias[pair])

    def model_at(self, vectors: Sequence[Array]) -> PairwiseModel:
        coef = np.zeros(self.model.coef.shape)
        for cells, vector in zip(self.cells, vectors, strict=True):
            coef[cells] = vector[:-1]
        norm = max(np.linalg.norm(vector[:-1]) for vector in vectors)
        error = FLOAT32_ERROR * norm * 10 ** self.points.log10_ceiling()
        precise = bool(error > _HARMLESS_ERROR or self.points.loses_digits())
        bias = np.array([vector[-1] for vector in vectors])
        return replace(self.model, coef=coef, bias=bias, precise=precise)

    def gram(self, pair: int) -> Array:
        centres = self.points.take(self.cells[pair][0])
        return tile(centres, centres)[:, : len(centres)]

    def curvature(self, pair: int, band: Block, member: Array) -> Array:
        """The loss's second derivative, from weighted rows that stand for all in the corner."""
        (a, b), centres = self.classes[pair], self.points.take(self.cells[pair][0])
        inside = ((band.y == a) & member[:, b - 1]) | ((band.y == b) & member[:, a])
        rows = band.take(np.flatnonzero(inside))
        device = device_of(centres)
        total = device.put(np.zeros((len(centres) + 1,) * 2))
        for start in range(0, len(rows), _TILE_ROWS):
            check_stop()
            features = _features(centres, rows.take(slice(start, start + _TILE_ROWS)))
            total += features.T @ features
        return device.fetch(total)


def _features(centres: Points, rows: Block) -> Array:
    """Weighted kernel values and a constant: shape (rows, centres + 1), on their device."""
    device = device_of(centres)
    values = device.tile(centres, centres.space.embed(rows.X))[:, : len(centres)]
    features = np.concatenate([values, device.put(np.ones((len(rows), 1)))], axis=1)
    features *= device.put(np.sqrt(rows.weight / (2 * SMOOTHING))[:, None])
    return features


def curvatures(model: PairwiseModel, pairs: Array, band: Block, member: Array) -> list[Array]:
    basis = Basis(model)
    return [basis.curvature(pair, band, member) for pair in pairs]


def cholesky(matrix: Array, ridge: float = 1e-13) -> tuple[Array, bool]:
    """A Cholesky factor, with a relative ridge that is raised if rounding makes it necessary."""
    diagonal = matrix.diagonal().copy()
    while ridge < 1:
        np.fill_diagonal(matrix, diagonal * (1 + ridge) + 1e-300)
        try:
            return cho_factor(matrix, lower=True, check_finite=False)
        except LinAlgError:
            ridge *= 10
    raise ValueError("The kernel values are not finite. Scale the features.")


def _best_length(slope: float, excess: float, bend: float) -> float:
    """The share of a failed step to try. It ended `excess` above its tangent, `bend` steeper."""
    if 0 < 2 * excess < bend:
        # Straight, then a parabola: heavy rows entered the corner, and the curvature needs them.
        return float(np.clip(1 - 2 * excess * (slope + bend) / bend**2, 0.01, 0.9))
    return float(np.clip(np.nan_to_num(-slope / (2 * excess)), 0.05, 0.5))


@dataclass
class PairDescent:
    """One pair's L-BFGS, started from the inverse of the sampled Hessian.

    The caller evaluates `trial` and reports to `observe`, so that all pairs share each pass.
    """

    gram: Array
    C: float
    point: Array
    trial: Array
    objective: float = np.inf
    size: float = np.inf  # of the objective, as far as tolerances go
    gradient: Array = field(default_factory=lambda: np.empty(0))
    factor: tuple[Array, bool] | None = None
    history: list[tuple[Array, Array]] = field(default_factory=list)
    done: bool = False
    full_step: bool = True
    damping: float = _DAMPING
    gained: float = 0.0  # the share of the objective, since the curvature was measured

    def restart(self) -> None:
        """Forget the objective and the history, after a change of the rows or the precision."""
        self.objective, self.trial, self.done, self.history = np.inf, self.point, False, []
        self.damping = _DAMPING

    def observe(self, loss: float, loss_gradient: Array, usual_loss: float, cheap: bool) -> bool:
        """Move to the trial point if it is better, and say so; or else shorten the step.

        `cheap` says that a new curvature would cost little.
        """
        pull = np.append(self.gram @ self.trial[:-1], 0)
        penalty = pull @ self.trial / 2
        objective = penalty + self.C * loss
        gradient, step = pull + self.C * loss_gradient, self.trial - self.point
        if np.isfinite(self.objective):
            slope, change = self.gradient @ step, gradient - self.gradient
            if not objective <= self.objective + 1e-4 * slope:
                shrink = _best_length(slope, objective - self.objective - slope, change @ step)
                self.trial, self.full_step = self.point + shrink * step, False
                self.damping = min(_DAMPING, self.damping * _EASING)
                return False
            self.gained += (self.objective - objective) / self.size
            # On the quadratic model the slope would have fallen to zero.
            misled = abs(gradient @ step) > 0.3 * abs(slope)
            aged = self.gained > _LARGE_GAIN or len(self.history) >= _MANY_STEPS
            # Steps that still fall short, with all that the last ones taught, are damped too much.
            if misled and self.full_step and gradient @ step < 0 and len(self.history) > 1:
                self.damping /= _EASING
            if not self.full_step or (misled and (cheap or aged)):
                self.factor = None
            if change @ step > 0:
                self.history = [*self.history, (step, change)][-_MEMORY:]
        self.point, self.objective, self.gradient = self.trial, objective, gradient
        self.size = min(abs(objective), penalty + self.C * usual_loss)
        return True

    def is_blocked(self, tol: float) -> bool:
        """Whether failures have left a step that promises far less than `tol` of the objective."""
        gain = self.gradient @ (self.point - self.trial)
        return not (self.done or self.full_step) and gain < tol * self.size / 2

    def set_curvature(self, curvature: Array, unsampled: float) -> None:
        """`unsampled` is the weight that a typical sampled row stands for, besides its own."""
        curvature *= self.C
        # Directions that the sample missed would be overshot; a little of a row's worth damps them.
        curvature[:-1, :-1] += (1 + self.damping * self.C * unsampled) * self.gram
        # With no row in the corner, the bias has none. Otherwise it gets no more: under a wide
        # kernel the centres can offset the bias, and any extra would far outweigh their penalty.
        curvature[-1, -1] = max(curvature[-1, -1], 1e-3 * self.C)
        self.factor, self.history, self.gained = cholesky(curvature), [], 0.0

    def propose(self, tol: float) -> None:
        """The next trial, or `done` if it promises less than the share `tol` of the objective.

        A curvature from far back can hide what is left to gain, so it is dropped instead.
        """
        direction, shares = -self.gradient, []
        for step, change in reversed(self.history):
            shares.append(step @ direction / (step @ change))
            direction = direction - shares[-1] * change
        direction = cho_solve(self.factor, direction, check_finite=False)
        for (step, change), share in zip(self.history, reversed(shares), strict=True):
            direction = direction + (share - change @ direction / (step @ change)) * step
        promise = -(self.gradient @ direction) / 2
        self.done = promise <= tol * self.size
        if self.done and self.gained > _TRUSTED_GAIN * tol:
            self.factor = None
        # A heavy row beyond the corner pulls hard and adds no curvature. That can promise more than
        # the whole objective, and throw the step far off.
        self.full_step = not 0 < self.objective < promise
        length = 1 if self.full_step else self.objective / promise
        self.trial = self.point if self.done else self.point + length * direction
