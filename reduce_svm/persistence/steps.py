"""What a model file holds of each fitted step, and the checks on reading it back.

The compiled loops check no bounds, so nothing reaches them whose shape and type were not checked.
"""

import math
from dataclasses import asdict
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.utils.validation import check_is_fitted

from reduce_svm.archive import require
from reduce_svm.arrays import Array, Matrix
from reduce_svm.dataset.block import Block
from reduce_svm.dataset.encoding.codes import CODES
from reduce_svm.estimators.encoder import TableEncoder
from reduce_svm.estimators.svc import TwoStageSVC
from reduce_svm.kernels.kernel import KERNEL_NAMES, Kernel
from reduce_svm.persistence.parameters import SCALERS, pack_estimator, unpack_estimator, unsupported
from reduce_svm.solver.calibration import Calibration
from reduce_svm.solver.model import PairwiseModel
from reduce_svm.training.report import Report


def pack_svc(svc: Any) -> dict[str, Any]:
    if type(svc) is not TwoStageSVC:
        raise unsupported(svc)
    check_is_fitted(svc)
    model, kernel = svc._model, svc._model.kernel
    return {
        **pack_estimator(svc),
        "n_features": svc.n_features_in_,
        "feature_names": getattr(svc, "feature_names_in_", None),
        "index_base": svc._index_base,
        "classes": svc.classes_,
        "class_weight": svc.class_weight_,
        "kernel": [kernel.name, kernel.gamma, kernel.degree, kernel.coef0],
        "support_vectors": model.support.X,
        "support_classes": model.support.y,
        "support_rows": model.support.rows,
        "coefficients": model.coef,
        "biases": model.bias,
        "needs_float64": model.precise,
        "calibration": svc._calibration and asdict(svc._calibration),
        "report": svc.report_.to_dict(),
    }


def unpack_svc(packed: dict[str, Any]) -> TwoStageSVC:
    svc, width = unpack_estimator(packed), packed["n_features"]
    require(type(svc) is TwoStageSVC, "it holds no classifier")
    require(type(width) is int and 0 < width <= 2**32, "its number of features is out of range")
    require(packed["index_base"] in (None, 0, 1), "its index base is neither 0 nor 1")
    k, n = len(packed["classes"]), len(packed["support_classes"])
    require(k >= 2 and packed["classes"].ndim == 1, "it has no list of classes")
    codes = _checked(packed, "support_classes", (n,), "iu").astype(np.intp)
    require(((codes >= 0) & (codes < k)).all(), "a support vector's class is out of range")
    rows = _checked(packed, "support_rows", (n,), "i")
    svc._model = PairwiseModel(
        kernel=_kernel(*packed["kernel"]),
        support=Block(_support_vectors(packed, (n, width)), codes, rows=rows),
        coef=_checked(packed, "coefficients", (n, k - 1)).astype(np.float64),
        bias=_checked(packed, "biases", (k * (k - 1) // 2,)).astype(np.float64),
        precise=bool(packed["needs_float64"]),
    )
    svc._calibration = None
    if lines := packed.get("calibration"):
        shape = svc._model.bias.shape
        svc._calibration = Calibration(*(_checked(lines, n, shape) for n in ("slope", "offset")))
    svc.classes_, svc.class_weight_ = packed["classes"], _checked(packed, "class_weight", (k,))
    svc._index_base, svc.report_ = packed["index_base"], Report.from_dict(packed["report"])
    repr(svc.report_)  # a report that cannot be shown is damaged
    svc.recovered_ = rows[:0]  # they are no part of the model
    _set_features(svc, packed, width)
    return svc


def pack_encoder(encoder: TableEncoder) -> dict[str, Any]:
    check_is_fitted(encoder)
    return {
        **pack_estimator(encoder),
        "feature_names": getattr(encoder, "feature_names_in_", None),
        "codes": [[code.kind, asdict(code)] for code in encoder.codes_],
    }


def unpack_encoder(packed: dict[str, Any], width: int) -> TableEncoder:
    encoder = unpack_estimator(packed)
    require(type(encoder) is TableEncoder, "its encoder is none")
    encoder.codes_ = [CODES[kind](**values) for kind, values in packed["codes"]]
    require(all(code.is_sound() for code in encoder.codes_), "a column's code is out of range")
    _set_features(encoder, packed, len(encoder.codes_))
    require(len(encoder.get_feature_names_out()) == width, "its encoder has the wrong width")
    return encoder


def pack_scaler(scaler: Any) -> dict[str, Any] | None:
    if scaler is None or scaler == "passthrough":
        return None
    if type(scaler) not in SCALERS:
        raise unsupported(scaler)
    check_is_fitted(scaler)
    return {
        **pack_estimator(scaler),
        **{name: getattr(scaler, name) for name in SCALERS[type(scaler)]},
        "feature_names": getattr(scaler, "feature_names_in_", None),
        "n_samples_seen": getattr(scaler, "n_samples_seen_", None),
    }


def unpack_scaler(packed: dict[str, Any] | None, width: int) -> Any:
    if packed is None:
        return "passthrough"
    scaler = unpack_estimator(packed)
    for name in SCALERS[type(scaler)]:
        setattr(scaler, name, None if packed[name] is None else _checked(packed, name, (width,)))
    if packed["n_samples_seen"] is not None:
        scaler.n_samples_seen_ = np.asarray(packed["n_samples_seen"])[()]
    _set_features(scaler, packed, width)
    return scaler


def _set_features(estimator: Any, packed: dict[str, Any], width: int) -> None:
    estimator.n_features_in_ = width
    if packed["feature_names"] is not None:
        estimator.feature_names_in_ = _checked(packed, "feature_names", (width,), "O")


def _checked(packed: dict[str, Any], name: str, shape: tuple[int, ...], kinds: str = "f") -> Any:
    array = packed[name]
    require(
        getattr(array, "shape", None) == shape and array.dtype.kind in kinds,
        f"{name} has the wrong shape or type",
    )
    values: Array = array.data if sp.issparse(array) else array
    require(kinds != "f" or np.isfinite(values).all(), f"{name} is not finite")
    require(name == "support_vectors" or not sp.issparse(array), f"{name} is sparse")
    return array


def _support_vectors(packed: dict[str, Any], shape: tuple[int, int]) -> Matrix:
    X = _checked(packed, "support_vectors", shape)
    require(X.dtype in (np.float32, np.float64), "support_vectors has the wrong type")
    if not sp.issparse(X):
        return np.ascontiguousarray(X)
    X.sum_duplicates()
    return X


def _kernel(name: str, gamma: float, degree: int, coef0: float) -> Kernel:
    numbers = 0 <= gamma < math.inf and 0 <= degree < 2**31 and math.isfinite(coef0)
    require(name in KERNEL_NAMES and numbers, "its kernel is unknown")
    return Kernel(name, float(gamma), int(degree), float(coef0))
