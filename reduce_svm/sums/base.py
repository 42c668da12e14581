"""What estimators share whose model is a sum over all their rows."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from sklearn.utils.validation import check_is_fitted

from reduce_svm.arrays import Array, Matrix
from reduce_svm.dataset.block import Block
from reduce_svm.dataset.dataset import Dataset
from reduce_svm.dataset.inputs import is_lazy
from reduce_svm.dataset.numeric import numeric
from reduce_svm.dataset.targets import without_labels
from reduce_svm.estimators.base import BlockEstimator
from reduce_svm.estimators.parameters import check_device, check_jobs, check_memory_limit
from reduce_svm.execution.counting import counted
from reduce_svm.execution.engine import Engine
from reduce_svm.execution.opening import open_engine
from reduce_svm.execution.passes import stream
from reduce_svm.kernels.kernel import Kernel
from reduce_svm.pipeline.job import Job, open_job
from reduce_svm.sums.moments import Size
from reduce_svm.sums.terms import HeldTerms, StreamedTerms, Total

# The values at some targets, from totals over the terms.
Formula: TypeAlias = Callable[[Total, Matrix], Array]

_ROW_COPIES = 5  # as held, scaled and in panels, and those two again for far targets
_WEIGHT_BYTES, _INDEX_BYTES = 56, 64  # in the layouts of one weight, and of one source
_BLOCK_SHARE = 0.25  # sources, targets, waiting targets and results share one block's allowance


class SumEstimator(BlockEstimator):
    _model: HeldTerms | StreamedTerms

    @property
    def _fitted(self) -> Any:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        return self._model

    def _summed(self, X: Any, formula: Formula, empty: Array) -> Any:
        """A Dask array for lazy input. `empty` is the result for no rows."""
        terms = self._fitted
        if isinstance(terms, HeldTerms):
            function = partial(_of_block, self.n_features_in_, formula, terms.total)
            return self._apply(X, self._on_device(function, terms.row_work), empty)
        with self._engine() as engine:
            terms = replace(terms, data=engine.place(terms.data))
            total = partial(terms.total, engine, check_device(self.device))
            function = partial(_of_block, self.n_features_in_, formula, total)
            return self._in_turn(X, function, empty, engine.block_bytes)

    @contextmanager
    def _engine(self, local: bool = False) -> Iterator[Engine]:
        """An engine for applying the fitted model, which needs no GPU."""
        limit = check_memory_limit(self.memory_limit)
        with open_job(check_jobs(self.n_jobs), limit, "auto", local) as job:
            job.engine.block_bytes = int(_BLOCK_SHARE * job.engine.block_bytes)
            yield job.engine

    def _in_turn(
        self, X: Any, function: Callable[[Block], Array], empty: Array, batch_bytes: int
    ) -> Any:
        """Like `_apply`, but now, and for one batch at a time: `function` starts its own tasks."""
        data, result_bytes = self.blocks_of(X), 8 * math.prod(empty.shape[1:])
        with open_engine(check_jobs(self.n_jobs), local=not is_lazy(X)) as reader:
            reader.block_bytes = batch_bytes
            blocks = stream(reader, data.widened(result_bytes), "targets", _features)
            batches = _batches(blocks, batch_bytes, result_bytes)
            values = np.concatenate([empty, *map(function, batches)])
        if not is_lazy(X):
            return values
        import dask.array as da

        return da.from_array(values)


def _of_block(width: int, formula: Formula, total: Total, block: Block) -> Array:
    if block.X.shape[1] > width:
        raise ValueError(
            f"{block.origin} has {block.X.shape[1]} features, and the sources have {width}. "
            "Read both with the same n_features=."
        )
    return formula(total, block.X)


def _features(block: Block) -> Block:
    return Block(block.X, origin=block.origin)


def _batches(blocks: Iterator[Block], batch_bytes: int, result_bytes: int) -> Iterator[Block]:
    """Small blocks joined, since each batch costs a pass."""
    waiting: list[Block] = []
    size = 0
    for block in blocks:
        if waiting and (size >= batch_bytes / 2 or block.X.shape[1] != waiting[0].X.shape[1]):
            yield Block.join(waiting)
            waiting, size = [], 0
        waiting.append(block)
        size += block.nbytes + len(block) * result_bytes
    if waiting:
        yield Block.join(waiting)


def all_rows(job: Job, data: Dataset) -> Dataset:
    """`job.numeric` for rows that need no label."""
    return job.numeric(replace(counted(job.engine, job.buffered(data)), n_unlabelled=0))


def lasting_rows(job: Job, data: Dataset) -> Dataset:
    """`all_rows` without the job's copies, which end with it."""
    return numeric(counted(job.engine, job.buffered(data), copy=False))


def held_terms(
    job: Job, kernel: Kernel, data: Dataset, size: Size, n_outputs: int = 1
) -> HeldTerms | None:
    """The rows as terms in memory, or None if a copy for each process would not fit."""
    n_rows, feature_bytes = size
    needed = _ROW_COPIES * feature_bytes + n_rows * (_INDEX_BYTES + n_outputs * _WEIGHT_BYTES)
    if needed * job.engine.n_processes > job.memory.solver_bytes:
        return None
    rows = job.all_rows(without_labels(data))
    return HeldTerms(kernel, rows.X.copy(), rows.weight)
