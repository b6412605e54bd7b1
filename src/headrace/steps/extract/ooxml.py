"""Word, Excel and PowerPoint files since 2007."""

import re
from collections.abc import Iterator
from posixpath import basename
from xml.etree.ElementTree import Element
from xml.parsers.expat import ExpatError

from headrace.steps.extract import office, trees
from headrace.steps.extract.reading import Reading
from headrace.steps.extract.zips import Package

_PREFIX = "application/vnd.openxmlformats-officedocument."
_TYPES = {
    "docx": f"{_PREFIX}wordprocessingml.document",
    "xlsx": f"{_PREFIX}spreadsheetml.sheet",
    "pptx": f"{_PREFIX}presentationml.presentation",
}
_SLIDES = re.compile(r"ppt/(slides|notesSlides)/[^/]+\.xml")
_MASTERS = re.compile(r"ppt/(slideMasters|slideLayouts|notesMasters|handoutMasters)/[^/]+\.xml")
_MARGIN = re.compile(rb'type="(hdr|ftr)"')


def read(package: Package, format: str) -> Reading:
    # The library unpacks on its own, so what it will find is paid for first.
    markup = [entry for entry in package.entries if "/embeddings/" not in entry.filename]
    package.file.budget.spend(sum(entry.file_size for entry in markup))
    sheets = [
        each.get("name", "") for each in trees.named(package.tree("xl/workbook.xml"), "sheet")
    ]
    text = office.text(package.file.data, format, sheets)
    reading = Reading(_TYPES[format], office.supplemented(text, _slide_margins(package)))
    try:
        trees.describe(reading, package.tree("docProps/core.xml"))
    except ExpatError:
        reading.skipped.append(("properties", "damaged"))
    reading.members = [
        package.member(entry, basename(name))
        for name, entry in package.names.items()
        if "/embeddings/" in name and not name.endswith(".rels")
    ]
    return reading


def _slide_margins(package: Package) -> Iterator[str]:
    """The headers and footers of slides and notes, which the library leaves out."""
    for name in filter(_SLIDES.fullmatch, package.names):
        if _MARGIN.search(xml := package.read(name)):
            for shape in trees.named(trees.parse(xml), "sp"):
                if any(each.get("type") in ("hdr", "ftr") for each in trees.named(shape, "ph")):
                    yield from _paragraphs(shape)


def _paragraphs(shape: Element) -> Iterator[str]:
    for paragraph in trees.named(shape, "p"):
        yield "".join(run.text or "" for run in trees.named(paragraph, "t"))
