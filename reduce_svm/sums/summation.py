"""G(t) = sum over i of q[i] k(x[i], t), as in Srinivasan and Duraiswami's GPUML."""

import math
import re
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp
from dask import is_dask_collection

from reduce_svm.arrays import Array, Matrix, to_dense
from reduce_svm.checks import check_choice, check_real, check_whole
from reduce_svm.dataset.block import Block
from reduce_svm.dataset.dataset import Dataset
from reduce_svm.dataset.inputs import as_dataset
from reduce_svm.dataset.numeric import locate
from reduce_svm.estimators.features import remember_features
from reduce_svm.execution.passes import added, fold
from reduce_svm.kernels.kernel import KERNEL_NAMES, Kernel
from reduce_svm.runtime.gpu import to_host
from reduce_svm.sums.base import SumEstimator, all_rows, held_terms, lasting_rows
from reduce_svm.sums.moments import Size
from reduce_svm.sums.terms import HeldTerms, StreamedTerms, Total

_RECORD = "weights"
_WEIGHT_BYTES = 16  # a block's allowance for each weight, of which a pass makes some copies


def kernel_sum(
    targets: Any,
    sources: Any,
    weights: Any = None,
    *,
    kernel: str = "gaussian",
    gamma: float = 1.0,
    degree: int = 3,
    coef0: float = 0.0,
    precise: bool = True,
    memory_limit: int | str | None = None,
    device: str = "auto",
    n_jobs: int | None = None,
) -> Any:
    """The product `K(targets, sources) @ weights`, without the kernel matrix.

    Parameters
    ----------
    targets, sources : array, sparse matrix, table, Dask collection or Dataset
    weights : array or Dask collection of shape (n_sources,) or (n_sources, k), optional
        Of any sign; by default ones. A `Dataset` brings its own one column.
    kernel : {"gaussian", "epanechnikov", "rbf", "linear", "poly", "sigmoid"}
        "gaussian" is "rbf", exp(-gamma r^2). "epanechnikov" is max(0, 1 - gamma r^2).
    gamma, degree, coef0 : numbers
        As in `SVC`. For a bandwidth h, gamma is 1 / h^2.
    precise : bool, default=True
        False computes kernel values in float32, which is faster. Totals are always float64.
    memory_limit, device, n_jobs
        As in `TwoStageSVC`. Sources beyond the limit are read once for each batch of targets.

    Returns
    -------
    float64 array of shape (n_targets,) or (n_targets, k). A Dask array for lazy targets.
    """
    name = check_choice("kernel", kernel, ("gaussian", "epanechnikov", *KERNEL_NAMES))
    chosen = Kernel(
        "rbf" if name == "gaussian" else name,
        check_real("gamma", gamma),
        check_whole("degree", degree, 0),
        check_real("coef0", coef0, "a finite number", above=-math.inf),
    )
    precise = bool(check_choice("precise", precise, (False, True)))
    return KernelSum(memory_limit, device, n_jobs).of(chosen, precise, targets, sources, weights)


class KernelSum(SumEstimator):
    """An estimator, so that targets are matched to sources as new rows are to training rows."""

    def __init__(self, memory_limit: int | str | None, device: str, n_jobs: int | None) -> None:
        self.memory_limit, self.device, self.n_jobs = memory_limit, device, n_jobs

    def of(self, kernel: Kernel, precise: bool, targets: Any, sources: Any, weights: Any) -> Any:
        given, columns = _paired(sources, weights)
        with self._job() as job:
            data = all_rows(job, given).map(_with_weights)
            size = fold(job.engine, data, "survey", Size.of, Size.merge)
            terms = held_terms(job, kernel, data, size, math.prod(columns)) or StreamedTerms(
                kernel, lasting_rows(job, given).map(_with_weights), size.n_rows
            )
        remember_features(self, data)
        self._model = replace(terms, precise=precise)
        return self._summed(targets, _sums, np.empty((0, *columns)))


def _sums(total: Total, X: Matrix) -> Array:
    return total(HeldTerms.sums, added, X)


def _paired(sources: Any, weights: Any) -> tuple[Dataset, tuple[int, ...]]:
    """The sources, and the shape of each one's weights. Several travel as a record in `y`."""
    if not (weights is None or is_dask_collection(weights)):
        weights = np.asarray(to_dense(weights) if sp.issparse(weights) else to_host(weights))
    if weights is None or weights.ndim < 2:
        return _as_dataset(sources, None, weights), ()
    if hasattr(weights, "to_dask_array"):
        weights = weights.to_dask_array(lengths=True)
    if weights.ndim > 2 or not weights.shape[1] or weights.dtype.kind not in "biuf":
        raise ValueError(
            "weights must be real numbers with a row for each source and one column or more; "
            f"they have the shape {weights.shape} and the type {weights.dtype}."
        )
    if is_dask_collection(weights):
        meta = _records(np.empty((0, weights.shape[1])))
        records = weights.rechunk({1: -1}).map_blocks(_records, drop_axis=1, meta=meta)
    else:
        records = _records(weights)
    data = _as_dataset(sources, records, None).widened(_WEIGHT_BYTES * weights.shape[1])
    return data, weights.shape[1:]


def _as_dataset(sources: Any, records: Any, weights: Any) -> Dataset:
    """`as_dataset`, with errors that use the names of `kernel_sum`'s arguments."""
    try:
        return as_dataset(sources, records, weights)
    except ValueError as error:
        raise ValueError(re.sub(r"\by(?= has)|sample_weight", "weights", str(error))) from None


def _records(weights: Array) -> Array:
    rows = np.ascontiguousarray(to_host(weights), np.float64)
    return rows.view([(_RECORD, np.float64, rows.shape[1:])])[:, 0]


def _with_weights(block: Block) -> Block:
    if block.y.dtype.names:
        weights = block.y[_RECORD]
    else:
        weights = block.weight if len(block.weight) else np.ones(len(block))
    if len(bad := np.nonzero(~np.isfinite(weights))[0]):
        raise ValueError(f"The weights must be finite, but are not in {locate(block, bad[0])}.")
    return replace(block, weight=weights.astype(np.float64))
