"""Work of several passes, as Dask arrays that start it only when they are computed."""

import uuid
from collections.abc import Callable
from contextlib import closing
from typing import Any

import dask
import numpy as np

from reduce_svm.arrays import Array
from reduce_svm.dataset.block import Block
from reduce_svm.execution.engine import Engine, on_a_worker
from reduce_svm.execution.opening import open_engine


class _Once:
    """Keeps its result, so that computing the arrays one by one here reads the data once."""

    def __init__(self, work: Callable[[Engine], Block]) -> None:
        self._work = work
        self._result: Block | None = None

    def __call__(self) -> Block:
        if self._result is None:
            self._result = self._run()
        return self._result

    def _run(self) -> Block:
        if not on_a_worker():
            with open_engine(None, local=True) as engine:
                return self._work(engine)
        from distributed import worker_client

        from reduce_svm.execution.cluster import ClusterEngine

        # This task only steers the passes, so it gives its thread back to them.
        with worker_client() as client, closing(ClusterEngine(client, None)) as engine:
            return self._work(engine)


def deferred_block(work: Callable[[Engine], Block], n_features: int | None, label: Any) -> Block:
    """A block of Dask arrays of unknown length. `label` is the labels' dtype, as far as known."""
    import dask.array as da

    block = dask.delayed(_Once(work))(dask_key_name=f"select-{uuid.uuid4().hex}")

    def column(name: str, dtype: Any, *width: float) -> Array:
        values = getattr(block, name)
        values = values if dtype is object else values.astype(dtype)
        return da.from_delayed(values, (np.nan, *width), dtype=dtype)

    return Block(
        column("X", np.float64, n_features or np.nan),
        column("y", label if isinstance(label, np.dtype) else object),
        column("weight", np.float64),
        column("rows", np.int64),
    )
