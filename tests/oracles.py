"""The SVM's definitions in plain float64 NumPy, sharing no code with the package.

A model is read through `SVC`'s public attributes, so the same functions judge scikit-learn's.
"""

from itertools import combinations

import numpy as np
import scipy.sparse as sp
from scipy.spatial.distance import cdist
from sklearn.svm import SVC

_SVC_PARAMETERS = ("C", "kernel", "gamma", "degree", "coef0", "class_weight")
_AT_BOUND = 1 - 1e-9


def dense(X):
    return np.asarray(X.toarray() if sp.issparse(X) else X, np.float64)


def kernel_matrix(A, B, name, gamma=1.0, degree=3, coef0=0.0):
    A, B = dense(A), dense(B)
    if name == "rbf":
        return np.exp(-gamma * cdist(A, B, "sqeuclidean"))
    if name == "epanechnikov":
        return np.maximum(0, 1 - gamma * cdist(A, B, "sqeuclidean"))
    if name == "linear":
        return A @ B.T
    if name == "poly":
        return (gamma * A @ B.T + coef0) ** degree
    assert name == "sigmoid"
    return np.tanh(gamma * A @ B.T + coef0)


def precise_kernel_matrix(A, B, name, gamma, degree, coef0):
    """In extended precision."""
    A, B = (dense(rows).astype(np.longdouble) for rows in (A, B))
    if name == "rbf":
        return np.array([np.exp(-gamma * ((B - row) ** 2).sum(axis=1)) for row in A])
    if name == "linear":
        return A @ B.T
    argument = gamma * (A @ B.T) + coef0
    return argument**degree if name == "poly" else np.tanh(argument)


def gap_of(residual, coef, lower, upper):
    """LIBSVM's stopping measure, for signed multipliers whose negative gradient is `residual`."""
    can_rise, can_fall = coef < upper * _AT_BOUND, coef > lower * _AT_BOUND
    return residual[can_rise].max(initial=-np.inf) - residual[can_fall].min(initial=np.inf)


def _kernel_sum(model, X, centres, coef):
    gamma = model._gamma if isinstance(model, SVC) else model.gamma_
    X, kernel = dense(X), (model.kernel, gamma, model.degree, model.coef0)
    parts = np.array_split(X, 1 + len(X) * len(centres) // 1_000_000)
    return np.concatenate([kernel_matrix(part, centres, *kernel) @ coef for part in parts])


def _pairs(model):
    """(a, b, positions among the support vectors, y alpha, bias), with class a positive."""
    k = len(model.classes_)
    sign = -1 if k == 2 else 1
    coef, codes = sign * dense(model.dual_coef_), np.repeat(np.arange(k), model.n_support_)
    for (a, b), bias in zip(combinations(range(k), 2), sign * model.intercept_, strict=True):
        signed = np.select([codes == a, codes == b], [coef[b - 1], coef[a]])
        used = np.flatnonzero(signed)
        yield a, b, used, signed[used], bias


def decisions(model, X):
    """Shape (n, pairs). A positive value votes for the pair's first class."""
    support = dense(model.support_vectors_)
    return np.column_stack(
        [_kernel_sum(model, X, support[used], coef) + b for _, _, used, coef, b in _pairs(model)]
    )


def dual_objective(model):
    """One value for each pair of classes."""
    support = dense(model.support_vectors_)
    return np.array(
        [
            np.abs(coef).sum() - coef @ _kernel_sum(model, support[used], support[used], coef) / 2
            for _, _, used, coef, _ in _pairs(model)
        ]
    )


def kkt_gap(model, X, y, weight=None):
    """The worst pair's gap over all rows. Fails unless the multipliers are feasible.

    An intercept outside the interval that the rows allow widens the gap.
    """
    X, y = dense(X), np.asarray(y)
    weight = np.ones(len(y)) if weight is None else np.asarray(weight, np.float64)
    assert len(np.unique(model.support_)) == len(model.support_)
    np.testing.assert_allclose(dense(model.support_vectors_), X[model.support_], rtol=1e-14)
    gaps = []
    for a, b, used, signed, bias in _pairs(model):
        bound = (
            model.C
            * weight
            * np.select(
                [y == model.classes_[a], y == model.classes_[b]],
                [model.class_weight_[a], -model.class_weight_[b]],
            )
        )
        coef = np.zeros(len(y))
        coef[model.support_[used]] = signed
        lower, upper = np.minimum(bound, 0), np.maximum(bound, 0)
        assert (lower <= coef * _AT_BOUND).all() and (coef * _AT_BOUND <= upper).all()
        assert abs(coef.sum()) <= 1e-9 * np.abs(coef).sum()

        rows = np.flatnonzero(bound)
        sums = _kernel_sum(model, X[rows], X[model.support_[used]], signed)
        residual = np.sign(bound[rows]) - sums
        # The intercept takes part as the residual of a free multiplier.
        columns = (residual, coef[rows], lower[rows], upper[rows])
        gaps.append(gap_of(*map(np.append, columns, (bias, 0, -1, 1))))
    return max(gaps)


def reference(model, X, y, weight=None, tol=1e-6, **overrides):
    """LIBSVM's solution of the same problem, at a tight tolerance."""
    parameters = {name: getattr(model, name) for name in _SVC_PARAMETERS} | overrides
    return SVC(tol=tol, **parameters).fit(dense(X), y, weight)


def assert_proved(model, X, y, weight=None):
    """The model calls itself exact, and is."""
    assert model.report_.exact, model.report_
    assert model.report_.kkt_gap <= model.tol
    assert kkt_gap(model, X, y, weight) <= 2 * model.tol


def assert_same_objective(model, other):
    np.testing.assert_array_equal(model.classes_, other.classes_)
    np.testing.assert_allclose(dual_objective(model), dual_objective(other), rtol=1e-4)


def assert_exact(model, X, y, weight=None):
    """Proved, and with LIBSVM's objective."""
    assert_proved(model, X, y, weight)
    assert_same_objective(model, reference(model, X, y, weight))


def _coefficients_and_sums(model, X):
    coef = np.zeros(len(X))
    coef[model.support_] = dense(model.dual_coef_)[0]
    return coef, _kernel_sum(model, X, dense(X)[model.support_], coef[model.support_])


def _assert_within_gap(model, *columns):
    assert model.report_.exact and model.report_.kkt_gap <= model.tol
    with_intercept = map(np.append, columns, (model.intercept_, 0, -1, 1))
    assert gap_of(*with_intercept) <= 2 * model.tol


def assert_regression_solved(model, X, y):
    """Each row has a multiplier for each edge of its tube."""
    coef, sums = _coefficients_and_sums(model, X)
    assert np.abs(coef).max() <= model.C and abs(coef.sum()) <= 1e-9 * np.abs(coef).sum()
    residual = np.r_[y - model.epsilon - sums, y + model.epsilon - sums]
    lower, upper = np.repeat([[0, -model.C], [model.C, 0]], len(y), axis=1)
    _assert_within_gap(model, residual, np.r_[coef.clip(min=0), coef.clip(max=0)], lower, upper)


def assert_one_class_solved(model, X, weight=None):
    coef, sums = _coefficients_and_sums(model, X)
    weight = np.ones(len(X)) if weight is None else weight
    assert (coef >= 0).all() and (coef <= weight).all()
    np.testing.assert_allclose(coef.sum(), model.nu * weight.sum(), rtol=1e-8)
    _assert_within_gap(model, -sums, coef, np.zeros(len(X)), weight)
