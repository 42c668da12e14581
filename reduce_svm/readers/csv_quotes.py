"""Cutting CSV text only where no quoted value is open."""

from collections.abc import Iterator

import numpy as np

from reduce_svm.arrays import Array
from reduce_svm.readers.text import Text, TextChunk
from reduce_svm.runtime.jit import no_alloc

_QUOTE, _NEWLINE, _RETURN = b'"\n\r'
_LONGEST_ROW_BYTES = 16 << 20


def whole_rows(text: Text, chunks: Iterator[TextChunk], delimiter: str) -> Iterator[TextChunk]:
    """Move each row that a quoted line break spreads over two chunks into the second."""
    rest = TextChunk(b"", 0)
    for chunk in chunks:
        data, start = (rest.data + chunk.data, rest.start) if rest.data else chunk
        end = len(data)
        if b'"' in data:
            end = _end_of_whole_rows(np.frombuffer(data, np.uint8), ord(delimiter))
        if end:
            yield TextChunk(data[:end], start)
        rest = TextChunk(data[end:], start + end)
        if len(rest.data) > _LONGEST_ROW_BYTES:
            break
    if rest.data:
        raise ValueError(
            f"{text.locate(rest.start)}: a quote opens in this row and does not close. "
            "If quoted values hold line breaks, pass multiline=True."
        )


@no_alloc
def _end_of_whole_rows(text: Array, delimiter: int) -> int:
    """A quote opens only at the start of a value, or right after closing, as "" does."""
    end, quoted, may_open = 0, False, True
    for at in range(len(text)):
        byte = text[at]
        if byte == _QUOTE and (quoted or may_open):
            quoted, may_open = not quoted, True
        elif not quoted:
            may_open = byte in (delimiter, _NEWLINE, _RETURN)
            if byte == _NEWLINE:
                end = at + 1
    return end if quoted else len(text)
