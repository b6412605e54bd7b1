"""HTML and XHTML."""

from headrace.model.pages import described, parsed, text_of
from headrace.steps.extract.charsets import decode
from headrace.steps.extract.reading import File, Reading


def read(file: File) -> Reading:
    return from_markup(decode(file.data, file.settings.western, file.charset), file.type)


def from_markup(markup: str, type: str = "text/html") -> Reading:
    page = parsed(markup)
    reading = Reading(type, text_of(page))
    title, fields = described(page)
    reading.describe(title, **fields)
    return reading
