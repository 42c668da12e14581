"""Steps as a Dask graph, with a task for each piece under each pass."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

from dask.task_spec import DataNode, Task, TaskRef

from reduce_svm.dataset.dataset import Dataset, Piece
from reduce_svm.execution.counting import counted
from reduce_svm.execution.engine import Engine, Graph, on_a_worker
from reduce_svm.execution.opening import open_engine
from reduce_svm.execution.passes import Fold, Reading, add_merges, readings
from reduce_svm.execution.steps import Pass, complete
from reduce_svm.runtime.threads import allow


class _Progress(NamedTuple):
    """What one steering task hands to the next: its step, and how its engine was set."""

    step: Any
    block_bytes: int
    device: str


class _Reader(NamedTuple):
    """All that a pass's tasks need of its step."""

    fold: Fold[Any]
    readings: list[Reading]
    device: str


@dataclass(frozen=True)
class StepGraph:
    """Tasks that compute a value, whose key is `key`, from the rows of `data`."""

    data: Dataset
    tasks: Graph
    key: str

    @classmethod
    def of(cls, data: Dataset, value: Any, token: str) -> Self:
        key = f"start-{token}"
        return cls(data, {**data.graph, key: DataNode(key, value)}, key)

    def then(
        self, name: str, token: str, function: Callable[[Engine, Any], Any], n_passes: int = 0
    ) -> Self:
        """With `function` of the value, which may give a step.

        Its first `n_passes` passes get tasks of their own. Any further one runs inside a task.
        """
        tasks, last = dict(self.tasks), f"{name}-{token}"
        key = f"{name}-start-{token}" if n_passes else last
        tasks[key] = Task(key, _start, function, TaskRef(self.key), not n_passes)
        for number in range(1, n_passes + 1):
            own, is_last = f"{token}-{number}", number == n_passes
            reader, leaves = f"{name}-reader-{own}", f"{name}-piece-{own}"
            tasks[reader] = Task(reader, _reader, TaskRef(key), len(self.data.pieces))
            keys = [(leaves, i) for i in range(len(self.data.pieces))]
            for leaf, piece in zip(keys, self.data.pieces, strict=True):
                tasks[leaf] = Task(leaf, _read, TaskRef(reader), leaf[1], piece)
            summary = add_merges(tasks, keys, f"{name}-merge-{own}", _merge, TaskRef(reader))
            before, key = key, last if is_last else f"{name}-resume-{own}"
            tasks[key] = Task(key, _resume, TaskRef(before), TaskRef(summary), is_last)
        return replace(self, tasks=tasks, key=last)


def counted_in_place(engine: Engine, data: Dataset) -> Dataset:
    """`counted`, with the pieces that the graph has tasks for: none is cut, copied or dropped."""
    found = counted(engine, data, copy=False)
    if found is data:
        return data
    lengths = dict(zip(map(id, found.pieces), found.lengths or (), strict=True))
    own = tuple(lengths.get(id(piece), 0) for piece in data.pieces)
    return replace(found, pieces=data.pieces, lengths=own)


@contextmanager
def _steering() -> Iterator[Engine]:
    """The engine of a task that steers, and so leaves its thread to those that it starts."""
    if not on_a_worker():
        with open_engine(None, local=True) as engine:
            yield engine
        return
    from distributed import worker_client

    from reduce_svm.execution.cluster import ClusterEngine

    with worker_client() as client, closing(ClusterEngine(client, None)) as engine:
        yield engine


def _progress(engine: Engine, step: Any, is_last: bool) -> Any:
    return complete(engine, step) if is_last else _Progress(step, engine.block_bytes, engine.device)


def _start(function: Callable[[Engine, Any], Any], value: Any, is_last: bool) -> Any:
    with _steering() as engine:
        return _progress(engine, function(engine, value), is_last)


def _resume(progress: _Progress, summary: Any, is_last: bool) -> Any:
    with _steering() as engine:
        step, engine.block_bytes, engine.device = progress
        if isinstance(step, Pass):
            step = step.then(engine, Fold.checked(summary))
        return _progress(engine, step, is_last)


def _reader(progress: _Progress, n_pieces: int) -> _Reader | None:
    step = progress.step
    if not isinstance(step, Pass):
        return None
    assert len(step.data.pieces) == n_pieces
    own = readings(step.data, progress.block_bytes)
    return _Reader(Fold(step.summarise, step.merge), own, progress.device)


def _read(reader: _Reader | None, number: int, piece: Piece) -> Any:
    if reader is None:
        return None
    with allow(1, device=reader.device):
        return reader.fold(reader.readings[number].blocks(piece))


def _merge(reader: _Reader | None, *summaries: Any) -> Any:
    return reader and reader.fold.combine(*summaries)
