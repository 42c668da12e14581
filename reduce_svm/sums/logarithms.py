"""Logarithms of sums whose weights are positive and average 1, however small the sums are.

The fast sum is accurate beside its weights, not beside itself. So targets with a small sum go on to
a sum that skips no source, and those where that underflows to one in logarithms.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from reduce_svm.arrays import Array, Matrix, take_rows
from reduce_svm.execution.passes import added
from reduce_svm.kernels.device import device_of
from reduce_svm.kernels.kernel import Kernel
from reduce_svm.kernels.primitives import kernel_sum
from reduce_svm.kernels.space import Space
from reduce_svm.sums.terms import HeldTerms, Total

# The skipped terms stay below 2^-49 together, and each term stops falling at 2^-512.
_ABOVE_SKIPPED, _ABOVE_UNDERFLOW = -16 * math.log(2), -440 * math.log(2)
_LOWEST = np.finfo(np.float64).min


@np.errstate(divide="ignore")
def log_sums(kernel: Kernel, total: Total, X: Matrix) -> Array:
    logs = np.log(total(HeldTerms.sums, added, X))
    if kernel.compact:
        return logs
    if len(far := np.flatnonzero(logs < _ABOVE_SKIPPED)):
        logs[far] = np.log(total(_every_term, added, take_rows(X, far)))
    if len(far := np.flatnonzero(logs < _ABOVE_UNDERFLOW)):
        logs[far] = total(_in_logarithms, _log_added, take_rows(X, far))
    return logs


def _space(terms: HeldTerms) -> Space:
    return replace(Space.suited_to(terms.kernel, terms.X, np.float64), local=False, gridded=False)


def _every_term(terms: HeldTerms, X: Matrix) -> Array:
    space = _space(terms)
    return kernel_sum(space.embed(X), space.embed(terms.X), np.arange(len(terms)), terms.weights)


@np.errstate(divide="ignore", invalid="ignore")
def _in_logarithms(terms: HeldTerms, X: Matrix) -> Array:
    space = replace(_space(terms), kernel=Kernel("closeness", terms.kernel.gamma))
    targets, sources = space.embed(X), space.embed(terms.X)
    device, logs = device_of(sources), np.empty(len(targets))
    log_weights = device.put(np.log(terms.weights))

    def work(rows: slice) -> None:
        picks = rows.start + device.arange(rows.stop - rows.start)
        exponents = device.tile(sources, targets, picks)[:, : len(sources)] + log_weights
        exponents = np.fmax(exponents, _LOWEST)  # for distances that overflow
        peaks = exponents.max(axis=1)
        totals = np.exp(exponents - peaks[:, None]).sum(axis=1)
        logs[rows] = device.fetch(peaks + np.log(totals))

    device.in_parts(len(targets), max(1, device.TILE_VALUES // len(sources)), work)
    return np.where(logs > _LOWEST, logs, -np.inf)


def _log_added(parts: Sequence[Array]) -> Array:
    return np.logaddexp.reduce(parts)
