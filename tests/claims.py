"""Random problems at every scale, and a judge of `report_.exact` in extended precision.

The judge shares no code with the package, and reads a model through scikit-learn's attributes.
"""

import tempfile
import warnings
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import scipy.sparse as sp
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

import reduce_svm as rs
from tests.oracles import precise_kernel_matrix

LONG = np.longdouble
TASKS = ("two classes", "many classes", "regression", "one class", "nu")
ROUTES = ("whole", "staged", "resumed", "warm")
KERNELS = ("rbf", "rbf", "linear", "poly")


@dataclass
class Case:
    task: str
    route: str
    scale: float
    model: object
    X: np.ndarray
    y: np.ndarray
    weight: np.ndarray
    sparse: bool

    @property
    def C(self):
        return getattr(self.model, "C", 1.0)


def draw(seed, most_rows):
    """Features of a scale from 1e-3 to 1e6, and C from 1e-3 to 1e8."""
    rng = np.random.default_rng(seed)
    task = rng.choice(TASKS, p=[0.45, 0.15, 0.15, 0.15, 0.1])
    route = "whole" if task == "nu" else rng.choice(ROUTES[: 4 if "classes" in task else 3])
    n, d = int(most_rows / 25 ** rng.random()), rng.choice([2, 3, 5, 12, 70])
    sparse = d == 70 and rng.random() < 0.5
    Z = rng.uniform(0, 1, (n, d)) if rng.random() < 0.5 else rng.normal(size=(n, d))
    Z *= rng.random((n, d)) < (0.1 if sparse else 1)
    score = Z @ rng.normal(size=d) + rng.choice([0, 1]) * np.sin(3 * Z[:, 0])
    score = score / score.std() + 10 ** rng.uniform(-4, -0.3) * rng.normal(size=n)
    cuts = [0.3, 0.6] if task == "many classes" else [rng.uniform(0.3, 0.7)]
    y = np.digitize(score, np.quantile(score, cuts))
    weight = 10 ** rng.uniform(-1, 1, n) if rng.random() < 0.4 else np.ones(n)

    scale, C = 10 ** rng.uniform(-3, 6), 10 ** rng.uniform(-3, 8)
    shared = {"kernel": str(rng.choice(KERNELS)), "degree": int(rng.integers(2, 4))}
    shared["coef0"] = float(rng.integers(2))
    if route != "whole" and (route == "staged" or rng.random() < 0.5):
        shared["selector"] = rs.RandomSelection(max(10, n // 10))
    if task == "regression":
        spread = 10 ** rng.uniform(-3, 2)
        y, model = spread * score, rs.TwoStageSVR(C=C, epsilon=0.1 * spread, **shared)
    elif task == "one class":
        model = rs.TwoStageOneClassSVM(nu=10 ** rng.uniform(-6, -0.2), **shared)
    elif task == "nu":
        most = 2 * np.bincount(y, weight).min() / weight.sum()
        model = rs.machines.NuSVC(nu=rng.uniform(0.7, 0.95) * most, **shared)
    else:
        model = rs.TwoStageSVC(C=C, **shared)
    X = (scale * Z).astype(rng.choice([np.float32, np.float64]))
    return Case(str(task), str(route), scale, model, X, y, weight, sparse)


def fit(case):
    """By the case's route. Returns the model, and whether its last fit warned."""
    model = clone(case.model)
    rows = (sp.csr_array(case.X) if case.sparse else case.X, case.y, case.weight)
    with warnings.catch_warnings(record=True) as caught, tempfile.TemporaryDirectory() as folder:
        warnings.simplefilter("always")
        last = None
        if case.route == "resumed":
            clone(model.set_params(checkpoint=folder)).fit(*rows)
        elif case.route == "warm":
            last = clone(model).set_params(C=case.C / 8).fit_from(None, *rows)
        caught.clear()
        model.fit_from(last, *rows) if last else model.fit(*rows)
    return model, any(issubclass(w.category, ConvergenceWarning) for w in caught)


def _sums(model, X, coef):
    X, used = X.astype(LONG), np.flatnonzero(coef)
    Z, coef = X[used], coef[used].astype(LONG)
    if model.kernel == "linear":
        return X @ np.ascontiguousarray(Z.T * coef).sum(axis=1)
    kernel = (model.kernel, model.gamma_, model.degree, model.coef0)
    return precise_kernel_matrix(X, Z, *kernel) @ coef


def _gap(residual, coef, lower, upper, bias, total=0.0):
    """LIBSVM's measure, widened by an intercept that the rows do not allow."""
    near = 1 - 1e-9
    feasible = (lower <= near * coef).all() and (near * coef <= upper).all()
    if not feasible or abs(coef.sum() - total) > 1e-9 * np.abs(coef).sum():
        return np.inf
    top = residual[coef < near * upper].max(initial=bias)
    return float(top - residual[coef > near * lower].min(initial=bias))


def true_gap(model, X, y, weight):
    """The KKT gap over all rows, in the worst pair; infinite for infeasible multipliers."""
    dual = model.dual_coef_.toarray() if sp.issparse(model.dual_coef_) else model.dual_coef_
    coef = np.zeros((len(dual), len(X)))
    coef[:, model.support_] = dual
    if isinstance(model, rs.TwoStageOneClassSVM):
        total, sums = model.nu * weight.sum(), _sums(model, X, coef[0])
        return _gap(-sums, coef[0], 0 * weight, weight, model.intercept_[0], total)
    if isinstance(model, rs.TwoStageSVR):
        errors, bound = y - _sums(model, X, coef[0]), model.C * weight
        residual = np.r_[errors - model.epsilon, errors + model.epsilon]
        both = np.r_[coef[0].clip(min=0), coef[0].clip(max=0)]
        bounds = np.r_[0 * bound, -bound], np.r_[bound, 0 * bound]
        return _gap(residual, both, *bounds, model.intercept_[0])
    gaps, flip = [], -1 if len(dual) == 1 else 1
    for (a, b), bias in zip(combinations(range(len(dual) + 1), 2), model.intercept_, strict=True):
        sign = 1 * (y == model.classes_[a]) - (y == model.classes_[b])
        rows = np.flatnonzero(sign)
        own, sign = flip * np.where(sign > 0, coef[b - 1], coef[a])[rows], sign[rows]
        nu = getattr(model, "nu", None)
        bound = (
            sign * weight[rows] * (np.abs(own).sum() / nu / weight[rows].sum() if nu else model.C)
        )
        residual = sign - _sums(model, X[rows], own)
        gaps.append(_gap(residual, own, bound.clip(max=0), bound.clip(min=0), flip * bias))
    return max(gaps)
