"""A selector on its own, as data reduction for any learner."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy.sparse as sp
from sklearn.base import clone

from reduce_svm.dataset.block import Block
from reduce_svm.dataset.dataset import Dataset
from reduce_svm.dataset.inputs import as_dataset, is_lazy
from reduce_svm.dataset.numeric import numeric
from reduce_svm.dataset.tables import collected, series_like, table_like
from reduce_svm.dataset.unlabelled import labelled_rows
from reduce_svm.execution.counting import counted
from reduce_svm.execution.deferred import deferred_block
from reduce_svm.execution.engine import Engine
from reduce_svm.execution.opening import open_engine
from reduce_svm.kernels.kernel import Kernel
from reduce_svm.sampling.classes import Classes
from reduce_svm.sampling.survey import SamplePlan, survey
from reduce_svm.selection.source import CLASS_FLOOR, SPARE, Source, default_size, resolve_gamma
from reduce_svm.solver.pool import Problem

if TYPE_CHECKING:
    from reduce_svm.selection.selector import Selector


def resample(selector: "Selector", X: Any, y: Any, weight: Any, seed: int) -> Block:
    """The kept rows with their own labels, in containers like the input's."""
    X = collected(X)
    data = as_dataset(X, y, weight)
    if not data.labelled:
        raise ValueError(f"{type(selector).__name__} requires y to be passed, but it is None.")
    select = partial(_select, clone(selector), data, seed)
    if is_lazy(X):
        return deferred_block(select, data.n_features, getattr(y, "dtype", object))
    with open_engine(None) as engine:
        kept = select(engine)
    rows = sp.csr_matrix(kept.X) if sp.isspmatrix(X) else table_like(X, kept.X, data.feature_names)
    return replace(kept, X=rows, y=series_like(y, kept.y))


def _select(selector: "Selector", data: Dataset, seed: int, engine: Engine) -> Block:
    data = numeric(labelled_rows(engine.place(counted(engine, data))))
    n_rows = data.n_rows or 1
    size = default_size(n_rows)
    share = SPARE * selector.sample_size(size) / n_rows
    found = survey(engine, data, SamplePlan(seed, share, CLASS_FLOOR, engine.default_memory / 16))
    classes = Classes.of(data, found)
    problem = Problem(Kernel("rbf", resolve_gamma("scale", found)), 1.0, 1e-3, len(classes.labels))
    source = Source(engine, classes.data, problem, classes.counts, classes.sample, seed, size)
    selection = selector.represent(source)

    block = selection.block
    weight = block.weight if selection.stands_for is None else selection.stands_for
    # Selectors favour rare classes, which would otherwise weigh more than they do in the source.
    totals = found.weights[found.weighted_counts > 0]
    weight = weight * (totals / np.bincount(block.y, weight))[block.y]
    order = np.lexsort((block.rows, block.rows < 0))
    return replace(block, y=classes.labels[block.y], weight=weight).take(order)
