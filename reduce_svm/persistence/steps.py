"""What a model file holds of the fitted estimator, and of any step's input."""

from typing import Any

from sklearn.utils.validation import check_is_fitted

from reduce_svm.archive import require
from reduce_svm.estimators.base import BlockEstimator
from reduce_svm.persistence.parameters import pack_estimator, unpack_estimator, unsupported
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
    set_features(model, packed, width)
    model.unpack(Stored(packed))
    return model


def set_features(estimator: Any, packed: dict[str, Any], width: int) -> None:
    estimator.n_features_in_ = width
    if packed["feature_names"] is not None:
        estimator.feature_names_in_ = Stored(packed).array("feature_names", (width,), "O")
