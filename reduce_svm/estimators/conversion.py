"""A fitted model as scikit-learn's own `SVC`."""

from copy import copy
from typing import Any

import numpy as np
import scipy.sparse as sp

from reduce_svm.solver.model import PairwiseModel

_SHARED = ("C", "kernel", "degree", "coef0", "tol", "decision_function_shape", "break_ties")
_FITTED = ("classes_", "class_weight_", "intercept_", "n_features_in_", "feature_names_in_")


def as_sklearn_svc(source: Any, model: PairwiseModel) -> Any:
    from sklearn.svm import SVC

    svc = SVC(gamma=model.kernel.gamma, **{name: getattr(source, name) for name in _SHARED})
    sparse, k = sp.issparse(model.support.X), model.n_classes
    # A fit on one row a class sets whatever private state this release of scikit-learn keeps.
    svc.fit((sp.csr_matrix if sparse else np.asarray)(np.zeros((k, 1))), np.arange(k))
    svc.class_weight = source.class_weight
    for name in filter(lambda name: hasattr(source, name), _FITTED):
        setattr(svc, name, copy(getattr(source, name)))
    svc.shape_fit_ = (source.report_.n_rows, source.n_features_in_)
    svc.support_, svc._n_support = source.support_.astype(np.int32), source.n_support_
    svc.support_vectors_ = _with_short_indices(source.support_vectors_.copy())
    coef = np.array(model.coef.T, order="C")
    svc._dual_coef_ = _with_every_entry(coef) if sparse else coef
    svc._intercept_ = model.bias.copy()
    svc.dual_coef_ = -svc._dual_coef_ if k == 2 else svc._dual_coef_
    return svc


def _with_short_indices(X: Any) -> Any:
    if sp.issparse(X):
        X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)
    return X


def _with_every_entry(dense: Any) -> Any:
    """LIBSVM reads the stored values as a dense matrix, so zeros must be among them."""
    matrix = sp.csr_matrix(np.ones(dense.shape))
    matrix.data = dense.ravel()
    return matrix
