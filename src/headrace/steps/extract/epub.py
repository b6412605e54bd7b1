"""EPUB books."""

from posixpath import dirname, join, normpath
from urllib.parse import unquote

from headrace.model import Skip
from headrace.steps.extract import html, trees
from headrace.steps.extract.charsets import decode
from headrace.steps.extract.reading import ENCRYPTED, Reading, iso_date, paragraphs
from headrace.steps.extract.zips import Package


def read(package: Package) -> Reading:
    path = trees.named(package.tree("META-INF/container.xml"), "rootfile")[0].attrib["full-path"]
    book = trees.parse(package.read(path))
    files = {
        item.get("id"): normpath(join(dirname(path), unquote(item.get("href", ""))))
        for item in trees.named(book, "item")
    }
    chapters = [files.get(each.get("idref"), "") for each in trees.named(book, "itemref")]

    # Many books encrypt only their fonts.
    locked = trees.named(package.tree("META-INF/encryption.xml"), "CipherReference")
    if {unquote(each.get("URI", "")) for each in locked}.intersection(chapters):
        raise Skip(ENCRYPTED)

    pages = (decode(package.read(name), package.file.settings.western) for name in chapters)
    reading = Reading("application/epub+zip", paragraphs(html.from_markup(p).text for p in pages))
    trees.describe(reading, book)
    reading.describe(created=iso_date(trees.first_text(book, f"{trees.DUBLIN_CORE}date")))
    return reading
