"""Dense rows, for the selectors that cut space along its axes."""

import scipy.sparse as sp

from reduce_svm.dataset.block import Block

_LEAST_DENSITY = 0.05


class TooSparseError(ValueError):
    """A selector needs dense rows."""


def require_dense(selector: object, sample: Block) -> None:
    """Sparse rows that are well filled, as in much LIBSVM text, are made dense block by block."""
    X = sample.X
    if sp.issparse(X) and X.nnz < _LEAST_DENSITY * X.shape[0] * X.shape[1]:
        raise TooSparseError(
            f"{type(selector).__name__} cannot take sparse input with under {_LEAST_DENSITY:.0%} "
            "of its values filled. Use RandomSelection, MEBClustering or CascadeSelection."
        )
