"""What the two-stage estimators share: running the stages, and keeping their result."""

import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from typing import Any, Self, cast

from sklearn.exceptions import ConvergenceWarning

from reduce_svm.arrays import Array
from reduce_svm.checks import with_parameters
from reduce_svm.dataset.block import Block
from reduce_svm.dataset.dataset import Dataset
from reduce_svm.estimators.base import BlockFunction
from reduce_svm.estimators.features import remember_features
from reduce_svm.estimators.support import SupportVectorEstimator
from reduce_svm.monitor.watch import watched
from reduce_svm.pipeline.plan import Plan, compute
from reduce_svm.pipeline.report import Report
from reduce_svm.pipeline.results import Trained
from reduce_svm.pipeline.route.stages import stages_of_fit
from reduce_svm.pipeline.settings import Settings
from reduce_svm.pipeline.state import State
from reduce_svm.pipeline.survey import Count
from reduce_svm.pipeline.warm import WarmModel
from reduce_svm.selection.recovery import Recovery
from reduce_svm.selection.selector import Selector
from reduce_svm.solver.model import PairwiseModel
from reduce_svm.stored import Stored


@with_parameters
class TwoStageEstimator(SupportVectorEstimator):
    """The parameters that all three have. `TwoStageSVC` describes them."""

    kernel: str | Callable[[Any, Any], Any] = "rbf"
    gamma: float | str = "scale"
    degree: int = 3
    coef0: float = 0.0
    tol: float = 1e-3
    selector: str | Selector | list[str | Selector] | None = "auto"
    recovery: str | Recovery | None = "auto"
    finish: str = "auto"
    max_support: int | None = None
    memory_limit: int | str | None = None
    max_time: float | None = None
    checkpoint: Any = None
    warm_start: bool = False
    solver: str = "smo"
    device: str = "auto"
    n_jobs: int | None = None
    random_state: Any = None
    verbose: bool = False

    C, class_weight, calibrate = 1.0, cast(Any, None), False  # for those that lack these parameters

    def settings(self) -> Settings:
        """The parameters, checked."""
        raise NotImplementedError

    def plan(self, X: Any, y: Any = None, sample_weight: Any = None) -> Plan:
        """The `Plan` that `fit` runs. Building it reads nothing."""
        return Plan.of_fit(self, X, y, sample_weight)

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Train on an array, sparse matrix, table, Dask collection or `Dataset`."""
        return self._keep(self._train(self._first_state(X, y, sample_weight)))

    def _train(self, state: State) -> Trained:
        """Computes the stages of `plan`, and keeps none of their results but the last."""
        return compute(self, state, [Count(), *stages_of_fit(state.settings)])

    def _first_state(self, X: Any, y: Any, sample_weight: Any) -> State:
        settings, warm = self.settings(), None
        if self.warm_start and self.__sklearn_is_fitted__() and self._model.kernel.built_in:
            labels = getattr(self, "classes_", None)
            warm = WarmModel(self._model, labels, self.report_.n_rows)
        return State(settings, self._labelled(X, y, sample_weight), warm=warm)

    def _watched(self, data: Dataset) -> AbstractContextManager[Callable[[Report], None]]:
        return watched(self, self.verbose, data)

    def _keep(self, trained: Trained) -> Self:
        """Last in `fit`, since the warning may be raised as an error."""
        remember_features(self, trained.data)
        self._model, self.report_ = trained.model, trained.report
        self.recovered_ = trained.recovered
        if trained.outcome.trouble:
            warnings.warn(self.report_.verdict, ConvergenceWarning, stacklevel=3)
        return self

    def _values(self) -> BlockFunction:
        """The one decision value of a model without classes."""
        return self._on_model_device(partial(_values, self._fitted))

    def unpack(self, stored: Stored) -> None:
        super().unpack(stored)
        self.recovered_ = self.support_[:0]  # they are no part of the model


def _values(model: PairwiseModel, block: Block) -> Array:
    return model.decisions(block.X)[:, 0]
