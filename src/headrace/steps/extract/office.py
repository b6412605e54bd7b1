"""The text of Word, Excel and PowerPoint files, old and new, as far as office-oxide finds it."""

import re
from collections.abc import Iterable, Iterator

from msgspec import Struct, json
from office_oxide import Document, OfficeOxideError

from headrace.model import Skip
from headrace.steps.extract.reading import DAMAGED, ENCRYPTED, heading, one_line, paragraphs

# How the library spells what is filled in for each page of a sheet's header or footer.
_PAGE_FIELD = re.compile(r"&\[(?:Pages?|Date|Time|File|Path|Tab|Picture)\]")


class _Node(Struct, gc=False):
    """Any element of the library's document model, without its formatting."""

    type: str = ""
    text: str = ""
    alt_text: str | None = None
    level: int = 1
    content: list["_Node"] = []
    items: list["_Node"] = []
    nested: "_Node | None" = None
    rows: list["_Node"] = []
    cells: list["_Node"] = []


class _Section(Struct):
    """A slide, or a run of pages."""

    elements: list[_Node] = []
    speaker_notes: list[_Node] | None = None
    header: _Node | None = None
    footer: _Node | None = None
    first_page_header: _Node | None = None
    first_page_footer: _Node | None = None
    even_page_header: _Node | None = None
    even_page_footer: _Node | None = None

    def margins(self) -> Iterator[_Node]:
        first = (self.first_page_header, self.first_page_footer)
        even = (self.even_page_header, self.even_page_footer)
        return filter(None, (self.header, self.footer, *first, *even))


class _Model(Struct):
    sections: list[_Section]


def text(data: bytes, format: str, sheets: Iterable[str] = ()) -> str:
    """`sheets` names a workbook's sheets, in order."""
    try:
        with Document.from_bytes(data, format) as document:  # type: ignore[arg-type]
            if format.startswith("xls"):  # the model of a workbook is fifty times its text
                return _workbook(document.plain_text(), sheets)
            sections = json.decode(document.to_ir_json(), type=_Model).sections
    except OfficeOxideError as error:
        raise Skip(ENCRYPTED if re.search("encrypt|password", str(error)) else DAMAGED) from error
    pages = [paragraphs(_blocks(s.elements + (s.speaker_notes or []))) for s in sections]
    margins = [block for section in sections for block in _blocks(section.margins())]
    body = "\f".join(pages) if format.startswith("ppt") else paragraphs(pages)
    return supplemented(body, margins)


def supplemented(text: str, extras: Iterable[str]) -> str:
    """The text, followed by those of the extras that it lacks."""
    wanted = dict.fromkeys(filter(None, map(str.strip, extras)))
    if not wanted:
        return text
    present = set(text.replace("\t", "\n").splitlines())
    missing = paragraphs(extra for extra in wanted if extra not in present)
    return f"{text}\n\n{missing}" if text and missing else text or missing


def _workbook(text: str, sheets: Iterable[str]) -> str:
    """Each sheet starts with a line that holds its name, which is made a heading."""
    pieces, rest = [], f"\n\n{_PAGE_FIELD.sub('', text)}\n"
    for name in sheets:
        before, found, after = rest.partition(f"\n\n{name}\n")
        if found:
            pieces += [before, heading(name)]
            rest = f"\n{after}"
    return paragraphs(re.sub(r"\t\t+", "\t", piece) for piece in [*pieces, rest])


def _blocks(nodes: Iterable[_Node]) -> Iterator[str]:
    for node in nodes:
        if node.type == "paragraph":
            yield _inline(node)
        elif node.type == "heading":
            yield heading(_inline(node), node.level)
        elif node.rows:
            yield "\n".join(filter(None, map(_row, node.rows)))
        elif node.items:
            yield "\n".join(filter(None, _blocks(node.items)))
        else:
            yield node.text or node.alt_text or ""
            yield from _blocks(node.content)
            if node.nested:
                yield from _blocks([node.nested])


def _row(row: _Node) -> str:
    return "\t".join(one_line(" ".join(_blocks(cell.content))) for cell in row.cells).strip()


def _inline(node: _Node) -> str:
    return "".join("\n" if run.type == "line_break" else run.text for run in node.content)
