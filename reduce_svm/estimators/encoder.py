"""Raw tables as features that suit a kernel."""

from dataclasses import replace
from functools import partial
from numbers import Integral
from operator import attrgetter
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_array, check_is_fitted, check_scalar

from reduce_svm.arrays import Array
from reduce_svm.dataset.dataset import Dataset
from reduce_svm.dataset.encoding.codes import choose_code, encode_block
from reduce_svm.dataset.encoding.profile import merge_profiles, profile_block
from reduce_svm.dataset.engine import DEFAULT_BLOCK_BYTES, open_engine
from reduce_svm.dataset.inputs import as_dataset, is_lazy
from reduce_svm.dataset.numeric import with_columns
from reduce_svm.dataset.passes import fold, lazy_array, stream
from reduce_svm.dataset.settling import settled
from reduce_svm.dataset.tables import as_pandas
from reduce_svm.dataset.unlabelled import labelled_rows
from reduce_svm.estimators.features import by_name, of_same_width, remember_features
from reduce_svm.estimators.parameters import check_jobs
from reduce_svm.events import start_stage


class TableEncoder(TransformerMixin, BaseEstimator):
    """Scales numbers, fills gaps, and encodes text, booleans and dates, as float32 features.

    It is fitted in one pass, and transforms lazy input lazily. Columns are matched by name.

    Parameters
    ----------
    max_categories : int, default=100
        The commonest values of a column of text that get a 0/1 feature each.
    n_jobs : int, optional
        Threads; all cores by default.

    Attributes
    ----------
    codes_ : list
        For each column, how it is encoded. Each has a `kind`: "number", "date" or "text".
    """

    def __init__(self, *, max_categories: int = 100, n_jobs: int | None = None) -> None:
        self.max_categories = max_categories
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn from an array, table, Dask collection, or the labelled rows of a `Dataset`."""
        self._fit(X, copy=False)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """As `fit`, then `transform`. Text is parsed once, for this fit and the next step's."""
        return self.transform(self._fit(X, copy=True))

    def _fit(self, X: Any, copy: bool) -> Any:
        """Returns `X`, or with `copy` its binary copy if it is text."""
        check_scalar(self.max_categories, "max_categories", Integral, min_val=1)
        data, n_jobs = _as_table(X), check_jobs(self.n_jobs)
        finished = start_stage("encode")
        if copy and data.text:
            X = data = settled(data, n_jobs)
        summarise = partial(profile_block, data.feature_names)
        with open_engine(n_jobs, local=not is_lazy(X)) as engine:
            profiles = fold(engine, labelled_rows(data), "encode", summarise, merge_profiles)
        finished(profiles[0].cells.total())
        names = data.feature_names or range(len(profiles))
        codes = [
            choose_code(name, profile, self.max_categories)
            for name, profile in zip(names, profiles, strict=True)
        ]
        if not any(code.suffixes() for code in codes):
            raise ValueError("No column is left as a feature: all are ids or a saved index.")
        self.codes_ = codes
        remember_features(self, data)
        return X

    def transform(self, X: Any) -> Any:
        """A `Dataset` for a `Dataset`, a Dask array for a Dask collection, else an array."""
        data, n_jobs, features = self.encoded(X), check_jobs(self.n_jobs), attrgetter("X")
        if isinstance(X, Dataset):
            return data
        if is_lazy(X):
            empty = np.empty((0, data.n_features or 0), np.float32)
            return lazy_array(data, "encode", features, empty, DEFAULT_BLOCK_BYTES, n_jobs)
        with open_engine(n_jobs, local=True) as engine:
            return np.concatenate(list(stream(engine, data, "encode", features)))

    def encoded(self, X: Any) -> Dataset:
        """Any input as a lazy `Dataset` of features, with its labels, weights, ids and rows."""
        check_is_fitted(self)
        data, codes = _as_table(X), self.codes_
        if data.feature_names is not None and hasattr(self, "feature_names_in_"):
            used = self.used_columns()
            data = with_columns(data, tuple(self.feature_names_in_[used]))
            codes = [codes[j] for j in used]
        else:
            data = of_same_width(self, by_name(self, data))
        width = len(self.get_feature_names_out())
        data = data.map(partial(encode_block, codes, data.feature_names))
        # At 8 bytes a value, as for any other block, since the next step may work in float64.
        return replace(data, n_features=width, feature_names=None, row_bytes=8 * width)

    def used_columns(self) -> list[int]:
        """The positions of the columns that give features. Named tables may lack the others."""
        return [j for j, code in enumerate(self.codes_) if code.suffixes()]

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Such as "age", "age_missing", "town=Leeds" and "day_week_sin"."""
        check_is_fitted(self)
        known = getattr(self, "feature_names_in_", [f"x{i}" for i in range(self.n_features_in_)])
        pairs = zip(known if input_features is None else input_features, self.codes_, strict=True)
        return np.array([f"{name}{end}" for name, code in pairs for end in code.suffixes()], object)


def _as_table(X: Any) -> Dataset:
    X = as_pandas(X)
    if not (is_lazy(X) or isinstance(X, pd.DataFrame)):
        # NumPy would turn the numbers in a list of mixed rows into text.
        X = check_array(X, dtype=object if isinstance(X, list) else None, ensure_all_finite=False)
        X = X if X.dtype.kind in "biuf" else pd.DataFrame(X)
    data = as_dataset(X)
    if data.n_features is None or data.index_base is not None:
        raise TypeError("LIBSVM text is sparse, and TableEncoder takes only dense tables.")
    return data
