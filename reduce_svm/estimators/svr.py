"""Epsilon support vector regression (Vapnik, 1995)."""

from reduce_svm.checks import check_not_negative, with_parameters
from reduce_svm.estimators.base import BlockFunction, BlockRegressor
from reduce_svm.estimators.parameters import settings_of
from reduce_svm.estimators.two_stage import TwoStageEstimator
from reduce_svm.pipeline.settings import Settings
from reduce_svm.pipeline.tasks import Regression


@with_parameters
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

    C: float = 1.0
    epsilon: float = 0.1

    def settings(self) -> Settings:
        return settings_of(self, Regression(check_not_negative("epsilon", self.epsilon)))

    def block_predictor(self) -> BlockFunction:
        return self._values()
