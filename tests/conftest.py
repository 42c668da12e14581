import tempfile

import pytest
from hypothesis import HealthCheck, settings

from reduce_svm.runtime.gpu import missing_gpu
from reduce_svm.runtime.threads import allow_device

pytest.register_assert_rewrite("tests.oracles")

# No deadline, since any example may be the one that compiles.
settings.register_profile(
    "seeded", derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")

_ON_A_GPU = ("tests/gpu/", "tests/solver/", "tests/estimators/", "tests/pipeline/test_exact.py")


def pytest_addoption(parser):
    parser.addoption(
        "--device",
        choices=["cpu", "cuda"],
        default="cpu",
        help="cuda: run the solver's, the estimators' and the GPU's tests, on a real GPU",
    )


def pytest_collection_modifyitems(config, items):
    if config.getoption("--device") != "cuda":
        return
    config.hook.pytest_deselected(items=[i for i in items if not i.nodeid.startswith(_ON_A_GPU)])
    items[:] = [item for item in items if item.nodeid.startswith(_ON_A_GPU)]


@pytest.fixture(autouse=True)
def device(request):
    """Under `--device cuda`, the solver is allowed the GPU, and "auto" takes it for any job."""
    if request.config.getoption("--device") != "cuda":
        yield "cpu"
        return
    if missing := missing_gpu():
        pytest.skip(f"--device cuda: {missing}")
    if request.node.nodeid.startswith("tests/gpu/"):
        yield "cuda"  # those choose for themselves
        return
    patch = request.getfixturevalue("monkeypatch")
    patch.setattr("reduce_svm.pipeline.route.device.FIT_WORTH_A_GPU", 0)
    patch.setattr("reduce_svm.runtime.devices.BLOCK_WORTH_A_GPU", 0)
    with allow_device("cuda"):
        yield "cuda"


@pytest.fixture(scope="session", autouse=True)
def _own_temporary_folder(tmp_path_factory):
    """Tests look for files that a fit left behind, and must not find another program's."""
    with pytest.MonkeyPatch.context() as patch:
        folder = str(tmp_path_factory.mktemp("tmp"))
        patch.setenv("TMPDIR", folder)
        patch.setattr(tempfile, "tempdir", folder)
        yield


@pytest.fixture(scope="session")
def idle_client(tmp_path_factory):
    """Two worker processes on loopback, started once. No fit uses them unless asked to."""
    from distributed import Client, LocalCluster

    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            protocol="tcp://",
            dashboard_address="127.0.0.1:0",
            local_directory=str(tmp_path_factory.mktemp("workers")),
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def client(idle_client):
    """The shared cluster's client, active during this test."""
    with idle_client.as_current():
        yield idle_client
