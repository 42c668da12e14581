import shutil

import pytest

from tests.gpu.emulation import stand_in


@pytest.fixture
def emulated():
    """The state of a GPU that is the CPU, running the package's .cu files."""
    if not shutil.which("g++"):
        pytest.skip("emulating the GPU needs g++")
    stand_in.install()
    yield stand_in.state
    stand_in.uninstall()


@pytest.fixture
def gpu(request):
    """The real GPU under `--device cuda`, and otherwise the emulated one."""
    if request.config.getoption("--device") != "cuda":
        request.getfixturevalue("emulated")


@pytest.fixture
def no_cupy():
    stand_in.install(present=False)
    yield
    stand_in.uninstall()
