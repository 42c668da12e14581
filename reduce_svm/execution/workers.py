"""What a fit needs of a cluster's processes: the package, and scratch folders that end with it."""

import asyncio
import pkgutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any
from weakref import WeakKeyDictionary

from distributed import SchedulerPlugin, Status, WorkerPlugin

from reduce_svm.execution.engine import scratch_here

# Only the standard library travels with this call, so any process can answer it.
_IMPORT = (pkgutil.resolve_name, "reduce_svm:__name__")

_equipped: WeakKeyDictionary[Any, set[str]] = WeakKeyDictionary()


def require_package(client: Any, workers: Iterable[str] = ()) -> None:
    """Raise unless the scheduler and these workers can import the package. Each is asked once."""
    if client not in _equipped:
        try:
            client.run_on_scheduler(*_IMPORT)
        except ImportError as error:
            raise _lacking(f"scheduler at {client.scheduler.address}", error) from None
        _equipped[client] = set()
    if unasked := sorted(set(workers) - _equipped[client]):
        for address, answer in client.run(*_IMPORT, workers=unasked, on_error="return").items():
            if isinstance(answer, ImportError):
                raise _lacking(f"worker at {address}", answer)
            _equipped[client].add(address)


def _lacking(process: str, error: ImportError) -> ImportError:
    return ImportError(
        f"The Dask {process} cannot import reduce_svm ({error}). Install the package reduce-svm "
        "for the scheduler and for every worker."
    )


@contextmanager
def scratch_on_workers(client: Any, folder: str, own: bool) -> Iterator[None]:
    """Every worker holds `folder` until the block or the client ends, also one that joins later.

    A folder that is not the block's `own` is left to its other holders.
    """
    name = f"{_prefix(client.id)}{uuid.uuid4().hex}"
    client.register_plugin(_Janitor())
    try:
        with _despite_lost_workers():
            client.register_plugin(_Holder(folder, own), name=name)
        yield
    finally:
        with _despite_lost_workers():
            removal = client.unregister_worker_plugin(name)
            if asyncio.iscoroutine(removal):  # the collector called us on the client's event loop
                client.loop.add_callback(lambda: removal)


@contextmanager
def _despite_lost_workers() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno:  # a disk's error; Dask's own for a lost connection has no number
            raise


def _prefix(client: str) -> str:
    return f"reduce-svm-scratch-{client}-"


class _Holder(WorkerPlugin):
    def __init__(self, folder: str, own: bool) -> None:
        self._folder, self._own = folder, own

    async def setup(self, worker: Any) -> None:
        self._scratch = await asyncio.to_thread(scratch_here, self._folder)

    def teardown(self, worker: Any) -> None:
        if self._own and worker.status in (Status.running, Status.paused):
            self._scratch.remove()
        else:  # a worker that retires may share the folder with some that stay
            self._scratch.leave()


class _Janitor(SchedulerPlugin):
    """Frees the folders of a client that is gone, since a killed one cannot."""

    name = "reduce-svm-janitor"
    idempotent = True

    def remove_client(self, scheduler: Any, client: str) -> None:
        for name in scheduler.worker_plugins:
            if name.startswith(_prefix(client)):
                scheduler.loop.add_callback(scheduler.unregister_worker_plugin, None, name)
