"""Counting a dataset once for many uses, so that its text is parsed only once."""

import shutil
import weakref
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from reduce_svm.dataset.dataset import Dataset
from reduce_svm.dataset.in_memory import HeldPiece
from reduce_svm.execution.counting import counted
from reduce_svm.execution.engine import temporary_root
from reduce_svm.execution.opening import open_engine

# The copy is cut before any fit's memory limit is known, so its blocks are small.
_BLOCK_BYTES, _BUFFER_BYTES = 4 << 20, 16 << 20

# Python's exit runs those that are left.
_removals: list[Any] = []


class _Lease:
    """Held by a dataset and all that derive from it. The binary copy goes when this does."""


def settled(data: Dataset, n_jobs: int | None = None) -> Dataset:
    """`counted`, with a binary copy of text that lasts as long as the result."""
    with ExitStack() as stack:
        engine = stack.enter_context(open_engine(n_jobs))
        engine.block_bytes = _BLOCK_BYTES
        found = counted(engine, data)
        if not data.text:
            return found
        lease, folder = _Lease(), temporary_root() / found.pieces[0].folder
        _removals[:] = [removal for removal in _removals if removal.alive]
        _removals.append(weakref.finalize(lease, _remove_copy, stack.pop_all(), folder))
        return replace(found, lease=lease)


def copied(data: Dataset) -> Dataset:
    """`settled`, with a binary copy of files in any format, so that each is read only once."""
    on_disk = not (data.graph or data.lease or isinstance(data.pieces[0], HeldPiece))
    return settled(
        replace(data.with_room(_BUFFER_BYTES), text=True, lengths=None) if on_disk else data
    )


def remove_copies() -> None:
    """Remove all binary copies now, since a traceback may keep their datasets alive too long."""
    while _removals:
        _removals.pop()()


def _remove_copy(engine: ExitStack, folder: Path) -> None:
    with suppress(Exception):  # the client may have closed by now
        engine.close()
    shutil.rmtree(folder, ignore_errors=True)
