"""Sums over all preferred pairs of rows, in time linear in the rows.

A pair whose scores differ by z costs the integral of erfc(c z) / 2 from z up, with c as in
Raykar, Duraiswami and Krishnapuram (2008). That is the hinge max(0, -z), blurred by a Gaussian.

Cubic B-splines spread each row over four nodes of a grid of scores, and pairs of nodes stand in for
pairs of rows. The splines blur too, so the nodes' Gaussian is narrower by their variance. Each
erfc is then right to about 1e-6. Only nodes near a row exist, so any range of scores will do.
A *key* is a node's number times the number of groups, plus a group.
"""

import math
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.special import erfc

from reduce_svm.arrays import Array
from reduce_svm.dataset.block import Block
from reduce_svm.dataset.histogram import Histogram
from reduce_svm.kernels import cpu
from reduce_svm.kernels.cuda import primitives as cuda
from reduce_svm.kernels.device import Device
from reduce_svm.runtime.jit import no_alloc
from reduce_svm.runtime.threads import allowed_device

_NODES_A_DEVIATION = 20
SPACING = math.pi / math.sqrt(3) / _NODES_A_DEVIATION  # the logistic distribution's deviation
# A row at the fraction t of a cell has these weights on its nodes, by the powers of t.
_SPLINE = np.array([[1, -3, 3, -1], [4, 0, -6, 3], [1, 3, 3, -3], [0, 0, 0, 1]]) / 6
_ALL_KEYS = 1 << 62
_GROUPS_AT_ONCE = 8  # since well separated groups spread over many nodes


def _blur() -> Array:
    """What blurring adds to the hinge, by the distance in nodes, until that is nothing."""
    deviation = math.sqrt(_NODES_A_DEVIATION**2 - 2 / 3)
    z = np.arange(7 * _NODES_A_DEVIATION) / deviation
    return deviation * (np.exp(-z * z / 2) / math.sqrt(2 * math.pi) - z * erfc(z / 2**0.5) / 2)


_BLUR = _blur()


class Slab:
    """Grouped rows on the allowed device. At the `line` (w, b), a row is x.w + b nodes from 0."""

    def __init__(self, block: Block, n_groups: int) -> None:
        self._device: Device = cuda if allowed_device() == "cuda" else cpu
        put, X = self._device.put, block.X.astype(np.float64, copy=False)
        self._groups, self._weights, self._n_groups = put(block.y), put(block.weight), n_groups
        if not sp.issparse(X):
            self._X = put(X)
        else:
            self._X = X if self._device is cpu else _Entries.of(X, self._device)

    def _place(self, line: tuple[Array, float]) -> tuple[Array, Array, Array]:
        """The four keys of some cells, on the host; each row's cell among them; its fraction."""
        w, b = line
        position = self._X @ self._device.put(w) + b
        whole = np.floor(position)
        own = whole.astype(np.int64) * self._n_groups + self._groups
        first, last = int(own.min()), int(own.max())
        if last - first < len(own):
            cells, index = np.arange(first, last + 1), own - first
        else:
            found, index = np.unique(own, return_inverse=True)
            cells = self._device.fetch(found)
        return cells + self._n_groups * np.arange(-1, 3)[:, None], index, position - whole

    def masses(self, line: tuple[Array, float]) -> Histogram:
        """The weight at each key."""
        keys, index, t = self._place(line)
        moments, term = np.empty(keys.shape), self._weights
        for power in range(4):
            term = term * t if power else term
            moments[power] = self._device.fetch(np.bincount(index, term, keys.shape[1]))
        used = np.flatnonzero(moments[0])
        return Histogram.of(keys[:, used].ravel(), (_SPLINE @ moments[:, used]).ravel(), _ALL_KEYS)

    def gradient(self, line: tuple[Array, float], known: Array, potentials: Array) -> Array:
        """The cost's gradient (d + 1,) by w and b, from the `potentials` at the keys `known`."""
        keys, index, t = self._place(line)
        near = potentials.take(np.searchsorted(known, keys), mode="clip")
        slope = (_SPLINE[:, 1:] * (1, 2, 3)).T @ near
        c0, c1, c2 = (self._device.put(coefficients).take(index) for coefficients in slope)
        slopes = ((c2 * t + c1) * t + c0) * self._weights
        return np.append(self._device.fetch(self._X.T @ slopes), float(slopes.sum()))


class _Entries:
    """A sparse matrix on a GPU, as far as it multiplies vectors."""

    def __init__(self, rows: Any, columns: Any, values: Any, shape: tuple[int, int]) -> None:
        self._rows, self._columns, self._values, self._shape = rows, columns, values, shape

    @classmethod
    def of(cls, X: Any, device: Device) -> "_Entries":
        entries = X.tocoo()
        # One more, of value 0, since CuPy's bincount takes no empty array.
        parts = (np.append(part, 0) for part in (entries.row, entries.col, entries.data))
        rows, columns, values = map(device.put, parts)
        return cls(rows, columns, values, X.shape)

    @property
    def T(self) -> "_Entries":
        return _Entries(self._columns, self._rows, self._values, self._shape[::-1])

    def __matmul__(self, vector: Any) -> Any:
        return np.bincount(self._rows, self._values * vector.take(self._columns), self._shape[0])


def potentials_of(masses: Histogram, graph: Array) -> Array:
    """The cost, in nodes, of all the pairs of a row of weight 1 at each of the keys."""
    at, group = np.divmod(masses.keys, len(graph))
    nodes, node = np.unique(at, return_inverse=True)
    table = sp.csr_array((masses.totals, (node, group)), (len(nodes), len(graph)))
    potentials = np.empty(len(node))
    for first in range(0, len(graph), _GROUPS_AT_ONCE):
        some = slice(first, first + _GROUPS_AT_ONCE)
        found = _against(nodes, table @ graph[some].T, table @ graph[:, some])
        own = np.flatnonzero((group >= first) & (group < some.stop))
        potentials[own] = found[node[own], group[own] - first]
    return potentials


def _against(nodes: Array, below: Array, above: Array) -> Array:
    """Potentials, from the weight that some groups outrank, and that outranks them, by node."""
    gaps, potentials = np.diff(nodes)[:, None], np.zeros(below.shape)
    # The hinge: how far lower groups lie to the right of a node, and higher groups to its left.
    potentials[-2::-1] = np.cumsum(gaps[::-1] * np.cumsum(below[:0:-1], axis=0), axis=0)
    potentials[1:] += np.cumsum(gaps * np.cumsum(above[:-1], axis=0), axis=0)
    _add_blur(nodes, np.ascontiguousarray(below + above), _BLUR, potentials)
    return potentials


@no_alloc
def _add_blur(nodes: Array, masses: Array, blur: Array, out: Array) -> None:
    first = 0
    for a in range(len(nodes)):
        while nodes[a] - nodes[first] >= len(blur):
            first += 1
        total = out[a]
        for b in range(first, len(nodes)):
            if nodes[b] - nodes[a] >= len(blur):
                break
            factor, mass = blur[abs(nodes[b] - nodes[a])], masses[b]
            for group in range(len(total)):
                total[group] += factor * mass[group]
