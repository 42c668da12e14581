from threadpoolctl import threadpool_info, threadpool_limits

from reduce_svm.runtime.blas import serial_blas


def threads():
    return {found["num_threads"] for found in threadpool_info() if found["user_api"] == "blas"}


def test_the_last_to_leave_restores_the_threads():
    first, second = serial_blas(), serial_blas()
    with threadpool_limits(2, "blas"):
        before = threads()
        first.__enter__()
        with second:
            first.__exit__(None, None, None)
            assert threads() <= {1}
        assert threads() == before
