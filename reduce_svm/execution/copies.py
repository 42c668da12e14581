"""A temporary binary copy of a piece, which can be cut where its source cannot."""

import pickle
import tempfile
import uuid
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import IO, Self

import locket

from reduce_svm.dataset.block import Block
from reduce_svm.dataset.dataset import Piece
from reduce_svm.execution.engine import temporary_root
from reduce_svm.runtime.threads import check_stop

_BLOCKS_A_PIECE = 4
_POLL_SECONDS = 0.05


@dataclass(frozen=True)
class CopiedPiece:
    """Some blocks of a piece, from their copy. A machine without the copy makes its own."""

    source: Piece
    folder: str
    number: int
    block_bytes: int
    wanted: range | None = None

    def cut(self, block_rows: Sequence[int]) -> Iterator[tuple[Self, int]]:
        """Short pieces of the copy, each with its length, given the rows of each block."""
        for start in range(0, len(block_rows), _BLOCKS_A_PIECE):
            rows = block_rows[start : start + _BLOCKS_A_PIECE]
            yield replace(self, wanted=range(start, start + len(rows))), sum(rows)

    def blocks(self, block_bytes: int) -> Iterator[Block]:
        if self.wanted is None:
            yield from self._parse()
            return
        for position in self.wanted:
            if (block := self._load(position)) is None:
                yield from islice(self._parse(), position, self.wanted.stop)
                return
            yield block

    def _load(self, position: int) -> Block | None:
        """The copy's block at `position`, or None if this machine has no folder for the copy."""
        path = self._path(position)
        with suppress(FileNotFoundError):
            while not path.exists():
                check_stop()
                with suppress(locket.LockError), self._turn():
                    if not path.exists():
                        # To the end, or each later cut would parse everything before it again.
                        deque(self._parse(), maxlen=0)
                    break
            with path.open("rb") as file:
                return pickle.load(file)  # our own, in a folder that only its owner can open
        return None

    def _turn(self) -> ExitStack:
        """One task of a machine parses a piece, and the others take its blocks as they appear."""
        turn, path = ExitStack(), self._path(0).with_suffix(".turn")
        path.touch()
        with suppress(OSError):  # without locks, each task parses for itself
            turn.enter_context(locket.lock_file(path, timeout=_POLL_SECONDS))
        return turn

    def _path(self, position: int) -> Path:
        return temporary_root() / self.folder / f"{self.number}-{position}.block"

    def _parse(self) -> Iterator[Block]:
        for position, block in enumerate(filter(len, self.source.blocks(self.block_bytes))):
            check_stop()
            path = self._path(position)
            # Only the engine makes the folder, so that a late task leaves nothing behind.
            if path.parent.exists() and not path.exists():
                _write(path, block)
            yield block


def _write(path: Path, block: Block) -> None:
    partial = path.with_suffix(f".{uuid.uuid4().hex}")
    with naming_scratch(path), suppress(FileNotFoundError):  # the folder may go meanwhile
        with partial.open("wb") as file:
            pickle.dump(block, file, protocol=5)
        partial.replace(path)


def scratch_file() -> IO[bytes]:
    """A file without a name, which even a killed process does not leave behind."""
    temporary_root().mkdir(parents=True, exist_ok=True)
    return tempfile.TemporaryFile(dir=temporary_root())


@contextmanager
def naming_scratch(path: Path | None = None) -> Iterator[None]:
    """Add to an error in writing a temporary file where that is, and how to move it."""
    try:
        yield
    except OSError as error:
        hint = "Dask's temporary-directory setting chooses the place of this binary copy"
        place = str(path or temporary_root())
        raise OSError(error.errno, f"{error.strerror}. {hint}", place) from error
