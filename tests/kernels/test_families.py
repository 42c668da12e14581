"""What every kernel in `FAMILIES` must have, and what a new one gets by default."""

import numpy as np
import pytest
import scipy.sparse as sp

import reduce_svm as rs
from reduce_svm.kernels import plain, rounding
from reduce_svm.kernels.bounded import precisions
from reduce_svm.kernels.expansion import Expansion
from reduce_svm.kernels.kernel import FAMILIES, KERNEL_NAMES, Kernel
from reduce_svm.kernels.space import Space
from tests.kernels import test_primitives, test_rounding
from tests.oracles import assert_exact, assert_proved, kernel_matrix
from tests.samples import blobs


def test_every_kernel_is_set_against_an_oracle():
    assert {name for name, *_ in test_primitives.KERNELS} == set(FAMILIES) - {"closeness"}
    assert {kernel.name for kernel in test_rounding.KERNELS} == set(KERNEL_NAMES)


@pytest.mark.parametrize("name", [name for name in FAMILIES if Kernel(name).decays])
def test_values_beyond_the_reach_are_negligible(name):
    kernel = Kernel(name, 0.3)
    for bits in (1, 20, 60):
        distance = kernel.reach(bits) ** 0.5 / kernel.scale
        assert kernel_matrix(np.zeros((1, 1)), np.full((1, 1), distance), name, 0.3) < 1.1 / 2**bits


@pytest.mark.parametrize("name", [name for name in KERNEL_NAMES if Kernel(name).definite])
def test_a_fit_is_exact(name):
    X, y = blobs(300)
    assert_proved(rs.TwoStageSVC(kernel=name, gamma=0.01).fit(X, y), X, y)


def test_a_kernel_without_a_bound_is_proved_from_its_definition(monkeypatch):
    X, y = blobs(300)
    monkeypatch.delitem(rounding.BOUNDS, "rbf")
    assert np.float32 not in precisions(Kernel("rbf"))
    assert_exact(rs.TwoStageSVC().fit(X, y), X, y)
    monkeypatch.delitem(plain.DEFINITIONS, "rbf")
    with pytest.raises(NotImplementedError, match="rbf kernel has no definition"):
        rs.TwoStageSVC().fit(X, y)


def test_further_columns_get_no_other_kernels_factor():
    expansion = Expansion(Kernel("epanechnikov"), np.eye(2), sp.eye_array(2, format="csr"), False)
    with pytest.raises(ValueError, match="no more features"):
        expansion(np.eye(3))


def test_lost_digits_are_no_overflow():
    X = sp.csr_array(1e3 * np.eye(100))
    points = Space.suited_to(Kernel("rbf"), X).embed(X)
    assert points.loses_digits() and points.log10_ceiling() == 0
    assert not points.space.in_float64.embed(X).loses_digits()
