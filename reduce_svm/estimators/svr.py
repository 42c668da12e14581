"""Epsilon support vector regression (Vapnik, 1995)."""

from typing import Any

from reduce_svm.checks import check_not_negative
from reduce_svm.estimators.base import BlockFunction, BlockRegressor
from reduce_svm.estimators.parameters import settings_of
from reduce_svm.estimators.two_stage import TwoStageEstimator
from reduce_svm.pipeline.settings import Settings
from reduce_svm.pipeline.tasks import Regression
from reduce_svm.selection.recovery import Recovery
from reduce_svm.selection.selector import Selector


class TwoStageSVR(BlockRegressor, TwoStageEstimator):
    """Support vector regression for large data, and a drop-in for scikit-learn's `SVR`.

    It runs the stages of `TwoStageSVC`, with the edges of the tube in the place of the margin.
    Neither features nor targets are rescaled.

    Parameters
    ----------
    C, epsilon, kernel, gamma, degree, coef0, tol
        As in `SVR`.
    selector : "auto", "random" or RandomSelection, default="auto"
    recovery : "auto", "margin", MarginRecovery or your own Recovery, default="auto"
        The others look for the border between classes.
    finish, max_support, memory_limit, max_time, checkpoint, solver, device, n_jobs
    warm_start, random_state, verbose
        As in `TwoStageSVC`.

    Attributes
    ----------
    support_, support_vectors_, n_support_, dual_coef_, intercept_, coef_
        As in `SVR`.
    recovered_, gamma_, report_
        As in `TwoStageSVC`.
    """

    def __init__(
        self,
        *,
        C: float = 1.0,
        epsilon: float = 0.1,
        kernel: str = "rbf",
        gamma: float | str = "scale",
        degree: int = 3,
        coef0: float = 0.0,
        tol: float = 1e-3,
        selector: str | Selector | None = "auto",
        recovery: str | Recovery | None = "auto",
        finish: str = "auto",
        max_support: int | None = None,
        memory_limit: int | str | None = None,
        max_time: float | None = None,
        checkpoint: Any = None,
        warm_start: bool = False,
        solver: str = "smo",
        device: str = "auto",
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        self.C = C
        self.epsilon = epsilon
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.tol = tol
        self.selector = selector
        self.recovery = recovery
        self.finish = finish
        self.max_support = max_support
        self.memory_limit = memory_limit
        self.max_time = max_time
        self.checkpoint = checkpoint
        self.warm_start = warm_start
        self.solver = solver
        self.device = device
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def settings(self) -> Settings:
        return settings_of(self, Regression(check_not_negative("epsilon", self.epsilon)))

    def block_predictor(self) -> BlockFunction:
        return self._values()
