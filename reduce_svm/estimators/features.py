"""Matching new data to the columns that a model was trained on."""

import warnings
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.utils.validation import validate_data

from reduce_svm.dataset.block import Block
from reduce_svm.dataset.dataset import Dataset
from reduce_svm.dataset.inputs import as_dataset, is_lazy
from reduce_svm.dataset.numeric import numeric, rebased, with_columns
from reduce_svm.dataset.tables import as_pandas
from reduce_svm.execution.counting import counted
from reduce_svm.execution.opening import open_engine


def remember_features(estimator: Any, data: Dataset) -> None:
    estimator.n_features_in_ = data.n_features
    estimator._index_base, estimator._sources = data.index_base, data.sources
    if data.feature_names is not None:
        estimator.feature_names_in_ = np.array(data.feature_names, object)
    elif hasattr(estimator, "feature_names_in_"):
        del estimator.feature_names_in_


def matched(estimator: Any, X: Any, y: Any = None, weight: Any = None) -> Dataset:
    """Numeric blocks in the training columns' order. Only LIBSVM text may be wider."""
    data, width = labelled_like(estimator, as_dataset(X, y, weight)), estimator.n_features_in_
    if is_lazy(X):
        data = by_name(estimator, data)
    elif tuple(getattr(estimator, "feature_names_in_", ())) != (data.feature_names or ()):
        validate_data(estimator, as_pandas(X), reset=False, skip_check_array=True)
    if data.n_features is None:
        return numeric(_libsvm(estimator, data).map(partial(_pad, width)))
    return numeric(of_same_width(estimator, data))


def labelled_like(estimator: Any, data: Dataset) -> Dataset:
    """Files with their labels read as the classes were: a file's own may all look like numbers."""
    if not (data.table and hasattr(data.pieces[0], "layout") and hasattr(estimator, "classes_")):
        return data
    layout = data.pieces[0].layout.for_classes(estimator.classes_.tolist())
    return replace(data, pieces=tuple(replace(piece, layout=layout) for piece in data.pieces))


def by_name(estimator: Any, data: Dataset) -> Dataset:
    """The training columns in their order, if both sides have names."""
    names = getattr(estimator, "feature_names_in_", None)
    if names is not None and data.feature_names is not None:
        return with_columns(data, tuple(names))
    if names is not None:
        message = "The model was trained on named columns; these have no names, so order counts."
        warnings.warn(message, UserWarning, stacklevel=5)
    return data


def of_same_width(estimator: Any, data: Dataset) -> Dataset:
    if data.n_features != estimator.n_features_in_:
        hint = " Name the columns that are no features with target= or ids= or drop=."
        raise ValueError(
            f"X has {data.n_features} features, but {type(estimator).__name__} is expecting "
            f"{estimator.n_features_in_} features as input.{hint if data.table else ''}"
        )
    return data


def _libsvm(estimator: Any, data: Dataset) -> Dataset:
    """Count LIBSVM indices from the training text's base, since a test file may lack index 0."""
    base = estimator._index_base if data.index_base is None else data.index_base
    if base is not None:
        return rebased(data, base, None)
    with open_engine(estimator.n_jobs) as engine:
        data = counted(engine, data, copy=False)
    # Only the model's last feature, counted from 1, rules out a count from 0 that lacks index 0.
    if data.index_base == 1 and data.n_features != estimator.n_features_in_:
        raise ValueError(
            "Cannot tell whether the indices of this LIBSVM text start at 0 or at 1: it has no "
            f"index 0, and its highest is {data.n_features}, for a model of "
            f"{estimator.n_features_in_} features. Pass zero_based=False (as LIBSVM writes them) "
            "or zero_based=True (as scikit-learn does)."
        )
    return data


def _pad(width: int, block: Block) -> Block:
    X = block.X
    shape = (X.shape[0], max(width, X.shape[1]))
    return replace(block, X=sp.csr_array((X.data, X.indices, X.indptr), shape))
