"""Which columns are the features, the labels, the weights and the ids."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np

from reduce_svm.arrays import Array
from reduce_svm.checks import first_few
from reduce_svm.readers.files import File

Column: TypeAlias = str | int
Columns: TypeAlias = Column | Iterable[Column] | None


@dataclass(frozen=True)
class Roles:
    """The names of the columns in use."""

    features: tuple[str, ...]
    target: str | None
    weight: str | None
    ids: tuple[str, ...]

    @property
    def values(self) -> tuple[str, ...]:
        """The columns that are learned from, each once."""
        names = (*self.features, self.target, self.weight)
        return tuple(dict.fromkeys(name for name in names if name is not None))

    @property
    def used(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.values + self.ids))


@dataclass(frozen=True)
class Request:
    """The columns as the user named or numbered them."""

    target: Any
    weight: Any
    columns: tuple[Column, ...] | None
    drop: tuple[Column, ...] | None
    ids: tuple[Column, ...] | None

    @property
    def names(self) -> set[str]:
        listed = (*(self.columns or ()), *(self.drop or ()), *(self.ids or ()))
        return {column for column in (self.target, self.weight, *listed) if isinstance(column, str)}

    def resolve(self, files: Sequence[File], headers: Sequence[Sequence[str]]) -> Roles:
        """Assign the roles, given each file's column names. Numbers count in the first file."""
        names = list(dict.fromkeys(name for header in headers for name in header))

        def find(option: str, columns: Iterable[Any] | None) -> tuple[str, ...]:
            return find_columns(option, columns or (), files[0], headers[0], names)

        target = None if self.target is None else find("target", [self.target])[0]
        weight = None if self.weight is None else find("weight", [self.weight])[0]
        ids = find("ids", self.ids)
        excluded = {target, weight, *ids, *find("drop", self.drop)}
        wanted = names if self.columns is None else find("columns", self.columns)
        roles = Roles(tuple(name for name in wanted if name not in excluded), target, weight, ids)
        if not roles.features:
            raise ValueError(
                f"{files[0]}: no column is left as a feature. It has {first_few(names)}."
            )
        used = roles.used
        for file, header in zip(files, headers, strict=True):
            counts = Counter(header)
            if missing := [name for name in used if counts[name] == 0]:
                raise ValueError(f"{file} lacks {first_few(missing)}, which other files have.")
            if repeated := [name for name in used if counts[name] > 1]:
                raise ValueError(f"{file} has more than one column named {first_few(repeated)}.")
        return roles


def as_columns(columns: Columns) -> tuple[Column, ...] | None:
    if isinstance(columns, Iterable) and not isinstance(columns, str):
        return tuple(columns)
    return None if columns is None else (columns,)


def find_columns(
    option: str, columns: Iterable[Any], file: File, header: Sequence[str], names: Sequence[str]
) -> tuple[str, ...]:
    """The names of `columns`: each is one of `names`, or a position in the `header` of `file`."""
    known, found = set(names), []
    for column in columns:
        if isinstance(column, Integral) and -len(header) <= int(column) < len(header):
            found.append(header[int(column)])
        elif isinstance(column, str) and column in known:
            found.append(column)
        else:
            folded = {name.casefold(): name for name in names}
            near = [folded[name] for name in get_close_matches(str(column).casefold(), folded)]
            hint = f" Did you mean {near[0]!r}?" if near and isinstance(column, str) else ""
            raise ValueError(
                f"{option}: {file} has no column {column!r}.{hint} "
                f"Its {len(header)} columns are {first_few(header)}."
            )
    return tuple(dict.fromkeys(found))


def numbered(width: int) -> list[str]:
    """Names for columns that have none."""
    return [str(position) for position in range(width)]


def whole_as_integers(labels: Array) -> Array:
    exact = (labels == np.trunc(labels)) & (np.abs(labels) <= 2**53)
    return labels.astype(np.int64) if exact.all() else labels
