"""XML of no particular kind: the text of its elements."""

import re
from collections.abc import Iterator
from xml.etree.ElementTree import Element
from xml.parsers.expat import ExpatError

from headrace.steps.extract import opendocument, trees
from headrace.steps.extract.charsets import decode
from headrace.steps.extract.reading import File, Reading, one_line, paragraphs

_DECLARATION = re.compile(rb"""<\?xml[^>]*encoding=["'](?!utf-?16)([\w.-]+)""", re.IGNORECASE)
_ENCODED_FILES = {"binData", "binaryData", "binary"}  # in Word's XML formats and FictionBook


def read(file: File) -> Reading:
    declaration = _DECLARATION.match(file.data)
    charset = declaration[1].decode() if declaration else file.charset
    markup = decode(file.data, file.settings.western, charset).lstrip()
    try:
        root = trees.parse(markup)
    except ExpatError:  # one stray ampersand should not hide a whole file
        return Reading(file.type, paragraphs(re.split(r"<!\[CDATA\[|]]>|<[^<>]*>", markup)))
    if root.tag == opendocument.FLAT:
        return opendocument.from_flat(root)
    reading = Reading(file.type, paragraphs(_texts(root)))
    trees.describe(reading, root)
    return reading


def _texts(root: Element) -> Iterator[str]:
    pending = [root]
    while pending:
        element = pending.pop()
        name = trees.name(element)
        if name in _ENCODED_FILES:
            continue
        if name == "p" and element.tag.startswith("http://schemas."):  # Office splits words in runs
            yield "".join(map(_run_text, element.iter()))
        elif any(text and text.strip() for text in (element.text, *(e.tail for e in element))):
            yield one_line("".join(_mixed(element)))
        else:
            pending += reversed(element)


def _mixed(element: Element) -> Iterator[str]:
    """Text with elements in it. Those may be emphasis within a word, unless they touch."""
    yield element.text or ""
    for child in element:
        yield from _mixed(child)
        yield child.tail or " "


def _run_text(element: Element) -> str:
    name = trees.name(element)
    return (element.text or "") if name == "t" else " " if name in ("p", "tab", "br") else ""
