"""Raw tables as features that suit a kernel."""

from dataclasses import replace
from functools import partial
from numbers import Integral
from operator import attrgetter
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_array, check_is_fitted, check_scalar

from reduce_svm.arrays import Array
from reduce_svm.checks import with_parameters
from reduce_svm.dataset.dataset import Dataset
from reduce_svm.dataset.inputs import as_dataset, is_lazy
from reduce_svm.dataset.numeric import with_columns
from reduce_svm.dataset.sources import InputPath, scanned_sources
from reduce_svm.dataset.tables import as_pandas, is_any_table
from reduce_svm.dataset.unlabelled import labelled_rows
from reduce_svm.encoding.codes import Code, choose_code, encode_block
from reduce_svm.encoding.profile import Profiles
from reduce_svm.encoding.words import MERGED_COPIES, count_in_turns
from reduce_svm.estimators.features import by_name, of_same_width, remember_features
from reduce_svm.estimators.parameters import check_jobs, check_memory_limit
from reduce_svm.events import start_stage
from reduce_svm.execution.engine import DEFAULT_BLOCK_BYTES, Engine
from reduce_svm.execution.opening import open_engine
from reduce_svm.execution.passes import lazy_array
from reduce_svm.execution.settling import settled
from reduce_svm.execution.stacking import stacked
from reduce_svm.monitor.watch import watched
from reduce_svm.pipeline.memory import LEAST_ROOM_A_THREAD, MemoryPlan
from reduce_svm.runtime.allocator import return_freed_memory

# Shares of a thread's memory, and of all. A pass holds some tens of summaries.
_BLOCK_SHARE, _BUFFER_SHARE, _SUMMARY_SHARE = 0.03, 0.25, 0.04
_WORD_SHARE, _OUTPUT_SHARE = 0.4, 0.6
_SMALLEST_BLOCK = 3 << 20  # each column of a block takes a few calls


@with_parameters
class TableEncoder(TransformerMixin, BaseEstimator):
    """Scales numbers, fills gaps, and encodes text, booleans and dates, as float32 features.

    It streams the rows, and transforms lazy input lazily. Columns are matched by name.

    Parameters
    ----------
    max_categories : int, default=100
        The commonest values of a column of text that get a 0/1 feature each.
    memory_limit : int or str, optional
        As in `TwoStageSVC`; it also covers the array that `fit_transform` may return. Without
        it, `fit` works within the least that such an estimator accepts, so a pipeline needs none.
    n_jobs : int, optional
        Threads; all cores by default.

    Attributes
    ----------
    codes_ : list
        For each column, how it is encoded. Each has a `kind`: "number", "date" or "text".
    """

    max_categories: int = 100
    memory_limit: int | str | None = None
    n_jobs: int | None = None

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
        sources = scanned_sources(X)
        X = self._fit(as_pandas(X), copy=True)  # so that a lazy table is collected once
        self._sources: tuple[InputPath, ...] = (*self._sources, *sources)
        if not is_lazy(X):
            n, width = _as_table(X).n_rows or 0, len(self.get_feature_names_out())
            what = f"An array of {n:,} rows and {width:,} encoded features"
            remedy = "lower max_categories, or pass the table as files, which are encoded lazily"
            with open_engine(self.n_jobs, local=True) as engine:
                self._plan(engine)[0].require(4 * n * width, _OUTPUT_SHARE, what, remedy)
        return self.transform(X)

    def _plan(self, engine: Engine, buffers: tuple[int, int] = (0, 0)) -> tuple[MemoryPlan, float]:
        """What may not be exceeded, and the bytes to work in. Sets the engine's size of a block."""
        limit = check_memory_limit(self.memory_limit)
        plan = MemoryPlan.of(engine, limit, buffers)
        # A pipeline does not tell its steps of each other, so the next step's limit is unknown.
        room = plan.room if limit else engine.slots * LEAST_ROOM_A_THREAD
        block_bytes = int(_BLOCK_SHARE * room / engine.slots)
        engine.block_bytes = min(max(block_bytes, _SMALLEST_BLOCK), DEFAULT_BLOCK_BYTES)
        return plan, room

    def _fit(self, X: Any, copy: bool) -> Any:
        """Returns `X`, or with `copy` its binary copy if it is text."""
        check_scalar(self.max_categories, "max_categories", Integral, min_val=1)
        data, n_jobs = _as_table(X), check_jobs(self.n_jobs)
        with watched(self, False, data):
            finished = start_stage("encode", data.n_rows or 0)
            with open_engine(n_jobs, local=not is_lazy(X)) as engine:
                plan, room = self._plan(engine, data.buffer_bytes)
                if copy and data.text:
                    X = data = settled(data, n_jobs)
                rows = labelled_rows(data).with_room(_BUFFER_SHARE * room / engine.slots)
                profiles = Profiles.of(engine, rows, _SUMMARY_SHARE * room / engine.slots)
                codes = self._codes(engine, rows, profiles, plan, _WORD_SHARE * room)
            # Or the next step would start on top of it.
            pa.default_memory_pool().release_unused()
            return_freed_memory()
            finished(int(profiles.cells[:, 0].sum()))
            if not any(code.suffixes() for code in codes):
                raise ValueError("No column is left as a feature: all are ids or a saved index.")
        self.codes_ = codes
        remember_features(self, data)
        return X

    def _codes(
        self, engine: Engine, data: Dataset, profiles: Profiles, plan: MemoryPlan, room: float
    ) -> list[Code]:
        """Takes further passes for the columns whose words the first had no room for."""
        names = data.feature_names or range(profiles.cells.shape[1])
        sizes = profiles.vocabulary.most_bytes(profiles.text_rows)
        for j, size in sizes.items():
            what = f"Counting the words of column {names[j]!r}"
            plan.require(MERGED_COPIES * size, 1, what, "drop the column")
        codes = {
            j: choose_code(name, profiles.column(j), self.max_categories)
            for j, name in enumerate(names)
            if j not in sizes
        }
        for j, words in count_in_turns(engine, data, sizes, room):
            profile = replace(profiles.column(j), words=words)
            codes[j] = choose_code(names[j], profile, self.max_categories)
        return [codes[j] for j in range(len(names))]

    def transform(self, X: Any) -> Any:
        """A `Dataset` for a `Dataset`, a Dask array for a Dask collection, else an array."""
        data, n_jobs, features = self.encoded(X), check_jobs(self.n_jobs), attrgetter("X")
        if isinstance(X, Dataset):
            return data
        empty = np.empty((0, data.n_features or 0), np.float32)
        if is_lazy(X):
            return lazy_array(data, "encode", features, empty, DEFAULT_BLOCK_BYTES, n_jobs)
        with open_engine(n_jobs, local=True) as engine:
            engine.block_bytes = _SMALLEST_BLOCK  # beside the result, they hardly count
            return stacked(engine, data, "encode", features, empty)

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
    if not (is_lazy(X) or is_any_table(X)):
        # NumPy would turn the numbers in a list of mixed rows into text.
        X = check_array(X, dtype=object if isinstance(X, list) else None, ensure_all_finite=False)
        X = X if X.dtype.kind in "biuf" else pd.DataFrame(X)
    data = as_dataset(X)
    if data.n_features is None or data.index_base is not None:
        raise TypeError("LIBSVM text is sparse, and TableEncoder takes only dense tables.")
    return data
