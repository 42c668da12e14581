"""From a dataset and settings to a resolved problem: count, survey, encode."""

import math
from dataclasses import dataclass, replace

from reduce_svm.dataset.dataset import Dataset
from reduce_svm.dataset.numeric import numeric
from reduce_svm.dataset.unlabelled import labelled_rows
from reduce_svm.execution.counting import counted
from reduce_svm.execution.engine import local_threads
from reduce_svm.execution.opening import open_engine
from reduce_svm.pipeline.calibrate import second_sample
from reduce_svm.pipeline.run import Run
from reduce_svm.pipeline.sizes import Sizes, plan_sizes
from reduce_svm.pipeline.tasks import Statement
from reduce_svm.runtime.threads import allow, allowed_threads, stop_signal
from reduce_svm.sampling.survey import SamplePlan, Survey, survey
from reduce_svm.selection.source import CLASS_FLOOR, Source, resolve_gamma
from reduce_svm.solver.pool import Problem

_ENOUGH_WEIGHTED = 0.9  # the sample's spare rows make up for the rest


@dataclass(frozen=True)
class Prepared:
    source: Source
    sizes: Sizes
    statement: Statement


def prepare(run: Run, data: Dataset) -> Prepared:
    settings, n_rows = run.settings, data.n_rows or 0
    seed, sizes = run.checkpoint.seed(settings.seed), plan_sizes(run, data, n_rows)
    found = _survey(run, data, seed, sizes)

    kernel = settings.resolved_kernel(found)
    if settings.solver == "isda" and not kernel.definite:
        raise ValueError('solver="isda" needs a positive definite kernel, and this one is not.')
    problem = Problem(kernel, settings.C, settings.tol, 2, settings.solver)
    with allow(min(allowed_threads(), local_threads(settings.n_jobs)), stop_signal()):
        statement = settings.task.state(data, found, settings.class_weight, problem, seed)
    classes = statement.classes
    source = Source(
        engine=run.engine,
        data=classes.data,
        problem=statement.problem,
        counts=classes.counts,
        sample=classes.sample,
        seed=seed,
        size=sizes.representatives,
        on_pass=run.count_pass,
    )
    if (n_weighted := source.n_rows // settings.task.copies) < _ENOUGH_WEIGHTED * n_rows:
        # The sample is a share of the rows, and that share was set as if all had a weight.
        sizes = plan_sizes(run, data, n_weighted)
        source = replace(source, size=sizes.representatives)
        if len(source.sample) < source.n_rows:
            source = replace(source, sample=_survey(run, source.data, seed, sizes).sample)
    if settings.calibrate:
        source = replace(source, second_sample=second_sample(run, source))
    return Prepared(source, sizes, statement)


def scale_gamma(data: Dataset) -> float:
    """The value that gamma="scale" has on this data."""
    with open_engine(None) as engine:
        data = numeric(labelled_rows(counted(engine, data)))
        return resolve_gamma("scale", survey(engine, data, SamplePlan(0, 0.0, 1, math.inf)))


def _survey(run: Run, data: Dataset, seed: int, sizes: Sizes) -> Survey:
    share, memory = sizes.keys_of_unseen[1], run.memory
    plan = SamplePlan(seed, share, CLASS_FLOOR, memory.sample_bytes, memory.sample_pair_bytes)
    return run.survey(data, plan)
