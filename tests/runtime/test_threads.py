import threading
import time
import weakref
from functools import partial

import pytest
from joblib import cpu_count

from reduce_svm.runtime.threads import (
    Stopped,
    allow,
    allowed_threads,
    check_stop,
    pool,
    resolve_jobs,
    share,
    thread_map,
)


def test_n_jobs_follows_scikit_learn_within_the_cores():
    cores = cpu_count()
    found = [resolve_jobs(n_jobs) for n_jobs in (None, -1, -2, -10_000, 1, 10_000)]
    assert found == [cores, cores, max(1, cores - 1), 1, 1, cores]


def test_allowances_nest():
    with allow(3):
        with allow(1):
            assert allowed_threads() == 1
        assert allowed_threads() == 3


def test_ctrl_c_that_numba_wrapped_is_unwrapped():
    inner = SystemError()
    with pytest.raises(SystemError), allow(1):
        raise SystemError from inner
    inner.__cause__ = KeyboardInterrupt()
    with pytest.raises(KeyboardInterrupt), allow(1):
        raise SystemError from inner


def test_items_run_at_once_and_return_in_order():
    meeting = threading.Barrier(3, timeout=10)

    def meet(item):
        meeting.wait()
        return -item

    with allow(3):
        assert thread_map(meet, range(9)) == [-item for item in range(9)]
        assert thread_map(meet, []) == []


def test_nested_maps_do_not_deadlock():
    with allow(2):
        totals = thread_map(lambda n: sum(thread_map(abs, range(n))), range(20))
    assert totals == [n * (n - 1) // 2 for n in range(20)]


def test_a_failure_stops_the_other_threads_and_is_the_one_raised():
    started, stopped = threading.Event(), threading.Event()

    def work(item):
        if item == 1:
            started.wait(10)
            raise KeyError(item)
        started.set()
        with pytest.raises(Stopped):
            for _ in range(1000):
                time.sleep(0.01)
                check_stop()
        stopped.set()

    with allow(2), pytest.raises(KeyError):
        thread_map(work, range(2))
    assert stopped.is_set()


def test_the_callers_stop_signal_reaches_the_items():
    done = []
    with allow(2, lambda: len(done) >= 5), pytest.raises(Stopped):
        thread_map(done.append, range(1000))
    assert len(done) < 10


def test_a_busy_pool_does_not_keep_finished_work_alive():
    release, work = threading.Event(), partial(abs, 1)
    alive = weakref.ref(work)
    for _ in range(2):
        pool(2).submit(release.wait, 30)
    try:
        with allow(2):
            share(work, 2)
        del work
        assert alive() is None
    finally:
        release.set()
