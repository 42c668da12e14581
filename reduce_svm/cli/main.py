"""The entry point: runs a command, and turns whatever ends it into a line and an exit status."""

import gc
import os
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

from reduce_svm.cli.arguments import build_parser
from reduce_svm.cli.interrupts import exiting_on_signals
from reduce_svm.cli.spelling import with_flags
from reduce_svm.monitor.text import printable

_BROKEN_PIPE = 141  # as a shell reports death by SIGPIPE
_MEANT_FOR_USERS = (ValueError, TypeError, ImportError, OSError, MemoryError, RuntimeError)


def program() -> NoReturn:
    """`main` as a process of its own."""
    status = main()
    gc.freeze()  # or Python's exit would search everything for garbage
    sys.exit(status)


def main(argv: Sequence[str] | None = None) -> int:
    arguments = build_parser().parse_args(argv)
    try:
        with exiting_on_signals(), warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: _say("warning", message)
            import_module(f"reduce_svm.cli.{arguments.command}").run(arguments)
            sys.stdout.flush()
    except BrokenPipeError:
        return _BROKEN_PIPE
    except Exception as error:
        if os.environ.get("REDUCE_SVM_DEBUG"):
            raise
        _say("error", _explain(error))
        return 1
    finally:
        _settle_stdout()
    return 0


def _settle_stdout() -> None:
    """Drop what cannot be written, or Python reports it again as it exits."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _explain(error: BaseException) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    if isinstance(error, _MEANT_FOR_USERS) and str(error):
        return str(error)
    return f"{type(error).__name__}: {error} (REDUCE_SVM_DEBUG=1 shows the traceback)"


def _say(kind: str, message: object) -> None:
    line = printable(with_flags(" ".join(str(message).splitlines())))
    print(f"reduce-svm: {kind}: {line}", file=sys.stderr)
