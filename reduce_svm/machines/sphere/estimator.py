"""The squared-loss SVM with a penalised bias, as the least ball around the mapped rows.

    minimise  W = alpha'Q alpha  over  alpha >= 0, sum(alpha) = 1,
    where  Q_ij = y_i y_j (k(x_i, x_j) + 1) + delta_ij / (C w_i).

The model is f(x) = sum_i alpha_i y_i (k(x_i, x) + 1) / W. The three methods are after Tsang, Kwok
and Cheung (2005), Tsang, Kocsor and Kwok (2007), and Strack and Kecman.
"""

from typing import Any

from reduce_svm.checks import (
    check_choice,
    check_share,
    check_whole,
    refuse,
    seed_of,
    with_parameters,
)
from reduce_svm.estimators.parameters import kernel_of
from reduce_svm.kernels.kernel import Kernel
from reduce_svm.machines.machine import Machine
from reduce_svm.machines.sphere.search import Method
from reduce_svm.machines.sphere.training import SphereTrainer

_RULES = ("norm", "adjusted", "radius")


@with_parameters
class SphereSVC(Machine):
    """The enclosing sphere, core vector and ball vector machines, one against one.

    They search random rows for one that lies outside a ball, and move the ball towards it. The
    loss is the squared hinge, so the model is not `SVC`'s. All rows are held in memory.

    Parameters
    ----------
    C, kernel, gamma, degree, coef0, class_weight, decision_function_shape, break_ties
        As in `SVC`, but the loss is C / 2 times the squared slack. The kernel must be definite.
    method : {"sphere", "core", "ball"}, default="sphere"
        "sphere" shifts weight from the deepest support vector to the farthest row. "core" solves
        for the ball of a growing core set. "ball" pulls a ball of fixed radius towards each row.
    stopping : {"norm", "adjusted", "radius"}, optional
        When a row is a violator. The default, "norm", is the minimal-norm rule: a margin below
        (1 - tol)^2. Only it bounds the objective. The others are the published tests on distance,
        and need the "rbf" kernel. "ball" has no rule but "radius", which is then the default.
    tol : float, optional
        The rule's epsilon, below 1. By default 1e-3; with "radius", LibCVM's values.
    n_probes : int, default=600
        The search gives up when this many random rows of each class hold no violator.
    full_check : bool, default=True
        Then go on until a scan of every row finds none.
    memory_limit, device, n_jobs, verbose
        As in `TwoStageSVC`. Data that does not fit is refused.
    random_state : int or RandomState, optional
        Seeds the search. The default is a fixed seed.

    Attributes
    ----------
    classes_, class_weight_, support_vectors_, n_support_, dual_coef_, intercept_, coef_, gamma_
        As in `TwoStageSVC`. The coefficients have no upper bound.
    support_ : int array of shape (n_support,)
        Source row numbers. The first copy of a repeated row stands for all.
    report_ : Report
        `exact` means that every row was checked against the minimal-norm rule, and `kkt_gap` is
        the least `tol` at which that rule holds.
    """

    C: float = 1.0
    method: str = "sphere"
    stopping: str | None = None
    tol: float | None = None
    n_probes: int = 600
    full_check: bool = True
    random_state: Any = None

    def _trainer(self) -> SphereTrainer:
        name = check_choice("method", self.method, ("sphere", "core", "ball"))
        rules = ("radius",) if name == "ball" else _RULES
        rule = rules[0] if self.stopping is None else check_choice("stopping", self.stopping, rules)
        kernel = kernel_of(self)
        if not Kernel(kernel.kernel, coef0=kernel.coef0).definite:
            raise refuse("kernel", self.kernel, "'rbf', 'linear', or 'poly' with coef0 >= 0")
        if rule != "norm" and kernel.kernel != "rbf":
            raise refuse("kernel", self.kernel, f"'rbf' for the stopping rule {rule!r}")
        n_probes = check_whole("n_probes", self.n_probes, 1)
        full_check = bool(check_choice("full_check", self.full_check, (False, True)))
        method = Method(name, rule, self._tol(name, rule), n_probes, full_check)
        return SphereTrainer(method, seed_of(self.random_state))

    def _tol(self, name: str, rule: str) -> float:
        if self.tol is not None:
            return check_share("tol", self.tol, may_be_all=False)
        if rule != "radius":
            return 1e-3
        return 1e-6 if name == "core" else (1e-6 + 1 / (15_000 * self.C)) / (2 + 1 / self.C)
