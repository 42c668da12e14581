"""What only a process of its own can show: start-up, signals, pipes and workers."""

import os
import re
import signal
import subprocess
import sys
import time
from urllib.request import urlopen

import numpy as np
import psutil
import pytest

import reduce_svm as rs

COMMAND = [sys.executable, "-m", "reduce_svm"]


@pytest.fixture
def noise(tmp_path):
    """Rows with random labels in the last column, on which an exact fit takes minutes."""
    rows = np.random.default_rng(0).normal(size=(100_000, 9))
    rows[:, -1] = rows[:, -1] > 0
    np.save(tmp_path / "noise.npy", rows)
    return rows


@pytest.fixture
def start(tmp_path):
    processes = []

    def start(line, launcher=()):
        process = subprocess.Popen(
            [*launcher, *COMMAND, *line.split()],
            cwd=tmp_path,
            env={**os.environ, "TMPDIR": str(tmp_path)},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        processes.append(process)
        return process

    yield start
    for process in processes:
        process.kill()
        process.communicate()


def test_help_and_version_load_no_library():
    for arguments, expected in [(["--version"], rs.__version__), (["train", "-h"], "--gamma")]:
        command = [sys.executable, "-X", "importtime", *COMMAND[1:], *arguments]
        done = subprocess.run(command, capture_output=True, text=True, check=True)
        imported = {line.split()[-1] for line in done.stderr.splitlines()}
        assert expected in done.stdout
        assert not imported & {"numpy", "rich", "dask", "numba"}


def test_a_closed_pipe_is_quiet(tmp_path, noise, start):
    rs.save(rs.TwoStageSVC().fit(noise[:50, :-1], noise[:50, -1]), tmp_path / "m")
    process = start("predict m noise.npy --drop -1")
    assert process.stdout.readline() == '"row","prediction"\n'
    process.stdout.close()
    assert (process.stderr.read(), process.wait()) == ("", 141)
    process.stdout = None


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGHUP])
def test_a_signal_removes_the_encoders_copy_of_text(tmp_path, noise, start, number):
    np.savetxt(tmp_path / "noise.csv", noise, "%.3f", ",")
    process = start("train noise.csv --target -1 -C 100 --finish exact -o m")
    assert process.stderr.readline().startswith("encode")
    assert list(tmp_path.glob("reduce-svm-*"))
    process.send_signal(number)
    assert process.wait() == 128 + number
    assert not list(tmp_path.glob("reduce-svm-*"))


def test_under_nohup_a_closed_terminal_ends_nothing(noise, start):
    process = start("train noise.npy --target -1 -C 100 --finish exact -o m", ["nohup"])
    assert any(line.startswith("survey") for line in process.stderr)
    process.send_signal(signal.SIGHUP)
    process.send_signal(signal.SIGTERM)
    assert process.wait() == 128 + signal.SIGTERM


def test_workers_listen_on_loopback_and_ctrl_c_leaves_nothing(tmp_path, noise, start):
    process = start("train noise.npy --target -1 -C 100 --finish exact -o m --workers 1")
    link = re.fullmatch(r"Dashboard: (http://127.0.0.1:\d+/fits)\n", process.stderr.readline())[1]
    with urlopen(link) as reply:
        assert b'<div id="fits">' in reply.read()
    assert process.stderr.readline().startswith("survey")
    family = [parent := psutil.Process(process.pid), *parent.children(recursive=True)]
    sockets = [socket for member in family for socket in member.net_connections()]
    assert {socket.laddr.ip for socket in sockets if socket.status == "LISTEN"} == {"127.0.0.1"}

    began = time.monotonic()
    os.killpg(process.pid, signal.SIGINT)  # as a terminal does
    assert process.wait() == 130
    assert time.monotonic() - began < 2  # a second, and as much again for a busy machine
    assert all(" rows" in line for line in process.stderr)
    assert [path.name for path in tmp_path.iterdir()] == ["noise.npy"]
    assert process.stdout.read() == ""  # the end comes only once every worker has let go of it
