"""Lazy parts of a dataset, with every class spread over them.

Each row has a random key. One pass finds, for each class, the keys at which to cut it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from sklearn.utils import check_random_state, check_scalar

from reduce_svm.arrays import Array
from reduce_svm.dataset.block import Block
from reduce_svm.dataset.dataset import Dataset
from reduce_svm.dataset.hashing import random_keys
from reduce_svm.dataset.histogram import Histogram
from reduce_svm.dataset.targets import as_one_class
from reduce_svm.dataset.unlabelled import labelled_rows
from reduce_svm.execution.opening import open_engine
from reduce_svm.execution.passes import fold
from reduce_svm.execution.settling import settled
from reduce_svm.sampling.survey import check_labels, factorise, positions_among

_BINS = 4096
_KEY_RANGE = 2**53

_Keys = dict[Any, Histogram]


@dataclass(frozen=True)
class _Cuts:
    """Class c is cut at `keys[c]`, and its runs of rows go to the parts from `first_part[c]` on."""

    seed: int
    labels: Array
    keys: Array
    first_part: Array

    def select(self, part: int, inside: bool, block: Block) -> Block:
        codes = positions_among(self.labels, _with_classes(block))
        keys = _keys(self.seed, block)
        parts = self.first_part[codes] + sum(keys >= cuts[codes] for cuts in self.keys.T)
        return block.take(np.flatnonzero((parts % (self.keys.shape[1] + 1) == part) == inside))


class SplittableDataset(Dataset):
    """What `reduce_svm.read` returns, and `reduce_svm.Dataset` names.

    Splitting runs a pass, so it is added here, above the code that runs passes over a `Dataset`.
    """

    def split(self, test_size: float = 0.25, random_state: Any = None) -> tuple[Self, Self]:
        """A training part and a test part, each with its share of every class.

        The call reads the data to count its classes; the parts are lazy, keep their source row
        numbers, and leave out rows without a label. A class of two rows or more is in both.
        """
        check_scalar(
            test_size, "test_size", Real, min_val=0, max_val=1, include_boundaries="neither"
        )

        def test_rows(n: int) -> list[int]:
            return [min(max(1, round(n * test_size)), n - 1)]

        return _parts(self, test_rows, 1, random_state)[0]

    def folds(self, k: int = 5, random_state: Any = None) -> list[tuple[Self, Self]]:
        """`k` pairs like `split`'s, whose test parts hold each labelled row once."""
        check_scalar(k, "k", Integral, min_val=2)
        return _parts(self, lambda n: [-(-j * n // k) for j in range(1, k)], k, random_state)


def splittable(data: Dataset) -> SplittableDataset:
    return SplittableDataset(**vars(data))


def _parts(
    data: Dataset, ranks: Callable[[int], list[int]], n_tests: int, random_state: Any
) -> list[tuple[Any, Any]]:
    """`n_tests` pairs of a training and a test part. A class of n rows is cut at `ranks(n)`."""
    drawn = check_random_state(random_state or 0).randint(2**31)
    data = labelled_rows(settled(data))
    n_rows = data.n_rows or 0
    # A fit, or a split of a part, may get the same seed, and must not draw the same keys.
    seed = int(np.random.SeedSequence([drawn, n_rows]).generate_state(1)[0])
    with open_engine(None) as engine:
        found = fold(engine, data, "split", partial(_class_keys, seed), _merge)

    labels, keys, sizes = sorted(found), [], []
    first_part = np.arange(len(labels)) % n_tests  # so that no fold gets every rare class
    for label, first in zip(labels, first_part, strict=True):
        below = np.append(0, np.cumsum(found[label].totals))
        bins = np.searchsorted(below, ranks(int(below[-1])))
        keys.append(np.append(found[label].keys, _KEY_RANGE)[bins])
        sizes.append(np.roll(np.diff([0, *below[bins], below[-1]]), first))
    tested = np.sum(sizes, axis=0)[:n_tests].tolist()
    if not all(0 < size < n_rows for size in tested):
        raise ValueError(f"{n_rows:,} rows in {len(labels):,} classes are too few for these parts.")
    kind = object if isinstance(labels[0], str) else None
    cuts = _Cuts(seed, np.array(labels, kind), np.array(keys), first_part)

    def subset(part: int, inside: bool, size: int) -> Dataset:
        return replace(data.map(partial(cuts.select, part, inside)), n_kept=size)

    return [(subset(i, False, n_rows - n), subset(i, True, n)) for i, n in enumerate(tested)]


def _with_classes(block: Block) -> Block:
    return block if len(block.y) else as_one_class(block)


def _keys(seed: int, block: Block) -> Array:
    return (random_keys(seed, block.rows) * _KEY_RANGE).astype(np.int64)


def _class_keys(seed: int, block: Block) -> _Keys:
    labels, codes = factorise(_with_classes(block))
    grouped = np.split(_keys(seed, block)[np.argsort(codes)], np.cumsum(np.bincount(codes))[:-1])
    return {
        label: Histogram.of(keys, np.ones((len(keys), 1), np.int64), _BINS)
        for label, keys in zip(labels.tolist(), grouped, strict=True)
    }


def _merge(parts: Sequence[_Keys]) -> _Keys:
    labels = list({label for part in parts for label in part})
    check_labels(np.array(labels))
    return {c: Histogram.merge([part[c] for part in parts if c in part]) for c in labels}
