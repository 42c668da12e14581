"""A model's scores on labelled data, from one pass in bounded memory."""

import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import is_classifier, is_regressor

from reduce_svm.arrays import Array
from reduce_svm.checks import first_few
from reduce_svm.dataset.block import Block
from reduce_svm.dataset.dataset import Dataset
from reduce_svm.dataset.histogram import Histogram, ordered_keys
from reduce_svm.dataset.unlabelled import labelled_rows, only_labelled
from reduce_svm.estimators.scoring import misspelling, regression_scores, require_same_kind
from reduce_svm.events import start_stage
from reduce_svm.execution.engine import Engine
from reduce_svm.execution.opening import open_engine
from reduce_svm.execution.passes import fold
from reduce_svm.persistence.scaling import model_input
from reduce_svm.sampling.survey import MOST_CLASSES, checked_weights, factorise

_LABELS_SHOWN = 5
_BINS, _FEWEST_BINS = 1 << 18, 1 << 10  # over all classes, and for each


@dataclass(frozen=True)
class _Confusion:
    """Rows by true label, and their weight by true and predicted label.

    `rankings` has, for each decision value, the weight outside and inside its class by that value.
    """

    n_unlabelled: int
    rows: Counter[Any]
    weights: Counter[tuple[Any, Any]]
    rankings: list[Histogram]


def evaluate(model: Any, data: Dataset) -> dict[str, Any]:
    """Accuracy, AUC, recall and the confusion matrix, or a regressor's errors, as plain values.

    Labels that the model never saw count as errors, with a warning. Rows without one are left out.
    """
    if not (isinstance(data, Dataset) and data.labelled):
        raise ValueError("evaluate needs a Dataset with labels: name them with read(target=).")
    finished = start_stage("evaluate")
    last, blocks = model_input(model, data)
    if not (is_classifier(last) or is_regressor(last)):
        raise TypeError(f"evaluate scores classifiers and regressors, not a {type(last).__name__}.")
    with open_engine(last.n_jobs) as engine:
        if is_regressor(last):
            scores = regression_scores(last.block_predictor(), engine, labelled_rows(blocks))
        else:
            scores = _class_scores(last, engine, blocks)
    finished(scores["rows"])
    return scores


def _class_scores(svc: Any, engine: Engine, blocks: Dataset) -> dict[str, Any]:
    tally = partial(_tally, svc.block_predictor(), svc.block_ranker(), svc.classes_)
    found = fold(engine, blocks, "evaluate", tally, _merge)
    if not found.weights.total():
        raise ValueError("No row has both a label and a weight above zero.")
    scores = _scores(found, classes := svc.classes_.tolist())
    if unseen := scores["unseen_labels"]:
        some = partial(first_few, most=_LABELS_SHOWN)
        warnings.warn(
            f"{sum(map(found.rows.__getitem__, unseen)):,} of {scores['rows']:,} rows count as "
            f"errors, since the model never saw their labels: {some(unseen)}. It knows "
            f"{some(classes)}. {misspelling(unseen, classes)}".rstrip(),
            stacklevel=3,
        )
    return scores


def _scores(found: _Confusion, classes: list[Any]) -> dict[str, Any]:
    rows, weights = found.rows, found.weights
    unseen = sorted(rows.keys() - set(classes))
    per_class: list[dict[str, Any]] = []
    for label in classes + unseen:
        predicted = [weights[label, other] for other in classes]
        recall = weights[label, label] / sum(predicted) if any(predicted) else None
        per_class.append(
            {"label": label, "rows": rows[label], "recall": recall, "predicted": predicted}
        )
    correct = sum(weights[label, label] for label in classes)
    known = sum(sum(row["predicted"]) for row in per_class[: len(classes)])
    areas = [area for area in map(_area_under_curve, found.rankings) if area is not None]
    return {
        "rows": rows.total(),
        "unlabelled": found.n_unlabelled,
        "accuracy": correct / weights.total(),
        "known_accuracy": correct / known if known else None,
        "auc": sum(areas) / len(areas) if areas else None,
        "classes": classes,
        "unseen_labels": unseen,
        "per_class": per_class,
    }


def _tally(
    predict: Callable[[Block], Array], decide: Callable[[Block], Array], classes: Array, read: Block
) -> _Confusion:
    block = only_labelled(read)
    if not len(block):
        return _Confusion(len(read), Counter(), Counter(), [])
    (labels, truth), weight = factorise(block), checked_weights(block)
    require_same_kind(labels, classes)
    cells = truth * len(classes) + np.searchsorted(classes, predict(block))
    totals = np.bincount(cells, weight if len(block.weight) else None)
    filled = np.flatnonzero(totals)
    true, predicted = np.divmod(filled, len(classes))
    pairs = zip(labels[true].tolist(), classes[predicted].tolist(), strict=True)
    code_of = {label: code for code, label in enumerate(classes.tolist())}
    codes = np.array([code_of.get(label, -1) for label in labels.tolist()])[truth]
    return _Confusion(
        len(read) - len(block),
        Counter(dict(zip(labels.tolist(), np.bincount(truth).tolist(), strict=True))),
        Counter(dict(zip(pairs, totals[filled].tolist(), strict=True))),
        _rankings(decide(block).reshape(len(block), -1), codes, weight * (codes >= 0)),
    )


def _rankings(decisions: Array, codes: Array, weight: Array) -> list[Histogram]:
    """A histogram for each column of `decisions` (n, m). `codes` and `weight` are (n,)."""
    count = decisions.shape[1]
    rankings = []
    # With two classes, the one decision value is the second's.
    for code, values in enumerate(decisions.T, start=count == 1):
        amounts = np.column_stack([codes != code, codes == code]) * weight[:, None]
        bins = max(_BINS // count, _FEWEST_BINS)
        rankings.append(Histogram.of(ordered_keys(values), amounts, bins))
    return rankings


def _area_under_curve(ranking: Histogram) -> float | None:
    others, own = ranking.totals.T
    pairs = others.sum() * own.sum()
    return float(own @ (np.cumsum(others) - others / 2) / pairs) if pairs else None


def _merge(parts: Sequence[_Confusion]) -> _Confusion:
    rows = sum((part.rows for part in parts), Counter[Any]())
    if len(rows) > MOST_CLASSES:
        raise ValueError(f"There are over {MOST_CLASSES:,} labels: is target= the right column?")
    by_class = zip(*(part.rankings for part in parts if part.rankings), strict=True)
    return _Confusion(
        sum(part.n_unlabelled for part in parts),
        rows,
        sum((part.weights for part in parts), Counter[Any]()),
        list(map(Histogram.merge, by_class)),
    )
