"""The tasks of a search: preparing a fold, and walking it along C."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from sklearn.base import clone
from sklearn.utils import _safe_indexing

from reduce_svm.dataset.branches import branch_out
from reduce_svm.dataset.dataset import Dataset
from reduce_svm.dataset.engine import Engine
from reduce_svm.estimators.parameters import settings_of
from reduce_svm.estimators.svc import TwoStageSVC

_LEAST_SHARE = 512 << 20  # of memory_limit, for fits to run side by side


@dataclass(frozen=True)
class Rows:
    """A `Dataset` alone, or rows in memory with their labels and weights."""

    X: Any
    y: Any = None
    weight: Any = None

    def take(self, part: Any) -> "Rows":
        """By positions; the part of a `Dataset` is a `Dataset` already."""
        if isinstance(part, Dataset):
            return Rows(part)
        return Rows(*(a if a is None else _safe_indexing(a, part) for a in vars(self).values()))


@dataclass(frozen=True)
class Fold:
    train: Any
    test: Any


def walk_paths(
    engine: Engine,
    steps: Any,
    svc: TwoStageSVC,
    scorer: Callable[..., float],
    rows: Rows,
    folds: list[Fold],
    Cs: Sequence[float],
    gammas: Sequence[Any],
) -> list[Any]:
    """Each fold's, and within it each gamma's, results along C."""
    share = (settings_of(svc).memory_limit or engine.default_memory) // engine.slots
    # A task cannot run a Dask collection's own graph, so then each fit is spread out instead.
    together = share >= _LEAST_SHARE and not getattr(rows.X, "graph", None)
    svc = clone(svc).set_params(checkpoint=None, verbose=False)
    if together:
        svc.set_params(n_jobs=1, memory_limit=share)
        if steps is not None:
            serial = {name: 1 for name in steps.get_params() if name.endswith("__n_jobs")}
            steps = clone(steps).set_params(**serial)
    prepare = partial(_prepare_fold, steps, rows)
    walks = [partial(_walk_path, clone(svc).set_params(gamma=g), Cs, scorer) for g in gammas]
    if together:
        return branch_out(engine, "search", prepare, folds, walks)
    return [walk(fold) for fold in map(prepare, folds) for walk in walks]


def _prepare_fold(steps: Any, rows: Rows, fold: Fold) -> Fold:
    """The fold's rows, through preprocessing that has seen its training part alone."""
    train, test = rows.take(fold.train), rows.take(fold.test)
    if steps is None:
        return Fold(train, test)
    steps = clone(steps)
    train = Rows(steps.fit_transform(train.X, train.y), train.y, train.weight)
    return Fold(train, Rows(steps.transform(test.X), test.y, test.weight))


def _walk_path(
    svc: TwoStageSVC, values: Sequence[float], scorer: Callable[..., float], fold: Fold
) -> list[tuple[float, float, float]]:
    """For each C, rising: the test score, and the seconds of fitting and of scoring."""
    results, warm, test = [], None, fold.test
    weighted = {} if test.weight is None else {"sample_weight": test.weight}
    for C in values:
        model, start = clone(svc).set_params(C=C), time.monotonic()
        warm = model.fit_from(warm, *vars(fold.train).values())
        fitted = time.monotonic()
        score = float(scorer(model, test.X, test.y, **weighted))
        results.append((score, fitted - start, time.monotonic() - fitted))
    return results
