"""What a model file holds of each fitted step."""

from dataclasses import asdict
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from reduce_svm.archive import require
from reduce_svm.dataset.encoding.codes import CODES
from reduce_svm.estimators.base import BlockEstimator
from reduce_svm.estimators.encoder import TableEncoder
from reduce_svm.persistence.parameters import SCALERS, pack_estimator, unpack_estimator, unsupported
from reduce_svm.stored import Stored


def pack_model(model: Any) -> dict[str, Any]:
    if not isinstance(model, BlockEstimator):
        raise unsupported(model)
    check_is_fitted(model)
    state = model.pack()  # first, since it best knows why it cannot be stored
    return {
        **pack_estimator(model),
        "n_features": model.n_features_in_,
        "feature_names": getattr(model, "feature_names_in_", None),
        "index_base": model._index_base,
        **state,
    }


def unpack_model(packed: dict[str, Any]) -> BlockEstimator:
    model, width = unpack_estimator(packed), packed["n_features"]
    require(isinstance(model, BlockEstimator), "it holds no model")
    require(type(width) is int and 0 < width <= 2**32, "its number of features is out of range")
    require(packed["index_base"] in (None, 0, 1), "its index base is neither 0 nor 1")
    model._index_base = packed["index_base"]
    _set_features(model, packed, width)
    model.unpack(Stored(packed))
    return model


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
        if packed[name] is not None:
            Stored(packed).array(name, (width,))
        setattr(scaler, name, packed[name])  # in its own precision
    if packed["n_samples_seen"] is not None:
        scaler.n_samples_seen_ = np.asarray(packed["n_samples_seen"])[()]
    _set_features(scaler, packed, width)
    return scaler


def _set_features(estimator: Any, packed: dict[str, Any], width: int) -> None:
    estimator.n_features_in_ = width
    if packed["feature_names"] is not None:
        estimator.feature_names_in_ = Stored(packed).array("feature_names", (width,), "O")
