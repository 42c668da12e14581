"""The tasks of a search: preparing a fold, and walking it along C."""

import math
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing  # in the documented API, despite its name

from reduce_svm.arrays import Array
from reduce_svm.dataset.dataset import Dataset
from reduce_svm.estimators.svc import TwoStageSVC
from reduce_svm.events import Event, FoldScored, SearchProgress, emit, emitter, listening, muted
from reduce_svm.execution.branches import branch_out
from reduce_svm.execution.engine import Engine

_LEAST_SHARE = 512 << 20  # of memory_limit, for fits to run side by side


@dataclass(frozen=True)
class SearchRows:
    """A `Dataset` alone, or rows in memory with their labels and weights."""

    X: Any
    y: Any = None
    weight: Any = None

    def take(self, part: Any) -> "SearchRows":
        """By positions; the part of a `Dataset` is a `Dataset` already."""
        if isinstance(part, Dataset):
            return SearchRows(part)
        return SearchRows(
            *(a if a is None else _safe_indexing(a, part) for a in vars(self).values())
        )


@dataclass(frozen=True)
class SearchFold:
    number: int
    train: Any
    test: Any


class Result(NamedTuple):
    """Of one fit, by the names in `cv_results_`."""

    test_score: float
    fit_time: float
    score_time: float


@dataclass(frozen=True)
class Scoring:
    """With `last_step`, the classifier's name, the scorer gets the pipeline and the raw rows.

    A user's scorer may look at either. Others get rows that were transformed once for the fold.
    """

    scorer: Callable[..., float]
    weighted: bool
    last_step: str

    def __call__(self, steps: Any, svc: TwoStageSVC, rows: SearchRows) -> float:
        earlier = [] if steps is None else steps.steps
        model = Pipeline([*earlier, (self.last_step, svc)]) if self.last_step else svc
        weights = {"sample_weight": rows.weight} if self.weighted else {}
        return float(self.scorer(model, rows.X, rows.y, **weights))


@dataclass(frozen=True)
class _Prepared:
    """`steps` are the fitted preprocessing that `test` has yet to pass, if any."""

    number: int
    train: SearchRows
    test: SearchRows
    steps: Any = None


class _Tally:
    """Sums up a search's `FoldScored` events, which may come on any thread, as `SearchProgress`."""

    def __init__(self, total: int) -> None:
        self._total, self._emit, self._lock = total, emitter(), threading.Lock()
        # By fold, since a task that a lost worker ran is run again.
        self._scores: dict[str, dict[int, float]] = defaultdict(dict)
        self._emit(SearchProgress(0, total))

    def __call__(self, event: Event) -> None:
        if isinstance(event, FoldScored):
            with self._lock:
                self._scores[event.candidate][event.fold] = event.score
                self._emit(self._progress())

    def _progress(self) -> SearchProgress:
        means = {name: sum(folds.values()) / len(folds) for name, folds in self._scores.items()}
        best = max(means, key=lambda name: -math.inf if math.isnan(means[name]) else means[name])
        done = sum(map(len, self._scores.values()))
        return SearchProgress(done, self._total, best, means[best], len(self._scores[best]))


def candidate_name(C: float, gamma: Any) -> str:
    return f"C={C}, gamma={gamma}"


def walk_paths(
    engine: Engine,
    steps: Any,
    svc: TwoStageSVC,
    scoring: Scoring,
    rows: SearchRows,
    folds: list[SearchFold],
    Cs: Sequence[float],
    gammas: Sequence[Any],
) -> Array:
    """Shape (the fields of `Result`, candidates, folds). In the candidates, gamma varies first."""
    share = (svc.settings().memory_limit or engine.default_memory) // engine.slots
    # A task cannot run a Dask collection's own graph, so then each fit is spread out instead.
    together = share >= _LEAST_SHARE and not getattr(rows.X, "graph", None)
    svc = clone(svc).set_params(checkpoint=None, verbose=False)
    if together:
        svc.set_params(n_jobs=1, memory_limit=share)
        if steps is not None:
            serial = {name: 1 for name in steps.get_params() if name.endswith("__n_jobs")}
            steps = clone(steps).set_params(**serial)
    prepare = partial(_prepare_fold, steps, bool(scoring.last_step), rows)
    rising = sorted(set(Cs))
    with listening(_Tally(len(folds) * len(set(map(str, gammas))) * len(rising))):
        # Local threads have no listeners of their own; a worker's are relayed.
        walk = partial(_walk_path, emitter() if engine.is_local else emit, rising, scoring)
        walks = [partial(walk, clone(svc).set_params(gamma=gamma)) for gamma in gammas]
        if together:
            paths = branch_out(engine, "search", prepare, folds, walks)
        else:
            paths = [walk(fold) for fold in map(prepare, folds) for walk in walks]
    table = np.reshape(paths, (len(folds), len(gammas), len(rising), -1))
    return table[:, :, list(map(rising.index, Cs))].T.reshape(len(Result._fields), -1, len(folds))


def _prepare_fold(steps: Any, raw_test: bool, rows: SearchRows, fold: SearchFold) -> _Prepared:
    """The fold's rows, through preprocessing that has seen its training part alone."""
    train, test = rows.take(fold.train), rows.take(fold.test)
    if steps is None:
        return _Prepared(fold.number, train, test)
    steps = clone(steps)
    with _in_a_fold(train, "the preprocessing"):
        train = replace(train, X=steps.fit_transform(train.X, train.y))
        if raw_test:
            return _Prepared(fold.number, train, test, steps)
        return _Prepared(fold.number, train, replace(test, X=steps.transform(test.X)))


@contextmanager
def _in_a_fold(rows: SearchRows, what: str) -> Iterator[None]:
    try:
        with muted():
            yield
    except Exception as error:
        numbers = "" if isinstance(rows.X, Dataset) else " Row numbers count within that fold."
        error.add_note(f"Raised by {what}, in a fold of the search.{numbers}")
        raise


def _walk_path(
    announce: Callable[[Event], None],
    values: Sequence[float],
    scoring: Scoring,
    svc: TwoStageSVC,
    fold: _Prepared,
) -> list[Result]:
    """Each of the rising `values` of C starts from the solution before it."""
    results, warm, train = [], None, fold.train
    for C in values:
        model, start = clone(svc).set_params(C=C), time.monotonic()
        candidate = candidate_name(C, svc.gamma)
        with _in_a_fold(train, candidate):
            warm = model.fit_from(warm, train.X, train.y, train.weight)
            fitted = time.monotonic()
            score = scoring(fold.steps, model, fold.test)
        results.append(Result(score, fitted - start, time.monotonic() - fitted))
        announce(FoldScored(candidate, fold.number, score))
    return results
