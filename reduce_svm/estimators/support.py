"""Estimators whose model is a weighted sum of kernels around support vectors."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.utils.validation import check_is_fitted

from reduce_svm.archive import require
from reduce_svm.arrays import Array, combine_rows, value_cost
from reduce_svm.dataset.block import Block
from reduce_svm.estimators.base import BlockEstimator, BlockFunction
from reduce_svm.kernels.kernel import Kernel
from reduce_svm.kernels.user import PRECOMPUTED
from reduce_svm.pipeline.report import Report
from reduce_svm.solver.model import PairwiseModel
from reduce_svm.stored import Stored


class SupportVectorEstimator(BlockEstimator):
    """Gives `SVC`'s attributes. A model without classes is laid out as if it had two."""

    report_: Report
    _model: PairwiseModel

    @property
    def _fitted(self) -> PairwiseModel:
        if not self.__sklearn_is_fitted__():  # the full check would slow a one-row prediction
            check_is_fitted(self)
        return self._model

    @property
    def _sign(self) -> int:
        """Of the public coefficients, against the model's."""
        return 1

    def _like_input(self, matrix: Any) -> Any:
        sparse = sp.issparse(self._model.support.X) and self._model.kernel.built_in
        return sp.csr_matrix(matrix) if sparse else matrix

    def _on_model_device(self, function: BlockFunction) -> BlockFunction:
        if not self._model.kernel.built_in:
            return function
        support, linear = self._model.support, self._model.kernel.name == "linear"
        centres = len(self._model.bias) if linear else len(support)
        return self._on_device(function, centres * value_cost(support.X))

    @property
    def gamma_(self) -> float:
        return self._fitted.kernel.gamma

    @property
    def support_(self) -> Array:
        return self._fitted.support.rows

    @property
    def support_vectors_(self) -> Any:
        if not self._fitted.kernel.built_in:
            return np.empty((0, 0))  # as in `SVC`
        return self._like_input(self._fitted.support.X.astype(np.float64, copy=False))

    @property
    def n_support_(self) -> Array:
        return np.array([len(self._fitted.support)], np.int32)

    @property
    def dual_coef_(self) -> Any:
        return self._like_input(self._sign * self._fitted.coef.T)

    @property
    def intercept_(self) -> Array:
        return self._sign * self._fitted.bias

    @property
    def coef_(self) -> Any:
        if self._fitted.kernel.name != "linear":
            raise AttributeError("coef_ is only available when using a linear kernel")
        return self._like_input(
            self._sign * combine_rows(self._model.weights, self._model.support.X)
        )

    def pack(self) -> dict[str, Any]:
        return {**pack_pairwise(self._model), "report": self.report_.to_dict()}

    def unpack(self, stored: Stored) -> None:
        k = len(self.classes_) if hasattr(self, "classes_") else 2
        self._model = unpack_pairwise(stored, k, self.n_features_in_)
        self.report_ = Report.from_dict(stored["report"])
        repr(self.report_)  # a report that cannot be shown is damaged


def pack_pairwise(model: PairwiseModel) -> dict[str, Any]:
    return {
        "kernel": "precomputed" if model.kernel.name == "precomputed" else model.kernel.pack(),
        "support_vectors": model.support.X,
        "support_classes": model.support.y,
        "support_rows": model.support.rows,
        "coefficients": model.coef,
        "biases": model.bias,
        "needs_float64": model.precise,
    }


def unpack_pairwise(stored: Stored, k: int, width: int) -> PairwiseModel:
    n = len(stored["support_classes"])
    codes = stored.array("support_classes", (n,), "iu").astype(np.intp)
    require(((codes >= 0) & (codes < k)).all(), "a support vector's class is out of range")
    precomputed = stored["kernel"] == "precomputed"
    X = stored.matrix("support_vectors", (n, 1 if precomputed else width))
    rows = stored.array("support_rows", (n,), "i")
    if precomputed:
        require(((rows >= 0) & (rows < width) & (rows == X[:, 0])).all(), "a row is out of range")
    return PairwiseModel(
        kernel=PRECOMPUTED if precomputed else Kernel.unpack(*stored["kernel"]),
        support=Block(X, codes, rows=rows),
        coef=stored.array("coefficients", (n, k - 1)),
        bias=stored.array("biases", (k * (k - 1) // 2,)),
        precise=bool(stored["needs_float64"]),
    )
