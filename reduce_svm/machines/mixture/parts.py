"""Which expert a row goes to. That is a function of the row and its number, so nothing is stored
for each row, and no block or worker changes it."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from reduce_svm.arrays import Array
from reduce_svm.dataset.block import Block
from reduce_svm.dataset.hashing import random_keys
from reduce_svm.machines.mixture.gate import Gate
from reduce_svm.machines.mixture.model import chunks


def ranks_in_class(sample: Block, seed: int) -> Array:
    """Each row's place in a random order of its class."""
    order, counts = np.lexsort((random_keys(seed, sample.rows), sample.y)), np.bincount(sample.y)
    ranks = np.empty(len(sample), np.intp)
    ranks[order] = np.arange(len(sample)) - np.repeat(np.cumsum(counts) - counts, counts)
    return ranks


@dataclass(frozen=True)
class Dealt:
    """Random parts. The sample, which holds the small classes whole, is dealt class by class."""

    n_experts: int
    seed: int
    rows: Array
    owners: Array

    @classmethod
    def of(cls, sample: Block, n_experts: int, seed: int) -> Self:
        # Every class starts at the first expert, so that even the rarest two meet somewhere.
        return cls(n_experts, seed, sample.rows, ranks_in_class(sample, seed) % n_experts)

    def __call__(self, block: Block) -> Array:
        drawn = (random_keys(self.seed, block.rows) * self.n_experts).astype(np.intp)
        places = np.minimum(np.searchsorted(self.rows, block.rows), len(self.rows) - 1)
        return np.where(self.rows[places] == block.rows, self.owners[places], drawn)


@dataclass(frozen=True)
class Gated:
    """Rows come in the order of random keys, and each joins the open expert that the gate likes
    best. An expert is full after the key in `closes`."""

    gate: Gate
    seed: int
    closes: Array

    @classmethod
    def of(cls, gate: Gate, sample: Block, stands_for: Array, cap: float, seed: int) -> Self:
        """Find `closes` on the sample, whose rows each count for `stands_for` (n,) rows."""
        keys = random_keys(seed, sample.rows)
        order = np.argsort(keys)
        n_experts, step = gate.output.shape[1], sum(gate.output.shape)
        liking = np.vstack([gate(sample.X[rows]) for rows in chunks(len(sample), step)])
        closes, room, choice = np.full(n_experts, np.inf), np.full(n_experts, cap), liking.argmax(1)
        n_open = n_experts
        for row in order.tolist():
            if closes[choice[row]] < np.inf:
                choice[row] = np.where(closes < np.inf, -np.inf, liking[row]).argmax()
            room[choice[row]] -= stands_for[row]
            if room[choice[row]] <= 0 and n_open > 1:
                closes[choice[row]], n_open = keys[row], n_open - 1
        return cls(gate, seed, closes)

    def __call__(self, block: Block) -> Array:
        keys, owners = random_keys(self.seed, block.rows), np.empty(len(block), np.intp)
        for rows in chunks(len(block), sum(self.gate.output.shape)):
            liking = np.where(keys[rows, None] <= self.closes, self.gate(block.X[rows]), -np.inf)
            owners[rows] = liking.argmax(axis=1)
        return owners
