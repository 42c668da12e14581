"""How `memory_limit` is shared out."""

from bisect import bisect_right
from dataclasses import dataclass, replace
from functools import partial

from dask.utils import format_bytes

from reduce_svm.dataset.engine import DEFAULT_BLOCK_BYTES, Engine
from reduce_svm.solver.pool import Pool

_SMALLEST_BLOCK = 256 << 10
_LARGEST_CACHE = 1 << 30
_BLOCK_COPIES = 10  # as read, as floats, scaled, in panels, its results and their merges
_TASK_BYTES = 12 << 20  # a task's tiles, and a reader's buffers
# Compiled code, the libraries' buffers, and freed memory that the allocator keeps.
_PROCESS_BYTES = 120 << 20
BAND_ROWS_A_CENTRE = 10  # the fewest from which a curvature is measured
MOST_CURVATURE_TASKS = 4  # each returns a matrix of the centres squared
_BAND_COPIES, _CENTRE_COPIES = 8, 20  # in a pass's merges; as candidates, in float64 and in panels
_PASS_SHARE, _POOL_SHARE, _SAMPLE_SHARE = 0.35, 0.5, 0.04


class MemoryLimitError(MemoryError):
    """The job does not fit in `memory_limit`. Raised in place of exceeding it."""


@dataclass(frozen=True)
class MemoryPlan:
    """Shares of the `room` that the limit leaves, once `reserved` bytes are set aside.

    `copies` counts the processes that hold the solver's rows: client, scheduler and worker.
    """

    room: float
    reserved: int
    copies: int
    slots: int
    block_bytes: int = DEFAULT_BLOCK_BYTES

    @classmethod
    def of(cls, engine: Engine, limit: int | None) -> "MemoryPlan":
        reserved, slots = engine.n_processes * _PROCESS_BYTES, engine.slots
        room = (limit or engine.default_memory) - reserved
        plan = cls(room, reserved, 1 if engine.is_local else 3, slots)
        least = slots * (_TASK_BYTES + _BLOCK_COPIES * _SMALLEST_BLOCK)
        plan.require(least, _PASS_SHARE, f"Reading on {slots} threads", "use fewer threads")
        block_bytes = int((_PASS_SHARE * room / slots - _TASK_BYTES) / _BLOCK_COPIES)
        # Passes spread over all workers, but one of them must hold the solver's share.
        room = room if limit else int(min(room, engine.worker_memory))
        return replace(plan, room=room, block_bytes=min(block_bytes, DEFAULT_BLOCK_BYTES))

    @property
    def sample_bytes(self) -> float:
        return _SAMPLE_SHARE * self.room

    @property
    def sample_pair_bytes(self) -> float:
        """A sampled row's charge for each class, so that stage 1 fills half the solver's share."""
        per_class = self.pool_row_bytes(0, 1) - self.pool_row_bytes(0, 0)
        return per_class * _SAMPLE_SHARE / (_POOL_SHARE / 2)

    @property
    def solver_bytes(self) -> float:
        return _POOL_SHARE * self.room

    def pool_row_bytes(self, row_bytes: float, n_classes: int) -> float:
        """A row is held as found and as pooled, and by the solver scaled, in panels and shrunk."""
        held = 2 * (row_bytes + 17 * n_classes)
        return self.copies * held + held + 4 * row_bytes + 160

    def pool_rows(self, row_bytes: float, n_classes: int) -> int:
        return int(self.solver_bytes / self.pool_row_bytes(row_bytes, n_classes))

    def cache_bytes(self, pool: Pool) -> float:
        """What the pool leaves of the solver's share."""
        held = len(pool) * self.pool_row_bytes(pool.block.nbytes / len(pool), pool.n_classes)
        return self.spare_bytes(held)

    def spare_bytes(self, held: float) -> float:
        return min(max(0, self.solver_bytes - held), _LARGEST_CACHE)

    def budget_bytes(self, n_centres: int, row_bytes: float, n_classes: int) -> float:
        """The pairs' kernel matrices, factors and curvatures, and the rows behind those."""
        entries = n_centres**2 * (1 if n_classes == 2 else 2)
        matrices = 5 if self.copies == 1 else 5 + 3 * min(self.slots, MOST_CURVATURE_TASKS)
        rows = n_centres * (_BAND_COPIES * BAND_ROWS_A_CENTRE + _CENTRE_COPIES)
        return 8 * entries * matrices + rows * (row_bytes + n_classes)

    def affordable_centres(self, most: int, row_bytes: float, n_classes: int) -> int:
        cost = partial(self.budget_bytes, row_bytes=row_bytes, n_classes=n_classes)
        return bisect_right(range(1, most + 1), self.solver_bytes, key=cost)

    def require_solver(self, needed: float, what: str, remedy: str) -> None:
        self.require(needed, _POOL_SHARE, what, remedy)

    def require(self, needed: float, share: float, what: str, remedy: str) -> None:
        if needed > share * self.room:
            enough = int(self.reserved + 1.1 * needed / share)
            limit = int(self.reserved + self.room)
            raise MemoryLimitError(
                f"{what} needs a memory_limit of about {format_bytes(enough)}, and it is "
                f"{format_bytes(limit)}. Raise it, or {remedy}."
            )
