"""The rows of a file or a pipe of any size."""

import codecs
import io
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from json import detect_encoding
from pathlib import PurePath

from headrace.model import HeadraceError
from headrace.steps.extract.charsets import decode
from headrace.steps.extract.formats import COMPRESSED, sniff
from headrace.steps.rows.json_lines import json_rows
from headrace.steps.rows.row import LONGEST_ROW, BadRow, Numbered, damaged
from headrace.steps.rows.table import Table

_FORMATS = {".csv": "csv", ".tsv": "csv", ".jsonl": "jsonl", ".ndjson": "jsonl", ".json": "jsonl"}
_WORKBOOKS = ("application/zip", "application/x-ole-storage")
_SURROGATE = re.compile("[\ud800-\udfff]")
_BLOCK = 1 << 18


class RowStream:
    """`format` is `csv` or `jsonl`; by default the name tells, or else the first line."""

    def __init__(
        self, file: io.BufferedIOBase, name: str, format: str | None, wanted: list[str]
    ) -> None:
        self._file, self._wanted = file, wanted
        self._format = format or _FORMATS.get(PurePath(name).suffix.lower())
        self.position = 0
        """How many bytes have been read."""

    def __iter__(self) -> Numbered:
        lines = _lines(_narrowed(self._blocks()))
        blank, first = next(((n, line) for n, line in enumerate(lines) if line.strip()), (0, ""))
        lines = chain(("\n" for _ in range(blank)), [first], lines)
        if self._format != "csv" and re.match(r"\s*(\[\s*\{|[\[{]\s*$)", first):
            raise HeadraceError(
                "this is one JSON value, not an object on each line; "
                "for a list, try: jq -c '.[]' FILE | headrace push - …"
            )
        if self._format == "jsonl" or (not self._format and first.lstrip().startswith("{")):
            return json_rows(lines)
        return _undamaged(Table(lines, self._wanted).rows())

    def _blocks(self) -> Iterator[bytes]:
        block = self._file.read(4)  # enough to tell the encodings of Unicode apart
        block += self._file.read1(_BLOCK)
        while block:
            self.position += len(block)
            yield block
            block = self._file.read1(_BLOCK)


def _narrowed(blocks: Iterator[bytes]) -> Iterator[bytes]:
    """The blocks, in an encoding in which a line feed is one byte."""
    head = next(blocks, b"")
    if (kind := sniff(head, "")) in COMPRESSED:
        raise HeadraceError("the file is compressed; try: gunzip -c FILE | headrace push - …")
    if kind in _WORKBOOKS:
        raise HeadraceError("this is a workbook or an archive; save the table as CSV")
    if (encoding := detect_encoding(head)).startswith("utf-8"):
        return chain([head], blocks)
    return map(str.encode, codecs.iterdecode(chain([head], blocks), encoding, "replace"))


def _lines(blocks: Iterable[bytes]) -> Iterator[str]:
    rest = bytearray()
    for block in blocks:
        # A carriage return at the very end may be half of a line's ending.
        if end := max(block.rfind(b"\n"), block.rfind(b"\r", 0, -1)) + 1:
            yield from _decoded(bytes(rest) + block[:end])
            rest = bytearray(block[end:])
        elif len(rest) <= 4 * LONGEST_ROW:  # else too long in any encoding, and refused unread
            rest += block
    yield from _decoded(bytes(rest).rstrip(b"\x1a"))  # old Windows programs end a file with it


def _decoded(data: bytes) -> Iterable[str]:
    """In what is mostly UTF-8, a stray byte becomes a surrogate, and so spoils only its row."""
    text = data.decode(errors="surrogateescape")
    if not text.isascii():
        valid = len(data.decode(errors="ignore"))
        if len(text) - valid > valid - len(data.decode("ascii", "ignore")):
            text = decode(data, western=True)
    lines = io.StringIO(text.replace("\0", ""), newline=None)
    return (line.removeprefix("\ufeff") for line in lines)  # joined files have a mark each


def _undamaged(rows: Numbered) -> Numbered:
    for row in rows:
        if not isinstance(row, BadRow) and _SURROGATE.search("".join(row[1].values())):
            yield damaged(row[0])
        else:
            yield row
