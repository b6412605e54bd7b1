"""HTML and XHTML."""

import re

from turbohtml import Markdown, parse

from headrace.steps.extract.charsets import decode
from headrace.steps.extract.reading import File, Reading, iso_date

# Headings and paragraphs, but no marks within a line: they would break up phrases.
_LAYOUT = Markdown(
    inline=Markdown.Inline(ignore_emphasis=True, quote_open="", quote_close=""),
    links=Markdown.Links(ignore=True),
    images=Markdown.Images(mode="alt"),
    tables=Markdown.Tables(mode="strip"),
    escaping=Markdown.Escaping(mode="none", asterisks=False, underscores=False),
    strip=("code", "kbd", "samp", "tt", "blockquote", "hr"),
)
# XHTML may write <title/>, after which an HTML parser takes the whole page for the title.
_SELF_CLOSED = re.compile(r"<(title|script|style|textarea|iframe)\b[^<>]*/>")
# Menus and forms rely on their styles to keep neighbouring words apart.
_TOUCHING = re.compile(r"<(?=(?:/?(?:option|button|label|textarea|noscript)|img)\b|/a><a\b)")
_EMPTY_LINES = re.compile(r"\n(?:\\?\n)+")  # Markdown spells a repeated <br> as a backslash


def read(file: File) -> Reading:
    return from_markup(decode(file.data, file.settings.western, file.charset), file.type)


def from_markup(markup: str, type: str = "text/html") -> Reading:
    page = parse(_TOUCHING.sub(" <", _SELF_CLOSED.sub("", markup)), positions=False)
    meta = {
        str(tag.attrs.get("name") or tag.attrs.get("property")).lower(): str(content)
        for tag in page.select("meta")
        if (content := tag.attrs.get("content"))
    }
    title = page.select_one("title:not(svg title)")
    text = page.to_markdown(_LAYOUT).replace("  \n", "\n").replace("\xa0", " ")
    reading = Reading(type, _EMPTY_LINES.sub("\n\n", text))
    reading.describe(
        title.text if title is not None else meta.get("og:title"),
        author=meta.get("author") or meta.get("dc.creator"),
        created=iso_date(meta.get("article:published_time") or meta.get("dcterms.created")),
        edited=iso_date(meta.get("article:modified_time") or meta.get("dcterms.modified")),
    )
    return reading
