"""What labels mean where files spell them out: in CSV, and in the names of folders."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

from reduce_svm.readers.text import NUMBER

GAPS = ("", "?", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null")
_GAPS_AMONG_WORDS = ("", "?", "#N/A")  # the others are some class's name, as NA is North America's
# Digits that lose something as a number: leading zeros, or more than a float holds.
CODE = r"^[-+]?(0[0-9]+|[0-9]{16,})$"


@dataclass(frozen=True)
class Spelling:
    """Whether the labels are numbers or booleans, codes such as 01, words, or any text at all.

    `missing` holds the user's own spellings of a gap, and `classes` a model's, which are never
    gaps. With `merges_codes`, 01 is the number 1.
    """

    kind: Literal["numbers", "codes", "words", "verbatim"]
    missing: tuple[str, ...] = ()
    classes: tuple[str, ...] = ()
    merges_codes: bool = False

    @property
    def gaps(self) -> list[str]:
        usual = {"words": _GAPS_AMONG_WORDS, "verbatim": ("",)}.get(self.kind, GAPS)
        return [*(gap for gap in usual if gap not in self.classes), *self.missing]

    def for_classes(self, classes: list[Any]) -> Self:
        """The spelling that gives labels like these."""
        kind = self.kind
        if not isinstance(classes[0], str):
            return replace(self, kind="numbers" if kind == "codes" else kind, merges_codes=True)
        if kind in ("numbers", "codes"):
            kind = "codes" if all(re.fullmatch(NUMBER, name) for name in classes) else "words"
        return replace(self, kind=kind, classes=tuple(set(classes) & set(GAPS)))


def has_codes(values: Iterable[str]) -> bool:
    return any(map(re.compile(CODE).match, values))
