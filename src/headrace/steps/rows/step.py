"""The `rows` step: one part for each row of a CSV, TSV or JSON Lines document."""

import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator

from msgspec import json
from xxhash import xxh3_64_hexdigest

from headrace.model import ConfigError, Document, HeadraceError, Produced, Step
from headrace.steps.rows.json_lines import flatten, json_rows
from headrace.steps.rows.row import (
    BadRow,
    Numbered,
    Row,
    column_names,
    identify,
    keys_of,
    require,
    spell,
)
from headrace.steps.rows.table import Table

_TABLES = {"text/csv": ",", "application/csv": ",", "text/tab-separated-values": "\t"}
_JSON_LINES = {"application/x-ndjson", "application/jsonl", "application/x-jsonlines"}


class Rows(Step):
    """Splits a table into its rows. Cells stay text; JSON keeps its types.

    A bad row fails the whole document instead of skipping it, so that its old records stay.
    """

    version = 1
    portable = True
    reads = ("type", "content", "text")

    def __init__(
        self,
        *,
        id: str | list[str] | None = None,
        text: str | list[str] | None = None,
        title: str | None = None,
        separator: str | None = None,
        header_line: int | None = None,
    ) -> None:
        if separator is not None and (len(separator) != 1 or separator in '" \r\n'):
            raise ConfigError(f'separator must be one character, like ";" or "\\t": {separator!r}')
        if header_line is not None and header_line < 1:
            raise ConfigError(f"header_line must be 1 or more, not {header_line}")
        self._id, self._text, self._title = (
            column_names(id),
            column_names(text),
            column_names(title),
        )
        self._separator, self._header_line = separator, header_line

    def applies(self, doc: Document) -> bool:
        return _media_type(doc) in _TABLES or _media_type(doc) in _JSON_LINES

    def __call__(self, doc: Document) -> Produced:
        if not self.applies(doc):
            return doc
        parts = []
        id_lines: dict[str, int] = {}
        repeats: Counter[str] = Counter()
        for line, row in self._rows(doc):
            if self._id:
                name = identify(row, self._id, line)
                if (first := id_lines.setdefault(name, line)) != line:
                    raise HeadraceError(
                        f"line {line} repeats the id '{name}' of line {first}; "
                        "remove one, or add a column to id"
                    )
            else:
                name = xxh3_64_hexdigest(json.encode(row, order="sorted"))[:12]
                repeats[name] += 1
                name += f"-{repeats[name]}" if repeats[name] > 1 else ""
            parts.append(self._part(doc, name, row))
        return parts

    def _rows(self, doc: Document) -> Iterable[tuple[int, Row]]:
        text = doc.text if doc.content is None else _decode(doc)
        lines = io.StringIO(text.rstrip("\x1a"), newline=None)  # old Windows programs end with it
        wanted = [*self._id, *self._text, *self._title]
        if _media_type(doc) in _JSON_LINES:
            rows = [(line, dict(flatten(row))) for line, row in _all_good(json_rows(lines))]
            if rows:
                require(wanted, {key for _, row in rows for key in row}, "no line has a value for")
            return rows
        table = Table(lines, wanted, self._header_line)
        return _all_good(table.rows(self._separator, usual=_TABLES[_media_type(doc)]))

    def _part(self, doc: Document, name: str, row: Row) -> Document:
        text_keys, title_keys = keys_of(row, self._text), keys_of(row, self._title)
        if self._text:
            text = spell(row, text_keys, "\n\n")
        else:
            text = "\n".join(f"{key}: {spell(row, [key], '')}" for key in row)
        title = spell(row, title_keys, " ") or doc.title
        part = doc.replace(
            part=name, text=text, title=title, type="text/plain", content=None, vector=None
        )
        used = text_keys + title_keys
        part.fields.update((key, value) for key, value in row.items() if key not in used)
        return part


def _all_good(rows: Numbered) -> Iterator[tuple[int, Row]]:
    for row in rows:
        if isinstance(row, BadRow):
            raise row
        yield row


def _media_type(doc: Document) -> str:
    return doc.type.partition(";")[0].strip().lower()


def _decode(doc: Document) -> str:
    from headrace.steps.extract.charsets import decode
    from headrace.steps.extract.formats import COMPRESSED, sniff

    data = doc.read()
    if sniff(data, "") in COMPRESSED:
        raise HeadraceError("the table is compressed; put extract before rows")
    declared = re.search(r'(?i)charset="?([\w-]+)', doc.type)
    return decode(data, western=True, declared=declared[1] if declared else None)
