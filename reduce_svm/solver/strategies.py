"""When the dual solver takes each of its shortcuts. None of them changes the problem.

Without any, every round runs SMO on a working set of the worst violators, and updates all
residuals. `benchmarks/strategies.py` switches each rule off in turn. The names in brackets are the
sets of that benchmark on which a rule gains most, and so those to try another threshold on.
"""

import logging
from collections.abc import Callable
from functools import wraps
from typing import Concatenate, NamedTuple, ParamSpec

import numpy as np

from reduce_svm.arrays import Array
from reduce_svm.events import logger
from reduce_svm.solver.gram import FLOAT32_TOL, Gram

Facts = ParamSpec("Facts")
Rule = Callable[Concatenate[Gram, Facts], bool]

RULES: list[str] = []


def _rule(applies: Rule[Facts]) -> Rule[Facts]:
    """Lists a rule in `RULES`, and logs each time that it applies."""
    RULES.append(applies.__name__)

    @wraps(applies)
    def logged(gram: Gram, /, *facts: Facts.args, **named: Facts.kwargs) -> bool:
        if (chosen := applies(gram, *facts, **named)) and logger.isEnabledFor(logging.DEBUG):
            logger.debug("Solver: %s, on %d rows.", applies.__name__.replace("_", " "), len(gram))
        return chosen

    return logged


_EXPENSIVE = 96  # multiply-adds a kernel value, from which keeping it pays
SMALLEST_SET = 256
LARGEST_SET = 3000  # within the positions that a tagged vector, or a block of threads, can hold


def is_expensive(gram: Gram) -> bool:
    """Never on a GPU, where cuBLAS computes values again in less time than SMO takes."""
    return not gram.space.on_gpu and gram.points.cost >= _EXPENSIVE


def _fits_a_cache(gram: Gram, n_free: float, room: float) -> bool:
    """Of the rows that are not yet free, most never move."""
    likely_to_move = min(len(gram), max(len(gram) // 2, 2 * n_free))
    return is_expensive(gram) and gram.rows_within(room) >= likely_to_move


# Before the first round

_FEWEST_PAIRS = 64  # that make up for compiling their loop
_SMALL_PAIR_WORK, _USUAL_SET = 1.2e7, 200  # multiply-adds beside which the interpreter costs little
_SMALL_PAIR_ROWS = 1320  # which take at most 32 MB


def are_small(gram: Gram, sizes: Array) -> Array:
    """A mask over pairs of classes that have `sizes` rows."""
    work = sizes * np.minimum(sizes, _USUAL_SET) * gram.points.cost
    return (work <= _SMALL_PAIR_WORK) & (sizes <= _SMALL_PAIR_ROWS)


@_rule
def small_pairs(gram: Gram, n_small: int) -> bool:
    """Solve many small pairs of classes in one compiled call [letter]."""
    space = gram.space
    return n_small >= _FEWEST_PAIRS and space.kernel.built_in and not (space.sparse or space.on_gpu)


@_rule
def merged_copies(gram: Gram, has_copies: bool) -> bool:
    """Make copies of a row one heavier row, since SMO crawls among them [cod_rna, a9a]."""
    return has_copies


_LARGEST_COLD = 8000  # rows


@_rule
def sample_start(gram: Gram, cold: bool, room: float) -> bool:
    """Start from a sample's solution [ijcnn1], unless kernel rows will be cached [mnist-20k]."""
    large = len(gram) > _LARGEST_COLD and not gram.space.on_gpu
    return cold and large and not _fits_a_cache(gram, 0, room)


_LARGEST_EXPENSIVE_GROWTH = 10_000  # rows, up to which keeping whole kernel rows wins


@_rule
def growing_set(gram: Gram, n_free: float, most_rows: int) -> bool:
    """Keep one set that grows up to `most_rows`. Most kernel rows are never needed [usps]."""
    largest = _LARGEST_EXPENSIVE_GROWTH if is_expensive(gram) else LARGEST_SET
    return len(gram) <= largest and 4 * n_free < most_rows


# In each round

_CHEAP_TILE = 6e7  # multiply-adds that cost less than a few rounds' bookkeeping


@_rule
def one_tile(gram: Gram, n_free: float, room: float) -> bool:
    """Compute the whole kernel matrix once, and make all rows the working set [ijcnn1, a9a]."""
    n = len(gram)
    fits = n <= LARGEST_SET and (gram.space.on_gpu or gram.rows_within(room) == n)
    return fits and (n * n * gram.points.cost <= _CHEAP_TILE or 4 * n_free > n)


@_rule
def cached_rows(gram: Gram, n_free: float, room: float) -> bool:
    """Keep the kernel row of each multiplier that moves, in `room` bytes [mnist-20k]."""
    return _fits_a_cache(gram, n_free, room)


class Band(NamedTuple):
    """How near the margin a row must lie to stay in a smaller problem, as shares of the gap."""

    first: float  # at the first shrinking
    later: float  # at later ones
    settled: float  # once the gap is below `settling`, when other rows rarely come back
    settling: float
    dropped: float  # beyond which rows hardly ever come back
    left: float  # the share of the gap that a shrunk solve may leave, before `settling`
    most: float  # the share of the rows that may stay, for shrinking to pay


_BAND = Band(first=0.03, later=0.03, settled=0.3, settling=1.0, dropped=0.8, left=0.1, most=0.65)
_EXPENSIVE_BAND = _BAND._replace(first=0.0, settled=0.15, settling=5.0, dropped=0.15, most=0.55)
_GRID_BAND = _BAND._replace(first=0.1, later=0.1, left=0.15, most=0.3)  # further rows cost little
_MOST_KEPT = 0.8  # the share of the rows up to which dropping the others pays


def band_for(gram: Gram) -> Band:
    """One for wide rows [mnist], one for a grid [checkerboard], one for the rest [ijcnn1]."""
    gridded = gram.space.gridded and not gram.space.local
    return _EXPENSIVE_BAND if is_expensive(gram) else _GRID_BAND if gridded else _BAND


@_rule
def shrinking(gram: Gram, n_near: int) -> bool:
    """Solve the rows near the margin alone, then update the others with one sum [ijcnn1]."""
    return n_near <= band_for(gram).most * len(gram)


@_rule
def dropping(gram: Gram, n_near: int) -> bool:
    """Leave the rows far from the margin to the proof, and never update them again [ijcnn1]."""
    return n_near <= _MOST_KEPT * len(gram)


@_rule
def neighbour_sets(gram: Gram, n_free: float, set_size: int) -> bool:
    """Add the worst violator's neighbours, which would undo its correction [covtype-30k]."""
    tied = gram.bare and gram.space.kernel.name == "rbf" and not is_expensive(gram)
    return tied and n_free > set_size


@_rule
def newton_steps(gram: Gram, smo_ran_out: bool) -> bool:
    """Move many free multipliers at once, after a round that used up its SMO steps [cancer-raw]."""
    return smo_ran_out


# At the end


@_rule
def float64_polishing(gram: Gram, tol: float) -> bool:
    """Reach a tight `tol` in float64 on only the rows that decide the gap [cod_rna-tight]."""
    return gram.in_float32 and tol < 2 * FLOAT32_TOL
