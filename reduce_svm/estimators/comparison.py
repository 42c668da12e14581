"""Selectors side by side, on a user's own data."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from operator import attrgetter
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing, indexable

from reduce_svm.checks import refuse
from reduce_svm.dataset.dataset import Dataset
from reduce_svm.dataset.inputs import as_dataset, is_lazy
from reduce_svm.dataset.tables import as_array, collected
from reduce_svm.estimators.svc import TwoStageSVC
from reduce_svm.estimators.user_kernel import is_user_kernel
from reduce_svm.events import muted
from reduce_svm.execution.opening import open_engine
from reduce_svm.execution.stacking import stacked
from reduce_svm.pipeline.plan import Plan
from reduce_svm.sampling.splitting import splittable
from reduce_svm.selection.dense import TooSparseError
from reduce_svm.selection.lookup import selector_of
from reduce_svm.selection.names import SELECTORS
from reduce_svm.selection.random import RandomSelection

_COUNTS = dict.fromkeys(["selected", "recovered", "support"], "Int64")
_COLUMNS = [*_COUNTS, "stage_1_score", "stage_2_score", "select_seconds", "seconds", "note"]
_WARM_UP_ROWS = 2000


def compare_selectors(
    estimator: Any,
    X: Any,
    y: Any = None,
    sample_weight: Any = None,
    *,
    selectors: Sequence[Any] | Mapping[str, Any] | None = None,
    test_size: float = 0.25,
    random_state: Any = None,
) -> pd.DataFrame:
    """Select, solve, recover and solve with each selector, and score both SVMs on held-out rows.

    Parameters
    ----------
    estimator : TwoStageSVC, or a Pipeline that ends in one
        Gives the kernel, C and the recovery. It is not changed.
    X, y, sample_weight
        As for its `fit`.
    selectors : list, or dict by name, optional
        Anything that `selector=` takes. By default, each built-in selector.
    test_size : float, default=0.25
        The share of each class that is held out, from a pipeline's other steps too.
    random_state : int, optional
        Seeds the split.

    Returns
    -------
    DataFrame with a row for each selector
        `selected`, `recovered` and `support` count the rows that it kept, those that came back and
        stage 2's support vectors. `stage_1_score` and `stage_2_score` are accuracies. `seconds`
        covers the four stages, and `select_seconds` the first. If a selector cannot take sparse
        rows, it has only a `note`.
    """
    piped = isinstance(estimator, Pipeline)
    svc = clone(estimator[-1] if piped else estimator)
    if not isinstance(svc, TwoStageSVC) or is_user_kernel(svc.kernel):
        raise TypeError(
            "The estimator must be a TwoStageSVC with a built-in kernel, or a Pipeline that ends "
            "in one."
        )
    svc.set_params(calibrate=False, max_time=None, checkpoint=None).settings()
    named = _named(list(SELECTORS) if selectors is None else selectors)
    data = as_dataset(X := collected(X), y, sample_weight)
    if not data.labelled:
        raise ValueError("A comparison needs labels: pass y, or name them with read(target=).")
    train: list[Any]
    test: list[Any]
    train, test = ([part] for part in splittable(data).split(test_size, random_state))
    if piped and len(estimator) > 1:
        if not is_lazy(X):  # most steps cannot read a Dataset
            train, test = (_taken(part, X, y, sample_weight) for (part,) in (train, test))
        steps = clone(estimator[:-1])
        train[0], test[0] = steps.fit_transform(*train[:2]), steps.transform(test[0])

    root, results = Plan(svc, *train), []
    few = root.select(RandomSelection(_WARM_UP_ROWS)).compute()
    for _, selector in named:
        with muted(), suppress(ValueError):  # so that the times leave out loading compiled code
            Plan(svc, few.X, few.y).select(selector).solve().recover().solve().compute()
        try:
            results.append(_measure(root.select(selector).solve(), test))
        except TooSparseError as error:
            results.append({"note": str(error)})
    index = pd.Index([name for name, _ in named], name="selector")
    return pd.DataFrame(results, index, _COLUMNS).astype(_COUNTS)


def _named(selectors: Any) -> list[tuple[str, Any]]:
    if isinstance(selectors, str) or not (isinstance(selectors, Mapping | Sequence) and selectors):
        raise refuse("selectors", selectors, "a list or a dict of at least one selector")
    if isinstance(selectors, Mapping):
        return [(name, selector_of(value, True)) for name, value in selectors.items()]
    return [(str(value), selector_of(value, True)) for value in selectors]


def _taken(part: Dataset, X: Any, y: Any, weight: Any) -> list[Any]:
    """X, y and the weights of `part`'s rows. X keeps its type."""
    with open_engine(None, local=True) as engine:
        rows = stacked(engine, part, "split", attrgetter("rows"), np.arange(0))
    columns = (a if a is None else as_array(a)[rows] for a in (y, weight))
    return [_safe_indexing(*indexable(X), rows), *columns]


def _measure(first: Plan, test: list[Any]) -> dict[str, Any]:
    model = first.recover().solve().compute()
    with muted():
        rough = first.compute()  # which was kept
    *_, select, solve, recover, solve_again = model.report_.stages
    return {
        "selected": select.rows_out,
        "recovered": recover.rows_out,
        "support": model.report_.n_support,
        "stage_1_score": rough.score(*test),
        "stage_2_score": model.score(*test),
        "select_seconds": select.seconds,
        "seconds": sum(stage.seconds for stage in (select, solve, recover, solve_again)),
        "note": "",
    }
