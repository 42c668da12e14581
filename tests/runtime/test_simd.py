import numba
import numpy as np
import pytest

from reduce_svm.runtime.simd import aligned_empty, exp2, lanes, lanes_of, load, sqrt, store


@numba.njit
def _apply_exp2(values):
    for start in range(0, len(values), lanes(values)):
        store(values, start, exp2(load(values, start)))


def powers_of_two(x):
    values = np.resize(x, -(-len(x) // lanes_of(x.dtype)) * lanes_of(x.dtype))
    _apply_exp2(values)
    return values[: len(x)]


@pytest.mark.parametrize(("dtype", "ulps"), [(np.float32, 3), (np.float64, 3)])
def test_exp2_is_accurate(dtype, ulps):
    x = np.linspace(-60, 100, 100_003).astype(dtype)
    exact = np.exp2(x.astype(np.float64))
    np.testing.assert_allclose(powers_of_two(x), exact, rtol=ulps * np.finfo(dtype).eps)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_exp2_is_exact_on_whole_numbers(dtype):
    x = np.arange(-60, 61).astype(dtype)
    np.testing.assert_array_equal(powers_of_two(x), np.exp2(x))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_exp2_vanishes_without_denormals(dtype):
    values = powers_of_two(np.array([-200, -2000, -1e30, -np.inf], dtype))
    assert (values < np.finfo(dtype).eps ** 2).all()
    assert ((values == 0) | (values >= np.finfo(dtype).tiny)).all()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_sqrt_is_correctly_rounded(dtype):
    x = np.arange(lanes_of(dtype), dtype=dtype)
    roots = np.empty_like(x)
    numba.njit(lambda x, roots: store(roots, 0, sqrt(load(x, 0))))(x, roots)
    np.testing.assert_array_equal(roots, np.sqrt(x))


@pytest.mark.parametrize("size", [1, 3, 1000])
def test_arrays_start_on_a_cache_line(size):
    array = aligned_empty(size, np.float32)
    assert (array.shape, array.dtype, array.ctypes.data % 64) == ((size,), np.float32, 0)
