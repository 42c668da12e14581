"""A selector on its own, as data reduction for any learner."""

import uuid
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import DataNode, Task, TaskRef

from reduce_svm.arrays import Array
from reduce_svm.dataset.block import Block
from reduce_svm.dataset.dataset import Dataset
from reduce_svm.dataset.inputs import as_dataset, is_lazy
from reduce_svm.dataset.numeric import numeric
from reduce_svm.dataset.tables import collected, series_like, table_like
from reduce_svm.dataset.unlabelled import labelled_rows
from reduce_svm.execution.counting import counted
from reduce_svm.execution.engine import Engine
from reduce_svm.execution.graph import StepGraph, counted_in_place
from reduce_svm.execution.opening import open_engine
from reduce_svm.execution.steps import Step, after, beside, complete
from reduce_svm.kernels.kernel import Kernel
from reduce_svm.sampling.classes import Classes
from reduce_svm.sampling.survey import SamplePlan, Survey, survey_step
from reduce_svm.selection.source import (
    CLASS_FLOOR,
    SPARE,
    Selection,
    Source,
    default_size,
    resolve_gamma,
)
from reduce_svm.solver.pool import Problem


class _Columns:
    """The last task of a lazy selection. Run in this process, it leaves its result in the graphs of
    the `arrays`, so that computing them one by one reads the data once.
    """

    def __init__(self) -> None:
        self.arrays: list[tuple[Any, Task]] = []

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return _Columns, ()

    def __call__(self, _: Engine, kept: Block) -> Block:
        for array, task in self.arrays:
            result = {key: DataNode(key, kept) for key in task.dependencies}
            array.dask = HighLevelGraph.from_collections(array.name, {**result, task.key: task})
        return kept


@dataclass(frozen=True)
class Resampler:
    """The parts of a selector that `fit_resample` needs, and its seed."""

    represent: Callable[[Source], Step[Selection]]
    sample_size: Callable[[int], int]
    n_passes: int
    seed: int

    def __call__(self, X: Any, y: Any, weight: Any) -> Block:
        """The kept rows with their own labels, in containers like the input's."""
        X = collected(X)
        data = as_dataset(X, y, weight)
        if not data.labelled:
            raise ValueError("A selector requires y to be passed, but it is None.")
        if is_lazy(X):
            return self._lazily(data, getattr(y, "dtype", object))
        with open_engine(None) as engine:
            surveyed = complete(engine, self._survey(engine, engine.place(counted(engine, data))))
            kept = complete(engine, self._select(engine, surveyed))
        rows = (
            sp.csr_matrix(kept.X) if sp.isspmatrix(X) else table_like(X, kept.X, data.feature_names)
        )
        return replace(kept, X=rows, y=series_like(y, kept.y))

    def _lazily(self, data: Dataset, label: Any) -> Block:
        """A block of Dask arrays of unknown length. `label` is the labels' dtype, if known."""
        import dask.array as da

        token = uuid.uuid4().hex
        graph = StepGraph.of(data, data, token).then("count", token, counted_in_place)
        graph = graph.then("survey", token, self._survey, 1)
        graph = graph.then("select", token, self._select, self.n_passes)

        columns = _Columns()
        graph = graph.then("keep", token, columns)

        def column(name: str, dtype: Any, *width: float) -> Array:
            key = (f"{name}-{token}", 0, *[0] * len(width))
            task = Task(key, _column, TaskRef(graph.key), name, dtype)
            chunks = ((np.nan,), *((size,) for size in width))
            meta = np.empty((0,) * len(chunks), dtype)
            array = da.Array({**graph.tasks, key: task}, key[0], chunks, meta=meta)
            columns.arrays.append((array, task))
            return array

        return Block(
            column("X", np.float64, data.n_features or np.nan),
            column("y", label if isinstance(label, np.dtype) else object),
            column("weight", np.float64),
            column("rows", np.int64),
        )

    def _survey(self, engine: Engine, data: Dataset) -> Step[tuple[Dataset, Survey]]:
        data, n_rows = numeric(labelled_rows(data)), labelled_rows(data).n_rows or 1
        share = SPARE * self.sample_size(default_size(n_rows)) / n_rows
        plan = SamplePlan(self.seed, share, CLASS_FLOOR, engine.default_memory / 16)
        return beside(engine, data, survey_step(data, plan))

    def _select(self, engine: Engine, surveyed: tuple[Dataset, Survey]) -> Step[Block]:
        data, found = surveyed
        classes, kernel = Classes.of(data, found), Kernel("rbf", resolve_gamma("scale", found))
        problem, size = (
            Problem(kernel, 1.0, 1e-3, len(classes.labels)),
            default_size(data.n_rows or 1),
        )
        source = Source(
            engine, classes.data, problem, classes.counts, classes.sample, self.seed, size
        )
        totals = found.weights[found.weighted_counts > 0]
        return after(engine, self.represent(source), partial(_weighted, classes.labels, totals))


def _weighted(labels: Array, totals: Array, _: Engine, selection: Selection) -> Block:
    """Selectors favour rare classes. These weights give each class its source's `totals` again."""
    block = selection.block
    weight = block.weight if selection.stands_for is None else selection.stands_for
    weight = weight * (totals / np.bincount(block.y, weight))[block.y]
    return replace(block, y=labels[block.y], weight=weight).in_source_order()


def _column(block: Block, name: str, dtype: Any) -> Array:
    values = getattr(block, name)
    return values if dtype is object else values.astype(dtype)
