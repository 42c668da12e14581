"""How `memory_limit` is shared out."""

from bisect import bisect_right
from dataclasses import dataclass, replace
from functools import partial

from dask.utils import format_bytes

from reduce_svm.dataset.dataset import FEWEST_ROWS, Dataset
from reduce_svm.execution.engine import DEFAULT_BLOCK_BYTES, Engine
from reduce_svm.solver.pool import Pool

_SMALLEST_BLOCK = 256 << 10
_LARGEST_CACHE = 1 << 30
_BLOCK_COPIES = 10  # as read, as floats, scaled, in panels, its results and their merges
_WAITING_SUMMARIES = 12  # for each thread
_CHECK_BYTES = 48  # for each further coefficient of a row, in the layouts that a check keeps
_TASK_BYTES = 12 << 20  # a task's tiles, and a reader's buffers
# Compiled code, the libraries' buffers, and freed memory that the allocator keeps.
_PROCESS_BYTES = 120 << 20
BAND_ROWS_A_CENTRE = 10  # the fewest from which a curvature is measured
MOST_CURVATURE_TASKS = 4  # each returns a matrix of the centres squared
_BAND_COPIES, _CENTRE_COPIES = 8, 20  # in a pass's merges; as candidates, in float64 and in panels
_PASS_SHARE, _POOL_SHARE, _SAMPLE_SHARE = 0.35, 0.5, 0.04
_JOINT_SHARE = 0.8  # of passes and solver together, where passes cannot use all of theirs
_THREAD_BYTES = _TASK_BYTES + _BLOCK_COPIES * _SMALLEST_BLOCK
_FREE_BUFFERS = 6 << 20  # the reader's part of `_TASK_BYTES`
_BUFFER_SHARE, _BUFFER_SHARE_IF_SHORT = 0.7, 0.3  # of what a thread has for buffers and blocks
LEAST_ROOM_A_THREAD = _THREAD_BYTES / _PASS_SHARE  # under any limit that is not refused


class MemoryLimitError(MemoryError):
    """The job does not fit in `memory_limit`. Raised in place of exceeding it."""


@dataclass(frozen=True)
class MemoryPlan:
    """Shares of the `room` that the limit leaves, once `reserved` bytes are set aside.

    `copies` counts the processes that hold the solver's rows: client, scheduler and worker.
    `buffer_bytes` is what each thread's reader may take, beyond its part of a task's.
    """

    room: float
    reserved: int
    copies: int
    slots: int
    block_bytes: int = DEFAULT_BLOCK_BYTES
    buffer_bytes: float = 0

    @classmethod
    def of(
        cls, engine: Engine, limit: int | None, buffers: tuple[int, int] = (0, 0)
    ) -> "MemoryPlan":
        """`buffers` is the data's `buffer_bytes`."""
        reserved, slots = engine.n_processes * _PROCESS_BYTES, engine.slots
        room = (limit or engine.default_memory) - reserved
        plan = cls(room, reserved, 1 if engine.is_local else 3, slots)
        least, best = (max(0, size - _FREE_BUFFERS) for size in buffers)
        what, remedy = f"Reading on {slots} threads", "use fewer threads"
        if least:
            what += f", each of which takes {format_bytes(buffers[0])} to decode these files,"
            remedy += ", or write them in smaller chunks or row groups"
        if not limit and slots * least <= _JOINT_SHARE * room:
            least = 0  # the default has slack, and the solver's copies do not exist during a pass
        plan.require(slots * (_THREAD_BYTES + least), _PASS_SHARE, what, remedy)
        free = _PASS_SHARE * room / slots - _TASK_BYTES
        buffer_bytes = (
            best if best <= _BUFFER_SHARE * free else max(least, _BUFFER_SHARE_IF_SHORT * free)
        )
        block_bytes = min(int((free - buffer_bytes) / _BLOCK_COPIES), DEFAULT_BLOCK_BYTES)
        # Passes spread over all workers, but one of them must hold the solver's share.
        room = room if limit else int(min(room, engine.worker_memory))
        return replace(plan, room=room, block_bytes=block_bytes, buffer_bytes=buffer_bytes)

    def block_bytes_for(self, row_bytes: float) -> int:
        """More for very wide rows, since a pass may prepare its model anew for each block."""
        free = _PASS_SHARE * self.room / self.slots - _TASK_BYTES - self.buffer_bytes
        wanted = 2 * FEWEST_ROWS * row_bytes  # a block is counted in float64
        return int(max(self.block_bytes, min(wanted, free / _BLOCK_COPIES)))

    def buffered(self, data: Dataset) -> Dataset:
        return data.with_room(_FREE_BUFFERS + self.buffer_bytes)

    @property
    def _largest_pass_bytes(self) -> float:
        return self.slots * (_TASK_BYTES + _BLOCK_COPIES * DEFAULT_BLOCK_BYTES + self.buffer_bytes)

    @property
    def sample_bytes(self) -> float:
        return _SAMPLE_SHARE * self.room

    @property
    def summary_bytes(self) -> float:
        """Of each of the summaries that wait to be merged in a pass."""
        return _PASS_SHARE * self.room / (self.slots * _WAITING_SUMMARIES)

    @property
    def sample_pair_bytes(self) -> float:
        """A sampled row's charge for each class, so that stage 1 fills half the solver's share."""
        per_class = self.pool_row_bytes(0, 3) - self.pool_row_bytes(0, 2)
        return per_class * _SAMPLE_SHARE / (_POOL_SHARE / 2)

    @property
    def solver_bytes(self) -> float:
        left = _JOINT_SHARE * self.room - self._largest_pass_bytes
        return max(_POOL_SHARE * self.room, left if self.copies == 1 else 0)

    def pool_row_bytes(self, row_bytes: float, n_classes: int) -> float:
        """A row is held as found and as pooled, and by the solver scaled, in panels and shrunk."""
        held = 2 * (row_bytes + 17 * n_classes)
        return self.copies * held + held + 4 * row_bytes + 160 + _CHECK_BYTES * (n_classes - 2)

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
        if needed > self.solver_bytes:
            raise self.solver_refusal(needed, what, remedy)

    def solver_refusal(self, needed: float, what: str, remedy: str) -> MemoryLimitError:
        room = needed / _POOL_SHARE
        if self.copies == 1 and not self.buffer_bytes:  # which may grow with the limit
            room = min(room, (needed + self._largest_pass_bytes) / _JOINT_SHARE)
        return self._refusal(room, what, remedy)

    def require(self, needed: float, share: float, what: str, remedy: str) -> None:
        if needed > share * self.room:
            raise self._refusal(needed / share, what, remedy)

    def _refusal(self, room: float, what: str, remedy: str) -> MemoryLimitError:
        enough, limit = int(self.reserved + 1.1 * room), int(self.reserved + self.room)
        return MemoryLimitError(
            f"{what} needs a memory_limit of about {format_bytes(enough)}, and it is "
            f"{format_bytes(limit)}. Raise it, or {remedy}."
        )
