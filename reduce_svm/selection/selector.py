"""What every selector promises, and the pass that most of them share."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, clone

from reduce_svm.checks import seed_of
from reduce_svm.dataset.block import Block
from reduce_svm.execution.engine import Engine
from reduce_svm.execution.steps import Pass, Step, after, complete
from reduce_svm.selection.resample import Resampler
from reduce_svm.selection.source import Selection, Source, default_size

_ROWS_OF_A_MISSED_CLASS = 32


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

    def finish(self, learned: Any, summary: Any) -> Block | Selection:
        """The representatives, from the summary of all rows."""
        block: Block = summary
        return block

    def count_passes(self) -> int:
        """The most that `select` takes."""
        return 1

    def needs_large_sample(self) -> bool:
        """Whether it may draw more rows than a survey samples by default."""
        return any(self.sample_size(size) > size for size in map(default_size, (10**4, 10**9)))

    def select(self, source: Source) -> Step[Selection]:
        return self.pass_over(source, self.learn(source))

    def pass_over(self, source: Source, learned: Any) -> Pass[Selection]:
        steps = (partial(step, learned) for step in (self.summarise, self.merge, self._finish_on))
        return Pass("select", source.data, *steps)

    def _finish_on(self, learned: Any, engine: Engine, summary: Any) -> Selection:
        kept = engine.call("select", self.finish, learned, summary)
        return Selection(kept) if isinstance(kept, Block) else kept

    def represent(self, source: Source) -> Step[Selection]:
        """`select`, with a few random rows of any class that it missed."""
        return after(source.engine, self.select(source), partial(_with_every_class, source))

    def reduce(self, source: Source, kept: Block, size: int) -> Selection:
        """The representatives of some of the source's rows, which are in memory."""
        renumbered = replace(kept, rows=np.arange(len(kept)))
        part = replace(source.part(kept), sample=renumbered, size=size)
        selection = complete(source.engine, self.represent(part))
        rows = np.append(kept.rows, -1)[selection.block.rows]  # an invented row stays -1
        return replace(selection, block=replace(selection.block, rows=rows))

    def fit_resample(self, X: Any, y: Any = None, sample_weight: Any = None) -> tuple[Any, Any]:
        """The representatives and their labels, in the order of the source rows.

        For lazy input, these and the attributes are Dask arrays, and nothing is read until one of
        them is computed.
        """
        self.check_parameters()
        own = clone(self)
        parts = (own.represent, own.sample_size, own.count_passes(), seed_of(self.random_state))
        kept = Resampler(*parts)(X, y, sample_weight)
        self.sample_indices_, self.sample_weight_ = kept.rows, kept.weight
        return kept.X, kept.y


def _with_every_class(source: Source, _: Engine, selection: Selection) -> Selection:
    block = replace(selection.block, origin="", ids=None)
    missed = (np.bincount(block.y, minlength=len(source.counts)) == 0) & (source.counts > 0)
    if not missed.any():
        return replace(selection, block=block)
    spare = source.draw(0, _ROWS_OF_A_MISSED_CLASS)
    return Selection(Block.join([block, spare.take(np.flatnonzero(missed[spare.y]))]))
