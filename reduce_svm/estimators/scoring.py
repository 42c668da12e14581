"""Scores that take one pass."""

import warnings
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np

from reduce_svm.arrays import Array
from reduce_svm.dataset.block import Block
from reduce_svm.dataset.dataset import Dataset
from reduce_svm.dataset.engine import Engine
from reduce_svm.dataset.passes import fold
from reduce_svm.dataset.survey import checked_weights, factorise

_MARKS = " \t.,;:'\""

# The weight of the right rows and of all, and a hint about a misspelt label.
_Correct = tuple[Array, str]


def accuracy(
    engine: Engine, data: Dataset, predict: Callable[[Block], Array], classes: Array
) -> float:
    if not data.labelled:
        raise ValueError("Scoring needs labels: pass y, or name their column with read(target=).")
    count = partial(_count_correct, predict, classes)
    (correct, total), hint = fold(engine, data, "score", count, _merge)
    if not total:
        raise ValueError("Every sample weight is zero, so there is nothing to score.")
    if hint:
        warnings.warn(f"Labels that the model never saw count as errors. {hint}", stacklevel=3)
    return float(correct / total)


def misspelling(labels: Iterable[Any], classes: Sequence[Any]) -> str:
    """Points out an unseen label that is a class but for marks at its ends. Else empty."""
    known = {c.strip(_MARKS): c for c in classes if isinstance(c, str)}
    for label in sorted(set(labels) - set(classes)):
        if isinstance(label, str) and (twin := known.get(label.strip(_MARKS))):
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


def _merge(parts: Sequence[_Correct]) -> _Correct:
    return np.sum([counts for counts, _ in parts], axis=0), max(hint for _, hint in parts)


def _count_correct(predict: Callable[[Block], Array], classes: Array, block: Block) -> _Correct:
    labels, _ = factorise(block)
    if (labels.dtype.kind in "OUS") != (classes.dtype.kind in "OUS"):
        raise ValueError(
            f"Labels mix text and numbers: the model's are like {classes[:3].tolist()}, and these "
            f"are like {labels[:3].tolist()}."
        )
    weight = checked_weights(block)
    counts = np.array([weight[predict(block) == block.y].sum(), weight.sum()])
    return counts, misspelling(labels.tolist(), classes.tolist())
