"""Stages as the tasks of a Dask graph. Each task takes up the run where the last one left it."""

import time
from functools import partial
from typing import Any

from reduce_svm.events import StageFinished
from reduce_svm.execution.engine import Engine
from reduce_svm.execution.graph import StepGraph
from reduce_svm.execution.steps import Step, after
from reduce_svm.pipeline.driver import drive
from reduce_svm.pipeline.results import ChosenRows, Trained
from reduce_svm.pipeline.run import Run
from reduce_svm.pipeline.state import ReadingStage, Stage, State


def with_stage(graph: StepGraph, stage: Stage, token: str) -> StepGraph:
    if isinstance(stage, ReadingStage):
        return graph.then(stage.name, token, partial(_start, stage), stage.count_passes())
    return graph.then(type(stage).__name__.lower(), token, partial(_whole, stage))


def rows(_: Engine, state: State) -> ChosenRows:
    return ChosenRows.of(state)


def trained(engine: Engine, state: State) -> Trained:
    return Trained.of(_resumed(engine, state), state)


def _resumed(engine: Engine, state: State) -> Run:
    run = Run.on(engine, state.settings.memory_limit, state.settings.device)
    run.in_graph = True
    run.take_up(state.records, state.n_passes, state.device)
    return run


def _whole(stage: Stage, engine: Engine, state: State) -> State:
    run = _resumed(engine, state)
    run.max_time = state.settings.max_time
    return drive(run, state, [stage])


def _start(stage: ReadingStage, engine: Engine, state: State) -> Step[State]:
    finish = partial(_finish, stage, state, time.time())
    return after(engine, stage.start(_resumed(engine, state), state), finish)


def _finish(stage: ReadingStage, state: State, started: float, engine: Engine, value: Any) -> State:
    run = _resumed(engine, state)
    result = stage.finish(run, state, value)
    rows = stage.rows_in(state), stage.rows_out(result)
    run.stages.append(StageFinished(stage.name, *rows, None, time.time() - started))
    run.n_passes += stage.count_passes()
    return result.recorded(run)
