"""Scores that take one pass."""

import warnings
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from reduce_svm.arrays import Array
from reduce_svm.dataset.block import Block
from reduce_svm.dataset.dataset import Dataset
from reduce_svm.dataset.targets import real_targets
from reduce_svm.execution.engine import Engine
from reduce_svm.execution.passes import fold
from reduce_svm.sampling.survey import checked_weights, factorise

MARKS = " \t.,;:'\""


class _Accuracy(NamedTuple):
    """The weight of the rows predicted correctly and of all, and a hint about a misspelt label."""

    correct: float
    total: float
    hint: str


def accuracy(
    predict: Callable[[Block], Array], classes: Array, engine: Engine, data: Dataset
) -> float:
    count = partial(_count_correct, predict, classes)
    correct, total, hint = fold(engine, data, "score", count, _merge)
    _require_weight(total)
    if hint:
        warnings.warn(f"Labels that the model never saw count as errors. {hint}", stacklevel=4)
    return float(correct / total)


def regression_scores(
    predict: Callable[[Block], Array], engine: Engine, data: Dataset
) -> dict[str, Any]:
    """R squared, and the root of the mean squared and the mean absolute error."""
    sums = fold(engine, data, "score", partial(_sum_errors, predict), np.vstack)
    rows, weight, squares, absolute, spread, mean = sums.T
    _require_weight(weight.sum())
    spread = spread.sum() + weight @ (mean - np.average(mean, weights=weight)) ** 2
    return {
        "rows": int(rows.sum()),
        # As `r2_score` has it for a constant target.
        "r2": float(1 - squares.sum() / spread if spread else not squares.any()),
        "rmse": float(np.sqrt(squares.sum() / weight.sum())),
        "mae": float(absolute.sum() / weight.sum()),
    }


def _sum_errors(predict: Callable[[Block], Array], block: Block) -> Array:
    y, weight = real_targets(block), checked_weights(block)
    error, total = predict(block) - y, weight.sum()
    mean = y[0] + weight @ (y - y[0]) / (total or 1)
    sums = (weight @ values for values in (error**2, np.abs(error), (y - mean) ** 2))
    return np.array([[len(y), total, *sums, mean]])


def _require_weight(total: float) -> None:
    if not total:
        raise ValueError("Every sample weight is zero, so there is nothing to score.")


def misspelling(labels: Iterable[Any], classes: Sequence[Any]) -> str:
    """Points out an unseen label that is a class but for marks at its ends. Else empty."""
    known = {c.strip(MARKS): c for c in classes if isinstance(c, str)}
    for label in sorted(set(labels) - set(classes)):
        if isinstance(label, str) and (twin := known.get(label.strip(MARKS))):
            short, long = sorted((label, twin), key=len)
            before, found, after = long.partition(short)
            if found:
                end = "trailing" if not before else "leading" if not after else "surrounding"
                remedy = "Pass" if short == twin else "Train with"
                return (
                    f"{label!r} differs from the model's {twin!r} only by a {end} "
                    f"{before + after!r}. {remedy} trim_labels={before + after!r} to remove it "
                    "as the files are read."
                )
    return ""


def _merge(parts: Sequence[_Accuracy]) -> _Accuracy:
    correct, total, hints = zip(*parts, strict=True)
    return _Accuracy(sum(correct), sum(total), max(hints))


def require_same_kind(labels: Array, classes: Array) -> None:
    if (labels.dtype.kind in "OUS") != (classes.dtype.kind in "OUS"):
        raise ValueError(
            f"Labels mix text and numbers: the model's are like {classes[:3].tolist()}, and these "
            f"are like {labels[:3].tolist()}. In CSV, as_text= keeps a column as text."
        )


def _count_correct(predict: Callable[[Block], Array], classes: Array, block: Block) -> _Accuracy:
    labels, _ = factorise(block)
    require_same_kind(labels, classes)
    weight, hint = checked_weights(block), misspelling(labels.tolist(), classes.tolist())
    return _Accuracy(weight[predict(block) == block.y].sum(), weight.sum(), hint)
