"""What every selector promises, and the pass that most of them share."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from reduce_svm.arrays import Array, Matrix
from reduce_svm.checks import seed_of
from reduce_svm.dataset.block import Block
from reduce_svm.selection.resample import resample
from reduce_svm.selection.source import Source

_ROWS_OF_A_MISSED_CLASS = 32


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


class Selector(BaseEstimator):
    """Reduces a set of any size to a bounded number of representatives.

    To write one, define `summarise`. Define `learn` if it needs to know something of the whole set,
    and `merge` and `finish` if its summaries are not blocks.

    Attributes
    ----------
    sample_indices_ : int array of shape (n_kept,)
        After `fit_resample`: source row numbers, and -1 for an invented row.
    sample_weight_ : array of shape (n_kept,)
        The weight that each kept row stands for. Each class adds up to its total in the source,
        shared out by the rows' own weights, or by their members' where they are cluster centres.
    """

    random_state: Any = None

    def check_parameters(self) -> None:
        """Raise before any work is done."""

    def sample_size(self, default: int) -> int:
        """The most rows that `learn` will ask of `Source.draw`."""
        return default

    def learn(self, source: Source) -> Any:
        """What the other steps get as `learned`. It travels to the workers once."""
        return None

    def summarise(self, learned: Any, block: Block) -> Any:
        """A bounded summary of a block, which may hold one class only."""
        raise NotImplementedError(f"{type(self).__name__} must define summarise(learned, block).")

    def merge(self, learned: Any, summaries: Sequence[Any]) -> Any:
        """One summary of several, which come in the order of their rows."""
        return self.summarise(learned, Block.join(summaries))

    def finish(self, learned: Any, summary: Any) -> Selection:
        return Selection(summary)

    def select(self, source: Source) -> Selection:
        return self.run_pass(source, self.learn(source))

    def run_pass(self, source: Source, learned: Any) -> Selection:
        summarise, merge = partial(self.summarise, learned), partial(self.merge, learned)
        summary = source.fold("select", summarise, merge)
        return source.engine.call("select", self.finish, learned, summary)

    def represent(self, source: Source) -> Selection:
        """`select`, with a few random rows of any class that it missed."""
        selection = self.select(source)
        block = replace(selection.block, origin="", ids=None)
        missed = np.bincount(block.y, minlength=len(source.counts)) == 0
        if not missed.any():
            return replace(selection, block=block)
        spare = source.draw(0, _ROWS_OF_A_MISSED_CLASS)
        return Selection(Block.join([block, spare.take(np.flatnonzero(missed[spare.y]))]))

    def fit_resample(self, X: Any, y: Any = None, sample_weight: Any = None) -> tuple[Any, Any]:
        """The representatives and their labels, in the order of the source rows.

        For lazy input, these and the attributes are Dask arrays, and nothing is read until one of
        them is computed.
        """
        self.check_parameters()
        kept = resample(self, X, y, sample_weight, seed_of(self.random_state))
        self.sample_indices_, self.sample_weight_ = kept.rows, kept.weight
        return kept.X, kept.y
