"""What all estimators share: applying a fitted model to any input, scoring, and being stored."""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from reduce_svm.archive import require
from reduce_svm.arrays import Array
from reduce_svm.dataset.block import Block
from reduce_svm.dataset.dataset import Dataset
from reduce_svm.dataset.inputs import as_dataset, is_lazy
from reduce_svm.dataset.unlabelled import labelled_rows
from reduce_svm.estimators.features import matched
from reduce_svm.estimators.parameters import check_device, check_jobs, check_memory_limit
from reduce_svm.estimators.probabilities import Calibrated
from reduce_svm.estimators.scoring import accuracy, regression_scores
from reduce_svm.execution.engine import DEFAULT_BLOCK_BYTES, Engine
from reduce_svm.execution.opening import open_engine
from reduce_svm.execution.passes import lazy_array
from reduce_svm.execution.stacking import stacked
from reduce_svm.kernels.kernel import Kernel
from reduce_svm.pipeline.job import Job, open_job
from reduce_svm.pipeline.settings import KernelChoice
from reduce_svm.runtime.devices import where_it_pays
from reduce_svm.sampling.survey import SamplePlan
from reduce_svm.stored import Stored

# Takes one matched block, and can travel to workers.
BlockFunction: TypeAlias = Callable[[Block], Array]

_CLASS_BYTES = 48  # of a row's votes, decision values and the like


class BlockEstimator(BaseEstimator):
    """Its fitted state is `_model`, and its outputs are functions of one block at a time."""

    n_jobs: int | None
    memory_limit: int | str | None
    device = "cpu"
    _model: Any

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model")

    def block_predictor(self) -> BlockFunction:
        """`predict` for one block."""
        raise TypeError(f"A {type(self).__name__} makes no predictions.")

    def block_decider(self) -> BlockFunction:
        """`decision_function` for one block."""
        raise TypeError(f"A {type(self).__name__} has no decision values.")

    def decision_names(self) -> list[str]:
        """For the columns of `decision_function` in a file."""
        return ["decision"]

    def calibrated(self) -> Calibrated | None:
        """The block functions of a calibrated model, or None for a plain one."""
        return None

    def blocks_of(self, X: Any, y: Any = None, weight: Any = None) -> Dataset:
        """New rows as the block functions take them."""
        return matched(self, X, y, weight)

    def pack(self) -> dict[str, Any]:
        """The fitted state for a model file, besides the parameters and the features."""
        return {}

    def unpack(self, stored: Stored) -> None:
        """Take on what `pack` gave, checking all of it. `n_features_in_` is set already."""

    def _labelled(self, X: Any, y: Any, sample_weight: Any) -> Dataset:
        data = as_dataset(X, y, sample_weight)
        if not data.labelled:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None. For "
                "files, name the column of labels with read(..., target=)."
            )
        return data

    def _job(self) -> AbstractContextManager[Job]:
        limit, device = check_memory_limit(self.memory_limit), check_device(self.device)
        return open_job(check_jobs(self.n_jobs), limit, device)

    def _on_device(self, function: BlockFunction, row_work: float) -> BlockFunction:
        """`function`, run on a GPU where that pays. `row_work` is a row's multiply-adds."""
        return partial(_evaluate, check_device(self.device), row_work, function)

    def _apply(self, X: Any, function: BlockFunction, empty: Array) -> Any:
        """`function` of all rows; a Dask array if they are lazy. `empty` has the shape (0, ...)."""
        data, n_jobs = self.blocks_of(X), check_jobs(self.n_jobs)
        data = data.widened(8 * math.prod(empty.shape[1:]))
        if is_lazy(X):
            return lazy_array(data, "predict", function, empty, DEFAULT_BLOCK_BYTES, n_jobs)
        with open_engine(n_jobs, local=True) as engine:
            return stacked(engine, data, "predict", function, empty)

    def _score(self, measure: Callable[[Engine, Dataset], float], X: Any, y: Any, w: Any) -> float:
        data = self.blocks_of(labelled_rows(X) if isinstance(X, Dataset) else X, y, w)
        if not data.labelled:
            raise ValueError(
                "Scoring needs labels: pass y, or name their column with read(target=)."
            )
        with open_engine(check_jobs(self.n_jobs), local=not is_lazy(X)) as engine:
            return measure(engine, data)


def resolved_kernel(job: Job, data: Dataset, choice: KernelChoice) -> Kernel:
    """The kernel with a number for gamma, which takes a pass if gamma is "scale" or "auto"."""
    if isinstance(choice.gamma, str):
        return choice.resolved(job.survey(data, SamplePlan(0, 0.0, 1, math.inf)))
    return Kernel(choice.kernel, choice.gamma, choice.degree, choice.coef0)


def _evaluate(device: str, row_work: float, function: BlockFunction, block: Block) -> Array:
    return where_it_pays(device, row_work * len(block), function, block)


class BlockClassifier(ClassifierMixin, BlockEstimator):
    """With two classes it has one decision value, and else one for each class."""

    classes_: Array

    def blocks_of(self, X: Any, y: Any = None, weight: Any = None) -> Dataset:
        return super().blocks_of(X, y, weight).widened(_CLASS_BYTES * len(self.classes_))

    def predict(self, X: Any) -> Any:
        """Each row's class. A Dask array for lazy input."""
        return self._apply(X, self.block_predictor(), self.classes_[:0])

    def decision_function(self, X: Any) -> Any:
        """Positive for the second of two classes. A Dask array for lazy input."""
        decide, width = self.block_decider(), self._n_decisions()
        return self._apply(X, decide, np.empty(0 if width == 1 else (0, width)))

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The accuracy, in one pass. A `Dataset` brings its own labels and weights."""
        measure = partial(accuracy, self.block_predictor(), self.classes_)
        return self._score(measure, X, y, sample_weight)

    def block_ranker(self) -> BlockFunction:
        """`block_decider`, but never with a value for each pair of classes."""
        return self.block_decider()

    def _n_decisions(self) -> int:
        return 1 if len(self.classes_) == 2 else len(self.classes_)

    def decision_names(self) -> list[str]:
        labels = self.classes_.tolist()
        return ["decision"] if len(labels) == 2 else [f"decision_{label}" for label in labels]

    def pack(self) -> dict[str, Any]:
        return {**super().pack(), "classes": self.classes_}

    def unpack(self, stored: Stored) -> None:
        self.classes_ = stored["classes"]
        require(len(self.classes_) >= 2 and self.classes_.ndim == 1, "it has no list of classes")
        super().unpack(stored)


class BlockRegressor(RegressorMixin, BlockEstimator):
    def predict(self, X: Any) -> Any:
        """Each row's value. A Dask array for lazy input."""
        return self._apply(X, self.block_predictor(), np.empty(0))

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """R squared, in one pass. A `Dataset` brings its own targets and weights."""
        scores = partial(regression_scores, self.block_predictor())
        return self._score(lambda *where: scores(*where)["r2"], X, y, sample_weight)
