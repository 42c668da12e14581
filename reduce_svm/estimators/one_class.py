"""The one-class SVM (Schoelkopf, Platt, Shawe-Taylor, Smola and Williamson, 2001)."""

from functools import partial
from typing import Any

import numpy as np
from sklearn.base import OutlierMixin

from reduce_svm.arrays import Array
from reduce_svm.checks import check_share, with_parameters
from reduce_svm.dataset.block import Block
from reduce_svm.dataset.dataset import Dataset
from reduce_svm.dataset.inputs import as_dataset
from reduce_svm.dataset.targets import without_labels
from reduce_svm.estimators.base import BlockFunction
from reduce_svm.estimators.parameters import settings_of
from reduce_svm.estimators.two_stage import TwoStageEstimator
from reduce_svm.pipeline.settings import Settings
from reduce_svm.pipeline.tasks import Novelty


@with_parameters
class TwoStageOneClassSVM(OutlierMixin, TwoStageEstimator):
    """Novelty detection for large data, and a drop-in for scikit-learn's `OneClassSVM`.

    It runs the stages of `TwoStageSVC`. Features are never rescaled.

    Parameters
    ----------
    nu, kernel, gamma, degree, coef0, tol
        As in `OneClassSVM`. About the share `nu` of the training rows falls outside.
    selector : "auto", "random" or RandomSelection, default="auto"
    recovery : "auto", "margin", MarginRecovery or your own Recovery, default="auto"
        The others look for the border between classes.
    finish, max_support, memory_limit, max_time, checkpoint, solver, device, n_jobs
    warm_start, random_state, verbose
        As in `TwoStageSVC`.

    Attributes
    ----------
    support_, support_vectors_, n_support_, dual_coef_, intercept_, offset_, coef_
        As in `OneClassSVM`.
    recovered_, gamma_, report_
        As in `TwoStageSVC`.
    """

    nu: float = 0.5

    def settings(self) -> Settings:
        return settings_of(self, Novelty(check_share("nu", self.nu, may_be_all=False)))

    def _labelled(self, X: Any, y: Any, sample_weight: Any) -> Dataset:
        """Labels are ignored."""
        return without_labels(as_dataset(X, None, sample_weight))

    def predict(self, X: Any) -> Any:
        """1 for a row inside, and -1 for an outlier. A Dask array for lazy input."""
        return self._apply(X, self.block_predictor(), np.empty(0, np.intp))

    def decision_function(self, X: Any) -> Any:
        """Negative for an outlier. A Dask array for lazy input."""
        return self._apply(X, self.block_decider(), np.empty(0))

    def score_samples(self, X: Any) -> Any:
        """The decision values plus `offset_`."""
        return self.decision_function(X) + self.offset_[0]

    def block_predictor(self) -> BlockFunction:
        return partial(_side, self._values())

    def block_decider(self) -> BlockFunction:
        return self._values()

    @property
    def offset_(self) -> Array:
        return -self.intercept_


def _side(decide: BlockFunction, block: Block) -> Array:
    return np.where(decide(block) >= 0, 1, -1)
