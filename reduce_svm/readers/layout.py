"""Arrow tables as blocks, shared by the Parquet and CSV readers."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from reduce_svm.arrays import Array, Matrix
from reduce_svm.dataset.block import Block
from reduce_svm.dataset.dataset import Dataset
from reduce_svm.readers.columns import Roles
from reduce_svm.readers.files import File
from reduce_svm.readers.labels import Spelling, has_codes

_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


@dataclass(frozen=True)
class TableLayout:
    """What the columns of a set of files become. `types` follows `roles.values`.

    `spelling` is None unless the labels are read from text.
    """

    roles: Roles
    types: tuple[Any, ...]
    spelling: Spelling | None = None

    def with_labels(self, spelling: Spelling, kind: Any) -> Self:
        types = self.type_of | {str(self.roles.target): kind}
        return replace(self, types=tuple(types.values()), spelling=spelling)

    def for_classes(self, classes: list[Any]) -> Self:
        """Reads the labels as a model's classes were read."""
        if self.spelling is None:
            return self
        spelling = self.spelling.for_classes(classes)
        if spelling.kind == self.spelling.kind:
            return replace(self, spelling=spelling)
        return self.with_labels(spelling, pa.int64() if spelling.kind == "numbers" else pa.string())

    @cached_property
    def type_of(self) -> dict[str, Any]:
        return dict(zip(self.roles.values, self.types, strict=True))

    @cached_property
    def _all_numeric(self) -> bool:
        return all(is_numeric(self.type_of[name]) for name in self.roles.features)

    @cached_property
    def _feature_types(self) -> list[Any]:
        kinds = [self.type_of[name] for name in self.roles.features]
        single = all(kind == pa.float32() for kind in kinds)
        number = pa.float32() if single else pa.float64()
        return [number if is_numeric(kind) else kind for kind in kinds]

    def block(
        self,
        stored: Mapping[str, Any],
        file: File,
        locate: Callable[[int], str],
        ids: Mapping[str, Any] | None = None,
    ) -> Block:
        """Convert Arrow arrays by name. `locate` says where in the file a row of them is."""
        n_rows = len(next(iter(stored.values())))
        folders = {
            name: pa.repeat(self._folder_scalar(name, value), n_rows)
            for name, value in file.partition
        }
        columns = {**folders, **stored}

        fields: dict[str, Any] = {}
        if (target := self.roles.target) is not None:
            # A CSV column of whole numbers may turn out to have decimals.
            kind = pa.float64() if columns[target].type == pa.float64() else self.type_of[target]
            fields["y"] = _masked(columns[target], kind)
        if (name := self.roles.weight) is not None:
            weight = _masked(columns[name], pa.float64())
            # A row without a label needs no weight.
            gaps = np.ma.getmaskarray(weight) & ~np.ma.getmask(fields.get("y", 0))
            if gaps.any():
                place = locate(int(gaps.argmax()))
                raise ValueError(f"{place}: the weight in column {name!r} is missing.")
            fields["weight"] = np.ma.filled(weight, 0)
        if self.roles.ids:
            carried = {**columns, **(ids or {})}
            table = pa.table({name: carried[name] for name in self.roles.ids})
            # Arrow's types, unlike NumPy's, do not depend on the gaps that a block happens to have.
            fields["ids"] = table.to_pandas(use_threads=False, types_mapper=pd.ArrowDtype)
        return Block(self._features(columns), origin=file.path, **fields)

    def _folder_scalar(self, name: str, value: str) -> Any:
        text = pa.scalar(_folder_value(value), pa.string())
        return text.cast(self.type_of.get(name, pa.string()))

    def _features(self, columns: Mapping[str, Any]) -> Matrix:
        names = self.roles.features
        arrays = map(_cast, (columns[name] for name in names), self._feature_types)
        batch = pa.record_batch(list(arrays), names=names)
        if self._all_numeric:
            return np.asarray(batch.to_tensor(null_to_nan=True, row_major=True))
        return batch.to_pandas(use_threads=False)


def plan_layout(
    roles: Roles, files: Sequence[File], types: Sequence[Mapping[str, Any]]
) -> TableLayout:
    """Give each column in use the one type that holds its values in every file."""
    folder_types = _folder_types(files)
    typed = [(file, {**folder_types, **kinds}) for file, kinds in zip(files, types, strict=True)]
    common = {
        name: _common_type(name, {kinds[name]: file for file, kinds in typed})
        for name in roles.values
    }
    if roles.weight is not None and not is_numeric(common[roles.weight]):
        raise ValueError(f"{files[0]}: the weights in column {roles.weight!r} are not numbers.")
    layout = TableLayout(roles, tuple(common.values()))
    if roles.target is None or any(roles.target in kinds for kinds in types):
        return layout
    # The labels are the names of folders.
    kind, names = common[roles.target], (dict(file.partition)[roles.target] for file in files)
    if kind == pa.int64() and has_codes(names):
        return layout.with_labels(Spelling("codes"), pa.string())
    return replace(layout, spelling=Spelling("verbatim" if kind == pa.string() else "numbers"))


def table_dataset(roles: Roles, pieces: Sequence[Any], label_gaps: bool, **facts: Any) -> Dataset:
    """`label_gaps` is whether some row may lack its label."""
    labelled = roles.target is not None
    return Dataset(
        tuple(pieces),
        n_features=len(roles.features),
        labelled=labelled,
        table=True,
        n_unlabelled=None if labelled and label_gaps else 0,
        **facts,
    )


def with_folders(names: Sequence[str], file: File) -> list[str]:
    """A file's column names, then those that its name=value folders add."""
    return [*names, *(name for name, _ in file.partition if name not in names)]


def has_gap_folder(file: File) -> bool:
    return any(value == _HIVE_NULL for _, value in file.partition)


def is_numeric(kind: Any) -> bool:
    checks = pa.types.is_floating, pa.types.is_integer, pa.types.is_boolean, pa.types.is_null
    return any(check(kind) for check in checks)


def _common_type(name: str, found: Mapping[Any, File]) -> Any:
    kinds = set(map(_plain_type, found))
    if len(kinds) == 1:
        return kinds.pop()
    try:
        schemas = [pa.schema({name: kind}) for kind in kinds]
        return pa.unify_schemas(schemas, promote_options="permissive").types[0]
    except pa.ArrowException:
        places = ", but ".join(f"{kind} in {file}" for kind, file in found.items())
        raise ValueError(f"Column {name!r} is {places}.") from None


def _plain_type(kind: Any) -> Any:
    if pa.types.is_dictionary(kind):
        return _plain_type(kind.value_type)
    if pa.types.is_decimal(kind):
        return pa.float64()
    return pa.string() if kind in (pa.large_string(), pa.string_view()) else kind


def _folder_types(files: Sequence[File]) -> dict[str, Any]:
    values: dict[str, set[str | None]] = {}
    for file in files:
        for name, value in file.partition:
            values.setdefault(name, set()).add(_folder_value(value))
    return {name: _narrowest(pa.array(list(texts), pa.string())) for name, texts in values.items()}


def _narrowest(texts: Any) -> Any:
    for kind in (pa.int64(), pa.float64(), pa.bool_()):
        with suppress(pa.ArrowInvalid):
            return texts.cast(kind).type
    return pa.string()


def _folder_value(value: str) -> str | None:
    return None if value == _HIVE_NULL else value


def _masked(values: Any, kind: Any) -> Array:
    """Masked if it has gaps, since None or NaN would change its type from block to block."""
    values = _cast(values, kind)
    gaps = values.is_null(nan_is_null=True)
    if not gaps.true_count:
        return values.to_numpy(zero_copy_only=False, writable=True)
    present = values.filter(pc.invert(gaps)).to_numpy(zero_copy_only=False)
    masked = np.ma.masked_all(len(values), present.dtype)
    masked[~np.asarray(gaps)] = present
    return masked


def _cast(values: Any, kind: Any) -> Any:
    # Unsafe only in that an integer beyond 2^53 may be rounded.
    return values if values.type == kind else values.cast(kind, safe=False)
