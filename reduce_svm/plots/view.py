"""Any data as a bounded number of points in a plane."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.decomposition import PCA

from reduce_svm.arrays import Array, Matrix, to_dense
from reduce_svm.dataset.block import Block
from reduce_svm.dataset.hashing import random_keys
from reduce_svm.dataset.inputs import as_dataset, is_lazy
from reduce_svm.dataset.numeric import numeric
from reduce_svm.dataset.unlabelled import labelled_rows
from reduce_svm.execution.counting import counted
from reduce_svm.execution.opening import open_engine
from reduce_svm.execution.passes import fold

MOST_ROWS = 20_000
_MOST_VALUES = 10_000_000


@dataclass(frozen=True)
class View:
    """A random `sample` of `n_rows` rows, the `marked` rows, and the plane in which they are drawn.

    `components` is None where the data has just two features.
    """

    n_rows: int
    sample: Block
    marked: Block
    axis_names: tuple[str, ...]
    components: PCA | None

    def project(self, X: Matrix) -> Array:
        X = X if sp.issparse(X) else np.asarray(X)
        if self.components is None or not X.shape[0]:
            return to_dense(X[:, :2])
        return self.components.transform(X)


def view_of(X: Any, y: Any, marked: Array | None = None) -> View:
    """Reads the data in one pass, or two if it is not counted. `marked` holds row numbers."""
    data = as_dataset(X, y, None)
    if not data.labelled:
        raise ValueError("The plot needs labels: pass y, or name them with read(..., target=).")
    with open_engine(None, local=not is_lazy(X)) as engine:
        data = numeric(labelled_rows(counted(engine, data, copy=False)))
        n_rows, width = data.n_rows or 1, data.n_features or 0
        if width < 2:
            raise ValueError(f"The plot needs at least two features, but X has {width}.")
        most = min(MOST_ROWS, max(500, _MOST_VALUES // width))
        marked = np.random.default_rng(0).permutation([] if marked is None else marked)[:most]
        rows = fold(engine, data, "plot", partial(_keep, most / n_rows, marked), Block.join)
    sample, marked_rows = _keep(most / n_rows, marked[:0], rows), _keep(0, marked, rows)
    if width == 2:
        names = data.feature_names or ("feature 0", "feature 1")
        return View(n_rows, sample, marked_rows, names, None)
    names = ("principal component 1", "principal component 2")
    return View(n_rows, sample, marked_rows, names, PCA(2, random_state=0).fit(sample.X))


def _keep(share: float, marked: Array, block: Block) -> Block:
    kept = (random_keys(1, block.rows) < share) | np.isin(block.rows, marked)
    return block.take(np.flatnonzero(kept))
