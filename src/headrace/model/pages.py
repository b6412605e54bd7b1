"""The text of HTML pages, as the `web` source and the `extract` step both read it."""

import re
from contextlib import suppress
from datetime import datetime

from turbohtml import Document, Markdown, Node, parse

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
# The parser stops nesting at 512 levels, which leaves text in a table but in none of its cells.
_FLATTENED = "table > td, table > th, tbody > td, tbody > th, tr > tr, tr > table"
_TABULAR = re.compile(r"(?i)</?(?:table|tbody|tr|td|th)\b")
_EMPTY_LINES = re.compile(r"\n(?:\\?\n)+")  # Markdown spells a repeated <br> as a backslash
_DATES = {
    "created": ("article:published_time", "dcterms.created"),
    "edited": ("article:modified_time", "dcterms.modified"),
}


def parsed(markup: str) -> Document:
    markup = _TOUCHING.sub(" <", _SELF_CLOSED.sub("", markup))
    if (page := parse(markup, positions=False)).select_one(_FLATTENED):
        return parse(_TABULAR.sub("<br", markup), positions=False)
    return page


def text_of(node: Node) -> str:
    text = node.to_markdown(_LAYOUT).replace("  \n", "\n").replace("\xa0", " ")
    return _EMPTY_LINES.sub("\n\n", text)


def described(page: Document) -> tuple[str, dict[str, object]]:
    """Its title, and those of its author and dates that it gives."""
    meta = {
        str(tag.attr("name") or tag.attr("property")).lower(): " ".join(content.split())
        for tag in page.select("meta")
        if (content := tag.attr("content"))
    }
    fields: dict[str, object] = {}
    if author := meta.get("author") or meta.get("dc.creator"):
        fields["author"] = author
    for field, (usual, other) in _DATES.items():
        if date := meta.get(usual) or meta.get(other):
            with suppress(ValueError):
                fields[field] = datetime.fromisoformat(date)
    title = page.select_one("title:not(svg title)")
    return meta.get("og:title", "") if title is None else " ".join(title.text.split()), fields
