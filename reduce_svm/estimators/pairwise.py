"""Kernel classifiers that decide one against one, as `SVC` does."""

import math
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np

from reduce_svm.arrays import Array
from reduce_svm.checks import check_choice
from reduce_svm.dataset.block import Block
from reduce_svm.estimators.base import BlockClassifier, BlockFunction
from reduce_svm.estimators.support import SupportVectorEstimator
from reduce_svm.solver.model import PairwiseModel
from reduce_svm.stored import Stored


class PairwiseClassifier(BlockClassifier, SupportVectorEstimator):
    """A subclass's `fit` sets `_model`, `classes_`, `class_weight_` and `report_`."""

    decision_function_shape, break_ties = "ovr", False

    def _check_decision_parameters(self) -> None:
        check_choice("decision_function_shape", self.decision_function_shape, ("ovr", "ovo"))
        check_choice("break_ties", self.break_ties, (False, True))
        if self.break_ties and self._ovo:
            raise ValueError("break_ties must be False when decision_function_shape is 'ovo'")

    @property
    def _ovo(self) -> bool:
        return self.decision_function_shape == "ovo"

    def block_predictor(self) -> BlockFunction:
        model = self._fitted
        self._check_decision_parameters()
        return self._on_model_device(partial(_predict, model, self.classes_, self.break_ties))

    def block_decider(self) -> BlockFunction:
        return self._decider(self._ovo)

    def block_ranker(self) -> BlockFunction:
        return self._decider(ovo=False)

    def _decider(self, ovo: bool) -> BlockFunction:
        return self._on_model_device(partial(_decide, self._fitted, ovo))

    def _n_decisions(self) -> int:
        return math.comb(len(self.classes_), 2) if self._ovo else super()._n_decisions()

    def decision_names(self) -> list[str]:
        if self._ovo and len(self.classes_) > 2:
            return [f"decision_{a}_vs_{b}" for a, b in combinations(self.classes_.tolist(), 2)]
        return super().decision_names()

    @property
    def _sign(self) -> int:
        """With two classes, scikit-learn calls the second positive, and LIBSVM the first."""
        return -1 if self._fitted.n_classes == 2 else 1

    @property
    def n_support_(self) -> Array:
        return np.bincount(self._fitted.support.y, minlength=len(self.classes_)).astype(np.int32)

    def pack(self) -> dict[str, Any]:
        return {**super().pack(), "class_weight": self.class_weight_}

    def unpack(self, stored: Stored) -> None:
        super().unpack(stored)
        self.class_weight_: Array = stored.array("class_weight", self.classes_.shape)


def _decide(model: PairwiseModel, ovo: bool, block: Block) -> Array:
    if model.n_classes == 2:
        return -model.decisions(block.X)[:, 0]
    if ovo:
        return model.decisions(block.X)
    votes, confidence = model.tally(block.X)
    return votes + confidence / (3 * (np.abs(confidence) + 1))  # too little to outweigh a vote


def _predict(model: PairwiseModel, classes: Array, break_ties: bool, block: Block) -> Array:
    if break_ties and model.n_classes > 2:
        return classes[_decide(model, False, block).argmax(axis=1)]
    return classes[model.predict(block.X)]
