"""The oracles accept LIBSVM's optimum, and refuse what is not one."""

import numpy as np
import pytest
from sklearn.svm import SVC

from tests import oracles
from tests.samples import blobs


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly", "sigmoid"])
def test_libsvm_passes(kernel, classes):
    X, y = blobs(150, classes=classes)
    weight = np.linspace(0.5, 2, len(y))
    svc = SVC(kernel=kernel, coef0=0.3, tol=1e-6, class_weight={1: 3}).fit(X, y, weight)
    assert oracles.kkt_gap(svc, X, y, weight) < 1e-4
    theirs = svc.set_params(decision_function_shape="ovo").decision_function(X)
    theirs = -theirs[:, None] if classes == 2 else theirs
    np.testing.assert_allclose(oracles.decisions(svc, X), theirs, atol=1e-9)


def test_the_svm_of_a_subset_fails():
    X, y = blobs(300)
    part, whole = SVC(gamma=0.5).fit(X[:200], y[:200]), SVC(gamma=0.5).fit(X, y)
    assert oracles.kkt_gap(part, X, y) > 0.5
    assert oracles.dual_objective(part) < 0.9 * oracles.dual_objective(whole)


def test_a_wrong_intercept_fails():
    X, y = blobs(100)
    svc = SVC().fit(X, y)
    svc.intercept_ = svc.intercept_ + 0.1
    assert oracles.kkt_gap(svc, X, y) > 0.09
