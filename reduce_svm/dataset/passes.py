"""Passes over a dataset, as Dask graphs with one task a piece."""

import uuid
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate
from typing import Any, Generic, TypeVar

import numpy as np
from dask.task_spec import DataNode, Task, TaskRef

from reduce_svm.arrays import Array
from reduce_svm.dataset.block import Block
from reduce_svm.dataset.dataset import Dataset, Piece
from reduce_svm.dataset.engine import Engine, Graph
from reduce_svm.runtime.threads import allow, check_stop, resolve_jobs

Summary = TypeVar("Summary")
Result = TypeVar("Result")

_FAN_IN = 4


@dataclass(frozen=True)
class _Reading:
    """How one task reads its piece."""

    steps: tuple[Callable[[Block], Block], ...]
    block_bytes: int
    first_row: int | None
    length: int | None

    def blocks(self, piece: Piece) -> Iterator[Block]:
        count = 0
        for block in piece.blocks(self.block_bytes):
            check_stop()
            if not len(block):
                continue
            if self.first_row is not None:
                start = self.first_row + count
                block = replace(block, rows=np.arange(start, start + len(block)))
            count += len(block)
            for step in self.steps:
                block = step(block)
            if len(block):
                yield block
        if self.length not in (None, count):
            raise changed_data_error()


def changed_data_error() -> ValueError:
    return ValueError(
        "The data changed between two passes. A Dask collection must give the same rows in the "
        "same order each time it is computed: persist() it, or write it to Parquet, first."
    )


def _readings(data: Dataset, block_bytes: int) -> list[_Reading]:
    if data.lengths is None:
        starts: list[int | None] = [0] + [None] * (len(data.pieces) - 1)
        return [_Reading(data.steps, block_bytes, start, None) for start in starts]
    return [
        _Reading(data.steps, block_bytes, start, length)
        for start, length in zip(accumulate(data.lengths, initial=0), data.lengths, strict=False)
    ]


@dataclass(frozen=True)
class _Fold(Generic[Summary]):
    summarise: Callable[[Block], Summary]
    merge: Callable[[Sequence[Summary]], Summary]

    def __call__(self, blocks: Iterator[Block]) -> Summary | None:
        # Merging equal numbers of blocks copies each row only a few times.
        levels: list[list[Summary]] = [[]]
        for block in blocks:
            levels[0].append(self.summarise(block))
            for depth, level in enumerate(levels):
                if len(level) == _FAN_IN:
                    levels += [[]] * (depth + 1 == len(levels))
                    levels[depth + 1].append(self.merge(level))
                    level.clear()
        return self.combine(*(summary for level in reversed(levels) for summary in level))

    def combine(self, *summaries: Summary | None) -> Summary | None:
        present = [summary for summary in summaries if summary is not None]
        return self.merge(present) if len(present) > 1 else next(iter(present), None)


def _consume(consumer: Callable[..., Result], reading: _Reading, piece: Piece) -> Result:
    return consumer(reading.blocks(piece))


def _piece_tasks(
    engine: Engine, data: Dataset, name: str, consumer: Any, numbers: range
) -> dict[Any, Task]:
    """`consumer` is the engine's reference to a function of an iterator of blocks."""
    group, readings = f"{name}-{uuid.uuid4().hex}", _readings(data, engine.block_bytes)
    run = engine.runner(len(numbers))
    return {
        (group, i): Task((group, i), run, _consume, consumer, readings[i], data.pieces[i])
        for i in numbers
    }


def fold(
    engine: Engine,
    data: Dataset,
    name: str,
    summarise: Callable[[Block], Summary],
    merge: Callable[[Sequence[Summary]], Summary],
) -> Summary:
    """Summarise each block, and merge the summaries in a tree, in row order."""
    folding = engine.share(_Fold(summarise, merge))
    leaves = _piece_tasks(engine, data, name, folding, range(len(data.pieces)))
    graph: Graph = {**data.graph, **leaves}
    keys, group = list(leaves), f"{name}-merge-{uuid.uuid4().hex}"
    while len(keys) > 1:
        parts = [keys[start : start + _FAN_IN] for start in range(0, len(keys), _FAN_IN)]
        keys = [(group, len(graph) + number) for number in range(len(parts))]
        for key, part in zip(keys, parts, strict=True):
            graph[key] = Task(key, _Fold.combine, folding, *map(TaskRef, part))
    (summary,) = engine.compute(graph, keys, watch=list(leaves))
    if summary is None:
        raise ValueError("The data has no rows.")
    return summary


def added(parts: Sequence[Any]) -> Any:
    """The merge of summaries that are numbers or arrays."""
    return sum(parts)


def map_pieces(
    engine: Engine, data: Dataset, name: str, consumer: Callable[[Iterator[Block]], Result]
) -> list[Result]:
    """Each piece's result, from its blocks. The results must be small."""
    tasks = _piece_tasks(engine, data, name, engine.share(consumer), range(len(data.pieces)))
    return engine.compute({**data.graph, **tasks}, list(tasks), watch=list(tasks))


def first_block(engine: Engine, data: Dataset, function: Callable[[Block], Result]) -> Result:
    """`function` of the first block of data whose lengths are known. Reads no more."""
    number = int(np.flatnonzero(np.array(data.lengths))[0])
    consumer = engine.share(partial(_of_first, function))
    tasks = _piece_tasks(engine, data, "peek", consumer, range(number, number + 1))
    return engine.compute({**data.graph, **tasks}, list(tasks))[0]


def _of_first(function: Callable[[Block], Result], blocks: Iterator[Block]) -> Result:
    return function(next(blocks))


@dataclass(frozen=True)
class _Each(Generic[Result]):
    function: Callable[[Block], Result]

    def __call__(self, blocks: Iterator[Block]) -> list[Result]:
        return list(map(self.function, blocks))


def stream(
    engine: Engine, data: Dataset, name: str, function: Callable[[Block], Result]
) -> Iterator[Result]:
    """Each block's result in row order, holding only a few pieces' results at a time."""
    count, window = len(data.pieces), 2 * engine.slots
    if count == 1 and not data.graph and isinstance(data.pieces[0], Piece) and engine.is_local:
        for block in _readings(data, engine.block_bytes)[0].blocks(data.pieces[0]):
            with allow(engine.slots):
                result = function(block)
            yield result
        return
    each = engine.share(_Each(function))
    for start in range(0, count, window):
        tasks = _piece_tasks(engine, data, name, each, range(start, min(start + window, count)))
        for results in engine.compute({**data.graph, **tasks}, list(tasks)):
            yield from results
        engine.report(start + len(tasks), count)


def _chunk(
    function: Callable[[Block], Array], empty: Array, threads: int, reading: _Reading, piece: Piece
) -> Array:
    with allow(threads):
        return np.concatenate([empty, *map(function, reading.blocks(piece))])


def lazy_array(
    data: Dataset,
    name: str,
    function: Callable[[Block], Array],
    empty: Array,
    block_bytes: int,
    n_jobs: int | None,
) -> Any:
    """A Dask array of the blocks' results. `empty` is the result for no rows."""
    import dask.array as da

    token = uuid.uuid4().hex
    group, shared = f"{name}-{token}", f"model-{token}"
    graph: Graph = {**data.graph, shared: DataNode(shared, function)}
    threads = max(1, resolve_jobs(n_jobs) // len(data.pieces))
    for i, reading in enumerate(_readings(data, block_bytes)):
        key = (group, i, *[0] * (empty.ndim - 1))
        graph[key] = Task(key, _chunk, TaskRef(shared), empty, threads, reading, data.pieces[i])
    rows = data.lengths or (np.nan,) * len(data.pieces)
    return da.Array(graph, group, (rows, *((size,) for size in empty.shape[1:])), meta=empty)
