"""An estimator's class and parameters as plain values. Only listed classes are ever made."""

import os
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from reduce_svm.archive import require
from reduce_svm.public import FAMILIES, HOMES, public_object

# scikit-learn's, with the attributes that hold one number for each feature.
SCALERS: dict[str, tuple[str, ...]] = {
    "StandardScaler": ("mean_", "var_", "scale_"),
    "MinMaxScaler": ("min_", "scale_", "data_min_", "data_max_", "data_range_"),
    "MaxAbsScaler": ("max_abs_", "scale_"),
    "RobustScaler": ("center_", "scale_"),
}
_TWISTER_WORDS = 624


def pack_estimator(estimator: Any) -> dict[str, Any]:
    kind = type(estimator)
    if _listed_class(kind.__name__) is not kind:
        raise unsupported(estimator)
    parameters = estimator.get_params(deep=False)
    return {"class": kind.__name__, "parameters": {k: _pack(v) for k, v in parameters.items()}}


def unpack_estimator(packed: dict[str, Any]) -> Any:
    kind = _listed_class(packed["class"])
    require(kind, f"this release has no {packed['class']!r}; a newer one may")
    return kind(**{name: _unpack(value) for name, value in packed["parameters"].items()})


def is_scaler(step: Any) -> bool:
    name = type(step).__name__
    return name in SCALERS and type(step) is _listed_class(name)


def unsupported(value: Any) -> TypeError:
    return TypeError(
        f"A {type(value).__name__} cannot be saved here. A model file holds one of the package's "
        "own estimators, with its own selectors, alone or at the end of a Pipeline of "
        f"a first TableEncoder and any of {', '.join(SCALERS)}."
    )


def _listed_class(name: str) -> Any:
    if name in SCALERS:
        return getattr(import_module("sklearn.preprocessing"), name)
    listed = (getattr(f, name) for f in map(public_object, FAMILIES) if name in f.__all__)
    public = public_object(name) if name in HOMES else next(listed, None)
    return public if isinstance(public, type) and issubclass(public, BaseEstimator) else None


def _pack(value: Any) -> Any:
    match value:
        case None | int() | float() | str() | bytes() | np.generic():
            return value
        case list():
            return list(map(_pack, value))
        case tuple():
            return {"tuple": list(map(_pack, value))}
        case dict():
            return {"mapping": {key: _pack(item) for key, item in value.items()}}
        case os.PathLike():
            return {"path": os.fspath(value)}
        case np.random.RandomState() if value.get_state(False)["bit_generator"] == "MT19937":
            return {"random_state": value.get_state()}
        case _ if callable(value):
            raise TypeError(
                f"A model file holds no code, so the function {value!r} cannot be saved. If it "
                "makes virtual examples, set features= to the map inside them first."
            )
    return pack_estimator(value)


def _unpack(packed: Any) -> Any:
    match packed:
        case list():
            return list(map(_unpack, packed))
        case {"tuple": items}:
            return tuple(map(_unpack, items))
        case {"mapping": items}:
            return {key: _unpack(item) for key, item in items.items()}
        case {"path": text}:
            return Path(text)
        case {"random_state": state}:
            # NumPy uses this position as an index without checking it.
            require(0 <= state[2] <= _TWISTER_WORDS, "its random state is out of range")
            generator = np.random.RandomState()
            generator.set_state(tuple(state))
            return generator
        case dict():
            return unpack_estimator(packed)
    return packed
