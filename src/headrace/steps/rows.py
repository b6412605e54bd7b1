"""The `rows` step: one part for each row of a CSV, TSV or JSON Lines document."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple, TypeAlias
from urllib.parse import quote

from msgspec import DecodeError, json
from xxhash import xxh3_64_hexdigest

from headrace.model import ConfigError, Document, HeadraceError, Produced, Step
from headrace.model.errors import suggest

_Row: TypeAlias = dict[str, Any]

_TABLES = {"text/csv": ",", "application/csv": ",", "text/tab-separated-values": "\t"}
_JSON_LINES = {"application/x-ndjson", "application/jsonl", "application/x-jsonlines"}
_SEPARATORS = ",;\t|"
_SAMPLE_ROWS = 50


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
        self._id, self._text, self._title = _columns(id), _columns(text), _columns(title)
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
                name = self._identify(row, line)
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

    def _rows(self, doc: Document) -> Iterable[tuple[int, _Row]]:
        text = doc.text if doc.content is None else _decode(doc)
        text = text.rstrip("\x1a")  # old Windows programs end a file with it
        wanted = [*self._id, *self._text, *self._title]
        if _media_type(doc) in _JSON_LINES:
            rows = list(_json_rows(text))
            if rows:
                _require(wanted, {key for _, row in rows for key in row}, "no line has a value for")
            return rows
        separator = self._separator
        if declared := re.match(r'(?i)"?sep=(.)"?\1*(?=[\r\n])', text):
            text, separator = text[declared.end() :], declared[1]
        table = _Table(text, wanted, self._header_line)
        return table.rows(separator or table.separator(usual=_TABLES[_media_type(doc)]))

    def _identify(self, row: _Row, line: int) -> str:
        values = []
        for column in self._id:
            if not (value := _spell(row, _keys(row, [column]), "")):
                raise HeadraceError(
                    f"line {line} has no '{column}'; fill it in, or choose another id"
                )
            values.append(value)
        return values[0] if len(values) == 1 else ",".join(map(quote, values))

    def _part(self, doc: Document, name: str, row: _Row) -> Document:
        text_keys, title_keys = _keys(row, self._text), _keys(row, self._title)
        if self._text:
            text = _spell(row, text_keys, "\n\n")
        else:
            text = "\n".join(f"{key}: {_spell(row, [key], '')}" for key in row)
        title = _spell(row, title_keys, " ") or doc.title
        part = doc.replace(
            part=name, text=text, title=title, type="text/plain", content=None, vector=None
        )
        used = text_keys + title_keys
        part.fields.update((key, value) for key, value in row.items() if key not in used)
        return part


class _Line(NamedTuple):
    number: int
    cells: list[str]

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))

    @property
    def width(self) -> int:
        """Up to the last cell that holds anything, since spreadsheets pad their rows."""
        return next((n for n in range(len(self.cells), 0, -1) if self.cells[n - 1]), 0)


class _Table:
    """CSV as spreadsheets save it: any separator, and maybe a title above the header."""

    def __init__(self, text: str, wanted: list[str], header_line: int | None) -> None:
        self._file = io.StringIO(text, newline=None)
        self._wanted, self._header_line = wanted, header_line
        csv.field_size_limit(2**31 - 1)  # it can be set only for the whole process

    def separator(self, usual: str) -> str:
        """The one that makes a table soonest, and then the widest."""
        scores = {}
        for separator in _SEPARATORS:
            sample = self._sample(separator)
            header = self._header(sample)
            if header and header.width > 1:
                scores[separator] = _is_table(header, sample), -header.number, header.width
        best = [separator for separator in scores if scores[separator] == max(scores.values())]
        if len(best) > 1:
            raise HeadraceError(
                f"line {-scores[best[0]][1]} could be split at {best[0]!r} or at {best[1]!r}; "
                "set separator"
            )
        return best[0] if best else usual

    def rows(self, separator: str) -> Iterator[tuple[int, _Row]]:
        sample = self._sample(separator)
        lines = self._lines(separator)
        found = self._header(sample)
        header = next((line for line in lines if found in (None, line)), None)
        if header is None:
            return
        if not self._wanted and not self._header_line:
            _check_title(header, sample)
        names = _names(header)
        _require(self._wanted, names, f"the header on line {header.number} has no column")
        for line in lines:
            if line.width > len(names):
                raise HeadraceError(
                    f"line {line.number} has {line.width} cells, but the header on line "
                    f"{header.number} has {len(names)}; put quotes around a cell that holds "
                    f"{separator!r}, name every column, or set header_line or separator"
                )
            if line.cells != header.cells or len(names) == 1:  # joined files repeat the header
                cells = zip(names, line.cells, strict=False)
                yield line.number, {name: cell for name, cell in cells if cell}

    def _header(self, sample: list[_Line]) -> _Line | None:
        if self._header_line:
            return sample[0] if sample else None
        if self._wanted:
            for line in sample:
                if set(self._wanted) <= set(map(_column, line.cells)):
                    return line
        # A title fills one cell. So does the header of one column, but then no table follows.
        for line in sample:
            if line.width > 1 and _is_table(line, sample):
                return line
            if line.filled > 1:
                break
        return sample[0] if sample else None

    def _sample(self, separator: str) -> list[_Line]:
        sample: list[_Line] = []
        with suppress(HeadraceError):  # a wrong separator puts quotes out of place
            sample.extend(islice(self._lines(separator), _SAMPLE_ROWS))
        return sample

    def _lines(self, separator: str) -> Iterator[_Line]:
        """The rows that hold anything, each with the line that it starts on."""
        self._file.seek(0)
        skipped = sum(1 for _ in islice(self._file, (self._header_line or 1) - 1))
        reader = csv.reader(self._file, delimiter=separator, skipinitialspace=True, strict=True)
        number = skipped + 1
        try:
            for cells in reader:
                if any(cells := [cell.strip() for cell in cells]):
                    yield _Line(number, cells)
                number = skipped + reader.line_num + 1
        except csv.Error as error:
            raise HeadraceError(
                f"line {number} has a quote out of place ({error}); "
                'put the whole cell in quotes, and write "" for a quote within it'
            ) from error


def _is_table(header: _Line, sample: list[_Line]) -> bool:
    fits = [
        len(line.cells) > 1 and line.width <= header.width
        for line in sample
        if line.number > header.number
    ]
    return fits[0] and 2 * sum(fits) >= len(fits) if fits else True


def _check_title(header: _Line, sample: list[_Line]) -> None:
    """Lone cells right above the header may be a title, or the start of a single column."""
    above = [line for line in sample if line.number < header.number]
    if above and len(above[-1].cells) == 1 and above[-1].number == header.number - 1:
        raise HeadraceError(
            f"the header could be line {above[0].number} or line {header.number}; "
            "set header_line, or name a column in id or text"
        )


def _names(header: _Line) -> list[str]:
    cells = enumerate(header.cells[: header.width], start=1)
    names = [_column(cell) or f"column_{number}" for number, cell in cells]
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise HeadraceError(f"line {header.number} has {count} columns named '{name}'; rename one")
    return names


def _json_rows(text: str) -> Iterator[tuple[int, _Row]]:
    for number, line in enumerate(io.StringIO(text, newline=None), start=1):
        if line.strip():
            try:
                yield number, dict(_flatten(json.decode(line, type=dict[str, Any])))
            except DecodeError as error:
                raise HeadraceError(
                    f"line {number} is not a JSON object ({error}); put one object on each line"
                ) from error


def _flatten(row: _Row, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Fields are flat: objects give dotted names, and within a list stay JSON."""
    for key, value in row.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{key}.")
        elif isinstance(value, list):
            items = (item for item in value if item is not None)
            yield prefix + key, [_text(i) if isinstance(i, dict | list) else i for i in items]
        elif value is not None:
            yield prefix + key, value


def _require(wanted: list[str], present: Iterable[str], complaint: str) -> None:
    known = set(map(_column, present))
    for column in wanted:
        if column not in known:
            raise HeadraceError(f"{complaint} '{column}'; {suggest(column, known)}")


def _keys(row: _Row, columns: list[str]) -> list[str]:
    """The row's own spelling of those of the columns that it has."""
    keys = (
        column if column in row else next((key for key in row if _column(key) == column), None)
        for column in columns
    )
    return [key for key in keys if key is not None]


def _spell(row: _Row, keys: list[str], between: str) -> str:
    values = (row[key] if isinstance(row[key], list) else [row[key]] for key in keys)
    return between.join(", ".join(map(_text, items)) for items in values)


def _text(value: object) -> str:
    return value if isinstance(value, str) else json.encode(value).decode()


def _column(name: str) -> str:
    """`Unit Price`, `unit-price` and `UNIT_PRICE` are one column."""
    return re.sub(r"[\s-]+", "_", name.strip().lower())


def _columns(setting: str | list[str] | None) -> list[str]:
    return list(map(_column, [setting] if isinstance(setting, str) else setting or []))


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
