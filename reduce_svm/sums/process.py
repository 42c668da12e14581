"""Gaussian process regression whose only use of the kernel matrix is to multiply by it."""

import math
import warnings
from functools import partial
from typing import Any, Self

import numpy as np
from attrs import field
from sklearn.exceptions import ConvergenceWarning

from reduce_svm.archive import require
from reduce_svm.arrays import Array, value_cost
from reduce_svm.checks import check_optional, check_real, check_whole, seed_of, with_parameters
from reduce_svm.dataset.block import Block
from reduce_svm.dataset.dataset import Dataset
from reduce_svm.dataset.inputs import is_lazy
from reduce_svm.dataset.targets import with_targets
from reduce_svm.estimators.base import BlockFunction, BlockRegressor, resolved_kernel
from reduce_svm.estimators.features import remember_features
from reduce_svm.estimators.parameters import check_device, kernel_of
from reduce_svm.execution.engine import Engine
from reduce_svm.kernels.kernel import Kernel
from reduce_svm.monitor.watch import watched
from reduce_svm.pipeline.job import Job
from reduce_svm.runtime.devices import where_it_pays
from reduce_svm.stored import Stored
from reduce_svm.sums.base import SumEstimator
from reduce_svm.sums.conjugate import SPARE_VECTORS
from reduce_svm.sums.moments import ColumnMoments, weighted_rows
from reduce_svm.sums.posterior import Convergence, Posterior
from reduce_svm.sums.terms import HeldTerms

_NOISE_SHARE = 0.01
_ROW_COPIES = 5  # sorted, and in two precisions both scaled and in panels
_SQUARES = 5  # matrices of the rank squared, while the preconditioner is inverted
_LEAST_RANK, _FULL_RANK_ROWS = 64, 512
_RANK_PER_ROOT = 7  # of the rows, so that the preconditioner costs as much as a few steps


@with_parameters
class GaussianProcessRegressor(BlockRegressor, SumEstimator):
    """The exact posterior of a process with a constant mean and given hyperparameters.

    Parameters
    ----------
    kernel : {"rbf", "linear", "poly"}, default="rbf"
    gamma, degree, coef0
        As in `SVC`. A length scale l is gamma = 1 / (2 l^2).
    signal_variance : float, optional
        The factor on the kernel. By default the targets' variance.
    noise_variance : float, optional
        Of a row of weight 1. By default a hundredth of the signal variance.
    tol : float, default=1e-6
        The residual at which the solver stops, relative to the centred targets.
    max_iter : int, default=1000
    rank : int, optional
        Of the preconditioner, which holds this many numbers for each row. It changes the time
        and the memory, not the result. By default it suits the rows and `memory_limit`.
    memory_limit, device, n_jobs, random_state
        As in `TwoStageSVC`.

    Attributes
    ----------
    dual_coef_ : array of shape (rows of positive weight,)
    intercept_, gamma_, signal_variance_, noise_variance_ : float
    converged_ : bool
        Whether `residual_`, computed afresh in float64, is within `tol`. If not, `fit` warns.
    residual_ : float
    n_iter_ : int
    device_ : str
    """

    _model: HeldTerms = field(init=False)

    kernel: str = "rbf"
    gamma: float | str = "scale"
    degree: int = 3
    coef0: float = 0.0
    signal_variance: float | None = None
    noise_variance: float | None = None
    tol: float = 1e-6
    max_iter: int = 1000
    rank: int | None = None
    memory_limit: int | str | None = None
    device: str = "auto"
    n_jobs: int | None = None
    random_state: Any = None

    def _stopping(self) -> tuple[float, int]:
        return check_real("tol", self.tol), check_whole("max_iter", self.max_iter, 1)

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Train on any input whose rows fit in `memory_limit`. A weight divides a row's noise."""
        choice, seed = kernel_of(self), seed_of(self.random_state)
        tol, max_iter = self._stopping()
        if not Kernel(choice.kernel, coef0=choice.coef0).definite:
            raise ValueError(
                "A Gaussian process needs a positive definite kernel: 'rbf', 'linear', or 'poly' "
                "with a coef0 from 0."
            )
        signal = check_optional(check_real, "signal_variance", self.signal_variance)
        noise = check_optional(check_real, "noise_variance", self.noise_variance)
        rank = check_optional(check_whole, "rank", self.rank, 0)
        given = self._labelled(X, y, sample_weight)
        with watched(self, False, given), self._job() as job:
            data = with_targets(job.numeric(given))
            rows, rank = _gather(job, weighted_rows(data), rank)
            kernel = resolved_kernel(job, data, choice)
            mean, variance = _mean_and_variance(rows)
            signal = signal or variance or 1.0
            ratio = noise / signal if noise else _NOISE_SHARE
            posterior = Posterior(kernel, rows.X.copy(), rows.weight, ratio, rank, seed)
            with job.stage("solve", len(rows)):
                solve = (posterior.coefficients, rows.target - mean, tol, max_iter)
                coef, convergence = self._call(job.engine, posterior, *solve)
        remember_features(self, data)
        self._adopt(posterior, coef, mean, signal, convergence, convergence.residual <= tol)
        if not self.converged_:
            warnings.warn(
                f"After {self.n_iter_} steps the relative residual is {self.residual_:.2g}, above "
                f"tol={tol:g}. Raise noise_variance, rank or max_iter.",
                ConvergenceWarning,
                stacklevel=2,
            )
        return self

    def _call(self, engine: Engine, posterior: Posterior, *call: Any) -> Any:
        """A function and its arguments, as a task on the device that suits the posterior."""
        work = len(posterior.weights) ** 2 * value_cost(posterior.X)
        return engine.call("solve", where_it_pays, check_device(self.device), work, *call)

    def _adopt(
        self,
        posterior: Posterior,
        coef: Array,
        mean: float,
        signal: float,
        convergence: Convergence,
        converged: bool,
    ) -> None:
        self._posterior, self._model = posterior, HeldTerms(posterior.kernel, posterior.X, coef)
        self.dual_coef_, self.intercept_, self.gamma_ = coef, mean, posterior.kernel.gamma
        self.signal_variance_, self.noise_variance_ = signal, signal * posterior.noise
        self.n_iter_, self.residual_, self.device_ = convergence
        self.converged_ = converged

    def block_predictor(self) -> BlockFunction:
        terms = self._fitted
        return self._on_device(partial(_predict, terms, self.intercept_), terms.row_work)

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """Each row's posterior mean. A Dask array for lazy input.

        `return_std` adds the function's standard deviation, without the noise. That takes a solve
        for each row, and is computed at once even for lazy input.
        """
        mean = super().predict(X)
        if not return_std:
            return mean
        posterior, stopping = self._posterior, self._stopping()
        with self._engine(local=not is_lazy(X)) as engine:

            def deviations(block: Block) -> Array:
                solve = (posterior.variances, block.X, *stopping)
                variances, n_short = self._call(engine, posterior, *solve)
                if n_short:
                    warnings.warn(
                        f"The solves for {n_short} rows did not converge, so their standard "
                        "deviations are too large. Raise noise_variance, rank or max_iter.",
                        ConvergenceWarning,
                        stacklevel=4,
                    )
                return np.sqrt(self.signal_variance_ * variances)

            return mean, self._in_turn(X, deviations, np.empty(0), engine.block_bytes)

    def pack(self) -> dict[str, Any]:
        return {
            **vars(self._posterior),
            "kernel": self._posterior.kernel.pack(),
            "coefficients": self.dual_coef_,
            "mean": self.intercept_,
            "signal": self.signal_variance_,
            "convergence": [self.n_iter_, self.residual_, self.device_],
            "converged": self.converged_,
        }

    def unpack(self, stored: Stored) -> None:
        n, kernel = len(stored["coefficients"]), Kernel.unpack(*stored["kernel"])
        X, weights = stored.matrix("X", (n, self.n_features_in_)), stored.array("weights", (n,))
        require(n and kernel.definite and (weights > 0).all(), "it is no Gaussian process")
        rank, seed = (check_whole(name, stored[name], 0) for name in ("rank", "seed"))
        signal, noise = (check_real(name, stored[name]) for name in ("signal", "noise"))
        posterior = Posterior(kernel, X, weights, noise, rank, seed)
        coef, mean = stored.array("coefficients", (n,)), stored.number("mean")
        convergence = Convergence(*stored["convergence"])
        self._adopt(posterior, coef, mean, signal, convergence, bool(stored["converged"]))


def _gather(job: Job, data: Dataset, rank: int | None) -> tuple[Block, int]:
    """The rows, and a rank whose preconditioner fits beside them."""
    n, feature_bytes = ColumnMoments.of(job, data).size
    row_bytes = (2 * job.memory.copies + _ROW_COPIES) * feature_bytes / n + 8 * SPARE_VECTORS
    if rank is None:
        rank = min(n, max(_FULL_RANK_ROWS, int(_RANK_PER_ROOT * math.sqrt(n))))
        affordable = (job.memory.solver_bytes - n * row_bytes) / (8 * (n + _SQUARES * rank))
        rank = min(rank, max(_LEAST_RANK, int(affordable)))
    rank = min(rank, n)
    needed = n * row_bytes + 8 * rank * (n + _SQUARES * rank)
    remedy = "lower rank, train on a sample, or use TwoStageSVR"
    return job.gather(data, needed / (data.n_rows or n), "A Gaussian process", remedy), rank


@np.errstate(over="ignore", invalid="ignore")
def _mean_and_variance(rows: Block) -> tuple[float, float]:
    y = rows.target
    mean = y[0] + np.average(y - y[0], weights=rows.weight)
    variance = np.average((y - mean) ** 2, weights=rows.weight)
    if not np.isfinite(variance):
        raise ValueError("The targets' variance overflows. Scale them.")
    return float(mean), float(variance)


def _predict(terms: HeldTerms, mean: float, block: Block) -> Array:
    return terms.sums(block.X) + mean
