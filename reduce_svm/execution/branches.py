"""Independent jobs that share prepared inputs, as one graph."""

import uuid
from collections.abc import Callable, Sequence
from typing import Any

from dask.task_spec import Task, TaskRef

from reduce_svm.execution.engine import Engine, Graph, Result


def branch_out(
    engine: Engine,
    name: str,
    prepare: Callable[[Any], Any],
    items: Sequence[Any],
    jobs: Sequence[Callable[[Any], Result]],
) -> list[Result]:
    """`job(prepare(item))` for each item and then each job. `prepare` travels once."""
    token, shared = uuid.uuid4().hex, engine.share(prepare)
    run = engine.runner(len(items) * len(jobs))
    graph: Graph = {}
    leaves: list[Any] = []
    for number, item in enumerate(items):
        key = (f"{name}-prepare-{token}", number)
        graph[key] = Task(key, run, shared, item)
        for job in jobs:
            leaves.append((f"{name}-{token}", len(leaves)))
            graph[leaves[-1]] = Task(leaves[-1], run, job, TaskRef(key))
    return engine.compute(graph, leaves, watch=leaves)
