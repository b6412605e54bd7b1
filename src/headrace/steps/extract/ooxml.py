"""Word, Excel and PowerPoint files since 2007."""

import re
from collections.abc import Iterator
from html import unescape
from posixpath import basename
from xml.parsers.expat import ExpatError

from headrace.steps.extract import office, trees
from headrace.steps.extract.reading import DAMAGED, Reading
from headrace.steps.extract.zips import Package

_PREFIX = "application/vnd.openxmlformats-officedocument."
_TYPES = {
    "docx": f"{_PREFIX}wordprocessingml.document",
    "xlsx": f"{_PREFIX}spreadsheetml.sheet",
    "pptx": f"{_PREFIX}presentationml.presentation",
}
_PAGES = re.compile(r"ppt/(slides|notesSlides|\w+Masters|slideLayouts)/[^/]+\.xml")
_WITH_MARGINS = ("slides", "notesSlides", "handoutMasters")
_COMMENTS = re.compile(r"xl/comments\d*\.xml")
_COMMENT_END = re.compile(r"(?m)^((?:[A-Z]+\d+ \(.*?\): )?+ *+)(.*\d)$")
# A few shapes in many files are wanted, which is not worth building their trees for.
_RUN = re.compile(rb"<a:r>.*?<a:t(?: [^>]*)?>([^<]*)", re.DOTALL)
_MARGIN = re.compile(rb'<p:ph [^>]*type="(?:hdr|ftr)"')


def read(package: Package, format: str) -> Reading:
    # The library unpacks on its own, so what it will find is paid for first.
    markup = [entry for entry in package.entries if "/embeddings/" not in entry.filename]
    package.file.budget.spend(sum(entry.file_size for entry in markup))
    sheets = [
        each.get("name", "") for each in trees.named(package.tree("xl/workbook.xml"), "sheet")
    ]
    text = _with_clean_comments(office.text(package.file.data, format, sheets), package)
    reading = Reading(_TYPES[format], office.supplemented(text, _slide_margins(package)))
    try:
        trees.describe(reading, package.tree("docProps/core.xml"))
    except ExpatError:
        reading.skipped.append(("properties", DAMAGED))
    reading.members = [
        package.member(entry, basename(name))
        for name, entry in package.names.items()
        if "/embeddings/" in name and not name.endswith(".rels")
    ]
    return reading


def _slide_margins(package: Package) -> Iterator[str]:
    """Headers, footers and the shapes on masters and notes, which the library leaves out."""
    for page in filter(None, map(_PAGES.fullmatch, package.names)):
        # Any other placeholder has been read already, or holds a prompt such as "Click to edit".
        margins, plain_shapes = page[1] in _WITH_MARGINS, page[1] != "slides"
        for shape in package.read(page[0]).split(b"<p:sp>")[1:]:
            shape = shape.partition(b"</p:sp>")[0]
            if (margins and _MARGIN.search(shape)) or (plain_shapes and b"<p:ph" not in shape):
                for paragraph in shape.split(b"</a:p>"):
                    yield unescape(b"".join(_RUN.findall(paragraph)).decode(errors="replace"))


def _with_clean_comments(text: str, package: Package) -> str:
    """Where a cell's comment has a position, the library runs its last word into the numbers."""
    endings = {}
    for name in filter(_COMMENTS.fullmatch, package.names):
        if b"<commentPr" in (xml := package.read(name)):
            for comment in trees.named(trees.parse(xml), "comment"):
                words = "".join(w for t in trees.named(comment, "text") for w in t.itertext())
                garbled = "".join(comment.itertext())
                endings[garbled.rpartition("\n")[2].strip()] = words.rpartition("\n")[2].strip()
    if not endings:
        return text
    return _COMMENT_END.sub(lambda line: line[1] + endings.get(line[2], line[2]), text)
