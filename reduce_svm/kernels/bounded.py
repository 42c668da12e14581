"""Kernel sums that come with a bound on their error, in three precisions."""

from functools import cached_property, partial
from typing import Any

import numpy as np

from reduce_svm.arrays import Array, Matrix, positions_by_code, take_rows, value_cost
from reduce_svm.kernels.expansion import Expansion
from reduce_svm.kernels.kernel import Kernel
from reduce_svm.kernels.plain import plain_sums
from reduce_svm.kernels.rounding import BOUNDS, Lengths, Terms
from reduce_svm.kernels.weights import SharedWeights
from reduce_svm.runtime.threads import thread_map

_KEPT_WEIGHTS = 1 << 19  # beyond which each group lays out its own anew
_KEPT_VALUES, _PARTS = 1 << 24, 8  # of the centres, beyond which they are embedded a part at a time


class BoundedExpansion:
    """x -> sum over s of weights[s, output] * k(centres[s], x), for one group of outputs a row.

    Parameters
    ----------
    weights : CSR array of shape (n_centres, n_outputs)
    groups : int array of shape (n_groups, m)
        The outputs of each group.
    n_terms : int
        The most terms that were added up in a sum, counting those inside its weights.
    """

    def __init__(
        self, kernel: Kernel, centres: Matrix, weights: Any, groups: Array, n_terms: int
    ) -> None:
        self._kernel, self._centres, self._weights = kernel, centres, weights
        self._groups, self._n_terms = groups, n_terms
        self._terms: Terms | None = None
        self._shared: dict[tuple[int, int], SharedWeights] = {}

    def __call__(self, X: Matrix, group: Array, dtype: type, enough: float) -> tuple[Array, Array]:
        """Each row's sums in its `group`, and bounds on their errors: both of shape (n, m).

        No work is spent on tightening a bound that is below `enough`.
        """
        n_centres = self._centres.shape[0]
        large = n_centres * value_cost(self._centres) > _KEPT_VALUES and n_centres > 1
        if large and dtype is not np.longdouble:
            return self._in_parts(X, group, dtype, enough)
        if len(self._groups) == 1:
            sums, errors = self._of_group(X, 0, dtype, enough)
            return sums.T, np.broadcast_to(errors, sums.shape).T
        sums, errors = np.empty((2, len(group), self._groups.shape[1]), _at_least_float64(dtype))

        def fill(members: tuple[int, Array]) -> None:
            number, rows = members
            own = self._of_group(take_rows(X, rows), number, dtype, enough)
            sums[rows], errors[rows] = own[0].T, own[1].T

        thread_map(fill, positions_by_code(group))
        return sums, errors

    def _in_parts(self, *arguments: Any) -> tuple[Array, Array]:
        step, total = -(-self._centres.shape[0] // _PARTS), np.zeros(1)
        for start in range(0, self._centres.shape[0], step):
            own = (self._centres[start : start + step], self._weights[start : start + step])
            part = BoundedExpansion(self._kernel, *own, self._groups, self._n_terms)
            total = total + np.array(part(*arguments))
        return total[0], total[1]

    @np.errstate(all="ignore")  # a bound that overflows is still true
    def _of_group(self, X: Matrix, group: int, dtype: type, enough: float) -> tuple[Array, Array]:
        """The sums, of shape (m, n), and their errors, which broadcast to that."""
        error_bound = BOUNDS.get(self._kernel.name)
        if error_bound is None or dtype is np.longdouble or not self._weights.nnz:
            weights = self._weights[:, self._groups[group]]
            return plain_sums(self._kernel, X, self._centres, weights, self._n_terms, dtype)
        expansion = self._double if dtype is np.float64 else self._single
        if self._terms is None:  # which are the same in either precision
            self._terms = Terms.of(expansion.space, self._centres, self._weights, self._n_terms)
        space, terms = expansion.space, self._terms.take(self._groups[group])
        part = partial(self._part, expansion, group)
        rows = Lengths.of(space, X)
        errors = error_bound(space, terms, rows.largest(), None)
        if errors.max() <= enough:
            return expansion(X, part(0)), errors
        if not space.kernel.decays:
            return expansion(X, part(0)), error_bound(space, terms, rows, None)
        # Summed apart, the two signs also give the sum of the terms' magnitudes, at no more cost.
        gains, losses = np.split(expansion(X, part(1), part(-1)), 2)
        return gains + losses, error_bound(space, terms, rows, gains - losses)

    @cached_property
    def _single(self) -> Expansion:
        return Expansion(self._kernel, self._centres, self._weights, precise=False)

    @cached_property
    def _double(self) -> Expansion:
        return Expansion(self._kernel, self._centres, self._weights, precise=True)

    def _part(self, expansion: Expansion, group: int, sign: int) -> SharedWeights:
        """A group's weights: those of one sign, or all for a sign of 0."""
        if (found := self._shared.get((group, sign))) is None:
            outputs = self._groups[group]
            own = expansion.shared if len(self._groups) == 1 else expansion.shared_by(outputs)
            found = own.of_sign(sign) if sign else own
            if self._weights.nnz <= _KEPT_WEIGHTS:
                self._shared[group, sign] = found
        return found


def precisions(kernel: Kernel) -> list[type]:
    """The precisions in which its sums have a bound, from the fastest."""
    precise: list[type] = [np.float64, np.longdouble]
    return [np.float32, *precise] if kernel.name in BOUNDS and kernel.name != "linear" else precise


def _at_least_float64(dtype: type) -> Any:
    return np.promote_types(dtype, np.float64)
