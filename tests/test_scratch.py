"""What a killed job leaves is cleared by a later run, and nothing else is."""

import os
import signal
import stat
import subprocess
import sys

import dask
import numpy as np
import pytest

import reduce_svm as rs
from reduce_svm.archive import replacing
from reduce_svm.scratch import Scratch, clear_leftovers, scratch_name
from tests.dataset.test_resources import copies, soon, staged
from tests.samples import blobs

_JOB = """
import sys
from pathlib import Path
import reduce_svm as rs
from reduce_svm.archive import replacing

folder = Path(sys.argv[1])
if sys.argv[2:]:
    from distributed import Client
    client = Client(sys.argv[2])
parts = rs.read(folder / "rows.svm").split()
with replacing(folder / "out" / "model") as file:
    file.write(bytes(100_000))
    print("ready", flush=True)
    input()
"""


@pytest.fixture
def job(tmp_path):
    """Starts a script that holds a copy of its text, and is half-way through an output."""
    (tmp_path / "rows.svm").write_text("1 1:0.5\n-1 1:2\n" * 20)
    for name in ("out", "tmp"):
        (tmp_path / name).mkdir()
    started = []

    def start(*address):
        environment = {**os.environ, "TMPDIR": str(tmp_path / "tmp")}
        command = [sys.executable, "-c", _JOB, tmp_path, *address]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        started.append(subprocess.Popen(command, env=environment, **pipes))
        assert started[-1].stdout.readline() == b"ready\n"
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()


def left(folder):
    return {path for name in ("out", "tmp") for path in (folder / name).glob("*reduce-svm-*/*")}


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_a_later_run_clears_a_killed_job_and_spares_a_living_one(tmp_path, job, number):
    def run():
        with dask.config.set(temporary_directory=str(tmp_path / "tmp")):
            rs.save(rs.TwoStageSVC().fit(rs.read(tmp_path / "rows.svm")), tmp_path / "out" / "m")

    process, held = job(), left(tmp_path)
    assert {path.name for path in held} >= {"0-0.block", "partial"}
    run()
    assert left(tmp_path) == held
    process.send_signal(number)
    assert process.wait() == -number and left(tmp_path) == held
    run()
    assert [path.name for path in tmp_path.glob("*/*")] == ["m"]


def test_workers_drop_the_copy_of_a_killed_client(client, job):
    process = job(client.scheduler.address)
    assert all(client.run(copies).values())
    process.kill()
    assert soon(lambda: not any(client.run(copies).values()))
    assert not any("scratch" in name for name in client.cluster.scheduler.worker_plugins)


def abandoned(parent, name=None):
    scratch = Scratch(parent / (name or scratch_name()))
    scratch._locked.close()
    return scratch.path


def test_a_fit_that_makes_no_copy_clears_too(tmp_path):
    (saved := tmp_path / "saved").mkdir()
    folders = [abandoned(tmp_path), abandoned(saved, f".{scratch_name()}")]
    with dask.config.set(temporary_directory=str(tmp_path)):
        rs.TwoStageSVC(checkpoint=saved).fit(*blobs(50))
    assert not any(folder.exists() for folder in folders)


def test_only_our_own_folders_are_cleared(tmp_path):
    similar = abandoned(tmp_path, "reduce-svm-main")
    (link := tmp_path / scratch_name()).symlink_to(similar)
    (starting := tmp_path / scratch_name()).mkdir()
    clear_leftovers(tmp_path)
    assert list(link.iterdir()) and starting.exists()


def test_another_users_folder_is_neither_cleared_nor_used(tmp_path, monkeypatch):
    folder, other = abandoned(tmp_path), os.geteuid() + 1
    monkeypatch.setattr(os, "geteuid", lambda: other)
    with pytest.raises(FileExistsError):
        Scratch(folder)
    assert list(folder.iterdir())


def test_another_machines_folder_is_given_a_day(tmp_path, monkeypatch):
    dead, alive = abandoned(tmp_path), tmp_path / scratch_name()
    monkeypatch.setattr("reduce_svm.scratch._HOST", "elsewhere")
    hold = Scratch(alive)
    assert dead.exists()
    for folder in (dead, alive):
        os.utime(folder, (0, 0))
    clear_leftovers(tmp_path)
    assert list(tmp_path.iterdir()) == [hold.path]


def test_a_shared_folder_goes_with_its_last_holder(tmp_path):
    first = Scratch(tmp_path / scratch_name())
    second = Scratch(first.path)
    first.leave()
    assert first.path.exists()
    second.leave()
    assert not first.path.exists()


@pytest.fixture
def open_umask():
    earlier = os.umask(0)
    yield
    os.umask(earlier)


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.mark.parametrize("finish", ["exact", "budget"])
def test_only_their_owner_can_read_checkpoints(tmp_path, open_umask, finish):
    tmp_path.chmod(0o755)
    model = staged(finish=finish, max_support=20, checkpoint=tmp_path / "a" / "b").fit(*blobs())
    (file,) = (tmp_path / "a" / "b").iterdir()
    assert list(map(mode, [file, *file.parents[:3]])) == [0o600, 0o700, 0o700, 0o755]
    rs.save(model, tmp_path / "model")
    assert mode(tmp_path / "model") == 0o666


def test_a_private_file_is_so_from_its_first_byte_whatever_it_replaces(tmp_path, open_umask):
    np.save(path := tmp_path / "earlier.npy", 0)
    with replacing(path, private=True) as file:
        assert stat.S_IMODE(os.fstat(file.fileno()).st_mode) == 0o600
    assert mode(path) == 0o600
