"""How many cores and which device the running task may use, and whether it should stop."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, TypeVar

import numpy as np
from joblib import cpu_count

Item = TypeVar("Item")
Result = TypeVar("Result")

# In multiply-adds, of which a core does about 10^11 a second.
_WORTH_A_THREAD = 8e6
_SLICE = 5e9
_POOL_NAME = "reduce-svm"


class Stopped(Exception):
    """The task was told to stop; nobody waits for its result."""


@dataclass(frozen=True)
class _Allowance:
    threads: int
    should_stop: Callable[[], bool]
    device: str = "cpu"


@cache
def _cores() -> int:
    return cpu_count()  # respects affinity and container quotas


@cache
def _pool(threads: int, pid: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads, thread_name_prefix=_POOL_NAME)


def pool(threads: int) -> ThreadPoolExecutor:
    """One pool for tasks and the helpers of their loops, so that together they fit the cores."""
    return _pool(threads, os.getpid())  # a forked child inherits the pool, but not its threads


_allowance: ContextVar[_Allowance | None] = ContextVar("allowance", default=None)


def _current() -> _Allowance:
    return _allowance.get() or _Allowance(_cores(), bool)


def on_pool_thread() -> bool:
    """Whether this is one of the pool's threads, which would deadlock in waiting for the pool."""
    return threading.current_thread().name.startswith(_POOL_NAME)


def resolve_jobs(n_jobs: int | None) -> int:
    """Threads for `n_jobs`: None and -1 mean all cores, -2 all but one, and so on."""
    if n_jobs is None:
        return _cores()
    return max(1, min(n_jobs, _cores()) if n_jobs > 0 else _cores() + 1 + n_jobs)


@contextmanager
def allow(
    threads: int, should_stop: Callable[[], bool] = bool, device: str = "cpu"
) -> Iterator[None]:
    """Set the threads, the stop signal and the device of everything that this thread calls."""
    token = _allowance.set(_Allowance(threads, should_stop, device))
    try:
        yield
    except SystemError as error:
        # Numba wraps a Ctrl-C that Python notices while compiled code returns an array.
        cause: BaseException | None = error
        while isinstance(cause, SystemError):
            cause = cause.__cause__
        if isinstance(cause, KeyboardInterrupt):
            raise cause from None
        raise
    finally:
        _allowance.reset(token)


def allowed_threads() -> int:
    return _current().threads


def allow_device(device: str) -> AbstractContextManager[None]:
    outer = _current()
    return allow(outer.threads, outer.should_stop, device)


def allowed_device() -> str:
    """Either "cpu" or "cuda"."""
    allowance = _allowance.get()
    return allowance.device if allowance else "cpu"


def stop_signal() -> Callable[[], bool]:
    return _current().should_stop


def check_stop() -> None:
    """Raise `Stopped` if the task should stop. Call it between slices of compiled work."""
    if _current().should_stop():
        raise Stopped


def share(work: Callable[[], None], threads: int) -> None:
    """Run `work` here and on idle helpers at once. The calls take their items from one queue.

    The caller starts without waiting, so a helper that is slow to wake costs nothing.
    """
    # A cancelled call stays in a busy pool's queue, and must not keep the work's arrays alive.
    held = [work]
    helpers = [pool(allowed_threads()).submit(lambda: held[0]()) for _ in range(threads - 1)]
    try:
        work()
    finally:
        started = [helper for helper in helpers if not helper.cancel()]
        held[0] = lambda: None
    for helper in started:
        helper.result()


def run_tickets(count: int, cost: float, start: Callable[[], Callable[[Any], None]]) -> None:
    """Run a compiled loop over `count` items of `cost` multiply-adds each, in slices.

    `start()` gives one thread's loop, which draws items from `tickets[0]` up to `tickets[1]`.
    """
    threads = int(max(1, min(allowed_threads(), count * cost / _WORTH_A_THREAD)))
    loops = [start() for _ in range(threads)]
    step = threads * max(1, int(_SLICE / cost))
    for first in range(0, count, step):
        check_stop()
        tickets = np.array([first, min(first + step, count)])
        if threads == 1:
            loops[0](tickets)
        else:
            share(partial(_take_a_loop, list(loops), tickets), threads)


def _take_a_loop(loops: list[Callable[[Any], None]], tickets: Any) -> None:
    loops.pop()(tickets)


def thread_map(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """Apply `function` on the allowed threads. A failure or Ctrl-C stops them all."""
    outer = _current()
    queue = list(enumerate(items))
    threads = max(1, min(outer.threads, len(queue)))
    pending = iter(queue)
    results: dict[int, Result] = {}
    errors: list[BaseException] = []
    failed = threading.Event()

    def work() -> None:
        # Each call may still share its loops: helpers join in once they run out of items.
        with allow(outer.threads, lambda: failed.is_set() or outer.should_stop(), outer.device):
            try:
                for position, item in pending:
                    check_stop()
                    results[position] = function(item)
            except BaseException as error:
                errors.append(error)
                failed.set()

    try:
        share(work, threads)
    finally:
        failed.set()
    if errors:
        raise errors[0]
    return [results[position] for position in range(len(queue))]
