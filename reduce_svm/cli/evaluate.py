"""`reduce-svm evaluate`"""

from argparse import Namespace
from typing import Any

from reduce_svm.cli.columns import open_model_and_data, require_labels
from reduce_svm.cli.output import print_json, print_table
from reduce_svm.cli.place import working
from reduce_svm.persistence.evaluation import evaluate

_LARGEST_MATRIX_SHOWN = 12


def run(arguments: Namespace) -> None:
    model, data = open_model_and_data(arguments, labelled=True)
    require_labels(data)
    with working(arguments):
        scores = evaluate(model, data)
    show = _print_errors if "r2" in scores else _print_scores
    (print_json if arguments.json else show)(scores)


def _print_errors(scores: dict[str, Any]) -> None:
    print(f"R squared: {scores['r2']:.4f} on {scores['rows']:,} rows.")
    print(f"Root mean squared error: {scores['rmse']:.4g}")
    print(f"Mean absolute error: {scores['mae']:.4g}")


def _shown(value: float | None, form: str) -> str:
    return "-" if value is None else format(value, form)


def _print_scores(scores: dict[str, Any]) -> None:
    print(f"Accuracy: {scores['accuracy']:.2%} on {scores['rows']:,} rows.")
    if scores["unseen_labels"]:
        print(f"Accuracy on rows of known classes: {_shown(scores['known_accuracy'], '.2%')}.")
    if scores["unlabelled"]:
        print(f"Rows left out for want of a label: {scores['unlabelled']:,}.")
    print(f"AUC: {_shown(scores['auc'], '.4f')}\n")
    shown = scores["classes"] if len(scores["classes"]) <= _LARGEST_MATRIX_SHOWN else []
    lines = [["class", "rows", "recall", *(f"as {label}" for label in shown)]]
    for row in scores["per_class"]:
        recall = _shown(row["recall"], ".2%")
        cells = (f"{round(cell, 2):,}" for cell in row["predicted"][: len(shown)])
        lines.append([row["label"], f"{row['rows']:,}", recall, *cells])
    print_table(lines)
