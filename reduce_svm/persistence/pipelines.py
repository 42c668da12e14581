"""What a model file holds of a `Pipeline`: an encoder, scalers, and the estimator."""

from dataclasses import asdict
from itertools import pairwise
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from reduce_svm.archive import require
from reduce_svm.encoding.codes import CODES
from reduce_svm.estimators.encoder import TableEncoder
from reduce_svm.persistence.parameters import (
    SCALERS,
    is_scaler,
    pack_estimator,
    unpack_estimator,
    unsupported,
)
from reduce_svm.persistence.steps import pack_model, set_features, unpack_model
from reduce_svm.stored import Stored


def pack_pipeline(pipeline: Pipeline) -> dict[str, Any]:
    if type(pipeline) is not Pipeline:
        raise unsupported(pipeline)
    *scalers, (name, last) = pipeline.steps
    encoder = scalers.pop(0) if scalers and type(scalers[0][1]) is TableEncoder else None
    return {
        "pipeline": True,
        "encoder": encoder and [encoder[0], _pack_encoder(encoder[1])],
        "scalers": [[step, _pack_scaler(scaler)] for step, scaler in scalers],
        "model": [name, pack_model(last)],
    }


def unpack_pipeline(tree: dict[str, Any]) -> Pipeline:
    last = unpack_model(tree["model"][1])
    steps, width = [], last.n_features_in_
    if tree.get("encoder"):
        name, packed = tree["encoder"]
        steps.append((name, _unpack_encoder(packed, width)))
    steps += [(name, _unpack_scaler(packed, width)) for name, packed in tree["scalers"]]
    steps.append((tree["model"][0], last))
    for writer, reader in pairwise(step for _, step in steps if step != "passthrough"):
        # A step that knows its columns' names was handed tables in training.
        if hasattr(reader, "feature_names_in_"):
            writer.set_output(transform="pandas")
    return Pipeline(steps)


def _pack_encoder(encoder: TableEncoder) -> dict[str, Any]:
    check_is_fitted(encoder)
    return {
        **pack_estimator(encoder),
        "feature_names": getattr(encoder, "feature_names_in_", None),
        "codes": [[code.kind, asdict(code)] for code in encoder.codes_],
    }


def _unpack_encoder(packed: dict[str, Any], width: int) -> TableEncoder:
    encoder = unpack_estimator(packed)
    require(type(encoder) is TableEncoder, "its encoder is none")
    encoder.codes_ = [CODES[kind](**values) for kind, values in packed["codes"]]
    require(all(code.is_sound() for code in encoder.codes_), "a column's code is out of range")
    set_features(encoder, packed, len(encoder.codes_))
    require(len(encoder.get_feature_names_out()) == width, "its encoder has the wrong width")
    return encoder


def _pack_scaler(scaler: Any) -> dict[str, Any] | None:
    if scaler is None or scaler == "passthrough":
        return None
    if not is_scaler(scaler):
        raise unsupported(scaler)
    check_is_fitted(scaler)
    return {
        **pack_estimator(scaler),
        **{name: getattr(scaler, name) for name in SCALERS[type(scaler).__name__]},
        "feature_names": getattr(scaler, "feature_names_in_", None),
        "n_samples_seen": getattr(scaler, "n_samples_seen_", None),
    }


def _unpack_scaler(packed: dict[str, Any] | None, width: int) -> Any:
    if packed is None:
        return "passthrough"
    scaler = unpack_estimator(packed)
    for name in SCALERS[type(scaler).__name__]:
        if packed[name] is not None:
            Stored(packed).array(name, (width,))
        setattr(scaler, name, packed[name])  # in its own precision
    if packed["n_samples_seen"] is not None:
        scaler.n_samples_seen_ = np.asarray(packed["n_samples_seen"])[()]
    set_features(scaler, packed, width)
    return scaler
