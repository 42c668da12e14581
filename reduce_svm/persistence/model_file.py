"""Model files. Every later release must read every version of the format."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from reduce_svm.archive import FilePath, read_archive, refusing_damage, require, write_archive
from reduce_svm.arrays import is_a
from reduce_svm.dataset.sources import InputPath, refuse_overwriting
from reduce_svm.persistence.scaling import best_of, inputs_of
from reduce_svm.persistence.steps import pack_model, unpack_model
from reduce_svm.public import VERSION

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
    NotFittedError
        If it is not fitted, or is a search that did not refit.
    TypeError
        If the model holds an object that the format cannot describe.
    ValueError
        If `path` is one of the files that the model was trained on, or lies among them.
    OSError
        If the file cannot be written. An earlier file is left as it was.
    """
    model = best_of(model)
    if is_a(model, "sklearn.pipeline.Pipeline"):
        from reduce_svm.persistence.pipelines import pack_pipeline

        steps = pack_pipeline(model)
    else:
        steps = {"pipeline": False, "scalers": [], "model": [None, pack_model(model)]}
    tree = {"written_by": VERSION, **steps, "columns": columns or {}}
    refuse_overwriting(path, [source for source in inputs_of(model) if not source.is_model])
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
        if tree["pipeline"]:
            from reduce_svm.persistence.pipelines import unpack_pipeline

            model = unpack_pipeline(tree)
        else:
            model = unpack_model(tree["model"][1])
        require(isinstance(tree["columns"], dict), "its notes on columns are no table")
        last = model[-1] if tree["pipeline"] else model
        last._sources = (InputPath(Path(path).absolute(), is_model=True),)
        return ModelFile(model, tree["columns"], version, str(tree["written_by"]))
