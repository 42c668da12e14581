"""A model's steps, and applying its scalers to lazy data, which they do not take themselves."""

import copy
from dataclasses import replace
from functools import partial
from typing import Any

import scipy.sparse as sp
from sklearn.exceptions import NotFittedError
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted

from reduce_svm.arrays import is_a, to_dense
from reduce_svm.dataset.block import Block
from reduce_svm.dataset.dataset import Dataset
from reduce_svm.dataset.numeric import numeric
from reduce_svm.dataset.sources import InputPath
from reduce_svm.estimators.base import BlockEstimator
from reduce_svm.estimators.encoder import TableEncoder
from reduce_svm.persistence.parameters import is_scaler


def best_of(model: Any) -> Any:
    """A search's best model. Anything else stands for itself."""
    if hasattr(model, "refit") and not hasattr(model, "best_estimator_"):
        remedy = "Call fit first" if model.refit else "Set refit=True, and call fit"
        raise NotFittedError(f"This {type(model).__name__} has no best model yet. {remedy}.")
    return getattr(model, "best_estimator_", model)


def steps_of(model: Any) -> list[Any]:
    """The encoder and the scalers, if any, then the estimator; of a search, its best model's."""
    model = best_of(model)
    pipeline = is_a(model, "sklearn.pipeline.Pipeline")
    steps = [step for _, step in model.steps] if pipeline else [model]
    *earlier, last = (step for step in steps if step not in (None, "passthrough"))
    scalers = earlier[1:] if _encodes(earlier) else earlier
    if not (isinstance(last, BlockEstimator) and all(map(is_scaler, scalers))):
        raise TypeError(
            "The model must be one of reduce_svm's estimators, or a Pipeline of a TableEncoder or "
            "scalers, in that order, that ends in one."
        )
    check_is_fitted(last)
    return [*earlier, last]


def inputs_of(model: Any) -> list[InputPath]:
    """The files that it was fitted on or loaded from, which no output may replace."""
    model = best_of(model)
    steps = getattr(model, "steps", [(None, model)])
    return [source for _, step in steps for source in getattr(step, "_sources", ())]


def model_input(model: Any, X: Any) -> tuple[Any, Dataset]:
    """The model's last step, and the blocks that it is to see."""
    steps = steps_of(model)
    if _encodes(steps[:-1]):
        X, steps = steps[0].encoded(X), [_nameless(step) for step in steps[1:]]
    *scalers, last = steps
    if not scalers:
        return last, last.blocks_of(X)
    # The estimator's idea of its input, but with the names that the first scaler saw.
    entrance = _nameless(last)
    if hasattr(steps[0], "feature_names_in_"):
        entrance.feature_names_in_ = steps[0].feature_names_in_
    plain = [copy.deepcopy(_nameless(scaler)).set_output(transform="default") for scaler in scalers]
    scale = partial(_scale, plain)
    return last, numeric(entrance.blocks_of(X).map(scale))


def _encodes(preprocessing: list[Any]) -> bool:
    return bool(preprocessing) and type(preprocessing[0]) is TableEncoder


def _nameless(estimator: Any) -> Any:
    estimator = copy.copy(estimator)
    vars(estimator).pop("feature_names_in_", None)
    return estimator


def _shifts(scaler: Any) -> bool:
    """Such a scaler was fitted on dense rows, and takes no others."""
    return not get_tags(scaler).input_tags.sparse


def _scale(scalers: list[Any], block: Block) -> Block:
    X = (to_dense(block.X) if any(map(_shifts, scalers)) else block.X).copy()
    for scaler in scalers:
        X = scaler.transform(X)
    return replace(block, X=sp.csr_array(X) if sp.issparse(X) else X)
