"""The rows that judge between a budget model and an exact SVM of a sample."""

from functools import partial

import numpy as np

from reduce_svm.arrays import Array
from reduce_svm.dataset.block import Block
from reduce_svm.dataset.hashing import random_keys
from reduce_svm.execution.passes import added
from reduce_svm.pipeline.tasks import Merit
from reduce_svm.sampling.survey import lowest_per_class
from reduce_svm.selection.recovery import FirstStage
from reduce_svm.selection.source import CLASS_FLOOR, Source
from reduce_svm.solver.model import PairwiseModel

_FEWEST_ROWS = 8  # of each class, in any sample to learn from
_HANDFUL = 10  # of a class's heaviest rows, which count alike, so that no single one decides


def centre_candidates(source: Source) -> Block:
    return source.draw(source.size, CLASS_FLOOR)


class HeldOut:
    """Splits the survey's sample into rows to learn from, and rows that judge the models.

    Attributes
    ----------
    training : int array
        Positions in the sample. Every prefix is uniform, but for a few rows of each class.
    unseen : Source or None
    drop_unseen : function of a block
    """

    def __init__(
        self, source: Source, first: FirstStage, keys_of_unseen: tuple[float, float], merit: Merit
    ) -> None:
        sample, (low, high), k = source.sample, keys_of_unseen, len(source.counts)
        keys = random_keys(source.seed, sample.rows)
        seen = np.concatenate([first.selection.block.rows, centre_candidates(source).rows])
        unseen = (low <= keys) & (keys < high) & ~np.isin(sample.rows, seen)
        ranks = keys - lowest_per_class(keys, sample.y, np.full(k, _FEWEST_ROWS))
        self.training = np.flatnonzero(~unseen)[np.argsort(ranks[~unseen])]
        judges = sample.take(np.flatnonzero(unseen))
        self.unseen = source.part(judges) if len(judges) else None
        self.drop_unseen = partial(_outside_keys, source.seed, low, high)
        self._sum_merit = partial(_sum_merit, merit, _weight_caps(judges, k))
        self._scores: dict[str, float] = {"rows": len(np.unique(judges.rows))}

    def score(self, name: str, model: PairwiseModel) -> float:
        if self.unseen is None:
            return 0.0
        total, weight = self.unseen.fold("score", partial(self._sum_merit, model), added)
        self._scores[name] = float(total / weight)
        return self._scores[name]

    @property
    def scores(self) -> dict[str, float] | None:
        return None if self.unseen is None else dict(self._scores)


def _outside_keys(seed: int, low: float, high: float, block: Block) -> Block:
    keys = random_keys(seed, block.rows)
    return block.take(np.flatnonzero((keys < low) | (keys >= high)))


def _weight_caps(block: Block, n_classes: int) -> Array:
    heaviest = lowest_per_class(-block.weight, block.y, np.full(n_classes, _HANDFUL))
    caps = np.full(n_classes, np.inf)
    np.minimum.at(caps, block.y[heaviest], block.weight[heaviest])
    return caps


def _sum_merit(merit: Merit, caps: Array, model: PairwiseModel, block: Block) -> Array:
    weight = np.minimum(block.weight, caps[block.y])
    return np.array([weight @ merit(model, block), weight.sum()])
