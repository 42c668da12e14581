"""The stages that every plan starts with: count the rows, look at each, and state the problem."""

import math
from dataclasses import dataclass, replace

from reduce_svm.dataset.dataset import Dataset
from reduce_svm.dataset.numeric import numeric
from reduce_svm.dataset.unlabelled import labelled_rows
from reduce_svm.execution.counting import counted
from reduce_svm.execution.engine import local_threads
from reduce_svm.execution.opening import open_engine
from reduce_svm.execution.steps import Step, beside
from reduce_svm.pipeline.calibrate import second_sample
from reduce_svm.pipeline.checkpoint import Checkpoint
from reduce_svm.pipeline.route.device import choose_device
from reduce_svm.pipeline.route.sizes import needs_second_survey, plan_sizes
from reduce_svm.pipeline.run import Run
from reduce_svm.pipeline.settings import Sizes
from reduce_svm.pipeline.state import ReadingStage, Stage, State
from reduce_svm.runtime.threads import allow, allowed_threads, stop_signal
from reduce_svm.sampling.survey import SamplePlan, Survey, survey, survey_step
from reduce_svm.selection.selector import Selector
from reduce_svm.selection.source import CLASS_FLOOR, Source, resolve_gamma
from reduce_svm.solver.pool import Problem


class Count(Stage):
    """Takes a pass only where the number of rows or columns is unknown."""

    def run(self, run: Run, state: State) -> State:
        return replace(state, data=run.count(state.data))


class Fingerprint(Stage):
    """Opens the checkpoint of this data and these settings, whose seed then holds."""

    shown = ("fingerprint",)

    def run(self, run: Run, state: State) -> State:
        data = _task_rows(run, state)
        with run.stage("fingerprint", data.n_rows or 0):
            run.count_pass()
            return replace(state, checkpoint=Checkpoint.open(run.engine, data, state.settings))


@dataclass(frozen=True)
class SurveyStage(ReadingStage):
    """The survey. It draws a sample that is large enough for `selector`."""

    selector: Selector
    seed: int
    name = "survey"

    def rows_in(self, state: State) -> int:
        return labelled_rows(state.data).n_rows or 0

    def rows_out(self, result: State) -> int:
        return result.source.sample.n_source_rows

    def start(self, run: Run, state: State) -> Step[tuple[Sizes, Survey]]:
        data, seed = _task_rows(run, state), state.checkpoint.seed(self.seed)
        sizes = plan_sizes(
            run, replace(state.settings, selector=self.selector), data, data.n_rows or 0
        )
        step = survey_step(data, run.bounded(_sample_plan(run, seed, sizes)))
        return beside(run.engine, sizes, step)

    def finish(self, run: Run, state: State, value: tuple[Sizes, Survey]) -> State:
        (sizes, found), settings, seed = value, state.settings, state.checkpoint.seed(self.seed)
        run.suit_blocks_to(found.sample)
        kernel = settings.resolved_kernel(found)
        if settings.solver == "isda" and not kernel.definite:
            raise ValueError('solver="isda" needs a positive definite kernel, and this one is not.')
        problem, task = Problem(kernel, settings.C, settings.tol, 2, settings.solver), settings.task
        data = task.rows(numeric(labelled_rows(state.data)))
        with allow(min(allowed_threads(), local_threads(settings.n_jobs)), stop_signal()):
            statement = task.state(data, found, settings.class_weight, problem, seed)
        classes = statement.classes
        rows = (classes.data, statement.problem, classes.counts, classes.sample)
        source = Source(run.engine, *rows, seed, sizes.representatives, copies=task.copies)
        choose_device(run.engine, settings.device, source.n_rows, source.sample.X)
        return replace(state, sizes=sizes, statement=statement, source=source)


@dataclass(frozen=True)
class Sample(Stage):
    """Draws the samples that the survey could not. Most fits need none."""

    selector: Selector

    def run(self, run: Run, state: State) -> State:
        data, source, sizes = _task_rows(run, state), state.rows(run), state.sizes
        if needs_second_survey(source, data):
            settings = replace(state.settings, selector=self.selector)
            sizes = plan_sizes(run, settings, data, source.n_source_rows)
            source = replace(source, size=sizes.representatives)
            if len(source.sample) < source.n_rows:
                sample = run.survey(source.data, _sample_plan(run, source.seed, sizes)).sample
                source = replace(source, sample=sample)
        if state.settings.calibrate:
            source = replace(source, second_sample=second_sample(run, source))
        return replace(state, sizes=sizes, source=replace(source, data=state.source.data))


def scale_gamma(data: Dataset) -> float:
    """The value that gamma="scale" has on this data."""
    with open_engine(None) as engine:
        data = numeric(labelled_rows(counted(engine, data)))
        return resolve_gamma("scale", survey(engine, data, SamplePlan(0, 0.0, 1, math.inf)))


def _task_rows(run: Run, state: State) -> Dataset:
    data = state.settings.task.rows(numeric(labelled_rows(state.data)))
    return run.on_pieces(data, state.data)


def _sample_plan(run: Run, seed: int, sizes: Sizes) -> SamplePlan:
    share, memory = sizes.keys_of_unseen[1], run.memory
    return SamplePlan(seed, share, CLASS_FLOOR, memory.sample_bytes, memory.sample_pair_bytes)
