"""The whole training set, as selectors and recoveries see it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from reduce_svm.arrays import Array, Matrix
from reduce_svm.dataset.block import Block
from reduce_svm.dataset.dataset import Dataset
from reduce_svm.dataset.hashing import random_keys
from reduce_svm.dataset.in_memory import held
from reduce_svm.execution.engine import Engine
from reduce_svm.execution.passes import Summary, fold
from reduce_svm.sampling.survey import Survey, lowest_per_class
from reduce_svm.solver.pool import Problem

CLASS_FLOOR = 2048  # a class this small costs less to solve whole than to reduce
# A share of the keys this much larger holds every class's quota, but for a chance below 1e-20.
SPARE = 1.3


def default_size(n_rows: int) -> int:
    """Representatives for a set of this size."""
    return min(n_rows, max(2_000, math.ceil(4 * math.sqrt(n_rows))))


def resolve_gamma(gamma: float | str, found: Survey) -> float:
    n_features = found.sample.X.shape[1]
    if gamma != "scale":
        return 1 / n_features if gamma == "auto" else float(gamma)
    # Rounded, so that the order of summation cannot change the model.
    gamma = float(f"{1 / (n_features * found.variance):.11g}") if found.variance else 1.0
    if not 0 < gamma < np.inf:
        raise ValueError("The features' variance overflows. Scale them, or give a gamma.")
    return gamma


@dataclass(frozen=True)
class Selection:
    """Representatives. Their `rows` is -1 where they are invented.

    A selector that clusters also gives the `seeds` whose nearest rows form its clusters, each
    representative's `cluster`, and the total weight that each `stands_for`.
    """

    block: Block
    seeds: Matrix | None = None
    cluster: Array | None = None
    stands_for: Array | None = None


@dataclass(frozen=True)
class Source:
    """Rows of positive weight, in blocks whose `y` holds class numbers from 0.

    Attributes
    ----------
    counts : int array of shape (k,)
        The rows of each class.
    sample : Block
        The rows of lowest random key, overall and in each class. Take from it with `draw`.
    size : int
        How many representatives suit this set, for a selector that was given no number.
    stride : int
        A pass reads every `stride`-th piece.
    second_sample : Block or None
        Drawn apart from `sample`, where the model is to be calibrated.
    gathered : Block or None
        All the rows, where this process has read them already. A pass then reads nothing.
    copies : int
        How often each source row stands among the rows: twice in a regression.
    """

    engine: Engine
    data: Dataset
    problem: Problem
    counts: Array
    sample: Block
    seed: int
    size: int
    on_pass: Callable[[], None] = lambda: None
    stride: int = 1
    second_sample: Block | None = None
    gathered: Block | None = None
    copies: int = 1

    def __getstate__(self) -> dict[str, Any]:
        """Whoever takes it on supplies an engine of their own."""
        return {**vars(self), "engine": None, "on_pass": bool}

    @property
    def n_source_rows(self) -> int:
        return self.n_rows // self.copies

    @property
    def n_rows(self) -> int:
        return int(self.counts.sum())

    def draw(self, size: int, floor: int = 1) -> Block:
        """`size` random rows, in the classes' shares; but `floor` of any class that has them."""
        size, keys = min(size, self.n_rows), random_keys(self.seed, self.sample.rows)
        quotas = np.diff(np.round(np.cumsum(self.counts) * (size / self.n_rows)), prepend=0)
        quotas = np.maximum(quotas, floor).astype(np.intp)
        return self.sample.take(np.flatnonzero(lowest_per_class(keys, self.sample.y, quotas)))

    def fold(
        self,
        name: str,
        summarise: Callable[[Block], Summary],
        merge: Callable[[Sequence[Summary]], Summary],
    ) -> Summary:
        """One pass: summarise each block, wherever it is, and merge the summaries in a tree."""
        if self.gathered is not None:
            return self.engine.call(name, summarise, self.gathered)
        self.on_pass()
        return fold(self.engine, self.data, name, summarise, merge, self.stride)

    def thinned(self, stride: int, step: Callable[[Block], Block]) -> "Source":
        """Every `stride`-th piece, through `step`. Its `counts` are estimates."""
        data, counts = self.data.map(step), -(-self.counts // stride)
        return replace(self, data=data, counts=counts, on_pass=lambda: None, stride=stride)

    def part(self, block: Block) -> "Source":
        """Some rows that are in memory, as a source. They are numbered anew."""
        data = self.engine.place(held(block))
        counts = np.bincount(block.y, minlength=len(self.counts))
        return replace(self, data=data, counts=counts, on_pass=lambda: None, gathered=None)
