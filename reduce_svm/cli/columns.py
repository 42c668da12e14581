"""Noting the training files' columns in the model, and finding them again in new files."""

from argparse import Namespace
from collections.abc import Sequence
from typing import Any

from reduce_svm.cli.arguments import section
from reduce_svm.cli.unnamed import by_number, note_layout, read_bare
from reduce_svm.dataset.dataset import Dataset
from reduce_svm.estimators.parameters import check_jobs
from reduce_svm.persistence.model_file import ModelFile, read_model_file
from reduce_svm.persistence.scaling import steps_of
from reduce_svm.readers import read
from reduce_svm.readers.csv_files import feature_columns


def require_labels(data: Dataset) -> None:
    if not data.labelled:
        raise ValueError("Name the column of labels with --target, such as -1 for the last.")


def note_columns(arguments: Namespace, data: Dataset, classifies: bool) -> dict[str, Any]:
    """What to keep in the model file, so that the columns need not be chosen again."""
    paths, options = arguments.data, section(arguments, "read.")
    if data.n_features is None:  # LIBSVM text has no columns to choose
        return {}
    if data.feature_names is not None:
        target = options.get("target")
        if isinstance(target, int):  # new files may order their columns differently
            (target,) = read_bare(paths, options, columns=target).feature_names or (None,)
        return {"target": target}
    return note_layout(paths, options, classifies)


def open_model_and_data(arguments: Namespace, labelled: bool) -> tuple[Any, Dataset]:
    """The data has the training files' choice of columns wherever the options leave it open."""
    saved = read_model_file(arguments.model)
    steps = steps_of(saved.model)
    steps[-1].n_jobs = check_jobs(arguments.n_jobs)
    paths, given = arguments.data, section(arguments, "read.")
    data = read(paths, **given)
    if data.n_features is None:
        return saved.model, data
    options = _with_training_roles(saved, data, paths, given, labelled)
    if not labelled and "target" not in given:
        options.pop("target", None)  # the labels of new rows may well be blank
    data = read(paths, **options)
    if data.text and (texts := _text_columns(steps, data)):
        options["as_text"] = [*texts, *options.get("as_text", ())]
        data = read(paths, **options)
    return saved.model, data


def _with_training_roles(
    saved: ModelFile, data: Dataset, paths: Sequence[str], given: dict[str, Any], labelled: bool
) -> dict[str, Any]:
    """`given`, with the training columns' roles: by name if both have names, else by number."""
    noted, first = saved.columns, steps_of(saved.model)[0]
    names = getattr(first, "feature_names_in_", None)
    roles: dict[str, Any] = {}
    if names is not None and data.feature_names is not None:
        if hasattr(first, "codes_"):
            names = names[first.used_columns()]
        if set(names) <= set(data.feature_names):  # else matching says which are missing
            roles["columns"] = list(names)
        if noted.get("target") in data.feature_names:
            roles["target"] = noted["target"]
    elif "n_columns" in noted:
        return by_number(saved, paths, given, labelled)
    return roles | given


def _text_columns(steps: list[Any], data: Dataset) -> list[Any]:
    """The CSV columns that were text in training. In these files they may look like numbers."""
    present, names = feature_columns(data), getattr(steps[0], "feature_names_in_", None)
    encoded = present if names is None or data.feature_names is None else names
    codes = zip(encoded, getattr(steps[0], "codes_", ()), strict=False)
    return [name for name, code in codes if code.kind == "text" and name in present]
