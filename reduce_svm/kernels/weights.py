"""The weights of many sums over the same sources."""

from typing import Any

import numpy as np
import scipy.sparse as sp


class SharedWeights:
    """A sparse (sources, outputs) matrix, laid out for `kernel_sums`."""

    def __init__(self, weights: Any) -> None:
        weights = weights if isinstance(weights, sp.csr_array) else sp.csr_array(weights)
        self.n_outputs = weights.shape[1]
        self.picks = np.flatnonzero(np.diff(weights.indptr))
        starts = np.append(weights.indptr[self.picks], weights.nnz).astype(np.int64)
        self.parts = (weights.data.astype(np.float64), weights.indices.astype(np.int64), starts)
        self.on_gpu: dict[Any, tuple[Any, ...]] = {}  # the GPU's own layout, by precision

    def of_sign(self, sign: int) -> "SharedWeights":
        """Only the positive weights, or only the negative ones."""
        factors, outputs, starts = self.parts
        kept, counts = sign * factors > 0, np.zeros(self.picks.max(initial=-1) + 2, np.intp)
        counts[self.picks + 1] = np.add.reduceat(kept, starts[:-1], dtype=np.intp)
        parts = (factors[kept], outputs[kept], np.cumsum(counts))
        return SharedWeights(sp.csr_array(parts, (len(counts) - 1, self.n_outputs)))

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "on_gpu": {}}
