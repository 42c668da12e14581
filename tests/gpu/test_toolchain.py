"""The kernels against NVRTC, and the stand-in against CuPy itself. Neither needs a GPU."""

import inspect
import re
from types import SimpleNamespace

import numpy as np
import pytest

from reduce_svm.runtime.gpu import NVRTC_OPTIONS, missing_gpu
from tests.gpu.emulation import stand_in
from tests.gpu.emulation.programs import instances, sources

SOURCES = sources()
NEEDS = "needs `uv sync --group cuda-check`"


@pytest.mark.parametrize(("file", "arch"), [*((file, 90) for file in SOURCES), ("smo.cu", 75)])
def test_every_kernel_compiles(file, arch):
    nvrtc = pytest.importorskip("cuda.bindings.nvrtc", reason=NEEDS)
    source, names = SOURCES[file], instances(SOURCES[file])
    assert len({name.partition("<")[0] for name in names}) == source.count("__global__")
    _, program = nvrtc.nvrtcCreateProgram(source.encode(), file.encode(), 0, [], [])
    for name in names:
        nvrtc.nvrtcAddNameExpression(program, name.encode())
    options = [*NVRTC_OPTIONS, f"-arch=sm_{arch}", "-ftz=true", "--ptxas-options=-v", "--no-cache"]
    (status,) = nvrtc.nvrtcCompileProgram(program, len(options), [o.encode() for o in options])
    log = b" " * nvrtc.nvrtcGetProgramLogSize(program)[1]
    nvrtc.nvrtcGetProgramLog(program, log)
    print(log.decode().rstrip("\0"))  # registers and spills, under `pytest -s`
    assert status == 0
    assert len(re.findall(rb"Used \d+ registers", log)) == len(names)


def assert_offered(ours, theirs):
    for name, value in vars(ours).items():
        assert hasattr(theirs, name), name
        if isinstance(value, SimpleNamespace):
            assert_offered(value, getattr(theirs, name))


def test_the_stand_in_offers_only_what_cupy_has():
    cupy = pytest.importorskip("cupy", reason=NEEDS)
    assert_offered(SimpleNamespace(**{n: getattr(stand_in, n) for n in stand_in.OFFERED}), cupy)
    assert set(dir(cupy)) >= stand_in.FUNCTIONS
    own = {
        name
        for name in vars(stand_in.ndarray)
        if inspect.isfunction(getattr(stand_in.ndarray, name))
    }
    assert set(dir(cupy.ndarray)) >= stand_in.METHODS | stand_in.ATTRIBUTES | own - {"__getattr__"}
    assert issubclass(cupy.cuda.memory.OutOfMemoryError, MemoryError)
    assert hasattr(cupy.cuda.Device, "attributes") and hasattr(cupy.cuda.Stream.ptds, "__enter__")


def test_cupy_itself_says_when_it_has_no_gpu():
    if pytest.importorskip("cupy", reason=NEEDS).cuda.is_available():
        assert missing_gpu() is None
    else:
        assert "no CUDA GPU" in missing_gpu()


@pytest.mark.parametrize(
    "mix",
    [
        lambda host, gpu: host + gpu,
        lambda host, gpu: gpu @ host,
        lambda host, gpu: host[gpu],
        lambda host, gpu: gpu[host],
        lambda host, gpu: np.asarray(gpu),
        lambda host, gpu: np.concatenate([gpu, host]),
        lambda host, gpu: gpu.__setitem__(slice(None), host),
        lambda host, gpu: host.__setitem__(slice(None), gpu),
    ],
)
def test_the_stand_in_refuses_to_mix_with_the_host(mix):
    with pytest.raises(TypeError):
        mix(np.arange(3), stand_in.asarray(np.arange(3)))
