"""A saved kind of model on lazy data, which scikit-learn's scalers do not take themselves."""

import copy
from dataclasses import replace
from functools import partial
from typing import Any

import scipy.sparse as sp
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from reduce_svm.arrays import to_dense
from reduce_svm.dataset.block import Block
from reduce_svm.dataset.dataset import Dataset
from reduce_svm.dataset.numeric import numeric
from reduce_svm.estimators.encoder import TableEncoder
from reduce_svm.estimators.features import matched
from reduce_svm.estimators.svc import TwoStageSVC
from reduce_svm.persistence.parameters import SCALERS


def steps_of(model: Any) -> list[Any]:
    """The encoder and the scalers, if any, then the classifier; of a search, its best model's."""
    model = getattr(model, "best_estimator_", model)
    steps = [step for _, step in model.steps] if isinstance(model, Pipeline) else [model]
    *earlier, svc = (step for step in steps if step not in (None, "passthrough"))
    scalers = earlier[1:] if earlier and type(earlier[0]) is TableEncoder else earlier
    if not (isinstance(svc, TwoStageSVC) and all(type(step) in SCALERS for step in scalers)):
        raise TypeError(
            "The model must be a TwoStageSVC, or a Pipeline of a TableEncoder or scalers, in that "
            "order, that ends in one."
        )
    check_is_fitted(svc)
    return [*earlier, svc]


def classifier_input(model: Any, X: Any) -> tuple[TwoStageSVC, Dataset]:
    """The model's classifier, and the blocks that it is to see."""
    steps = steps_of(model)
    if isinstance(steps[0], TableEncoder):
        X, steps = steps[0].encoded(X), [_nameless(step) for step in steps[1:]]
    *scalers, svc = steps
    if not scalers:
        return svc, matched(svc, X)
    # The classifier's idea of its input, but with the names that the first scaler saw.
    entrance = _nameless(svc)
    if hasattr(steps[0], "feature_names_in_"):
        entrance.feature_names_in_ = steps[0].feature_names_in_
    plain = [copy.deepcopy(_nameless(scaler)).set_output(transform="default") for scaler in scalers]
    scale = partial(_scale, plain, sp.issparse(svc.support_vectors_))
    return svc, numeric(matched(entrance, X).map(scale))


def _nameless(estimator: Any) -> Any:
    estimator = copy.copy(estimator)
    vars(estimator).pop("feature_names_in_", None)
    return estimator


def _scale(scalers: list[Any], keep_sparse: bool, block: Block) -> Block:
    # Scalers that were fitted on dense rows may centre them, which sparse rows do not allow.
    X = block.X.copy() if keep_sparse else to_dense(block.X).copy()
    for scaler in scalers:
        X = scaler.transform(X)
    return replace(block, X=sp.csr_array(X) if sp.issparse(X) else X)
