"""Text files as runs of whole lines, shared by the CSV and LIBSVM readers."""

import codecs
import io
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise, takewhile
from typing import NamedTuple, Self

from reduce_svm.readers.files import File

NUMBER = r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[-+]?[0-9]+)?|[-+]?inf(?:inity)?"
PIECE_BYTES = 32 << 20
HEAD_BYTES = 128 << 10
_HEAD_LINES = 20
_LARGEST_CHUNK = 1 << 30  # both parsers count within a chunk in 32 bits
_END = sys.maxsize


class Head(NamedTuple):
    """A file's first lines, where they start, and whether they are all that it has."""

    lines: list[str]
    start: int
    complete: bool


class TextChunk(NamedTuple):
    """Whole lines, and where they start."""

    data: bytes
    start: int


@dataclass(frozen=True)
class Text:
    """A file seen as UTF-8 bytes, in which all offsets count.

    With an `encoding`, it is recoded on the way and its line ends become LF.
    """

    file: File
    encoding: str | None

    @classmethod
    def of(cls, file: File, encoding: str | None) -> Self:
        if encoding is not None and codecs.lookup(encoding).name not in ("utf-8", "utf-8-sig"):
            return cls(file, encoding)
        with file.open() as stream:
            start = stream.read(HEAD_BYTES)
        lines_end_in_cr = b"\r" in start and b"\n" not in start
        return cls(file, "utf-8" if lines_end_in_cr else None)

    def head(self, skip_lines: int = 0) -> Head:
        data, complete = b"", True
        for chunk in self.chunks(HEAD_BYTES):
            if data.count(b"\n") >= skip_lines + _HEAD_LINES:
                complete = False
                break
            data += chunk.data
        kept = data.removeprefix(codecs.BOM_UTF8)
        kept = b"".join(io.BytesIO(kept).readlines()[skip_lines:])
        start = len(data) - len(kept)
        if b"\0" in kept:
            raise self._undecodable(self.locate(start + kept.index(b"\0")))
        return Head(self.lines(TextChunk(kept, start)), start, complete)

    def lines(self, chunk: TextChunk) -> list[str]:
        try:
            return io.StringIO(chunk.data.decode(), newline="").readlines()
        except UnicodeDecodeError as error:
            raise self._undecodable(self.locate(chunk.start + error.start)) from error

    def spans(self, start: int, *, split: bool = True) -> list[tuple[int, int]]:
        """Byte ranges from `start` on, a task each. Each owns the lines that start inside it."""
        seekable = not (self.file.compression or self.file.packed or self.encoding)
        cuts = range(start + PIECE_BYTES, self.file.size, PIECE_BYTES) if split and seekable else ()
        return list(pairwise([start, *cuts, _END]))

    def chunks(self, size: int, start: int = 0, stop: int = _END) -> Iterator[TextChunk]:
        """The lines that start from `start` and before `stop`, about `size` bytes at a time."""
        size = min(max(size, 1), _LARGEST_CHUNK)
        with self.file.open() as stream:
            if self.encoding:
                yield from self._recode(io.TextIOWrapper(stream, self.encoding), size, start)
                return
            after_bom = start == len(codecs.BOM_UTF8) and stream.read(start) == codecs.BOM_UTF8
            if start and not after_bom:  # a line that began earlier belongs to the span before
                stream.seek(start - 1)
                start += len(stream.readline()) - 1
            while start < stop and (data := stream.read(min(size, stop - start))):
                if not data.endswith(b"\n"):
                    data += stream.readline()
                yield TextChunk(data, start)
                start += len(data)

    def locate(self, offset: int) -> str:
        """The file and line of an offset. It reads all that comes before, so it is for errors."""
        chunks = takewhile(lambda chunk: chunk.start < offset, self.chunks(HEAD_BYTES))
        line = 1 + sum(chunk.data.count(b"\n", 0, offset - chunk.start) for chunk in chunks)
        return f"{self.file}, line {line}"

    def _recode(self, stream: io.TextIOWrapper, size: int, start: int) -> Iterator[TextChunk]:
        position = 0
        try:
            while data := (stream.read(size) + stream.readline()).encode():
                if position + len(data) > start:
                    yield TextChunk(data[max(start - position, 0) :], max(start, position))
                position += len(data)
        except UnicodeError as error:
            raise self._undecodable(str(self.file)) from error

    def _undecodable(self, place: str) -> ValueError:
        return ValueError(
            f"{place}: this is not {self.encoding or 'UTF-8'} text. Pass encoding=, such as "
            "'cp1252' or 'utf-16', or format= if the file is not text."
        )
