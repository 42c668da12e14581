"""Finding the features in files whose columns have no names."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from reduce_svm.dataset.block import Block
from reduce_svm.dataset.dataset import Dataset
from reduce_svm.estimators.scoring import MARKS
from reduce_svm.persistence.model_file import ModelFile
from reduce_svm.persistence.scaling import steps_of
from reduce_svm.readers import read
from reduce_svm.readers.columns import as_columns, numbered
from reduce_svm.readers.labels import GAPS
from reduce_svm.urls import is_url

ROLES = ("target", "weight", "columns", "drop", "ids")
_FIRST_BLOCK_BYTES = 256 << 10
_MOST_CHANCE = 1e-6


def is_file(column: Any) -> bool:
    """Beside .npy or Zarr features, the labels and weights may be files of their own."""
    return isinstance(column, str) and (
        column.lower().endswith(".npy") or ".zarr" in column.lower() or is_url(column)
    )


def read_bare(paths: Sequence[str], options: dict[str, Any], **roles: Any) -> Dataset:
    """The files without the options that give columns their roles."""
    return read(paths, **{k: v for k, v in options.items() if k not in ROLES}, **roles)


def note_layout(paths: Sequence[str], options: dict[str, Any], classifies: bool) -> dict[str, Any]:
    """The training files' roles and width, for `by_number`.

    `lookalikes` is the share of rows in which a column beside the labels could pass for them.
    """
    noted = {role: v for role, v in options.items() if role in ROLES and not is_file(v)}
    bare = read_bare(paths, options)
    noted["n_columns"] = bare.n_features
    for target in _positions(noted.get("target"), _names(bare)) if classifies else ():
        near = [j for j in (target - 1, target + 1) if 0 <= j < len(_names(bare))]
        labels, *beside = _first_values(paths, options, bare.text, [target, *near])
        classes = {None, *labels}
        matches = max((sum(map(classes.__contains__, values)) for values in beside), default=0)
        noted["lookalikes"] = matches / max(1, len(labels))
    return noted


def by_number(
    saved: ModelFile, paths: Sequence[str], given: dict[str, Any], labelled: bool
) -> dict[str, Any]:
    """`given`, with the roles of training if the files are laid out as those were.

    The same width does not show that: id,a,b is as wide as a,b,label.
    """
    noted, bare = saved.columns, read_bare(paths, given)
    if noted["n_columns"] != bare.n_features:
        return given
    names, numbers = _names(bare), numbered(noted["n_columns"])
    features, stated = _features(noted, numbers), _features(given, names)
    target = _positions(noted.get("target"), numbers)
    # Files to evaluate must have their labels, which leaves no room for another column.
    known = labelled or "columns" in given or len(stated) == len(features)
    if "columns" not in given and not set(features) <= set(stated):
        return given  # a place that held a feature has another role
    if target and not known:
        known = target == _positions(given.get("target"), names) or _holds_classes(
            saved, *_first_values(paths, given, bare.text, target)
        )
    if not known:
        spare = ",".join(str(j) for j in stated if j not in features)
        raise ValueError(
            f"Cannot tell which {len(features)} of the {len(names)} columns of {paths[0]} are the "
            f"features. If they lie as in training, pass --drop {spare}. If not, name the columns "
            "that are no features, as with --ids 0."
        )
    return {"columns": features, "target": target[0] if labelled and target else None} | given


def _names(bare: Dataset) -> Sequence[str]:
    return bare.feature_names or numbered(bare.n_features or 0)


def _positions(columns: Any, names: Sequence[str]) -> list[int]:
    """The positions of `columns` among `names`, leaving out any that is a file of its own."""
    listed = (c for c in as_columns(columns) or () if isinstance(c, int) or c in names)
    return [c % len(names) if isinstance(c, int) else names.index(c) for c in listed]


def _features(roles: dict[str, Any], names: Sequence[str]) -> list[int]:
    """The positions that these options leave as features, in the model's order."""
    others = {j for role in ROLES if role != "columns" for j in _positions(roles.get(role), names)}
    wanted = _positions(roles.get("columns"), names) or range(len(names))
    return [j for j in dict.fromkeys(wanted) if j not in others]


def _first_values(
    paths: Sequence[str], options: dict[str, Any], text: bool, columns: list[int]
) -> list[list[Any]]:
    """The first rows of each of these columns."""
    data = read_bare(paths, options | ({"as_text": columns} if text else {}), columns=columns)
    empty = Block(np.empty((0, len(columns))))
    rows = next(iter(data.pieces[0].blocks(_FIRST_BLOCK_BYTES)), empty).X
    return [list(map(_comparable, values)) for values in np.asarray(rows).T.tolist()]


def _comparable(value: Any) -> Any:
    """The same for all spellings of a label, and None for a gap."""
    if not isinstance(value, str):
        return None if value != value else value
    with suppress(ValueError):
        return _comparable(float(value))
    word = value.strip(MARKS).casefold()
    return None if value in GAPS else {"true": 1, "false": 0}.get(word, word)


def _holds_classes(saved: ModelFile, values: list[Any]) -> bool:
    """Whether these are the model's classes, in too many rows for a feature to be so by chance."""
    if not hasattr(last := steps_of(saved.model)[-1], "classes_"):
        return False
    classes = {None, *map(_comparable, last.classes_.tolist())}
    matches, chance = sum(map(classes.__contains__, values)), saved.columns.get("lookalikes", 0)
    if not chance:  # then some labels may well be new
        return matches > len(values) / 2
    return matches == len(values) and chance**matches < _MOST_CHANCE
