"""From a dataset and settings to a resolved problem: count, survey, encode."""

from dataclasses import dataclass

import numpy as np
from sklearn.utils.class_weight import compute_class_weight

from reduce_svm.arrays import Array
from reduce_svm.dataset.counting import counted
from reduce_svm.dataset.dataset import Dataset
from reduce_svm.dataset.numeric import numeric
from reduce_svm.dataset.survey import SamplePlan, Survey, encoded, recode, survey
from reduce_svm.kernels.kernel import Kernel
from reduce_svm.selection.source import CLASS_FLOOR, Source
from reduce_svm.solver.pool import Problem
from reduce_svm.training.run import Run
from reduce_svm.training.settings import Settings
from reduce_svm.training.sizes import Sizes, plan_sizes


@dataclass(frozen=True)
class Prepared:
    source: Source
    sizes: Sizes
    classes: Array
    class_weight: Array


def count(run: Run, data: Dataset) -> Dataset:
    if data.lengths is None or data.n_features is None:
        with run.stage("count", 0) as counts:
            run.count_pass()
            data = counted(run.engine, data)
            counts.rows_in = data.n_rows or 0
    if not data.n_rows or not data.n_features:
        raise ValueError("The data has no rows, or no features.")
    return numeric(run.engine.place(data))


def prepare(run: Run, data: Dataset) -> Prepared:
    settings, n_rows = run.settings, data.n_rows or 0
    seed, sizes = run.checkpoint.seed(settings.seed), plan_sizes(run, data)
    plan = SamplePlan(seed, sizes.keys_of_unseen[1], CLASS_FLOOR, run.memory.sample_bytes)
    with run.stage("survey", n_rows) as counts:
        run.count_pass()
        found = survey(run.engine, data, plan)
        counts.rows_out = len(found.sample)

    class_weight = _class_weight(settings, found)
    present = (found.weighted_counts > 0) & (class_weight > 0)
    _check_classes(found, present)
    codes = np.cumsum(present) - 1
    problem = Problem(_kernel(settings, found, data), settings.C, settings.tol, int(present.sum()))
    source = Source(
        run.engine,
        encoded(data, found.labels, codes, class_weight),
        problem,
        found.weighted_counts[present],
        recode(found.sample, found.sample.y, codes, class_weight),
        seed,
        sizes.representatives,
        run.count_pass,
    )
    return Prepared(source, sizes, found.labels[present], class_weight[present])


def _class_weight(settings: Settings, found: Survey) -> Array:
    if settings.class_weight is None:
        return np.ones(len(found.labels))
    weights = compute_class_weight(
        settings.class_weight, classes=found.labels, y=found.labels, sample_weight=found.counts
    )
    if not ((weights >= 0) & (weights < np.inf)).all():
        raise ValueError(f"class_weight must be finite and not negative; got {weights}.")
    return weights


def _check_classes(found: Survey, present: Array) -> None:
    if not found.weighted_counts.any():
        raise ValueError("Every sample weight is zero; at least two classes need a positive one.")
    if present.sum() < 2:
        which = "" if present.all() else " with a positive weight"
        raise ValueError(
            f"A classifier needs at least two classes, but y has {present.sum()} class{which}: "
            f"{found.labels[present].tolist()}."
        )


def _kernel(settings: Settings, found: Survey, data: Dataset) -> Kernel:
    assert data.n_features is not None
    gamma = settings.gamma
    if gamma == "scale":
        # Rounded, so that the order of summation cannot change the model.
        gamma = float(f"{1 / (data.n_features * found.variance):.11g}") if found.variance else 1.0
        if not 0 < gamma < np.inf:
            raise ValueError("The features' variance overflows. Scale them, or give a gamma.")
    elif gamma == "auto":
        gamma = 1 / data.n_features
    return Kernel(settings.kernel, float(gamma), settings.degree, settings.coef0)
