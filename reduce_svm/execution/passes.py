"""Passes over a dataset, as Dask graphs with one task a piece."""

import itertools
import math
import uuid
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate, compress, islice
from typing import Any, Generic, TypeVar

import numpy as np
from dask.sizeof import sizeof
from dask.task_spec import DataNode, Task, TaskRef

from reduce_svm.arrays import Array
from reduce_svm.dataset.block import Block
from reduce_svm.dataset.dataset import Dataset, Piece
from reduce_svm.execution.copies import CopiedPiece
from reduce_svm.execution.engine import Engine, Graph, active_client, local_threads
from reduce_svm.runtime.threads import allow, check_stop

Summary = TypeVar("Summary")
Result = TypeVar("Result")

_FAN_IN = 4
_RESULT_BLOCKS = 4  # the most that a streaming task returns, in blocks' worth of bytes


@dataclass(frozen=True)
class Reading:
    """How one task reads its piece."""

    steps: tuple[Callable[[Block], Block], ...]
    block_bytes: int
    first_row: int | None
    length: int | None
    row_bytes: int

    def blocks(self, piece: Piece) -> Iterator[Block]:
        count = 0
        for block in self._cut(piece):
            check_stop()
            if self.first_row is not None:
                start = self.first_row + count
                block = replace(block, rows=np.arange(start, start + len(block)))
            count += len(block)
            for step in self.steps:
                block = step(block) if len(block) else block
            if len(block):
                yield block
        if self.length not in (None, count):
            raise changed_data_error()

    def _cut(self, piece: Piece) -> Iterator[Block]:
        most = max(1, self.block_bytes // max(1, self.row_bytes))
        for block in piece.blocks(self.block_bytes):
            for start in range(0, len(block), most):
                yield block if len(block) <= most else block.take(slice(start, start + most))


class NoRowsError(ValueError):
    """A pass met no row."""


def changed_data_error() -> ValueError:
    return ValueError(
        "The data changed between two passes. A Dask collection must give the same rows in the "
        "same order each time it is computed: persist() it, or write it to Parquet, first."
    )


def readings(data: Dataset, block_bytes: int) -> list[Reading]:
    if data.lengths is None:
        starts: list[int | None] = [0] + [None] * (len(data.pieces) - 1)
        return [Reading(data.steps, block_bytes, start, None, data.row_bytes) for start in starts]
    return [
        Reading(data.steps, block_bytes, start, length, data.row_bytes)
        for start, length in zip(accumulate(data.lengths, initial=0), data.lengths, strict=False)
    ]


@dataclass(frozen=True)
class Fold(Generic[Summary]):
    """Summarises blocks, and merges summaries. None is the summary of no rows."""

    summarise: Callable[[Block], Summary]
    merge: Callable[[Sequence[Summary]], Summary]

    def __call__(self, blocks: Iterator[Block]) -> Summary | None:
        # Merging equal numbers of blocks copies each row only a few times.
        levels: list[list[Summary]] = [[]]
        for block in blocks:
            levels[0].append(self.summarise(block))
            for depth, level in enumerate(levels):
                if len(level) == _FAN_IN:
                    if depth + 1 == len(levels):
                        levels.append([])
                    levels[depth + 1].append(self.merge(level))
                    level.clear()
        return self.combine(*(summary for level in reversed(levels) for summary in level))

    def combine(self, *summaries: Summary | None) -> Summary | None:
        present = [summary for summary in summaries if summary is not None]
        return self.merge(present) if len(present) > 1 else next(iter(present), None)

    @staticmethod
    def checked(summary: Any) -> Any:
        if summary is None:
            raise NoRowsError("The data has no rows.")
        return summary


def _consume(consumer: Callable[..., Result], reading: Reading, piece: Piece) -> Result:
    return consumer(reading.blocks(piece))


def _parts(engine: Engine, data: Dataset) -> list[tuple[Reading, Any]]:
    if isinstance(data.pieces[0], CopiedPiece):
        engine.scratch_folder(data.pieces[0].folder)
    return list(zip(readings(data, engine.block_bytes), data.pieces, strict=True))


def _piece_tasks(
    engine: Engine, name: str, consumer: Any, parts: Sequence[tuple[Reading, Any]]
) -> dict[Any, Task]:
    """`consumer` is the engine's reference to a function of an iterator of blocks."""
    group, run = f"{name}-{uuid.uuid4().hex}", engine.runner(len(parts))
    return {
        (group, i): Task((group, i), run, _consume, consumer, *part) for i, part in enumerate(parts)
    }


def fold(
    engine: Engine,
    data: Dataset,
    name: str,
    summarise: Callable[[Block], Summary],
    merge: Callable[[Sequence[Summary]], Summary],
    stride: int = 1,
) -> Summary:
    """Summarise each block of every `stride`-th piece, and merge them in a tree, in row order."""
    folding = engine.share(Fold(summarise, merge))
    leaves = _piece_tasks(engine, name, folding, _parts(engine, data)[::stride])
    graph: Graph = {**data.graph, **leaves}
    key = add_merges(graph, list(leaves), f"{name}-merge-{uuid.uuid4().hex}", Fold.combine, folding)
    return Fold.checked(engine.compute(graph, [key], watch=list(leaves))[0])


def add_merges(graph: Graph, keys: list[Any], group: str, merge: Any, context: Any) -> Any:
    """Add a tree of tasks `merge(context, *values)` over the `keys`, and return its root's key."""
    numbers = itertools.count()
    while len(keys) > 1:
        parts = [keys[start : start + _FAN_IN] for start in range(0, len(keys), _FAN_IN)]
        keys = [(group, next(numbers)) for _ in parts]
        for key, part in zip(keys, parts, strict=True):
            graph[key] = Task(key, merge, context, *map(TaskRef, part))
    return keys[0]


def added(parts: Sequence[Any]) -> Any:
    """The merge of summaries that are numbers or arrays."""
    return sum(parts)


def map_pieces(
    engine: Engine, data: Dataset, name: str, consumer: Callable[[Iterator[Block]], Result]
) -> list[Result]:
    """Each piece's result, from its blocks. The results must be small."""
    tasks = _piece_tasks(engine, name, engine.share(consumer), _parts(engine, data))
    return engine.compute({**data.graph, **tasks}, list(tasks), watch=list(tasks))


def first_block(engine: Engine, data: Dataset, function: Callable[[Block], Result]) -> Result:
    """`function` of the first block of data whose lengths are known. Reads no more."""
    consumer = engine.share(partial(_of_first, function))
    for part in compress(_parts(engine, data), data.lengths or ()):
        tasks = _piece_tasks(engine, "peek", consumer, [part])
        if found := engine.compute({**data.graph, **tasks}, list(tasks))[0]:
            return found[0]
    raise changed_data_error()


def _of_first(function: Callable[[Block], Result], blocks: Iterator[Block]) -> list[Result]:
    """A list of the first block's result. It is empty if the steps leave no row of the piece."""
    return [function(block) for block in islice(blocks, 1)]


@dataclass(frozen=True)
class _Each(Generic[Result]):
    function: Callable[[Block], Result]
    most_bytes: float

    def __call__(self, blocks: Iterator[Block]) -> tuple[list[Result], bool]:
        """The first blocks' results, and whether blocks are left."""
        results: list[Result] = []
        size = 0
        for block in blocks:
            if size > self.most_bytes:
                return results, True
            results.append(self.function(block))
            size += sizeof(results[-1])
        return results, False


def stream(
    engine: Engine, data: Dataset, name: str, function: Callable[[Block], Result]
) -> Iterator[Result]:
    """Each block's result in row order, holding only a few at a time."""
    parts = _parts(engine, data)
    # A partition of a Dask collection is in memory whole, so its results may be too.
    rereadable = not data.graph and hasattr(data.pieces[0], "blocks")
    if len(parts) == 1 and rereadable and engine.is_local:
        yield from _stream_here(engine, function, *parts[0])
        return
    most_bytes = _RESULT_BLOCKS * engine.block_bytes if rereadable else math.inf
    each = engine.share(_Each(function, most_bytes))

    def stream_parts(parts: Sequence[tuple[Reading, Any]], each: Any) -> Iterator[Result]:
        done = 0
        while window := parts[done : done + 2 * engine.slots]:  # workers may join meanwhile
            tasks = _piece_tasks(engine, name, each, window)
            computed = engine.compute({**data.graph, **tasks}, list(tasks))
            for part, (results, unfinished) in zip(window, computed, strict=True):
                yield from results
                if unfinished and engine.is_local:
                    yield from _stream_here(engine, function, *part, len(results))
                elif unfinished:
                    unbounded = engine.share(_Each(function, math.inf))
                    # From the start again, since steps may drop blocks or cut them.
                    again = stream_parts(_cut(engine, *part), unbounded)
                    yield from islice(again, len(results), None)
            done += len(window)
            engine.report(done, len(parts))

    yield from stream_parts(parts, each)


def _stream_here(
    engine: Engine,
    function: Callable[[Block], Result],
    reading: Reading,
    piece: Piece,
    first: int = 0,
) -> Iterator[Result]:
    """The results from the block `first` on, read by the caller's thread."""
    for block in islice(reading.blocks(piece), first, None):
        with allow(engine.slots):
            result = function(block)
        yield result
        if reading.length and reading.first_row is not None:
            engine.report(int(block.rows[-1]) + 1 - reading.first_row, reading.length)
    engine.report(1, 1)


def _cut(engine: Engine, reading: Reading, piece: Piece) -> list[tuple[Reading, Any]]:
    """A long piece as short pieces of its copy."""
    copy = CopiedPiece(piece, engine.scratch_folder(), 0, reading.block_bytes)
    (rows,) = map_pieces(engine, Dataset((copy,), None, None), "count", _block_rows)
    done, parts = 0, []
    for short, length in copy.cut(rows):
        start = None if reading.first_row is None else reading.first_row + done
        parts.append((replace(reading, first_row=start, length=length), short))
        done += length
    return parts


def _block_rows(blocks: Iterator[Block]) -> list[int]:
    return list(map(len, blocks))


def _chunk(
    function: Callable[[Block], Array],
    empty: Array,
    threads: int,
    reading: Reading,
    piece: Piece,
    _lease: object,  # so that a copy of text lasts as long as the graph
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

    if (client := active_client()) is not None:
        from reduce_svm.execution.workers import require_package

        require_package(client, client.nthreads())
    token = uuid.uuid4().hex
    group, shared = f"{name}-{token}", f"model-{token}"
    graph: Graph = {**data.graph, shared: DataNode(shared, function)}
    threads = max(1, local_threads(n_jobs) // len(data.pieces))
    for i, reading in enumerate(readings(data, block_bytes)):
        key = (group, i, *[0] * (empty.ndim - 1))
        part = (reading, data.pieces[i], data.lease)
        graph[key] = Task(key, _chunk, TaskRef(shared), empty, threads, *part)
    rows = (data.n_kept is None and data.lengths) or (np.nan,) * len(data.pieces)
    return da.Array(graph, group, (rows, *((size,) for size in empty.shape[1:])), meta=empty)
