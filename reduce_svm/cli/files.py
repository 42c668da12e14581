"""A command's files: checking the output, and finding the training columns in new data."""

from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from reduce_svm.archive import check_writable
from reduce_svm.cli.arguments import section
from reduce_svm.dataset.dataset import Dataset
from reduce_svm.dataset.readers import read
from reduce_svm.dataset.readers.csv_files import feature_columns
from reduce_svm.dataset.readers.files import find_files
from reduce_svm.estimators.parameters import check_jobs
from reduce_svm.persistence.model_file import ModelFile, read_model_file
from reduce_svm.persistence.scaling import steps_of

_ROLES = ("target", "weight", "columns", "drop", "ids")


def check_output(arguments: Namespace, *other_inputs: str) -> None:
    output, options = Path(arguments.output), section(arguments, "read.")
    check_writable(output)
    if output.exists():
        beside = [options[role] for role in ("target", "weight") if _is_file(options.get(role))]
        local = [
            path
            for path in (*arguments.data, *beside)
            if "://" not in path or path.startswith("file:")
        ]
        found = [file.path for file in find_files(local)] if local else []
        refuse_overwriting(output, *found, *other_inputs)


def refuse_overwriting(output: Path, *inputs: str) -> None:
    if output.exists() and any(p.exists() and p.samefile(output) for p in map(Path, inputs)):
        raise ValueError(f"{output} is one of the inputs. Choose another name for the output.")


def require_labels(data: Dataset) -> Dataset:
    if not data.labelled:
        raise ValueError("Name the column of labels with --target, such as -1 for the last.")
    return data


def note_columns(arguments: Namespace, data: Dataset) -> dict[str, Any]:
    """What to keep in the model file, so that the columns need not be chosen again."""
    paths, options = arguments.data, section(arguments, "read.")
    if data.n_features is None:  # LIBSVM text has no columns to choose
        return {}
    if data.feature_names is not None:
        target = options.get("target")
        if isinstance(target, int):  # new files may order their columns differently
            (target,) = _read_bare(paths, options, columns=target).feature_names or (None,)
        return {"target": target}
    roles = {k: v for k, v in options.items() if k in _ROLES and not _is_file(v)}
    return {**roles, "n_columns": _read_bare(paths, options).n_features}


def open_model_and_data(arguments: Namespace, labelled: bool) -> tuple[Any, Dataset]:
    saved = read_model_file(arguments.model)
    steps_of(saved.model)[-1].n_jobs = check_jobs(arguments.n_jobs)
    return saved.model, _read_like_training(arguments, saved, labelled)


def _read_like_training(arguments: Namespace, saved: ModelFile, labelled: bool) -> Dataset:
    """The data, with the training files' choice of columns wherever the options leave it open."""
    paths, options = arguments.data, section(arguments, "read.")
    data, steps = read(paths, **options), steps_of(saved.model)
    if data.n_features is None:
        return data
    noted, names = saved.columns, getattr(steps[0], "feature_names_in_", None)
    defaults: dict[str, Any] = {}
    if names is not None and data.feature_names is not None:
        if set(names) <= set(data.feature_names):  # else matching says which are missing
            defaults["columns"] = list(names)
        if noted.get("target") in data.feature_names:
            defaults["target"] = noted["target"]
    elif "n_columns" in noted and noted["n_columns"] == _read_bare(paths, options).n_features:
        unused = [noted[role] for role in ("target", "weight") if role in noted]
        unused += [*noted.get("drop", ()), *noted.get("ids", ())]
        defaults = {"target": noted.get("target"), "columns": noted.get("columns")}
        options["drop"] = [*unused, *options.get("drop", ())]
    if not labelled:
        defaults.pop("target", None)  # the labels of new rows may well be blank
    options = defaults | options
    classes = getattr(steps[-1], "classes_", np.empty(0))
    if data.text and options.get("target") is not None and classes.dtype.kind in "OUT":
        options["as_text"] = [options["target"], *options.get("as_text", ())]
    data = read(paths, **options)
    if data.text and (texts := _text_columns(steps[0], data)):
        options["as_text"] = [*texts, *options.get("as_text", ())]
        return read(paths, **options)
    return data


def _text_columns(first_step: Any, data: Dataset) -> list[str]:
    """The CSV columns that were text in training. In these files they may look like numbers."""
    codes = getattr(first_step, "codes_", ())
    present, names = feature_columns(data), getattr(first_step, "feature_names_in_", None)
    pairs = zip(
        present if names is None or data.feature_names is None else names, codes, strict=False
    )
    return [name for name, code in pairs if code.kind == "text" and name in present]


def _read_bare(paths: Sequence[str], options: dict[str, Any], **roles: Any) -> Dataset:
    return read(paths, **{k: v for k, v in options.items() if k not in _ROLES}, **roles)


def _is_file(column: Any) -> bool:
    """Beside .npy or Zarr features, the labels and weights may be files of their own."""
    return isinstance(column, str) and (
        column.lower().endswith(".npy") or ".zarr" in column.lower()
    )
