"""Kernel density estimation: the mean of a kernel around each row, scaled to integrate to 1."""

import math
from collections.abc import Generator
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import DensityMixin

from reduce_svm.archive import require
from reduce_svm.arrays import Array, Matrix
from reduce_svm.checks import check_choice, check_real, with_parameters
from reduce_svm.dataset.block import Block
from reduce_svm.dataset.dataset import Dataset
from reduce_svm.dataset.in_memory import HeldPiece
from reduce_svm.dataset.inputs import as_dataset
from reduce_svm.estimators.features import remember_features
from reduce_svm.execution.passes import stream
from reduce_svm.kernels.kernel import Kernel
from reduce_svm.monitor.watch import watched
from reduce_svm.stored import Stored
from reduce_svm.sums.base import SumEstimator, all_rows, held_terms, lasting_rows
from reduce_svm.sums.logarithms import log_sums
from reduce_svm.sums.moments import ColumnMoments, weighted_rows
from reduce_svm.sums.terms import HeldTerms, StreamedTerms, Total

_KERNELS = ("gaussian", "epanechnikov")
_WIDEST = 1e150  # whose square is still a float


@with_parameters
class KernelDensity(DensityMixin, SumEstimator):
    """An exact kernel density estimate, with scikit-learn's meaning of `bandwidth`.

    Parameters
    ----------
    bandwidth : float or "auto", default="auto"
        The Gaussian's standard deviation, or the Epanechnikov kernel's radius. "auto" is
        Silverman's rule, at the columns' mean variance and the weights' effective number of rows.
    kernel : {"gaussian", "epanechnikov"}, default="gaussian"
    memory_limit, device, n_jobs
        As in `TwoStageSVC`.

    Attributes
    ----------
    bandwidth_ : float
    streams_ : bool
        Whether the rows were too many for `memory_limit`. The model then refers to its training
        data, which must stay as it is, and reads it again to score or to be saved.
    """

    bandwidth: float | str = "auto"
    kernel: str = "gaussian"
    memory_limit: int | str | None = None
    device: str = "auto"
    n_jobs: int | None = None

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Take in an array, sparse matrix, table, Dask collection or `Dataset`. `y` is ignored."""
        name = check_choice("kernel", self.kernel, _KERNELS)
        bandwidth = None
        if not (isinstance(self.bandwidth, str) and self.bandwidth == "auto"):
            bandwidth = check_real("bandwidth", self.bandwidth, "'auto' or a positive number")
        given = as_dataset(X, None, sample_weight)
        with watched(self, False, given), self._job() as job:
            data = weighted_rows(all_rows(job, given))
            found = ColumnMoments.of(job, data)
            bandwidth = bandwidth or _silverman(name, found, data.n_features or 1)
            n_rows = found.size.n_rows
            kernel, rescale = _kernel(name, bandwidth), partial(_rescale, n_rows / found.weight)
            terms = held_terms(job, kernel, data.map(rescale), found.size) or StreamedTerms(
                kernel, weighted_rows(lasting_rows(job, given)).map(rescale), n_rows
            )
        remember_features(self, data)
        self._model, self.bandwidth_ = terms, bandwidth
        return self

    @property
    def streams_(self) -> bool:
        return isinstance(self._fitted, StreamedTerms)

    def score_samples(self, X: Any) -> Any:
        """Each row's log density. A Dask array for lazy input."""
        terms = self._fitted
        log_mass = math.log(len(terms)) + _log_integral(terms.kernel, self.n_features_in_)
        return self._summed(X, partial(_log_density, terms.kernel, log_mass), np.empty(0))

    def score(self, X: Any, y: Any = None) -> float:
        """The log likelihood: the sum of `score_samples`."""
        return float(self.score_samples(X).sum())

    def pack(self) -> dict[str, Any]:
        name = "epanechnikov" if self._model.kernel.compact else "gaussian"
        return {"kernel": name, "bandwidth": self.bandwidth_, "parts": self._parts()}

    def _parts(self) -> Generator[dict[str, Any]]:
        terms = self._model
        if isinstance(terms, HeldTerms):
            yield _pack_part(Block(terms.X, weight=terms.weights))
            return
        with self._engine() as engine:
            yield from stream(engine, terms.data, "save", _pack_part)

    def unpack(self, stored: Stored) -> None:
        require(stored["kernel"] in _KERNELS, "its kernel is unknown")
        self.bandwidth_ = stored.number("bandwidth", 0)
        kernel, width = _kernel(stored["kernel"], self.bandwidth_), self.n_features_in_
        blocks = [_unpack_part(Stored(part), width) for part in stored["parts"]]
        require(blocks, "it has no rows")
        if len(blocks) == 1:
            self._model = HeldTerms(kernel, blocks[0].X, blocks[0].weight)
        else:
            lengths = tuple(map(len, blocks))
            data = Dataset(tuple(map(HeldPiece, blocks)), lengths, width)
            self._model = StreamedTerms(kernel, data, sum(lengths))


def _silverman(name: str, found: ColumnMoments, d: int) -> float:
    spread = math.sqrt(found.variance.sum() / d) or 1.0
    deviation = spread * (4 / ((d + 2) * found.effective_rows)) ** (1 / (d + 4))
    return deviation if name == "gaussian" else deviation * math.sqrt(d + 4)  # the same variance


def _kernel(name: str, bandwidth: float) -> Kernel:
    if not 1 / _WIDEST < bandwidth < _WIDEST:
        raise ValueError(f"A bandwidth of {bandwidth:.3g} is out of range. Scale the features.")
    gamma = bandwidth**-2
    return Kernel("rbf", gamma / 2) if name == "gaussian" else Kernel(name, gamma)


def _log_integral(kernel: Kernel, d: int) -> float:
    gaussian = d / 2 * math.log(math.pi / kernel.gamma)
    return gaussian - math.lgamma(d / 2 + 2) if kernel.compact else gaussian


def _log_density(kernel: Kernel, log_mass: float, total: Total, X: Matrix) -> Array:
    return log_sums(kernel, total, X) - log_mass


def _rescale(factor: float, block: Block) -> Block:
    return replace(block, weight=block.weight * factor)


def _pack_part(block: Block) -> dict[str, Any]:
    return {"rows": block.X, "weights": block.weight}


def _unpack_part(stored: Stored, width: int) -> Block:
    weights = stored.array("weights", (len(stored["weights"]),))
    require(len(weights) and (weights >= 0).all(), "its weights are missing or negative")
    return Block(stored.matrix("rows", (len(weights), width)), weight=weights)
