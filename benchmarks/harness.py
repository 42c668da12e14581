"""Timing, peers and tables, as every benchmark needs them."""

import os
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import reduce_svm as rs

_SLOWING = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
_PEER_PACKAGES = {"scikit-learn": "sklearn", "intelex": "sklearnex", "cuml": "cuml"}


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


def peers(*names: str) -> dict[str, Callable[..., Any]]:
    """These are imported now, so that no timing includes it. By default, those for the CPU."""
    found = {}
    for name in names or default_peers("cpu"):
        if name == "reduce_svm-cpu":
            found[name] = partial(rs.TwoStageSVC, device="cpu")
        else:
            found[name] = partial(import_module(f"{_PEER_PACKAGES[name]}.svm").SVC, cache_size=4000)
    return found


def twins(estimator: str) -> dict[str, Callable[..., Any]]:
    """The CPU's peers that have an estimator of this name."""
    modules = {n: import_module(f"{_PEER_PACKAGES[n]}.svm") for n in default_peers("cpu")}
    found = {name: getattr(module, estimator, None) for name, module in modules.items()}
    return {name: partial(make, cache_size=4000) for name, make in found.items() if make}


def default_peers(device: str) -> list[str]:
    if device == "cpu":
        return ["scikit-learn", "intelex"]
    return ["reduce_svm-cpu", "scikit-learn", *(["cuml"] if find_spec("cuml") else [])]


def print_row(*cells: Any) -> None:
    """A row of a Markdown table, printed as soon as it is known."""
    text = (f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells)
    print("|", " | ".join(text), "|", flush=True)


def print_header(*names: str) -> None:
    print()
    print_row(*names)
    print("|" + "---|" * len(names))
