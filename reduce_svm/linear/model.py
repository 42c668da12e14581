"""What the classifiers of this family share: one weight vector for each class against the rest."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from reduce_svm.arrays import Array, Matrix
from reduce_svm.dataset.block import Block
from reduce_svm.estimators.base import BlockClassifier, BlockFunction
from reduce_svm.linear.features import FeatureMap
from reduce_svm.linear.report import LinearReport
from reduce_svm.stored import Stored


@dataclass(frozen=True)
class LinearModel:
    """A row of `weights` ends in the intercept."""

    features: FeatureMap
    weights: Array

    def decisions(self, X: Matrix) -> Array:
        """Shape (problems, n). Further columns of LIBSVM text were never seen, so weigh nothing."""
        width = self.features.width
        return self.features.dots(X[:, :width] if X.shape[1] > width else X, 1.0, self.weights)


class LinearClassifier(BlockClassifier):
    report_: LinearReport
    _model: LinearModel

    @property
    def _fitted(self) -> LinearModel:
        check_is_fitted(self)
        return self._model

    @property
    def coef_(self) -> Array:
        return self._fitted.weights[:, :-1]

    @property
    def intercept_(self) -> Array:
        return self._fitted.weights[:, -1]

    def _decisions(self) -> Callable[[Matrix], Array]:
        return self._fitted.decisions

    def block_decider(self) -> BlockFunction:
        return partial(_decide, self._decisions())

    def block_predictor(self) -> BlockFunction:
        return partial(_predict, self._decisions(), self.classes_)

    def pack(self) -> dict[str, Any]:
        return {**super().pack(), "weights": self._model.weights, "report": self.report_.to_dict()}

    def _unpack_model(self, stored: Stored, features: FeatureMap) -> None:
        super().unpack(stored)
        count = 1 if len(self.classes_) == 2 else len(self.classes_)
        self._model = LinearModel(features, stored.array("weights", (count, features.size + 1)))
        self.report_ = LinearReport.from_dict(stored["report"])
        repr(self.report_)  # a report that cannot be shown is damaged


def _decide(decisions: Callable[[Matrix], Array], block: Block) -> Array:
    values = decisions(block.X)
    return values[0] if len(values) == 1 else np.ascontiguousarray(values.T)


def _predict(decisions: Callable[[Matrix], Array], classes: Array, block: Block) -> Array:
    values = decisions(block.X)
    return classes.take(values[0] > 0 if len(values) == 1 else values.argmax(axis=0))
