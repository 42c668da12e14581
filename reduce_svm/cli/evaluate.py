"""`reduce-svm evaluate`"""

import time
import warnings
from argparse import Namespace
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from reduce_svm.arrays import Array
from reduce_svm.cli.files import open_model_and_data, require_labels
from reduce_svm.cli.output import print_json, print_table
from reduce_svm.cli.place import working
from reduce_svm.dataset.block import Block
from reduce_svm.dataset.dataset import Dataset
from reduce_svm.dataset.engine import open_engine
from reduce_svm.dataset.passes import fold
from reduce_svm.dataset.survey import MOST_CLASSES, checked_weights, factorise
from reduce_svm.events import Stage, StageStarted, emit
from reduce_svm.persistence.scaling import classifier_input

_LARGEST_MATRIX_SHOWN = 12
_LABELS_SHOWN = 5

# Rows by true label, and their weight by true and predicted label.
_Tally = tuple[Counter[Any], Counter[tuple[Any, Any]]]


def run(arguments: Namespace) -> None:
    model, data = open_model_and_data(arguments, labelled=True)
    require_labels(data)
    with working(arguments):
        scores = _evaluate(model, data)
    if unseen := scores["unseen_labels"]:
        count = sum(row["rows"] for row in scores["per_class"] if row["label"] in unseen)
        warnings.warn(
            f"{count:,} of {scores['rows']:,} rows count as errors, since the model never saw "
            f"their labels: {_some(unseen)}. It knows {_some(scores['classes'])}.",
            stacklevel=1,
        )
    (print_json if arguments.json else _print_scores)(scores)


def _evaluate(model: Any, data: Dataset) -> dict[str, Any]:
    emit(StageStarted("evaluate"))
    start = time.monotonic()
    svc, blocks = classifier_input(model, data)
    tally = partial(_tally, svc.block_predictor(), svc.classes_)
    with open_engine(svc.n_jobs) as engine:
        rows, weights = fold(engine, blocks, "evaluate", tally, _merge)
    emit(Stage("evaluate", rows.total(), None, None, time.monotonic() - start))
    if not weights.total():
        raise ValueError("Every row has the weight zero.")

    classes = svc.classes_.tolist()
    unseen = sorted(rows.keys() - set(classes))
    per_class = []
    for label in classes + unseen:
        predicted = [weights[label, other] for other in classes]
        recall = weights[label, label] / sum(predicted) if any(predicted) else None
        per_class.append(
            {"label": label, "rows": rows[label], "recall": recall, "predicted": predicted}
        )
    return {
        "rows": rows.total(),
        "accuracy": sum(weights[label, label] for label in classes) / weights.total(),
        "classes": classes,
        "unseen_labels": unseen,
        "per_class": per_class,
    }


def _tally(predict: Callable[[Block], Array], classes: Array, block: Block) -> _Tally:
    labels, truth = factorise(block)
    _check_few(len(labels))
    cells = truth * len(classes) + np.searchsorted(classes, predict(block))
    totals = np.bincount(cells, checked_weights(block) if len(block.weight) else None)
    filled = np.flatnonzero(totals)
    true, predicted = np.divmod(filled, len(classes))
    pairs = zip(labels[true].tolist(), classes[predicted].tolist(), strict=True)
    return (
        Counter(dict(zip(labels.tolist(), np.bincount(truth).tolist(), strict=True))),
        Counter(dict(zip(pairs, totals[filled].tolist(), strict=True))),
    )


def _merge(tallies: Sequence[_Tally]) -> _Tally:
    rows, weights = (sum(parts, Counter[Any]()) for parts in zip(*tallies, strict=True))
    _check_few(len(rows))
    return rows, weights


def _check_few(n_labels: int) -> None:
    if n_labels > MOST_CLASSES:
        raise ValueError(f"There are over {MOST_CLASSES:,} labels: is --target the right column?")


def _some(labels: list[Any]) -> str:
    more = f" and {len(labels) - _LABELS_SHOWN:,} more" if len(labels) > _LABELS_SHOWN else ""
    return ", ".join(map(repr, labels[:_LABELS_SHOWN])) + more


def _print_scores(scores: dict[str, Any]) -> None:
    print(f"Accuracy: {scores['accuracy']:.2%} on {scores['rows']:,} rows.\n")
    shown = len(scores["classes"]) * (len(scores["classes"]) <= _LARGEST_MATRIX_SHOWN)
    lines = [["class", "rows", "recall", *(f"as {label}" for label in scores["classes"][:shown])]]
    for row in scores["per_class"]:
        recall = "-" if row["recall"] is None else f"{row['recall']:.2%}"
        cells = (f"{round(cell, 2):,}" for cell in row["predicted"][:shown])
        lines.append([row["label"], f"{row['rows']:,}", recall, *cells])
    print_table(lines)
