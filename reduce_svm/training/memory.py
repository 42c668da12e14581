"""How `memory_limit` is shared out."""

import math
from dataclasses import dataclass

from dask.utils import format_bytes

from reduce_svm.dataset.engine import DEFAULT_BLOCK_BYTES, Engine
from reduce_svm.solver.pool import Pool

_SMALLEST_BLOCK = 256 << 10
_LARGEST_CACHE = 1 << 30
_BLOCK_COPIES = 10  # as read, as floats, scaled, in panels, its results and their merges
_TASK_BYTES = 12 << 20  # a task's tiles, and a reader's buffers
_PASS_SHARE, _POOL_SHARE, _SAMPLE_SHARE = 0.35, 0.5, 0.04


class MemoryLimitError(MemoryError):
    """The job does not fit in `memory_limit`. Raised in place of exceeding it."""


@dataclass(frozen=True)
class MemoryPlan:
    """`copies` counts the processes that hold the solver's rows: client, scheduler and worker."""

    limit: int
    slots: int
    copies: int

    @classmethod
    def of(cls, engine: Engine, limit: int | None) -> "MemoryPlan":
        plan = cls(limit or engine.default_memory, engine.slots, 1 if engine.is_local else 3)
        least = plan.slots * (_TASK_BYTES + _BLOCK_COPIES * _SMALLEST_BLOCK)
        plan.require(least, _PASS_SHARE, f"Reading on {plan.slots} threads", "use fewer threads")
        return plan

    @property
    def block_bytes(self) -> int:
        task = _PASS_SHARE * self.limit / self.slots - _TASK_BYTES
        return int(min(task / _BLOCK_COPIES, DEFAULT_BLOCK_BYTES))

    @property
    def sample_bytes(self) -> float:
        return _SAMPLE_SHARE * self.limit

    @property
    def solver_bytes(self) -> float:
        return _POOL_SHARE * self.limit

    def pool_row_bytes(self, row_bytes: float, n_classes: int) -> float:
        """A row is held as found and as pooled, and by the solver scaled, in panels and shrunk."""
        held = 2 * (row_bytes + 17 * n_classes)
        return self.copies * held + held + 4 * row_bytes + 160

    def pool_rows(self, row_bytes: float, n_classes: int) -> int:
        return int(self.solver_bytes / self.pool_row_bytes(row_bytes, n_classes))

    def cache_bytes(self, pool: Pool) -> float:
        """What the pool leaves of the solver's share."""
        held = len(pool) * self.pool_row_bytes(pool.block.nbytes / len(pool), pool.n_classes)
        return min(max(0, self.solver_bytes - held), _LARGEST_CACHE)

    def budget_bytes(self, n_centres: int, n_classes: int) -> float:
        """The pairs' kernel matrices, their factors, and the curvatures on their way."""
        entries = n_centres**2 * (1 if n_classes == 2 else 2)
        return 8 * entries * (5 if self.copies == 1 else 5 + 3 * min(self.slots, 4))

    def affordable_centres(self, most: int, n_classes: int) -> int:
        return min(most, math.isqrt(int(self.solver_bytes / self.budget_bytes(1, n_classes))))

    def require_solver(self, needed: float, what: str, remedy: str) -> None:
        self.require(needed, _POOL_SHARE, what, remedy)

    def require(self, needed: float, share: float, what: str, remedy: str) -> None:
        if needed > share * self.limit:
            raise MemoryLimitError(
                f"{what} needs a memory_limit of about {format_bytes(int(1.05 * needed / share))}, "
                f"and it is {format_bytes(self.limit)}. Raise it, or {remedy}."
            )
