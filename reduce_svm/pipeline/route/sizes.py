"""How many rows are sampled, how many centres a budget model has, and what exactness would cost."""

import math
from dataclasses import dataclass

import scipy.sparse as sp

from reduce_svm.arrays import value_cost
from reduce_svm.dataset.block import Block
from reduce_svm.dataset.dataset import Dataset
from reduce_svm.execution.passes import first_block
from reduce_svm.pipeline.run import LOOSE_TOL, Run
from reduce_svm.pipeline.settings import Settings, Sizes
from reduce_svm.selection.source import SPARE, Source, default_size
from reduce_svm.solver.pool import Pool

# Rows x support vectors x (8 + stored values a row): the multiply-adds of one checking pass.
AFFORDABLE_WORK = 1e13
DEFAULT_CENTRES = 2_000
_ALWAYS_EXACT = 20_000
_ROWS_A_CENTRE, _FEWEST_CENTRES = 16, 200
_ENOUGH_WEIGHTED = 0.9  # the sample's spare rows make up for the rest
_ENTRY_BYTES, _ROW_BYTES = 16, 24  # the most for a stored value; for a label, weight and number
_MOST_SAMPLED, _MOST_UNSEEN = 512_000, 200_000
_POOL_ROWS_A_SUPPORT_VECTOR = 2


def _measure_rows(block: Block) -> tuple[float, float]:
    stored = block.X.nnz / len(block) if sp.issparse(block.X) else block.X.shape[1]
    return block.X.dtype.itemsize * stored * (1 + sp.issparse(block.X)) + _ROW_BYTES, value_cost(
        block.X
    )


def _require_few_rows(run: Run, settings: Settings, data: Dataset, n: int) -> None:
    """Refuse before the survey holds rows that are too wide, with a figure for all of them."""
    memory, copies = run.memory, settings.task.copies
    if (
        n * copies * memory.pool_row_bytes(_ENTRY_BYTES * (data.n_features or 0) + _ROW_BYTES, 2)
        <= memory.solver_bytes
    ):
        return  # without a look at any row
    row_bytes = copies * memory.pool_row_bytes(first_block(run.engine, data, _measure_rows)[0], 2)
    if min(n, settings.selector.sample_size(default_size(n))) * row_bytes > memory.solver_bytes:
        what = f"Solving {n:,} rows of {data.n_features:,} features"
        raise memory.solver_refusal(n * row_bytes, what, "use fewer features")


def plan_sizes(run: Run, settings: Settings, data: Dataset, n: int) -> Sizes:
    """For `n` rows of positive weight."""
    size, finish = default_size(n), settings.finish
    if finish != "budget" and n <= _ALWAYS_EXACT:
        _require_few_rows(run, settings, data, n)
    else:
        row_bytes, cost = first_block(run.engine, data, _measure_rows)
        asked = min(n, settings.selector.sample_size(size))
        needed = asked * settings.task.copies * run.memory.pool_row_bytes(row_bytes, 2)
        run.memory.require_solver(needed, f"Stage 1 on {asked:,} rows", "select fewer")
        capacity = run.memory.pool_rows(row_bytes, 2) // settings.task.copies
        too_large = n > capacity or n * n * cost > AFFORDABLE_WORK
        if finish == "budget" or (finish == "auto" and too_large):
            spare_rows = run.memory.sample_bytes / row_bytes
            wanted = _ROWS_A_CENTRE * (settings.max_support or DEFAULT_CENTRES)
            size = int(min(max(size, min(wanted, n / 8)), capacity / 2))
            drawn = SPARE * max(size, settings.selector.sample_size(size))
            sampled = max(drawn, min(_MOST_SAMPLED, n / 4, 0.7 * spare_rows))
            unseen = min(_MOST_UNSEEN, n / 20, 0.3 * spare_rows)
            return Sizes(size, (sampled / n, (sampled + unseen) / n), cost)
        if finish == "exact" and n > capacity:
            share = SPARE * max(size, asked) / n
            return Sizes(size, (share, share), cost)
    share = SPARE * settings.selector.sample_size(size) / n
    return Sizes(size, (share, share))


def needs_second_survey(source: Source, data: Dataset) -> bool:
    """The sample is a share of the rows, and that share was set as if all had a weight."""
    return source.n_source_rows < _ENOUGH_WEIGHTED * (data.n_rows or 0)


def centre_count(run: Run, source: Source, asked: int | None) -> int:
    k = len(source.counts)
    if not source.problem.kernel.definite:
        raise ValueError('finish="budget" needs a positive definite kernel, and this one is not.')
    if asked is not None and asked < k:
        raise ValueError(f"max_support is {asked}, but each of the {k} classes needs a centre.")
    row_bytes = source.sample.nbytes / len(source.sample)
    affordable = run.memory.affordable_centres(DEFAULT_CENTRES, row_bytes, k)
    count = min(asked or max(affordable, _FEWEST_CENTRES, k), source.n_rows)
    what = f"A budget model on {count:,} centres"
    run.memory.require_solver(
        run.memory.budget_bytes(count, row_bytes, k), what, "lower max_support"
    )
    return count


@dataclass(frozen=True)
class Projection:
    """Support vectors grow as rows^`power`, from `n_support` at `n_rows`."""

    n_rows: int
    n_support: int
    power: float
    cost: float
    capacity: int

    @classmethod
    def measure(cls, run: Run, source: Source, cost: float) -> "Projection":
        """From the SVMs of two random samples, one four times the other."""
        problem = source.problem
        small, large = (
            run.solve("probe", problem.on_sample(rows), Pool.of(rows, problem.n_classes), LOOSE_TOL)
            for rows in (source.draw(source.size // 4), source.draw(source.size))
        )
        power = math.log(max(large.n_support, 1) / max(small.n_support, 1), 4)
        capacity = run.pool_capacity(source)
        return cls(len(large), large.n_support, min(max(power, 0.5), 1.0), cost, capacity)

    def support(self, n_rows: int) -> float:
        return self.n_support * (n_rows / self.n_rows) ** self.power

    def affords(self, n_rows: int) -> bool:
        support = self.support(n_rows)
        fits = min(n_rows, _POOL_ROWS_A_SUPPORT_VECTOR * support) <= self.capacity
        return fits and n_rows * support * self.cost <= AFFORDABLE_WORK
