"""How each kind of column becomes features."""

import math
import re
import warnings
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, ClassVar, TypeAlias, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from reduce_svm.arrays import Array
from reduce_svm.dataset.block import Block
from reduce_svm.encoding.cells import (
    Cells,
    columns_of,
    is_all_numbers,
    iso_seconds,
    mixed_error,
)
from reduce_svm.encoding.profile import DAY, Profile
from reduce_svm.encoding.words import MOST_WORDS
from reduce_svm.readers.csv_head import NUMERIC_SHARE
from reduce_svm.readers.labels import GAPS

_PERIODS = {"year": 365.2425 * DAY, "week": 7 * DAY, "day": DAY}
# What pandas calls an index that it saved without a name, and then read back as a column.
_SAVED_INDEX = re.compile(r"Unnamed: 0(\.\d+)*")
_FEWEST_IDS = 30  # fewer values may all differ by chance
_LIKE_A_DATE = re.compile(
    r"(\d{1,4}([./ -])(\d\d?|[A-Za-z]{3,9})\2|[A-Za-z]{3,9} \d\d?, )\d{1,4}($|[ T])"
)


@dataclass(frozen=True)
class NumberCode:
    """(value - `centre`) x `factor`, with `fill` for a gap. `marks_gaps` adds a 0/1 feature."""

    kind: ClassVar[str] = "number"
    centre: float
    factor: float
    fill: float
    marks_gaps: bool

    def suffixes(self) -> list[str]:
        return ["", *["_missing"] * self.marks_gaps]

    def is_sound(self) -> bool:
        finite = all(map(math.isfinite, (self.centre, self.factor, self.fill)))
        return finite and isinstance(self.marks_gaps, bool)

    def write(self, cells: Cells, out: Array) -> None:
        self._write_scaled(_values(cells, self.kind), out)

    def _write_scaled(self, values: Array, out: Array) -> None:
        gaps = np.isnan(values)
        out[:, 0] = (np.where(gaps, self.fill, values) - self.centre) * self.factor
        if self.marks_gaps:
            out[:, 1] = gaps


@dataclass(frozen=True)
class DateCode(NumberCode):
    """The time as a number, then its place on the circle of each of `cycles`."""

    kind: ClassVar[str] = "date"
    cycles: list[str]

    def suffixes(self) -> list[str]:
        circles = (f"_{cycle}_{part}" for cycle in self.cycles for part in ("sin", "cos"))
        return [*super().suffixes(), *circles]

    def is_sound(self) -> bool:
        return super().is_sound() and set(self.cycles) <= _PERIODS.keys()

    def write(self, cells: Cells, out: Array) -> None:
        seconds = _values(cells, self.kind)
        self._write_scaled(seconds, out)
        for number, cycle in enumerate(self.cycles):
            angle = (seconds / _PERIODS[cycle] % 1 * (2 * np.pi)).astype(np.float32)
            first = 1 + self.marks_gaps + 2 * number
            out[:, first : first + 2] = np.nan_to_num([np.sin(angle), np.cos(angle)]).T


@dataclass(frozen=True)
class TextCode:
    """A 0/1 feature for each category, and one for gaps. Any other word sets none of them."""

    kind: ClassVar[str] = "text"
    categories: list[str]
    marks_gaps: bool

    def suffixes(self) -> list[str]:
        return [*(f"={word}" for word in self.categories), *["_missing"] * self.marks_gaps]

    def is_sound(self) -> bool:
        words = isinstance(self.categories, list) and set(map(type, self.categories)) <= {str}
        return words and isinstance(self.marks_gaps, bool)

    def write(self, cells: Cells, out: Array) -> None:
        if not out.shape[1]:
            return
        gap = len(self.categories)
        if cells.kind == "text":
            # A column that is read as text keeps the spellings of gaps, which training's did not.
            spellings = pa.array([*self.categories, *GAPS], pa.large_string())
            found = pc.index_in(cells.words, spellings).fill_null(-1).to_numpy()
            features = cells.by_word(np.minimum(found, gap), gap)
        else:
            features = np.where(np.isnan(cells.values), gap, self._among_numbers(cells))
        rows = np.flatnonzero((features >= 0) & (features < out.shape[1]))
        out[rows, features[rows]] = 1

    def _among_numbers(self, cells: Cells) -> Any:
        """Numbers can stand for categories only if no spelling, such as 007, was lost."""
        if cells.kind == "empty":
            return -1
        with suppress(pa.ArrowInvalid):
            numbers = pa.array(self.categories, pa.string()).cast(pa.float64())
            if cells.kind == "number" and numbers.cast(pa.string()).to_pylist() == self.categories:
                return pc.index_in(pa.array(cells.values), numbers).fill_null(-1).to_numpy()
        problem = f"but was text in training. For CSV, pass as_text=[{cells.name!r}]."
        raise cells.refuse(np.isnan(cells.values).argmin(), problem)


Code: TypeAlias = NumberCode | TextCode
CODES: dict[str, Any] = {code.kind: code for code in (NumberCode, DateCode, TextCode)}


def choose_code(name: Any, profile: Profile, max_categories: int) -> Code:
    if _SAVED_INDEX.fullmatch(str(name)):
        return TextCode([], False)
    cells, moments = profile.cells, profile.moments
    if len(cells.keys() - {"empty"}) > 1:
        raise mixed_error(name)
    marks_gaps = 0 < cells["empty"] < cells.total()
    if moments.size < NUMERIC_SHARE * cells["text"]:
        return _text_code(name, profile.words, max_categories, marks_gaps)
    if not math.isfinite(moments.squares):
        raise ValueError(f"Column {name!r} has numbers so large that their variance overflows.")
    # A constant column taught nothing, so new values in it must not move a row.
    varies = moments.low < moments.high and moments.squares > 0
    mean = float(moments.mean)
    factor = math.sqrt(moments.size / moments.squares) if varies else 0.0
    if cells["text"] or cells["date"]:
        # A cycle that training saw only part of would put later rows where it saw none.
        span = moments.high - moments.low + DAY
        cycles = [c for c, period in _PERIODS.items() if varies and span >= 0.99 * period]
        cycles = [cycle for cycle in cycles if not (cycle == "day" and moments.plain)]
        return DateCode(mean, factor, mean, marks_gaps, cycles)
    if moments.plain and varies:
        return NumberCode(0.0, 1.0, mean, marks_gaps)
    return NumberCode(mean, factor, mean, marks_gaps)


def encode_block(codes: list[Code], names: tuple[str, ...] | None, block: Block) -> Block:
    edges = np.cumsum([0, *(len(code.suffixes()) for code in codes)])
    X = np.zeros((len(block), edges[-1]), np.float32)
    if is_all_numbers(block) and all(type(code) is NumberCode for code in codes):
        _write_numbers(cast(list[NumberCode], codes), block.X, edges[:-1], X)
    else:
        for number, cells in enumerate(columns_of(block, names)):
            codes[number].write(cells, X[:, edges[number] : edges[number + 1]])
    return replace(block, X=X)


def _write_numbers(codes: list[NumberCode], values: Array, places: Array, out: Array) -> None:
    """Encode all of `values` (n, d) at once, which spares wide blocks a call for each column."""
    fields = [(code.centre, code.factor, code.fill, code.marks_gaps) for code in codes]
    centre, factor, fill, marks_gaps = np.array(fields).T
    gaps, marked = np.isnan(values), np.flatnonzero(marks_gaps)
    columns = places if len(marked) else slice(None)
    out[:, columns] = (np.where(gaps, fill, values) - centre) * factor
    out[:, places[marked] + 1] = gaps[:, marked]


def _text_code(name: Any, words: Any, max_categories: int, marks_gaps: bool) -> TextCode:
    if words is None:
        warnings.warn(
            f"Column {name!r} has over {MOST_WORDS:,} distinct values, as ids or free text do, "
            "and is not used.",
            stacklevel=2,
        )
        return TextCode([], False)
    commonest = words.sort_by([("rows", "descending"), ("word", "ascending")])[:max_categories]
    categories = sorted(commonest["word"].to_pylist())
    if sum(bool(_LIKE_A_DATE.match(word)) for word in categories) > len(categories) / 2:
        warnings.warn(
            f"Column {name!r} seems to hold dates, such as {categories[0]!r}, but is "
            "encoded as text. Only dates written as 2024-01-31 can be read without guessing.",
            stacklevel=2,
        )
    elif len(words) >= _FEWEST_IDS and commonest["rows"][0].as_py() == 1:
        warnings.warn(
            f"Column {name!r} repeats no value, as ids do, and is not used.", stacklevel=2
        )
        return TextCode([], False)
    return TextCode(categories, marks_gaps)


def _values(cells: Cells, kind: str) -> Array:
    """The column as numbers, or as times."""
    if cells.kind in (kind, "empty"):
        return cells.values
    if cells.kind == "text":
        parsed = iso_seconds(cells.words) if kind == "date" else np.full(len(cells.words), np.nan)
        wrong = cells.by_word(np.isnan(parsed), False)
        if not wrong.any():
            return cells.by_word(parsed, np.nan)
    else:
        wrong = ~np.isnan(cells.values)
    expected = "dates such as 2024-01-31" if kind == "date" else "numbers"
    raise cells.refuse(wrong.argmax(), f"but the encoder expects {expected} there.")
