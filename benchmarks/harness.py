"""Timing, peers and tables, as every benchmark needs them."""

import os
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

_SLOWING = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")


def use_native_blas() -> None:
    """Start again without the settings that hold OpenBLAS to an older processor."""
    if any(name in os.environ for name in _SLOWING):
        environment = {name: value for name, value in os.environ.items() if name not in _SLOWING}
        os.execve(sys.executable, sys.orig_argv, environment)


def timed(call: Callable[[], Any], repeats: int = 1, enough: float = 5) -> tuple[float, Any]:
    """The median seconds, and the result. A call that takes `enough` seconds is not repeated."""
    seconds: list[float] = []
    while len(seconds) < repeats and max(seconds, default=0) < enough:
        start = time.perf_counter()
        result = call()
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds), result


def peers() -> dict[str, Callable[..., Any]]:
    from sklearn.svm import SVC
    from sklearnex.svm import SVC as IntelSVC

    return {
        "scikit-learn": lambda **parameters: SVC(cache_size=4000, **parameters),
        "intelex": lambda **parameters: IntelSVC(cache_size=4000, **parameters),
    }


def print_row(*cells: Any) -> None:
    """A row of a Markdown table, printed as soon as it is known."""
    text = (f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells)
    print("|", " | ".join(text), "|", flush=True)


def print_header(*names: str) -> None:
    print()
    print_row(*names)
    print("|" + "---|" * len(names))
