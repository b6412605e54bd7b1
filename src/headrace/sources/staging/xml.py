"""Reading XML that nobody vouches for."""

from typing import Any, NoReturn
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers.expat import ErrorString, ExpatError, ParserCreate

from headrace.model import HeadraceError


class Malformed(HeadraceError):
    """Its message names the file and the line."""


def feed(data: bytes, where: object, target: Any) -> None:
    """Call the target's `start`, `data` and `end`. Entities are refused, never expanded."""

    def refuse(*_: object) -> NoReturn:
        raise ValueError("entities are not allowed; write their text in place")

    parser = ParserCreate()
    parser.buffer_text = True
    parser.StartElementHandler, parser.EndElementHandler = target.start, target.end
    parser.CharacterDataHandler = target.data
    parser.EntityDeclHandler = parser.SkippedEntityHandler = refuse
    try:
        parser.Parse(data, True)
    except ExpatError as error:
        raise Malformed(f"{where}, line {error.lineno}: {ErrorString(error.code)}") from None
    except (ValueError, LookupError) as error:  # also an encoding that expat does not know
        raise Malformed(f"{where}, line {parser.CurrentLineNumber}: {error}") from None


def parse(data: bytes, where: object, root: str) -> Element:
    """The tree. Namespaces are ignored, since OODT's own files misspell theirs."""
    feed(data, where, builder := TreeBuilder())
    tree = builder.close()
    if tree.tag.rpartition(":")[2] != root:
        raise Malformed(f"{where}: expected a <{root}> document, not <{tree.tag}>")
    return tree
