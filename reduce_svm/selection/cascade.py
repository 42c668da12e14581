"""The cascade SVM of Graf, Cosatto, Bottou, Durdanovic and Vapnik (2004).

A row that supports no SVM of a part is unlikely to support that of the whole. The tree's nodes are
runs of source row numbers, so it is the same tree however the rows are cut into blocks.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np

from reduce_svm.checks import check_optional, check_real, check_whole
from reduce_svm.dataset.block import Block
from reduce_svm.dataset.hashing import random_keys
from reduce_svm.execution.engine import Engine
from reduce_svm.execution.steps import Step, after
from reduce_svm.sampling.survey import lowest_per_class
from reduce_svm.selection.selector import Selector
from reduce_svm.selection.source import Selection, Source
from reduce_svm.solver.pairs import solve_pool
from reduce_svm.solver.pool import Pool, Problem

_FAN_IN = 4
_FEEDBACK_SAMPLE, _FIRST_FEEDBACK = 1024, 256
# A node solves every pair of classes, so with many classes small parts are nearly all overhead.
_PART_ROWS_A_CLASS, _SMALLEST_PART, _LARGEST_PART = 64, 1024, 16_384
_ONE_PASS_TOL = 0.5  # one pass only guides stage 1
# Support vectors grow faster than this power of the rows. So if the root's fit in `max_rows`, a
# lower node's fit in its smaller quota; and if not, more would be solved only to be dropped.
_QUOTA_POWER, _LEAST_QUOTA = 1 / 3, 1 / 8


@dataclass(frozen=True)
class _Span:
    """The `span` row numbers from `index * span`: their rows, or once solved their support."""

    span: int
    index: int
    rows: Block
    solved: bool


@dataclass(frozen=True)
class _Stretch:
    """Rows `first` to `last`, as the largest nodes that they complete and the loose ends."""

    first: float
    last: float
    nodes: list[_Span]


def _support(problem: Problem, tol: float, blocks: Sequence[Block]) -> Block:
    """The support vectors of these rows together."""
    rows = Block.join(blocks)
    rows = rows.take(np.unique(rows.rows, return_index=True)[1])
    classes, codes = np.unique(rows.y, return_inverse=True)
    problem = replace(problem, n_classes=len(classes))
    pool = solve_pool(problem, Pool.of(replace(rows, y=codes), len(classes)), tol)
    kept = pool.block.take(np.flatnonzero(pool.alpha.any(axis=1)))
    return replace(kept, y=classes[kept.y])


def _thinned(rows: Block, count: float, seed: int) -> Block:
    """About `count` random rows at most, in the classes' shares."""
    if len(rows) <= count:
        return rows
    quotas = np.ceil(np.bincount(rows.y) * (count / len(rows))).astype(np.intp)
    return rows.take(np.flatnonzero(lowest_per_class(random_keys(seed, rows.rows), rows.y, quotas)))


@dataclass(frozen=True)
class _Cascade:
    """A node of `full_span` rows or more may pass on `most_rows`, and a smaller node fewer.

    A part solves only as many rows as fill its quota, at `rows_a_support` for each place in it.
    """

    problem: Problem
    tol: float
    feedback: Block
    part_size: int
    most_rows: int
    seed: int
    full_span: int = 1
    rows_a_support: float = math.inf

    def solve(self, nodes: list[_Span], span: int) -> Block:
        """What the node of this span passes on, from its children or a part's pieces."""
        quota = self.most_rows * min(max(_LEAST_QUOTA, (span / self.full_span) ** _QUOTA_POWER), 1)
        blocks = [node.rows for node in nodes]
        if not nodes[0].solved:
            part = _thinned(Block.join(blocks), quota * self.rows_a_support, self.seed)
            blocks = [part, self.feedback]
        return _thinned(_support(self.problem, self.tol, blocks), quota, self.seed)

    def close(self, stretch: _Stretch) -> _Stretch:
        """Solve every node that lies within the stretch, level by level."""
        nodes, span = stretch.nodes, min(node.span for node in stretch.nodes)
        while any(not node.solved for node in nodes) or len(nodes) > 1:
            if span > stretch.last - stretch.first + 1:
                break
            nodes, span = self._close_level(nodes, span, stretch), span * _FAN_IN
        return replace(stretch, nodes=nodes)

    def _close_level(self, nodes: list[_Span], span: int, stretch: _Stretch) -> list[_Span]:
        closed = []
        for index, members in groupby(nodes, lambda node: node.index * node.span // span):
            group = list(members)
            inside = stretch.first <= index * span and (index + 1) * span - 1 <= stretch.last
            if not inside or (group[0].solved and group[0].span >= span):
                closed += group
            elif group[0].solved and len(group) == 1:
                closed.append(_Span(span, index, group[0].rows, True))
            else:
                closed.append(_Span(span, index, self.solve(group, span), True))
        return closed


class CascadeSelection(Selector):
    """The support vectors of small parts, merged and solved again up a tree.

    Parts are runs of source rows, so nothing is shuffled. Each is solved together with the support
    vectors of a random sample, which is why a part of one class does no harm.

    Parameters
    ----------
    part_size : int, optional
        By default 64 rows for each class, from 1,024 to 16,384.
    max_rows : int, optional
        A node with more support vectors passes on a random choice of this many, so that the time
        stays linear in the rows. By default twice the default `part_size`. In a single pass, a node
        over the share p of the rows passes on p^(1/3) of this, and at least an eighth.
    n_passes : int, default=1
        Each further pass solves every part with the last pass's result, until that stops changing.
    C, gamma : float, optional
        By default the estimator's; on its own, 1 and "scale" with the RBF kernel.
    random_state : int or RandomState, optional
    """

    def __init__(
        self,
        part_size: int | None = None,
        max_rows: int | None = None,
        n_passes: int = 1,
        C: float | None = None,
        gamma: float | None = None,
        random_state: Any = None,
    ) -> None:
        self.part_size = part_size
        self.max_rows = max_rows
        self.n_passes = n_passes
        self.C = C
        self.gamma = gamma
        self.random_state = random_state

    def check_parameters(self) -> None:
        check_optional(check_whole, "part_size", self.part_size)
        check_optional(check_whole, "max_rows", self.max_rows)
        check_whole("n_passes", self.n_passes)
        check_optional(check_real, "C", self.C)
        check_optional(check_real, "gamma", self.gamma)

    def count_passes(self) -> int:
        return self.n_passes

    def select(self, source: Source) -> Step[Selection]:
        given = source.problem
        kernel = replace(given.kernel, gamma=self.gamma or given.kernel.gamma)
        problem = replace(given, kernel=kernel, C=self.C or given.C)
        tol = problem.tol if self.n_passes > 1 else max(problem.tol, _ONE_PASS_TOL)
        sample = source.draw(min(source.size, _FEEDBACK_SAMPLE), floor=8)
        support = _support(problem, tol, [sample])
        kept = _thinned(support, _FIRST_FEEDBACK, source.seed)
        usual = min(max(_SMALLEST_PART, _PART_ROWS_A_CLASS * given.n_classes), _LARGEST_PART)
        part_size, most_rows = self.part_size or usual, self.max_rows or 2 * usual
        # Other keys than the sample's, or its rows would fill every quota.
        cascade = _Cascade(problem, tol, kept, part_size, most_rows, source.seed + 1)
        if self.n_passes == 1:  # further passes converge only if no node drops rows early
            rows_a_support = len(sample) / len(support)
            cascade = replace(cascade, full_span=source.n_rows, rows_a_support=rows_a_support)
        return self._passes(source, cascade, self.n_passes, source.engine)

    def _passes(
        self, source: Source, cascade: _Cascade, left: int, engine: Engine
    ) -> Step[Selection]:
        feed_back = partial(self._feed_back, source, cascade, left - 1)
        return after(engine, self.pass_over(source, cascade), feed_back)

    def _feed_back(
        self, source: Source, cascade: _Cascade, left: int, engine: Engine, kept: Selection
    ) -> Step[Selection]:
        if not left or np.array_equal(kept.block.rows, cascade.feedback.rows):
            return kept
        return self._passes(source, replace(cascade, feedback=kept.block), left, engine)

    def summarise(self, learned: _Cascade, block: Block) -> _Stretch:
        size, parts = learned.part_size, block.rows // learned.part_size
        runs = np.split(np.arange(len(block)), np.flatnonzero(np.diff(parts)) + 1)
        nodes = [_Span(size, int(parts[run[0]]), block.take(run), False) for run in runs]
        return learned.close(_Stretch(block.rows[0], block.rows[-1], nodes))

    def merge(self, learned: _Cascade, summaries: Sequence[_Stretch]) -> _Stretch:
        nodes = [node for stretch in summaries for node in stretch.nodes]
        return learned.close(_Stretch(summaries[0].first, summaries[-1].last, nodes))

    def finish(self, learned: _Cascade, summary: _Stretch) -> Selection:
        (root,) = learned.close(_Stretch(-math.inf, math.inf, summary.nodes)).nodes
        return Selection(root.rows)
