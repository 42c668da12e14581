"""The growing working set on its own, against the whole kernel matrix."""

import math
import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

from reduce_svm.kernels.kernel import Kernel
from reduce_svm.runtime.threads import Stopped, allow
from reduce_svm.solver import growth
from reduce_svm.solver.dual import solve
from reduce_svm.solver.gram import Gram
from reduce_svm.solver.limits import Limits
from reduce_svm.solver.steps import Variables
from tests.oracles import gap_of
from tests.solver.test_dual import TOL, Dual


def grown(dual, most_rows, X=None, deadline=math.inf):
    """The steps, the variables and the true gap, once the residuals have been checked."""
    gram = Gram.of(Kernel("rbf", dual.gamma), dual.X if X is None else X)
    variables = Variables(np.zeros(len(gram)), dual.target.copy(), dual.lower, dual.upper)
    steps = growth.grow(gram, variables, TOL, 0.0, most_rows, Limits(deadline))
    residual = dual.target - dual.K @ variables.coef
    dual.assert_feasible(variables.coef)
    assert_allclose(variables.residual, residual, atol=1e-4)
    return steps, variables, gap_of(residual, variables.coef, dual.lower, dual.upper)


@pytest.mark.parametrize("n", [2, 17, 257, 1000])
@pytest.mark.parametrize("shared_tile", [0, math.inf], ids=["caller's tiles", "own tiles"])
def test_solves_a_problem_whose_set_has_room(n, shared_tile, monkeypatch):
    monkeypatch.setattr(growth, "_SHARED_TILE", float(shared_tile))
    assert grown(Dual(n), n)[2] <= 1.1 * TOL


def test_takes_sparse_rows():
    dual = Dual(500)
    assert grown(dual, 500, sp.hstack([dual.X, sp.csr_array((500, 200))], "csr"))[2] <= 1.1 * TOL


@pytest.mark.parametrize("most_rows", [1, 47, 48, 49, 100])
def test_a_full_set_ends_it(most_rows):
    _, variables, gap = grown(Dual(1000), most_rows)
    assert np.count_nonzero(variables.coef) <= most_rows and gap > TOL


def test_the_deadline_ends_it_after_a_first_round(monkeypatch):
    monkeypatch.setattr(growth, "_SHARED_TILE", 0.0)
    steps, variables, _ = grown(Dual(1000), 1000, deadline=0)
    assert steps and np.count_nonzero(variables.coef) <= 48


def test_returns_often_enough_to_be_stopped():
    dual = Dual(300, C=1e9, gamma=0.01)
    variables = Variables(np.zeros(300), dual.target.copy(), dual.lower, dual.upper)
    gram = Gram.of(Kernel("rbf", dual.gamma), dual.X)
    assert 0 < growth.grow(gram, variables, TOL, 0.0, 300, Limits()) < 50_000
    with allow(1, lambda: True), pytest.raises(Stopped):
        grown(Dual(300), 300)


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_residuals_that_are_not_finite_end_it(bad):
    dual = Dual(300)
    variables = Variables(dual.target.copy(), dual.target.copy(), dual.lower, dual.upper)
    variables.residual[::7] = bad
    assert growth.grow(Gram.of(Kernel("rbf"), dual.X), variables, TOL, 0.0, 300, Limits()) < 50_000


def test_without_a_cache_a_solve_holds_little():
    rng = np.random.default_rng(0)
    gram, sign = Gram.of(Kernel("rbf", 3), rng.normal(size=(3000, 8))), rng.choice([-1.0, 1], 3000)
    arguments = (gram, sign, np.minimum(9 * sign, 0), np.maximum(9 * sign, 0), TOL)
    solve(*arguments)  # which compiles
    tracemalloc.start()
    try:
        assert solve(*arguments).status == "converged"
        assert tracemalloc.get_traced_memory()[1] < 34 << 20
    finally:
        tracemalloc.stop()
