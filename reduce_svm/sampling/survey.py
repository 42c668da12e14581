"""The first pass: checks every row, finds the classes, and draws a sample."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp

from reduce_svm.arrays import Array, read_only
from reduce_svm.dataset.block import Block
from reduce_svm.dataset.dataset import Dataset
from reduce_svm.dataset.hashing import random_keys
from reduce_svm.dataset.numeric import locate
from reduce_svm.execution.engine import Engine
from reduce_svm.execution.passes import changed_data_error
from reduce_svm.execution.steps import Pass, Step, complete
from reduce_svm.runtime.jit import no_alloc, summing

MOST_CLASSES = 2_000
_FEWEST_PER_CLASS = 8
_SMALL_BLOCK = 1 << 20


@dataclass(frozen=True)
class SamplePlan:
    """Rows whose random key is below `share`, and each class's `floor` lowest keys.

    The floor halves until the rows that it adds fit in `floor_bytes`. A row counts for
    `pair_bytes` more for each class, since it will have a multiplier in each of its pairs.

    Any part of the data may hold each class's lowest keys. Where those rows would take more than
    `part_bytes` for one part, a second pass draws the sample, once the classes' sizes are known.
    """

    seed: int
    share: float
    floor: int
    floor_bytes: float
    pair_bytes: float = 0
    part_bytes: float = math.inf


class _EntryMoments(NamedTuple):
    size: float
    mean: float
    squares: float  # the sum of squared deviations


@dataclass(frozen=True)
class Survey:
    """What the pass learned. `counts` covers all rows; the rest, rows of positive weight.

    Attributes
    ----------
    labels : array of shape (k,), sorted
    counts, weighted_counts : int arrays of shape (k,)
    moments : over all entries of X
    weights : array of shape (k,), each class's total of the rows' own
    parts : list of Block
        The sample. Large blocks are joined only at the end, so that each row is copied once.
        There is none if it was put off to a second pass.
    floor : int, the plan's, as far as it had to be halved
    """

    labels: Array
    counts: Array
    weighted_counts: Array
    moments: _EntryMoments
    weights: Array
    parts: list[Block]
    floor: int

    @property
    def sample(self) -> Block:
        """The sampled rows, whose `y` holds positions in `labels`."""
        (whole,) = self.parts
        return whole

    @property
    def weight(self) -> float:
        return float(self.weights.sum())

    @property
    def variance(self) -> float:
        return self.moments.squares / self.moments.size


def survey(
    engine: Engine, data: Dataset, plan: SamplePlan, on_pass: Callable[[], None] = lambda: None
) -> Survey:
    return complete(engine, survey_step(data, plan), on_pass)


def survey_step(data: Dataset, plan: SamplePlan) -> Pass[Survey]:
    steps = (partial(_survey_block, plan), partial(_merge, plan), partial(_sampled, data, plan))
    return Pass("survey", data, *steps)


def _sampled(data: Dataset, plan: SamplePlan, _: Engine, found: Survey) -> Step[Survey]:
    """A sample that was too large to be merged on the way takes a pass of its own."""
    if found.parts:
        return replace(found, parts=[Block.join(found.parts)])
    # So many keys lie below a class's limit that they include its floor's, all but surely.
    expected = found.floor + 10 * math.sqrt(found.floor) + 50
    limits = np.maximum(plan.share, expected / np.maximum(found.weighted_counts, 1))
    below = partial(_below, plan.seed, found.labels, limits)
    return Pass("sample", data, below, chained, partial(_with_sample, plan, found))


def _with_sample(plan: SamplePlan, found: Survey, _: Engine, parts: list[Block]) -> Survey:
    parts, floor = _sample(replace(plan, part_bytes=math.inf), parts, found.floor)
    return replace(found, parts=[Block.join(parts)], floor=floor)


def chained(parts: Sequence[list[Block]]) -> list[Block]:
    return [block for part in parts for block in part]


def _below(seed: int, labels: Array, limits: Array, block: Block) -> list[Block]:
    block = replace(block, y=positions_among(labels, block), weight=checked_weights(block))
    keep = (random_keys(seed, block.rows) < limits[block.y]) & (block.weight > 0)
    return [_kept(block, keep)]


def _kept(block: Block, mask: Array) -> Block:
    return block if mask.all() else block.take(np.flatnonzero(mask))


def encoded(data: Dataset, labels: Array, codes: Array, class_weight: Array) -> Dataset:
    """Rows of positive weight, with `codes[i]` for `labels[i]`, and weights times their class's."""
    return data.map(partial(_encode, labels, codes, class_weight))


def recode(block: Block, positions: Array, codes: Array, class_weight: Array) -> Block:
    """`encoded` for one block, whose labels are at these positions."""
    weight = class_weight.take(positions)
    if len(block.weight):
        weight *= block.weight
    block = replace(block, y=codes.take(positions), weight=weight)
    return block if weight.all() else block.take(np.flatnonzero(weight))


def _encode(labels: Array, codes: Array, class_weight: Array, block: Block) -> Block:
    known, positions = _known_labels(labels, block)
    return recode(block, positions, codes[known], class_weight[known])


def positions_among(labels: Array, block: Block) -> Array:
    """Each row's position in the sorted labels that an earlier pass found."""
    known, positions = _known_labels(labels, block)
    return known[positions]


def _known_labels(labels: Array, block: Block) -> tuple[Array, Array]:
    """`factorise`, with the block's labels as positions in `labels`."""
    found, positions = factorise(block)
    known = np.searchsorted(labels, found)
    if (labels.take(known, mode="clip") != found).any():
        raise changed_data_error()
    return known, positions


def factorise(block: Block) -> tuple[Array, Array]:
    """The block's distinct labels (k,), sorted, and each row's position among them (n,)."""
    y = block.y
    if type(y) is np.ndarray and y.dtype.kind in "biuf":
        low, high = y.min().item(), y.max().item()
        close = -(2**31) < low <= high < min(low + MOST_CLASSES, 2**31)  # false of NaN
        if close and (y.dtype.kind != "f" or (y == np.trunc(y)).all()):
            # Counting is several times faster than hashing.
            shifted = np.subtract(y, int(low), dtype=np.intp, casting="unsafe")
            present = np.bincount(shifted) > 0
            np.take(np.cumsum(present) - 1, shifted, out=shifted, mode="clip")
            return (low + np.flatnonzero(present)).astype(y.dtype), shifted
    positions, found = pd.factorize(y.astype(object) if y.dtype.kind in "US" else y)
    if positions.min() < 0:
        raise ValueError(f"Input y contains NaN: no label in {locate(block, positions.argmin())}.")
    found = np.asarray(found, y.dtype)
    check_labels(found)
    order = np.argsort(found)
    return found[order], np.argsort(order)[positions]


def check_labels(labels: Array) -> None:
    if labels.dtype.kind == "f" and not np.isfinite(labels).all():
        raise ValueError("Input y contains infinity.")
    if labels.dtype.kind == "c" or (labels.dtype.kind == "f" and (labels % 1).any()):
        raise ValueError(
            "Unknown label type: continuous. A classifier needs classes, and y holds fractions: "
            "is it a regression target, or the wrong column?"
        )
    if labels.dtype == object and not all(isinstance(label, str) for label in labels):
        kinds = sorted({type(label).__name__ for label in labels})
        raise ValueError(
            f"Unknown label type: objects of the types {kinds}. Labels must be all text, all "
            "booleans or all whole numbers, the last two in an array of that dtype."
        )
    if len(labels) > MOST_CLASSES:
        raise ValueError(
            f"y has more than {MOST_CLASSES:,} distinct labels, which is the limit. Is it a "
            "regression target, or the wrong column?"
        )


def checked_weights(block: Block) -> Array:
    if not len(block.weight):
        return np.ones(len(block))
    weight = block.weight.astype(np.float64)
    bad = np.flatnonzero(~((weight >= 0) & (weight < np.inf)))
    if len(bad):
        raise ValueError(
            f"sample_weight must be finite and not negative, but it is {weight[bad[0]]} in "
            f"{locate(block, bad[0])}."
        )
    return weight


def _survey_block(plan: SamplePlan, block: Block) -> Survey:
    labels, positions = factorise(block)
    weighted = len(block.weight) > 0
    block = replace(block, y=positions, weight=checked_weights(block))
    counts = np.bincount(positions)
    weights = np.bincount(positions, block.weight) if weighted else counts
    moments = _moments(block)
    if not block.weight.all():
        block = block.take(np.flatnonzero(block.weight))
    weighted_counts = np.bincount(block.y, minlength=len(labels))
    sample, floor = _sample(plan, [block], plan.floor)
    return Survey(labels, counts, weighted_counts, moments, weights, sample, floor)


def _moments(block: Block) -> _EntryMoments:
    X, count = block.X, float(len(block)) * block.X.shape[1]
    values = read_only(X.data if sp.issparse(X) else X).reshape(-1)
    shift = float(values[0]) if len(values) == count else 0.0
    total, squares = _shifted_sums(values, shift)
    # Unlike `max`, this keeps the NaN of an overflow.
    squares = float(np.maximum(0, squares - total * (total / count)))
    return _EntryMoments(count, shift + total / count, squares)


@summing
def _shifted_sums(values: Array, shift: float) -> tuple[float, float]:
    total = squares = 0.0
    for i in range(len(values)):
        total += values[i] - shift
        squares += (values[i] - shift) ** 2
    return total, squares


def _sample(plan: SamplePlan, blocks: list[Block], floor: int) -> tuple[list[Block], int]:
    size = sum(block.nbytes for block in blocks)
    if size < _SMALL_BLOCK * len(blocks):
        blocks = [Block.join(blocks)]
    columns = Block.join([Block(block.y, rows=block.rows) for block in blocks])  # no features
    keys, codes = random_keys(plan.seed, columns.rows), columns.X
    counts, row_bytes = np.bincount(codes), size / max(1, len(codes))
    row_bytes += plan.pair_bytes * np.count_nonzero(counts)
    while (
        floor > _FEWEST_PER_CLASS and np.minimum(counts, floor).sum() * row_bytes > plan.floor_bytes
    ):
        floor //= 2
    keep = (keys < plan.share) | lowest_per_class(keys, codes, np.minimum(counts, floor))
    if np.count_nonzero(keep & (keys >= plan.share)) * size > plan.part_bytes * len(keys):
        return [], floor
    masks = np.split(keep, np.cumsum([len(block) for block in blocks[:-1]], dtype=np.intp))
    return list(map(_kept, blocks, masks)), floor


def lowest_per_class(keys: Array, codes: Array, quotas: Array) -> Array:
    """A mask (n,) of the `quotas[c]` lowest `keys` (n,) among the rows whose code is c."""
    counts = np.bincount(codes, minlength=len(quotas))
    grouped, ends = np.empty_like(keys), np.cumsum(counts) - counts
    _group(keys, codes.astype(np.intp, copy=False), ends, grouped)
    limits = np.where(quotas >= counts, np.inf, -np.inf)
    for code in np.flatnonzero((quotas < counts) & (quotas > 0)):
        members = grouped[ends[code] - counts[code] : ends[code]]
        members.partition(quotas[code] - 1)
        limits[code] = members[quotas[code] - 1]
    return keys <= limits[codes]


@no_alloc
def _group(keys: Array, codes: Array, cursors: Array, out: Array) -> None:
    for i in range(len(keys)):
        out[cursors[codes[i]]] = keys[i]
        cursors[codes[i]] += 1


def united(parts: Sequence[Array]) -> Array:
    """The sorted labels that any part has."""
    if len({part.dtype.kind in "OUS" for part in parts}) > 1:
        raise ValueError("Unknown label type: some labels are text, and others are numbers.")
    labels = np.unique(np.concatenate(parts))
    check_labels(labels)
    return labels


def _merge(plan: SamplePlan, parts: Sequence[Survey]) -> Survey:
    labels = united([part.labels for part in parts])
    counts, samples = np.zeros((2, len(labels)), np.int64), []
    weights = np.zeros(len(labels))
    for part in parts:
        positions = np.searchsorted(labels, part.labels)
        counts[:, positions] += (part.counts, part.weighted_counts)
        weights[positions] += part.weights
        samples += [replace(block, y=positions[block.y]) for block in part.parts]
    sizes, means, squares = np.array([part.moments for part in parts]).T
    mean = np.average(means, weights=sizes)
    moments = _EntryMoments(sizes.sum(), mean, squares.sum() + (sizes * (means - mean) ** 2).sum())
    floor = min(part.floor for part in parts)
    whole = all(part.parts for part in parts)
    sample, floor = _sample(plan, samples, floor) if whole else ([], floor)
    return Survey(labels, counts[0], counts[1], moments, weights, sample, floor)
