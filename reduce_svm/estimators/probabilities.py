"""A calibrated model's outputs. All follow from its log-probabilities, so they agree."""

from dataclasses import dataclass

import numpy as np

from reduce_svm.arrays import Array
from reduce_svm.dataset.block import Block
from reduce_svm.solver.calibration import Calibration
from reduce_svm.solver.model import PairwiseModel


@dataclass(frozen=True)
class Calibrated:
    """Its methods take one matched block, and can travel to workers."""

    model: PairwiseModel
    calibration: Calibration
    classes: Array
    ovo: bool

    def log_probabilities(self, block: Block) -> Array:
        return self.calibration.log_probabilities(self.model, block.X)

    def probabilities(self, block: Block) -> Array:
        return np.exp(self.log_probabilities(block))

    def predict(self, block: Block) -> Array:
        return self.classes_of(self.log_probabilities(block))

    def decide(self, block: Block) -> Array:
        return self.decisions_of(self.log_probabilities(block))

    def classes_of(self, logs: Array) -> Array:
        return self.classes[logs.argmax(axis=1)]

    def decisions_of(self, logs: Array) -> Array:
        """With the shapes and signs of `SVC.decision_function`."""
        if len(self.classes) == 2:
            return logs[:, 1] - logs[:, 0]
        if self.ovo:
            first, second = np.triu_indices(len(self.classes), 1)
            return logs[:, first] - logs[:, second]
        return logs


def refuse_calibrated(calibrated: Calibrated | None, target: str) -> None:
    if calibrated:
        raise ValueError(
            f"{target} cannot hold this model's calibration, and would predict differently "
            "without. Keep it in a model file, or export the plain SVM: call "
            "set_params(calibrate=False) on the classifier first, or train without --calibrate."
        )
