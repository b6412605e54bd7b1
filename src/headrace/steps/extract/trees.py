"""XML as element trees, for the many formats that are made of it."""

from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers.expat import ParserCreate

from headrace.steps.extract.reading import Reading, iso_date

DUBLIN_CORE = "http://purl.org/dc/elements/1.1/}"
_DUBLIN_TERMS = "http://purl.org/dc/terms/}"
_OPENDOCUMENT = "urn:oasis:names:tc:opendocument:xmlns:meta:1.0}"
_OFFICE_2003 = "urn:schemas-microsoft-com:office:office}"
_PROPERTIES = {
    "title": (f"{DUBLIN_CORE}title", f"{_OFFICE_2003}Title"),
    "author": (f"{_OPENDOCUMENT}initial-creator", f"{DUBLIN_CORE}creator", f"{_OFFICE_2003}Author"),
    "created": (
        f"{_DUBLIN_TERMS}created",
        f"{_OPENDOCUMENT}creation-date",
        f"{_OFFICE_2003}Created",
    ),
    "edited": (f"{_DUBLIN_TERMS}modified", f"{_OFFICE_2003}LastSaved"),
}


def parse(xml: bytes | str) -> Element:
    """The tree, with names spelled `namespace}name`. Entities in text are left out."""
    builder = TreeBuilder()
    parser = ParserCreate(namespace_separator="}")
    parser.buffer_text = True
    parser.StartElementHandler = builder.start
    parser.EndElementHandler = builder.end
    parser.CharacterDataHandler = builder.data
    parser.DefaultHandler = lambda markup: None  # with this set, expat expands no entity
    parser.Parse(xml, True)
    return builder.close()


def name(element: Element) -> str:
    return element.tag.rpartition("}")[2]


def named(root: Element, wanted: str) -> list[Element]:
    """The elements with this name in any namespace."""
    suffix = "}" + wanted
    return [each for each in root.iter() if each.tag.endswith(suffix) or each.tag == wanted]


def first_text(root: Element, *tags: str) -> str:
    texts = ("".join(element.itertext()).strip() for tag in tags for element in root.iter(tag))
    return next(filter(None, texts), "")


def describe(reading: Reading, root: Element) -> None:
    """Take the title, author and dates from Dublin Core and its relatives."""
    found = {field: first_text(root, *tags) for field, tags in _PROPERTIES.items()}
    reading.describe(
        found["title"],
        author=found["author"],
        created=iso_date(found["created"]),
        edited=iso_date(found["edited"]),
    )
