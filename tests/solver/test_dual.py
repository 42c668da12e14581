"""The solver on its own: minimise c'Kc / 2 - t'c within bounds, with sum(c) = 0."""

import time

import numpy as np
import pytest
from sklearn.svm import SVC

from reduce_svm.kernels.kernel import Kernel
from reduce_svm.solver.dual import solve
from reduce_svm.solver.gram import Gram
from reduce_svm.solver.limits import Limits
from tests.oracles import gap_of, kernel_matrix
from tests.samples import blobs

TOL = 1e-3


class Dual:
    """A classifier's problem, with its whole kernel matrix."""

    def __init__(self, n, C=3.0, gamma=0.4):
        self.X, y = blobs(n)
        self.gamma, self.target = gamma, 2.0 * y - 1
        self.lower, self.upper = np.minimum(C * self.target, 0), np.maximum(C * self.target, 0)
        self.K = kernel_matrix(self.X, self.X, "rbf", gamma)

    def solve(self, tol=TOL, **start):
        gram = Gram.of(Kernel("rbf", self.gamma), self.X)
        return solve(gram, self.target, self.lower, self.upper, tol, **start)

    def objective(self, coef):
        return coef @ self.K @ coef / 2 - self.target @ coef

    def assert_feasible(self, coef):
        assert (self.lower <= coef).all() and (coef <= self.upper).all()
        assert abs(coef.sum()) <= 1e-10 * np.abs(coef).sum()

    def assert_solved(self, solution, tol=TOL):
        residual = self.target - self.K @ solution.coef
        gap = gap_of(residual, solution.coef, self.lower, self.upper)
        self.assert_feasible(solution.coef)
        assert solution.status == "converged"
        assert gap <= tol * 1.01
        assert solution.top - solution.bottom == pytest.approx(gap, abs=tol / 100)


@pytest.mark.parametrize("n", [2, 3, 65, 700, 3001])
def test_equals_libsvm(n):
    dual = Dual(n)
    solution = dual.solve()
    dual.assert_solved(solution)
    svc, coef = SVC(C=3, gamma=0.4, tol=1e-6).fit(dual.X, dual.target), np.zeros(n)
    coef[svc.support_] = svc.dual_coef_[0]
    assert dual.objective(solution.coef) == pytest.approx(dual.objective(coef), rel=1e-5)
    assert solution.bias == pytest.approx(svc.intercept_[0], abs=5e-3)


@pytest.mark.parametrize(("C", "gamma", "tol"), [(3, 0.4, 1e-9), (1e5, 1e-3, TOL)])
def test_moves_to_float64_by_itself(C, gamma, tol):
    dual = Dual(300, C, gamma)
    dual.assert_solved(dual.solve(tol), tol)


def test_any_linear_term_and_bounds():
    dual, rng = Dual(500), np.random.default_rng(0)
    dual.target = np.sin(dual.X[:, 0]) + 0.1 * rng.normal(size=500)
    dual.lower, dual.upper = -rng.random(500), rng.random(500)
    dual.lower[:20] = dual.upper[:20] = 0
    dual.assert_solved(dual.solve())


@pytest.mark.parametrize("with_residuals", [False, True])
def test_a_start_at_the_optimum_takes_no_step(with_residuals):
    dual = Dual(700)
    first = dual.solve()
    again = dual.solve(start=first.coef, residual=first.residual if with_residuals else None)
    dual.assert_solved(again)
    assert again.steps == 0


def test_a_rough_solution_shortens_the_solve():
    dual = Dual(2000)
    rough = dual.solve(0.01)
    warm = dual.solve(start=rough.coef, residual=np.where(rough.coef, rough.residual, np.nan))
    dual.assert_solved(warm)
    assert warm.steps < dual.solve().steps


@pytest.mark.parametrize("kind", ["noise", "one sign", "too large"])
def test_an_infeasible_start_is_repaired_and_left_unchanged(kind):
    dual = Dual(300)
    noise = 5 * np.random.default_rng(0).normal(size=300)
    start = {"noise": noise, "one sign": np.abs(noise), "too large": 100 * dual.target}[kind]
    given = start.copy()
    dual.assert_solved(dual.solve(start=given, residual=dual.target - dual.K @ start))
    np.testing.assert_array_equal(given, start)


def test_a_paused_solve_resumes():
    dual = Dual(2500, C=30)
    paused = dual.solve(limits=Limits(deadline=time.monotonic()))
    assert paused.status == "paused" and dual.objective(paused.coef) < 0
    dual.assert_feasible(paused.coef)
    dual.assert_solved(dual.solve(start=paused.coef, residual=paused.residual))
