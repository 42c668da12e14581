"""Model files. Every later release must read every version of the format."""

from dataclasses import dataclass
from typing import Any

from sklearn.pipeline import Pipeline

import reduce_svm
from reduce_svm.archive import FilePath, read_archive, refusing_damage, require, write_archive
from reduce_svm.estimators.encoder import TableEncoder
from reduce_svm.persistence.steps import (
    pack_encoder,
    pack_model,
    pack_scaler,
    unpack_encoder,
    unpack_model,
    unpack_scaler,
)

_KIND, _VERSION = "reduce-svm model", 1


@dataclass(frozen=True)
class ModelFile:
    """`columns` is what the command line noted about the training files' columns."""

    model: Any
    columns: dict[str, Any]
    version: int
    written_by: str


def save(model: Any, path: FilePath, *, columns: dict[str, Any] | None = None) -> None:
    """Write one of the package's fitted estimators, or a `Pipeline` that ends in one, atomically.

    Of a fitted search, its best model is written.

    Raises
    ------
    TypeError
        If the model holds an object that the format cannot describe.
    OSError
        If the file cannot be written. An earlier file is left as it was.
    """
    model = getattr(model, "best_estimator_", model)
    pipeline = type(model) is Pipeline
    *scalers, (name, last) = model.steps if pipeline else [(None, model)]
    encoder = scalers.pop(0) if scalers and type(scalers[0][1]) is TableEncoder else None
    tree = {
        "written_by": reduce_svm.__version__,
        "pipeline": pipeline,
        "encoder": encoder and [encoder[0], pack_encoder(encoder[1])],
        "scalers": [[step, pack_scaler(scaler)] for step, scaler in scalers],
        "model": [name, pack_model(last)],
        "columns": columns or {},
    }
    write_archive(path, _KIND, _VERSION, tree)


def load(path: FilePath) -> Any:
    """The model that `save` wrote. Runs no code from the file.

    Raises
    ------
    ValueError
        If the file is damaged, no model file, or from a newer release.
    """
    return read_model_file(path).model


def read_model_file(path: FilePath) -> ModelFile:
    version, tree = read_archive(path, _KIND, _VERSION)
    with refusing_damage(path, _KIND):
        name, packed = tree["model"]
        model = unpack_model(packed)
        if tree["pipeline"]:
            steps, reader = [(name, model)], model
            for name, packed in reversed(tree["scalers"]):
                scaler = unpack_scaler(packed, model.n_features_in_)
                steps.insert(0, (name, scaler))
                if packed is not None:
                    # A step that knows its columns' names was handed tables in training.
                    if hasattr(reader, "feature_names_in_"):
                        scaler.set_output(transform="pandas")
                    reader = scaler
            if tree.get("encoder"):
                name, packed = tree["encoder"]
                encoder = unpack_encoder(packed, model.n_features_in_)
                if hasattr(reader, "feature_names_in_"):
                    encoder.set_output(transform="pandas")
                steps.insert(0, (name, encoder))
            model = Pipeline(steps)
        require(isinstance(tree["columns"], dict), "its notes on columns are no table")
        return ModelFile(model, tree["columns"], version, str(tree["written_by"]))
