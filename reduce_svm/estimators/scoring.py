"""Scores that take one pass."""

from collections.abc import Callable
from functools import partial

import numpy as np

from reduce_svm.arrays import Array
from reduce_svm.dataset.block import Block
from reduce_svm.dataset.dataset import Dataset
from reduce_svm.dataset.engine import Engine
from reduce_svm.dataset.passes import fold
from reduce_svm.dataset.survey import checked_weights, factorise


def accuracy(
    engine: Engine, data: Dataset, predict: Callable[[Block], Array], classes: Array
) -> float:
    if not data.labelled:
        raise ValueError("Scoring needs labels: pass y, or name their column with read(target=).")
    count = partial(_count_correct, predict, classes)
    correct, total = fold(engine, data, "score", count, partial(np.sum, axis=0))
    if not total:
        raise ValueError("Every sample weight is zero, so there is nothing to score.")
    return float(correct / total)


def _count_correct(predict: Callable[[Block], Array], classes: Array, block: Block) -> Array:
    labels, _ = factorise(block)
    if (labels.dtype.kind in "OUS") != (classes.dtype.kind in "OUS"):
        raise ValueError(
            f"Labels mix text and numbers: the model's are like {classes[:3].tolist()}, and these "
            f"are like {labels[:3].tolist()}."
        )
    weight = checked_weights(block)
    return np.array([weight[predict(block) == block.y].sum(), weight.sum()])
