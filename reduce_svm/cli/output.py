"""Results on standard output, for people and for scripts."""

import json
from collections.abc import Sequence
from typing import Any

from rich.cells import cell_len

from reduce_svm.monitor.text import printable


def print_json(values: dict[str, Any]) -> None:
    # JSON has no infinity or NaN, so they become null.
    strict = json.loads(json.dumps(values, default=str), parse_constant=lambda _: None)
    print(json.dumps(strict, indent=2))


def print_table(rows: Sequence[Sequence[Any]]) -> None:
    """The first column flush left, and the others flush right."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        gaps = [" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)]
        print(row[0] + gaps[0], *map(str.__add__, gaps[1:], row[1:]), sep="  ")
