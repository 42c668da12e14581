"""From a dataset and settings to a resolved problem: count, survey, encode."""

import math
from dataclasses import dataclass, replace

import numpy as np
from sklearn.utils.class_weight import compute_class_weight

from reduce_svm.arrays import Array
from reduce_svm.dataset.counting import counted
from reduce_svm.dataset.dataset import Dataset
from reduce_svm.dataset.engine import open_engine
from reduce_svm.dataset.numeric import numeric
from reduce_svm.dataset.survey import SamplePlan, Survey, survey
from reduce_svm.dataset.unlabelled import labelled_rows
from reduce_svm.kernels.kernel import Kernel
from reduce_svm.selection.source import CLASS_FLOOR, Source, present_classes, resolve_gamma
from reduce_svm.solver.pool import Problem
from reduce_svm.training.run import Run
from reduce_svm.training.settings import Settings
from reduce_svm.training.sizes import Sizes, plan_sizes

_ENOUGH_WEIGHTED = 0.9  # the sample's spare rows make up for the rest


@dataclass(frozen=True)
class Prepared:
    source: Source
    sizes: Sizes
    classes: Array
    class_weight: Array


def count(run: Run, data: Dataset) -> Dataset:
    if not data.is_counted:
        with run.stage("count", 0) as counts:
            run.count_pass()
            data = counted(run.engine, data)
            counts.rows_in = data.n_rows or 0
    if not data.n_rows or not data.n_features:
        raise ValueError("The data has no rows, or no features.")
    return numeric(labelled_rows(run.engine.place(data)))


def prepare(run: Run, data: Dataset) -> Prepared:
    settings, n_rows = run.settings, data.n_rows or 0
    seed, sizes = run.checkpoint.seed(settings.seed), plan_sizes(run, data, n_rows)
    found = _survey(run, data, seed, sizes)

    class_weight = _class_weight(settings, found)
    present, gamma = present_classes(found, class_weight), resolve_gamma(settings.gamma, found)
    kernel = Kernel(settings.kernel, gamma, settings.degree, settings.coef0)
    problem, size = (
        Problem(kernel, settings.C, settings.tol, int(present.sum())),
        sizes.representatives,
    )
    source = Source.surveyed(run.engine, data, found, class_weight, problem, seed, size)
    source = replace(source, on_pass=run.count_pass)
    if source.n_rows < _ENOUGH_WEIGHTED * n_rows:
        # The sample is a share of the rows, and that share was set as if all had a weight.
        sizes = plan_sizes(run, data, source.n_rows)
        source = replace(source, size=sizes.representatives)
        if len(source.sample) < source.n_rows:
            source = replace(source, sample=_survey(run, source.data, seed, sizes).sample)
    return Prepared(source, sizes, found.labels[present], class_weight[present])


def scale_gamma(data: Dataset) -> float:
    """The value that gamma="scale" has on this data."""
    with open_engine(None) as engine:
        data = numeric(labelled_rows(counted(engine, data)))
        return resolve_gamma("scale", survey(engine, data, SamplePlan(0, 0.0, 1, math.inf)))


def _survey(run: Run, data: Dataset, seed: int, sizes: Sizes) -> Survey:
    room = run.memory.sample_bytes, run.memory.sample_pair_bytes
    plan = SamplePlan(seed, sizes.keys_of_unseen[1], CLASS_FLOOR, *room)
    with run.stage("survey", data.n_rows or 0) as counts:
        run.count_pass()
        found = survey(run.engine, data, plan)
        counts.rows_out = len(found.sample)
    return found


def _class_weight(settings: Settings, found: Survey) -> Array:
    if settings.class_weight is None:
        return np.ones(len(found.labels))
    weights = compute_class_weight(
        settings.class_weight, classes=found.labels, y=found.labels, sample_weight=found.counts
    )
    if not ((weights >= 0) & (weights < np.inf)).all():
        raise ValueError(f"class_weight must be finite and not negative; got {weights}.")
    return weights
