"""Working sets of neighbours, against the whole kernel matrix."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from reduce_svm.kernels.kernel import Kernel
from reduce_svm.solver import strategies, working_sets
from reduce_svm.solver.gram import Gram
from reduce_svm.solver.steps import HostSteps, Variables
from reduce_svm.solver.working_sets import FEWEST_SCATTERED, with_neighbours
from tests.solver.test_dual import Dual

SIZE = 256


def chosen(gamma):
    """The scattered rows, their neighbours, the next count, and kernel values to the worst row.

    Every fifth row is held at its bound, and the others are free.
    """
    dual, steps = Dual(800, gamma=gamma), HostSteps()
    residual = np.random.default_rng(0).uniform(-1, 1, 800)
    coef, residual[::5], residual[401] = dual.target.copy(), 2, 3
    coef[::5] = dual.upper[::5]
    variables = Variables(coef, residual, dual.lower, dual.upper)
    survey = steps.survey(variables, np.arange(0), FEWEST_SCATTERED)
    gram = Gram.of(Kernel("rbf", gamma), dual.X)
    working, count = with_neighbours(gram, steps, variables, survey, SIZE)
    assert len(np.unique(working)) == len(working) <= SIZE
    assert_array_equal(working[: len(survey.working)], survey.working)
    return survey.working, working[len(survey.working) :], count, dual.K[401]


def test_fills_the_set_with_the_contenders_nearest_the_worst_violator():
    scattered, near, count, closeness = chosen(0.4)
    contenders = np.setdiff1d(np.flatnonzero(np.arange(800) % 5), scattered)
    nearest = contenders[np.argsort(-closeness[contenders])[: SIZE - len(scattered)]]
    assert_array_equal(np.sort(near), np.sort(nearest))
    assert count == FEWEST_SCATTERED


def test_asks_for_more_scattered_rows_where_none_are_tied():
    _, near, count, _ = chosen(1e5)
    assert len(near) == 0 and count == SIZE // 2


@pytest.mark.parametrize("gamma", [10, 1e5])
def test_a_descent_on_neighbours_reaches_the_optimum(gamma, monkeypatch):
    calls = []
    monkeypatch.setattr(HostSteps, "largest_set", 128)
    monkeypatch.setattr(strategies, "LARGEST_SET", 128)
    monkeypatch.setattr(
        working_sets, "with_neighbours", lambda *given: calls.append(1) or with_neighbours(*given)
    )
    dual = Dual(700, gamma=gamma)
    dual.assert_solved(dual.solve())
    assert calls
