"""The nu-support vector classifier (Schoelkopf, Smola, Williamson and Bartlett, 2000)."""

import math
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from reduce_svm.checks import check_real, check_share, with_parameters
from reduce_svm.dataset.block import Block
from reduce_svm.dataset.dataset import Dataset
from reduce_svm.kernels.kernel import Kernel
from reduce_svm.machines.hulls import nearest_points
from reduce_svm.machines.machine import Machine, Trainer
from reduce_svm.pipeline.job import Job
from reduce_svm.pipeline.proof import Claim, verdict
from reduce_svm.pipeline.run import Outcome
from reduce_svm.runtime.threads import allowed_threads, thread_map
from reduce_svm.sampling.classes import Classes
from reduce_svm.sampling.survey import SamplePlan
from reduce_svm.solver.pool import Pool, Problem

_MEASURED_ROWS = 64  # of each class, to tell a row's size
_MEET = (
    "two classes' reduced hulls meet, or nearly, so that no margin parts them. Raise nu, or "
    "standardise the features."
)


@with_parameters
class NuSVC(Machine):
    """The nearest points of the classes' reduced convex hulls; a drop-in for scikit-learn's.

    It holds all rows in memory, and refuses more than `memory_limit` allows.

    Parameters
    ----------
    nu : float, default=0.5
        In each pair of classes, at least this share of the rows are support vectors, and at most
        this share lie inside the margin. At most twice the smaller class's share.
    tol : float, default=1e-3
        The KKT gap, as a share of the margin: what `tol` is to `SVC`.
    class_weight : dict or "balanced", optional
        Multiplies the rows' weights.
    kernel, gamma, degree, coef0, decision_function_shape, break_ties
    memory_limit, device, n_jobs, verbose
        As in `TwoStageSVC`, whose fitted attributes it also has.
    """

    nu: float = 0.5
    tol: float = 1e-3

    def _trainer(self) -> Trainer:
        return _Hulls(check_share("nu", self.nu), check_real("tol", self.tol))


@dataclass(frozen=True)
class _Hulls:
    nu: float
    tol: float

    def sample_plan(self, job: Job, data: Dataset) -> SamplePlan:
        return SamplePlan(0, 0.0, _MEASURED_ROWS, job.memory.sample_bytes)

    def train(self, job: Job, classes: Classes, problem: Problem) -> Outcome:
        row_bytes = classes.sample.nbytes / len(classes.sample)
        row_bytes = 2 * job.memory.pool_row_bytes(row_bytes, problem.n_classes)
        rows = job.gather(classes.data, row_bytes, "NuSVC", "use TwoStageSVC")
        _require_feasible(self.nu, classes, rows)
        with job.stage("hulls", len(rows)) as counts:
            cache = job.memory.spare_bytes(len(rows) * row_bytes)
            arguments = (problem.kernel, rows, self.nu, self.tol, cache)
            outcome = job.engine.call("hulls", _solve_pairs, *arguments)
            counts.n_support = len(outcome.model.support)
        return outcome


def _require_feasible(nu: float, classes: Classes, rows: Block) -> None:
    weights = np.bincount(rows.y, rows.weight)
    if nu > (most := 2 * weights.min() / (weights.min() + weights.max())) * (1 + 1e-12):
        pair = classes.labels[[weights.argmin(), weights.argmax()]].tolist()
        raise ValueError(
            f"The specified nu is infeasible: the classes {pair} allow at most {most:.4g}. Lower "
            'it, or use class_weight="balanced".'
        )


def _solve_pairs(kernel: Kernel, rows: Block, nu: float, tol: float, cache: float) -> Outcome:
    k = int(rows.y.max()) + 1
    pool, C = Pool.of(rows, k), np.empty(math.comb(k, 2))
    members = np.split(np.arange(len(pool)), np.cumsum(np.bincount(rows.y))[:-1])
    cache /= min(math.comb(k, 2), allowed_threads())

    def solve(numbered: tuple[int, tuple[int, int]]) -> bool:
        number, (a, b) = numbered
        both = pool.block.take(np.concatenate([members[a], members[b]]))
        found = nearest_points(kernel, replace(both, y=1 * (both.y == b)), nu, tol, cache)
        alpha = np.zeros(len(both))
        alpha[np.isin(both.rows, found.pool.block.rows)] = found.pool.alpha[:, 0]
        alphas = np.split(alpha, [len(members[a])])
        pool.alpha[members[a], b - 1], pool.alpha[members[b], a] = alphas
        pool.pairs[number], C[number] = found.pool.pairs[0], found.problem.C
        return found.meet

    meet = any(thread_map(solve, enumerate(combinations(range(k), 2))))
    problem = Problem(kernel, 1.0, tol, k, nu=nu)
    model = pool.model(problem)
    if meet:
        return Outcome(model, "exact", note=_MEET, trouble=True)
    return verdict(model, float(Claim(problem, model, C).gaps_over(rows).max()), tol)
