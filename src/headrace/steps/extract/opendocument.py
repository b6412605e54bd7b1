"""OpenDocument text, spreadsheets, presentations and drawings."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element

from headrace.model import Skip
from headrace.steps.extract import trees
from headrace.steps.extract.reading import (
    ENCRYPTED,
    Reading,
    heading,
    iso_date,
    one_line,
    paragraphs,
)
from headrace.steps.extract.zips import Package

_OFFICE, _TEXT, _TABLE, _DRAW, _PRESENTATION, _SVG = (
    f"urn:oasis:names:tc:opendocument:xmlns:{name}:1.0}}"
    for name in ("office", "text", "table", "drawing", "presentation", "svg-compatible")
)
FLAT = f"{_OFFICE}document"

_OLE_OBJECT, _LINK = f"{_DRAW}object-ole", "http://www.w3.org/1999/xlink}href"
_SPACES = {f"{_TEXT}s": " ", f"{_TEXT}tab": "\t", f"{_TEXT}line-break": "\n"}
_PARAGRAPHS = {f"{_TEXT}p", f"{_TEXT}h"}
_ALTERNATIVE_TEXTS = {f"{_SVG}title", f"{_SVG}desc"}
_DECLARATIONS = {f"{_PRESENTATION}header-decl", f"{_PRESENTATION}footer-decl"}
_UNSEEN = {f"{_TEXT}tracked-changes", f"{_OFFICE}binary-data"}
_ASIDES = {f"{_TEXT}note", f"{_TEXT}ruby-text", f"{_OFFICE}annotation"}
# On a master slide these hold prompts such as "Click to edit the title".
_PROMPTS = {"title", "subtitle", "outline", "notes", "page-number", "date-time"}
# In a header or footer these are filled in for each page, and hold a stand-in until then.
_PAGE_FIELDS = {f"{_TEXT}{name}" for name in ("page-number", "page-count", "sheet-name")}


def read(package: Package, type: str) -> Reading:
    if b"encryption-data" in package.read("META-INF/manifest.xml"):
        raise Skip(ENCRYPTED)
    content = trees.parse(package.read("content.xml"))
    # Charts, formulas and embedded OpenDocument files are folders of the same package.
    objects = [package.tree(name) for name in package.names if name.endswith("/content.xml")]
    reading = Reading(type, _text(content, package.tree("styles.xml"), objects))
    _describe(reading, package.tree("meta.xml"))
    foreign = (each.get(_LINK, "").removeprefix("./") for each in content.iter(_OLE_OBJECT))
    reading.members = [package.member(package.names[n]) for n in foreign if n in package.names]
    return reading


def from_flat(root: Element) -> Reading:
    reading = Reading(root.get(f"{_OFFICE}mimetype", "application/xml"), _text(root, root, []))
    for meta in root.iter(f"{_OFFICE}meta"):
        _describe(reading, meta)
        break
    return reading


def _describe(reading: Reading, meta: Element) -> None:
    trees.describe(reading, meta)
    reading.describe(edited=iso_date(trees.first_text(meta, f"{trees.DUBLIN_CORE}date")))


def _text(content: Element, styles: Element, objects: list[Element]) -> str:
    body = next(content.iter(f"{_OFFICE}body"))
    masters = [block for each in styles.iter(f"{_OFFICE}master-styles") for block in _master(each)]
    embedded = [block for each in objects for block in _blocks(each)]
    if slides := list(body.iter(f"{_DRAW}page")):
        declared = [each.text or "" for each in body.iter() if each.tag in _DECLARATIONS]
        pages = [list(_blocks(slide)) for slide in slides]
        pages[0] += dict.fromkeys(declared + masters)
        pages[-1] += embedded
        return "\f".join(map(paragraphs, pages))
    sheets = [each for kind in body if kind.tag == f"{_OFFICE}spreadsheet" for each in kind]
    blocks = [block for each in sheets for block in _sheet(each)] if sheets else _blocks(body)
    return paragraphs([*blocks, *embedded, *dict.fromkeys(masters)])


def _master(styles: Element) -> Iterator[str]:
    """Headers, footers and whatever else is shown on every page."""
    for field in styles.iter():
        if field.tag in _PAGE_FIELDS or field.text == "???":
            field.text = ""
    for page in styles:
        for element in page:
            hidden = any(key.endswith("}display") and v == "false" for key, v in element.items())
            prompt = element.get(f"{_PRESENTATION}class") in _PROMPTS
            if not (hidden or prompt or element.tag == f"{_PRESENTATION}notes"):
                yield from _blocks(element)


def _sheet(table: Element) -> Iterator[str]:
    if table.tag == f"{_TABLE}table":
        yield heading(table.get(f"{_TABLE}name", ""))
        yield from _blocks(table)


def _blocks(element: Element) -> Iterator[str]:
    tag = element.tag
    if tag in _PARAGRAPHS:
        asides: list[Element] = []
        text = _inline(element, asides)
        level = element.get(f"{_TEXT}outline-level", "1")
        yield heading(text, int(level) if level.isdigit() else 1) if tag.endswith("h") else text
        for aside in asides:
            yield from _blocks(aside)
    elif tag in _ALTERNATIVE_TEXTS:
        yield element.text or ""
    elif tag == f"{_TABLE}table":
        yield "\n".join(filter(None, _rows(element)))
    elif element.get(f"{_PRESENTATION}class") == "title":
        yield heading(" ".join(block for child in element for block in _blocks(child)))
    elif tag not in _UNSEEN:
        for child in element:
            yield from _blocks(child)


def _rows(table: Element) -> Iterator[str]:
    for child in table:
        if child.tag == f"{_TABLE}table-row":
            yield "\t".join(one_line(" ".join(_blocks(cell))) for cell in child).strip()
        elif child.tag == f"{_TABLE}shapes":
            yield from _blocks(child)
        else:  # a group of rows
            yield from _rows(child)


def _inline(element: Element, asides: list[Element]) -> str:
    """A paragraph's own text. Notes and frames, which would split a sentence, go to `asides`."""
    pieces = [element.text or ""]
    for child in element:
        if child.tag in _SPACES:
            pieces.append(_SPACES[child.tag])
        elif child.tag in _ASIDES or child.tag.startswith(_DRAW):
            asides.append(child)
        else:
            pieces.append(_inline(child, asides))
        pieces.append(child.tail or "")
    return "".join(pieces)
