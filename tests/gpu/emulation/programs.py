"""The package's .cu files, built for the CPU."""

import ctypes
import hashlib
import itertools
import re
import subprocess
import threading
from functools import cache
from pathlib import Path

import numpy as np

import reduce_svm
from reduce_svm.runtime.gpu import source_of

HERE = Path(__file__).parent
BUILDS = HERE / "__pycache__"
KERNEL_FILES = [
    path
    for path in sorted(Path(reduce_svm.__file__).parent.rglob("*.cu"))
    if "__global__" in path.read_text()
]
_TEMPLATE_VALUES = {
    "typename T": ["float", "double"],
    "int METHOD": ["DIFFERENCES", "DOTS", "STORED"],
}
_KERNEL = r"(?:template <(.*)>\n)?__global__ void\s+(?:__launch_bounds__\(.*?\)\s+)?(\w+)\("
# Flags for the kernels, and for the scheduler. The older architecture has no warp reductions.
_FLAGS = {
    "library": ("-O2 -ftree-vectorize -D__CUDA_ARCH__=900 -fPIC", "-shared -fPIC"),
    "races": ("-O0 -g1 -D__CUDA_ARCH__=750 -fsanitize=thread", "-DRACES -ltsan"),
    "bounds": ("-O0 -g1 -D__CUDA_ARCH__=750 -fsanitize=address --param asan-stack=0", "-lasan"),
}
_ONE_LAUNCH = threading.Lock()  # shared memory is static


def instances(source):
    """Every kernel of a source, for every value of its template's parameters."""
    names = []
    for parameters, name in re.findall(_KERNEL, source):
        choices = itertools.product(*(_TEMPLATE_VALUES[p] for p in parameters.split(", ") if p))
        names += [f"{name}<{', '.join(choice)}>" if choice else name for choice in choices]
    return names


def build(source, kind):
    """Kept under a hash of all that goes into it."""
    table = ", ".join(f"Caller<{name}>::entry" for name in instances(source))
    unit = f'#include "cuda.h"\n{source}\nconst Entry entries[] = {{{table}}};\n'
    inputs = [unit, *_FLAGS[kind], *((HERE / n).read_text() for n in ("cuda.h", "blocks.cpp"))]
    path = BUILDS / f"{kind}-{hashlib.sha256(repr(inputs).encode()).hexdigest()[:16]}"
    if not path.exists():
        BUILDS.mkdir(exist_ok=True)
        kernels, scheduler = (flags.split() for flags in _FLAGS[kind])
        gxx = ["g++", "-std=c++20", "-w", "-fcf-protection=none", f"-I{HERE}"]
        code, new = path.with_suffix(".o"), path.with_suffix(".new")
        subprocess.run(
            [*gxx, *kernels, "-c", "-xc++", "-", "-o", code], input=unit, text=True, check=True
        )
        subprocess.run([*gxx, "-O2", code, HERE / "blocks.cpp", *scheduler, "-o", new], check=True)
        new.rename(path)
    return path


@cache
def _library(source):
    library = ctypes.CDLL(build(source, "library"))
    library.parameter_codes.restype = ctypes.POINTER(ctypes.c_char_p)
    return library


class Kernel:
    """Takes NumPy arrays as the GPU's memory, and checks all that CuPy would not."""

    def __init__(self, source, name):
        self.source, self.number = source, instances(source).index(name)
        with _ONE_LAUNCH:
            self._library = _library(source)
        codes = itertools.takewhile(bool, self._library.parameter_codes(self.number))
        self._codes = [code.decode() for code in codes]

    def run(self, grid, threads, arguments):
        x, y = (*grid, 1)[:2]
        assert 0 < x < 2**31 and 0 < y < 2**16 and 0 < threads <= 1024 and threads % 32 == 0
        cells = np.empty(len(arguments), np.int64)
        for k, (value, code) in enumerate(zip(arguments, self._codes, strict=True)):
            if isinstance(value, np.ndarray):
                assert value.flags.c_contiguous and code[0] == "*", k
                assert value.dtype == code[1:], (k, value.dtype, code)
                cells[k] = value.ctypes.data
            else:
                assert np.asarray(value).dtype == code, (k, value, code)
                cells[k] = np.asarray(value).view(np.int64)
        pointers = cells.ctypes.data + 8 * np.arange(len(cells))
        with _ONE_LAUNCH:
            failed = self._library.launch(
                self.number, x, y, threads, ctypes.c_void_p(pointers.ctypes.data)
            )
        assert not failed, "The threads did not all reach the same barrier."

    def recorded(self, grid, threads, arguments):
        """The launch, as `main` of blocks.cpp reads it."""
        parts = [np.array([self.number, *(*grid, 1)[:2], threads], np.int64)]
        for value in map(np.asarray, arguments):
            parts += [np.int64(value.nbytes), value]
        return b"".join(part.tobytes() for part in parts)


def replay(source, kind, launches):
    """The sanitizer's report, which is empty if it found nothing."""
    options = {"ASAN_OPTIONS": "detect_leaks=0", "TSAN_OPTIONS": "halt_on_error=1"}
    done = subprocess.run(
        [build(source, kind)], input=b"".join(launches), env=options, capture_output=True
    )
    return f"exit {done.returncode}: {done.stderr.decode()}" if done.returncode else ""


def sources():
    return {path.name: source_of(path) for path in KERNEL_FILES}
