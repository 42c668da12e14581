"""Training the experts side by side, as many at a time as memory holds."""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from reduce_svm.arrays import Array
from reduce_svm.dataset.block import Block
from reduce_svm.execution.passes import fold
from reduce_svm.pipeline.job import Job
from reduce_svm.runtime.threads import thread_map
from reduce_svm.sampling.classes import Classes
from reduce_svm.solver.model import PairwiseModel, other_classes
from reduce_svm.solver.pairs import solve_pool
from reduce_svm.solver.pool import Pool, Problem

_UNEVEN = 1.3  # a part's rows against the mean, with room for chance
_PART_COPIES = 3  # in pieces, joined, and freed memory that the allocator keeps
_MODEL_COPIES = 5  # as solved, joined, sorted, scaled and as weights


@dataclass
class School:
    """Trains one set of experts after another.

    Attributes
    ----------
    abstain : bool
        Whether an expert that lacks one class of a pair says 0 there, or else names the other.
    held_bytes : float
        What the caller holds of the solver's share of memory.
    withheld : int array
        The source rows that no expert may see.
    stalled : bool
        Whether any expert's solver has stalled.
    """

    job: Job
    classes: Classes
    problem: Problem
    n_experts: int
    abstain: bool
    held_bytes: float
    withheld: Array = field(default_factory=partial(np.empty, 0, np.int64))
    stalled: bool = False

    def model_bytes(self, model: PairwiseModel) -> float:
        copies = _MODEL_COPIES * self.job.engine.n_processes
        return copies * (model.support.nbytes + 2 * model.coef.nbytes)

    def _wave_bytes(self, n_parts: int) -> float:
        """All the parts wait in memory, and one for each thread is with the solver."""
        memory, sample, n_rows = self.job.memory, self.classes.sample, self.classes.counts.sum()
        row = sample.nbytes / len(sample)
        solving = min(n_parts, memory.slots) * memory.pool_row_bytes(row, self.problem.n_classes)
        waiting = max(0, n_parts - memory.slots) * _PART_COPIES * memory.copies * row
        return min(n_rows, _UNEVEN * n_rows / self.n_experts) * (solving + waiting)

    def experts(self, name: str, assign: Callable[[Block], Array]) -> list[PairwiseModel]:
        memory, n_rows = self.job.memory, int(self.classes.counts.sum())
        experts: list[PairwiseModel] = []
        held, what = self.held_bytes, f"An expert on {n_rows // self.n_experts:,} rows"
        memory.require_solver(held + self._wave_bytes(1), what, "raise n_experts")
        with self.job.stage(name, n_rows) as counts:
            while left := self.n_experts - len(experts):
                room = memory.solver_bytes - held
                size = max(1, bisect_right(range(1, left + 1), room, key=self._wave_bytes))
                spare = memory.spare_bytes(held + self._wave_bytes(size))
                experts += self._wave(assign, range(len(experts), len(experts) + size), spare)
                held = self.held_bytes + sum(map(self.model_bytes, experts))
                counts.n_support = sum(len(expert.support) for expert in experts)
                what = f"A mixture with at least {counts.n_support:,} support vectors"
                needed = held + self._wave_bytes(min(1, left - size))
                memory.require_solver(needed, what, 'use TwoStageSVC(finish="budget")')
        return experts

    def _wave(
        self, assign: Callable[[Block], Array], wave: range, spare_bytes: float
    ) -> list[PairwiseModel]:
        engine = self.job.engine
        self.job.count_pass()
        split = partial(_split, assign, self.withheld, wave)
        parts = fold(engine, self.classes.data, "parts", split, _join)
        cache = spare_bytes / min(len(wave), engine.slots)
        train = partial(_train, self.problem, self.abstain, cache)
        groups = [parts] if engine.is_local else [[part] for part in parts]
        done = engine.call_each("expert", thread_map, [(train, group) for group in groups])
        models, stalled = zip(*(result for group in done for result in group), strict=True)
        self.stalled |= any(stalled)
        return list(models)


def _split(
    assign: Callable[[Block], Array], withheld: Array, wave: range, block: Block
) -> list[Block]:
    owners = np.where(np.isin(block.rows, withheld), -1, assign(block))
    block = Block(block.X, block.y, block.weight, block.rows)
    return [block.take(np.flatnonzero(owners == expert)) for expert in wave]


def _join(splits: Sequence[list[Block]]) -> list[Block]:
    return [Block.join(blocks) for blocks in zip(*splits, strict=True)]


def _train(
    problem: Problem, abstain: bool, cache_bytes: float, part: Block
) -> tuple[PairwiseModel, bool]:
    """The SVM of the classes that the part has, laid out for all classes; and if it stalled."""
    k, (present, codes) = problem.n_classes, np.unique(part.y, return_inverse=True)
    first, second = (np.isin(side, present) for side in np.triu_indices(k, 1))
    bias = np.zeros(len(first)) if abstain else first - second.astype(float)
    if len(present) < 2:
        nothing = part.take(np.arange(0))
        return PairwiseModel(problem.kernel, nothing, np.empty((0, k - 1)), bias, False), False
    own = replace(problem, n_classes=len(present))
    pool = Pool.of(replace(part, y=codes), own.n_classes)
    pool = solve_pool(own, pool, own.tol, cache_bytes=cache_bytes)
    model = pool.model(own)
    y, rivals = present[model.support.y], present[other_classes(own.n_classes)[model.support.y]]
    coef = np.zeros((len(y), k - 1))
    np.put_along_axis(coef, rivals - (rivals > y[:, None]), model.coef, axis=1)
    bias[first & second] = model.bias
    model = replace(model, support=replace(model.support, y=y), coef=coef, bias=bias)
    return model, bool(pool.pairs["stalled"].any())
