"""Three problems with a known answer, as lazy datasets of any size.

Rows are float32, labels are -1 and +1, and the same `seed` gives the same rows however they are
read. Each problem names the RBF setting that suits it.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from numbers import Integral, Real

import numpy as np
import pandas as pd
from sklearn.utils import check_scalar

from reduce_svm.arrays import Array
from reduce_svm.dataset.block import Block
from reduce_svm.readers import Dataset

# Features, and each row's true probability of +1.
Draw = Callable[[np.random.Generator, int], tuple[Array, Array]]

_BATCH_ROWS = 25_000
_PIECE_ROWS = 20 * _BATCH_ROWS


@dataclass(frozen=True)
class _GeneratedPiece:
    draw: Draw
    seed: int
    start: int
    stop: int

    def blocks(self, block_bytes: int) -> Iterator[Block]:
        for first in range(self.start, self.stop, _BATCH_ROWS):
            # Whole batches are drawn, so that a smaller set is the start of a larger one.
            rng = np.random.default_rng([self.seed, first])
            X, chance = self.draw(rng, _BATCH_ROWS)
            y = np.where(rng.random(_BATCH_ROWS) < chance, 1, -1).astype(np.int8)
            batch, count = Block(X, y, ids=pd.DataFrame({"p": chance})), self.stop - first
            step = max(1, block_bytes // X[0].nbytes)
            for row in range(0, min(count, _BATCH_ROWS), step):
                yield batch.take(slice(row, min(row + step, count)))


def _dataset(name: str, draw: Draw, n_rows: int, n_features: int, seed: int) -> Dataset:
    check_scalar(n_rows, "n_rows", Integral, min_val=1)
    check_scalar(seed, "seed", Integral, min_val=0)
    starts = range(0, n_rows, _PIECE_ROWS)
    pieces = [_GeneratedPiece(draw, seed, i, min(i + _PIECE_ROWS, n_rows)) for i in starts]
    lengths = tuple(piece.stop - piece.start for piece in pieces)
    return Dataset(tuple(pieces), lengths, n_features, labelled=True, name=f"synthetic.{name}")


def _draw_line(rng: np.random.Generator, n: int) -> tuple[Array, Array]:
    X = 40 * rng.random((n, 2), np.float32)
    return X, (1.2 * X[:, 0].astype(float) + 2.3 * X[:, 1].astype(float) > 85).astype(float)


def _draw_checkerboard(noise: float, rng: np.random.Generator, n: int) -> tuple[Array, Array]:
    X = 4 * rng.random((n, 2), np.float32)
    odd = X.astype(int).sum(axis=1) & 1
    return X, noise + odd * (1 - 2 * noise)


@cache
def _overlap_shape() -> tuple[Array, ...]:
    """Six orthonormal directions in 18 dimensions, and 24 waves over them. Fixed for good."""
    rng = np.random.default_rng(99)
    directions = np.linalg.qr(rng.normal(size=(18, 18))).Q[:6]
    waves = 0.55 * rng.normal(size=(6, 24)), rng.uniform(0, 6.28, 24), 0.9 * rng.normal(size=24)
    return tuple(array.astype(np.float32) for array in (directions, *waves))


def _draw_overlap(rng: np.random.Generator, n: int) -> tuple[Array, Array]:
    directions, frequencies, phases, amplitudes = _overlap_shape()
    hidden = rng.standard_normal((n, 6), np.float32)
    log_odds = np.cos(hidden @ frequencies + phases) @ amplitudes
    X = 1.7 * (hidden @ directions + rng.standard_normal((n, 18), np.float32) / 20)
    return X, (1 + np.tanh(log_odds.astype(float) / 2)) / 2


def line(n_rows: int, seed: int = 0) -> Dataset:
    """Li's straight border in the square (0, 40)^2. Fit with C=10, gamma=0.004."""
    return _dataset("line", _draw_line, n_rows, 2, seed)


def checkerboard(n_rows: int, seed: int = 0, noise: float = 0.0) -> Dataset:
    """A 4 x 4 board with the share `noise` of its labels flipped. Fit with C=10, gamma=4."""
    check_scalar(noise, "noise", Real, min_val=0, max_val=1)
    return _dataset("checkerboard", partial(_draw_checkerboard, noise), n_rows, 2, seed)


def overlap(n_rows: int, seed: int = 0) -> Dataset:
    """18 features and a Bayes error near 12%. Fit with C=1, gamma=0.115."""
    return _dataset("overlap", _draw_overlap, n_rows, 18, seed)


def arrays(data: Dataset) -> tuple[Array, Array, Array]:
    """One of these problems in memory: X, y, and each row's true probability of +1."""
    blocks = [block for piece in data.pieces for block in piece.blocks(1 << 30)]
    whole = Block.join(blocks)
    return whole.X, whole.y, np.concatenate([block.ids["p"] for block in blocks])


def excess_error(predicted: Array, probability: Array) -> float:
    """The expected error above the Bayes rule's, in percentage points."""
    wrong = (np.asarray(predicted) > 0) != (probability > 0.5)
    return 100 * float(np.mean(wrong * np.abs(2 * probability - 1)))
