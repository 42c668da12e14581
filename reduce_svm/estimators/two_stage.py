"""What the two-stage estimators share: running the stages, and keeping their result."""

import warnings
from functools import partial
from typing import Any

from sklearn.exceptions import ConvergenceWarning

from reduce_svm.arrays import Array
from reduce_svm.dataset.block import Block
from reduce_svm.dataset.dataset import Dataset
from reduce_svm.estimators.base import BlockFunction
from reduce_svm.estimators.features import remember_features
from reduce_svm.estimators.support import SupportVectorEstimator
from reduce_svm.monitor.watch import watched
from reduce_svm.pipeline.settings import Settings
from reduce_svm.pipeline.train import Trained, train
from reduce_svm.solver.model import PairwiseModel
from reduce_svm.solver.pool import Pool
from reduce_svm.stored import Stored


class TwoStageEstimator(SupportVectorEstimator):
    # For the estimators that lack these parameters.
    C: float = 1.0
    class_weight: Any = None
    calibrate = False
    verbose: bool

    def _train(self, data: Dataset, settings: Settings, warm: Pool | None = None) -> Trained:
        with watched(self, self.verbose, data) as conclude:
            trained = train(data, settings, warm)
            conclude(trained.report)
        return trained

    def _keep(self, trained: Trained) -> None:
        """Last in `fit`, since the warning may be raised as an error."""
        remember_features(self, trained.data)
        self._model, self.report_ = trained.model, trained.report
        self.recovered_ = trained.recovered
        if trained.outcome.trouble:
            warnings.warn(self.report_.verdict, ConvergenceWarning, stacklevel=3)

    def _values(self) -> BlockFunction:
        """The one decision value of a model without classes."""
        return self._on_model_device(partial(_values, self._fitted))

    def unpack(self, stored: Stored) -> None:
        super().unpack(stored)
        self.recovered_ = self.support_[:0]  # they are no part of the model


def _values(model: PairwiseModel, block: Block) -> Array:
    return model.decisions(block.X)[:, 0]
