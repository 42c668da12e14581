"""The solver's steps on the GPU, against the CPU's."""

import numpy as np
import pytest

from reduce_svm.kernels.cuda.primitives import fetch, put
from reduce_svm.kernels.kernel import Kernel
from reduce_svm.runtime.threads import allow_device
from reduce_svm.solver.active_set import newton_moves
from reduce_svm.solver.cuda.steps import GpuSteps
from reduce_svm.solver.gram import Gram
from reduce_svm.solver.steps import HostSteps, Variables
from tests.oracles import gap_of, kernel_matrix
from tests.samples import blobs
from tests.solver.test_dual import Dual

pytestmark = pytest.mark.usefixtures("gpu")


@pytest.mark.parametrize("n", [1, 33, 1025, 40_001])
@pytest.mark.parametrize(("n_previous", "size"), [(0, 1024), (77, 256), (1024, 1024)])
def test_the_survey_is_the_cpus(n, n_previous, size):
    rng = np.random.default_rng(n)
    host = Variables(rng.choice([0, 0.5, 1], n), rng.normal(size=n), np.zeros(n), np.ones(n))
    previous, variables = rng.permutation(n)[:n_previous], Variables(*map(put, host))
    expected = HostSteps().survey(host, previous, size)
    found = GpuSteps().survey(variables, put(previous), size)
    np.testing.assert_allclose(found[:5], expected[:5], rtol=1e-10)
    np.testing.assert_array_equal(np.sort(fetch(found.working)), np.sort(expected.working))
    marked = fetch(GpuSteps().contenders(variables, -0.3, 0.2))
    np.testing.assert_array_equal(marked, HostSteps().contenders(host, -0.3, 0.2))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("step", "q"), [*(("smo", q) for q in (2, 31, 129, 1023, 3000)), ("isda", 2), ("isda", 133)]
)
def test_the_inner_step_reaches_its_goal(step, q, dtype):
    dual, steps = Dual(q, C=0.3), GpuSteps(step)
    rows = np.random.default_rng(0).permutation(q)
    variables = Variables(*map(put, (np.zeros(q), dual.target, dual.lower, dual.upper)))
    square = put(dual.K[np.ix_(rows, rows)].astype(dtype))
    changed, changes = map(fetch, steps.optimise(square, put(rows), variables, 0.01, 1e-4, 10**5))
    coef = fetch(variables.coef)
    dual.assert_feasible(coef)
    assert gap_of(dual.target - dual.K @ coef, coef, dual.lower, dual.upper) <= 0.0101
    np.testing.assert_array_equal(np.bincount(changed, changes, q), coef)
    steps.survey(variables)
    assert steps.taken and not steps.stuck


@pytest.mark.parametrize("step", ["smo", "isda"])
@pytest.mark.parametrize("size", [1e-20, 1e-100])
def test_tiny_kernel_values_take_no_more_steps(step, size):
    dual, steps = Dual(60, C=0.3), GpuSteps(step)
    arrays = (np.zeros(60), dual.target, dual.lower / size, dual.upper / size)
    variables = Variables(*map(put, arrays))
    steps.optimise(put(size * dual.K), put(np.arange(60)), variables, 0.01, 1e-4, 1000)
    coef = fetch(variables.coef)
    assert gap_of(dual.target - size * dual.K @ coef, coef, *arrays[2:]) <= 0.0101


@pytest.mark.parametrize(("C", "gamma", "tol"), [(3, 0.4, 1e-9), (1e5, 1e-3, 1e-3)])
def test_moves_to_float64_by_itself(C, gamma, tol):
    dual = Dual(100, C, gamma)
    with allow_device("cuda"):
        dual.assert_solved(dual.solve(tol), tol)


def test_a_round_waits_for_the_gpu_once(emulated, monkeypatch):
    monkeypatch.setattr("reduce_svm.solver.descent.Descent._shrink", lambda *_: False)
    dual = Dual(3001, C=1)
    with allow_device("cuda"):
        dual.assert_solved(dual.solve())
    rounds = emulated.launched.count("optimise<float>")
    assert rounds > 5
    assert emulated.waits <= rounds + 16  # the start, and the recheck at the end


@pytest.mark.parametrize("nu", [False, True])
def test_newton_moves_are_the_hosts(nu, gpu):
    (X, y), found = blobs(40), []
    sign = 2.0 * y - 1
    start = sign * np.random.default_rng(0).uniform(0.1, 0.9, len(y))
    residual = sign - kernel_matrix(X, X, "rbf") @ start
    for device in ("cpu", "cuda"):
        with allow_device(device):
            gram = Gram.of(Kernel("rbf"), X).to_float64()
            arrays = (start.copy(), residual, np.minimum(sign, 0), np.maximum(sign, 0))
            variables = Variables(*map(gram.device.put, arrays))
            moves = newton_moves(gram, variables, gram.device.arange(len(y)), 0.0, nu)
            found.append([gram.device.fetch(a) for a in (variables.coef, gram.product(*moves))])
    assert (found[0][0] != start).all()
    np.testing.assert_allclose(*found, atol=1e-8)
