"""Private temporary folders, which a later run removes if their job was killed.

Each process that uses a folder locks a file in it. The system frees that lock however the process
ends, so no signal handler is needed.
"""

import hashlib
import os
import platform
import re
import shutil
import time
import uuid
from contextlib import ExitStack, suppress
from pathlib import Path

import locket

_NAME = re.compile(r"\.?reduce-svm-[0-9a-f]{32}\.tmp")
_HOST = hashlib.sha256(os.fsencode(platform.node())).hexdigest()[:16]
# Some shared file systems do not show one machine the locks of another.
_FOREIGN_SECONDS = 24 * 3600


def scratch_name() -> str:
    return f"reduce-svm-{uuid.uuid4().hex}.tmp"


class Scratch:
    """This process's hold on a folder, which others may hold too. Clears leftovers beside it."""

    def __init__(self, path: Path) -> None:
        self.path, self._locked = path.absolute(), ExitStack()
        self._lock = self.path / f"{uuid.uuid4().hex}.lock"
        clear_leftovers(self.path.parent)
        try:
            self.path.mkdir(mode=0o700)
        except FileExistsError:
            if not _is_own(self.path):
                raise
        with suppress(OSError):  # where nothing can be locked, nothing is cleared either
            self._locked.enter_context(locket.lock_file(self._lock))
        # Only now may a free lock be taken for a dead process's.
        self._lock.with_suffix(f".{_HOST}").touch()

    def remove(self) -> None:
        self._locked.close()
        shutil.rmtree(self.path, ignore_errors=True)

    def leave(self) -> None:
        """Remove the folder, unless another process still holds it."""
        self._locked.close()
        with suppress(OSError):
            self._lock.unlink()
            if not any(self.path.glob("*.lock")) or _is_abandoned(self.path):
                self.remove()


def clear_leftovers(parent: Path) -> None:
    """Remove this user's scratch folders in `parent` that no living process holds."""
    with suppress(OSError):
        for name in filter(_NAME.fullmatch, os.listdir(parent)):  # noqa: PTH208 (it is faster)
            with suppress(OSError):
                if _is_abandoned(parent / name):
                    shutil.rmtree(parent / name)


def _is_own(path: Path) -> bool:
    """Whether it belongs to this user, and is no link."""
    return not path.is_symlink() and (os.name == "nt" or path.stat().st_uid == os.geteuid())


def _is_abandoned(folder: Path) -> bool:
    if not _is_own(folder):
        return False
    locks = list(folder.glob("*.lock"))
    held_here = locks and all(lock.with_suffix(f".{_HOST}").exists() for lock in locks)
    old = time.time() - folder.stat().st_mtime > _FOREIGN_SECONDS
    return bool(held_here or old) and all(map(_is_free, locks))


def _is_free(lock: Path) -> bool:
    with suppress(locket.LockError), locket.lock_file(lock, timeout=0):
        return True
    return False
