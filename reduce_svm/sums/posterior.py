"""A Gaussian process's posterior at a signal variance of 1, which scales out of the problem."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from reduce_svm.arrays import Array, Matrix
from reduce_svm.kernels.kernel import Kernel, overflow_error
from reduce_svm.kernels.primitives import tile
from reduce_svm.runtime.threads import allowed_device
from reduce_svm.solver.centres import diagonal
from reduce_svm.sums.conjugate import COLUMNS, System, norms


class Convergence(NamedTuple):
    """`residual` is the norm of the equations' residual, over that of their right-hand side."""

    n_iter: int
    residual: float
    device: str


@dataclass(frozen=True)
class Posterior:
    """Row i is observed with the variance `noise / weights[i]`."""

    kernel: Kernel
    X: Matrix
    weights: Array
    noise: float
    rank: int
    seed: int

    def _system(self) -> System:
        return System(self.kernel, self.X, self.weights, self.noise, self.rank, self.seed)

    def coefficients(self, y: Array, tol: float, max_iter: int) -> tuple[Array, Convergence]:
        """The weights (n,) of the mean's kernel sum, for centred targets `y` (n,)."""
        system = self._system()
        b = system.roots * y[system.order, None]
        z, residual, n_iter = system.solve(b, tol * norms(b), max_iter)
        coef = np.empty(len(y))
        coef[system.order] = (system.roots * z).ravel()
        relative = float(norms(residual)[0] / (norms(b)[0] or 1))
        return coef, Convergence(n_iter, relative, allowed_device())

    def variances(self, X: Matrix, tol: float, max_iter: int) -> tuple[Array, int]:
        """k(t, t) - k'A^-1 k for each row t; and how many rows' solves fell short.

        For any z with the residual r, (k + r)'z is below k'A^-1 k by at most r'r / noise.
        """
        system, (n, width) = self._system(), self.X.shape
        variances, n_short = np.empty(X.shape[0]), 0
        for start in range(0, len(variances), COLUMNS):
            rows = X[start : start + COLUMNS]
            # The training rows are zero in any further columns of LIBSVM text.
            targets, further = system.points.space.embed(rows[:, :width]), rows[:, width:]
            k = system.roots * tile(system.points, targets)[:, :n].T
            if not further.shape[1]:
                prior = diagonal(targets)
            else:
                prior = diagonal(system.points.space.embed(rows))
                k *= self.kernel.factor_of(further)
            if not np.isfinite(prior + norms(k)).all():
                raise overflow_error(self.kernel)
            allowed = tol * np.minimum(self.noise, prior)
            goals = np.maximum(np.sqrt(allowed * self.noise), math.ulp(1e4) * norms(k))
            z, residual, _ = system.solve(k, goals, max_iter)
            explained = np.einsum("ij,ij->j", k + residual, z)
            variances[start : start + COLUMNS] = np.maximum(prior - explained, 0)
            n_short += int(np.count_nonzero(norms(residual) > goals))
        return variances, n_short
