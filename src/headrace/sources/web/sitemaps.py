"""Sitemaps and their indexes, as XML or as text, gzipped or not."""

import re
from collections.abc import Iterable
from html import unescape

from msgspec import Struct

from headrace.model import HeadraceError
from headrace.sources.web.bodies import GZIP, gunzipped, head

LARGEST = 50 << 20  # as the protocol says

# Not an XML parser: many sitemaps have a bare ampersand, which would hide all that follows it.
_COMMENT = re.compile(r"<!--.*?(?:-->|\Z)", re.DOTALL)
_ROOT = re.compile(r"<((?:\w+:)?)(urlset|sitemapindex)\b[^<>]*?(/?)>")
_LOCATION = r"<{}loc>\s*+(?:<!\[CDATA\[([^<>]*)]]>|([^<]*))"
_ENTITY = re.compile(r"&(?:amp|apos|quot|lt|gt|#\d{1,7}|#x[\da-fA-F]{1,6});")


class Sitemap(Struct):
    pages: list[str] = []
    sitemaps: list[str] = []


def parse(chunks: Iterable[bytes]) -> Sitemap | None:
    """None if it is something else, such as the page that a site shows for any wrong address."""
    data = head(chunks, LARGEST)
    if data.startswith(GZIP) and len(data) <= LARGEST:
        data = head(gunzipped([data]), LARGEST)
    if len(data) > LARGEST:
        raise HeadraceError("it is larger than 50 MiB; split it, and name the parts in an index")
    wide = data.startswith((b"\xff\xfe", b"\xfe\xff"))
    text = _COMMENT.sub("", data.decode("utf-16" if wide else "utf-8-sig", "replace")).strip()
    if text.startswith(("http://", "https://")):
        return Sitemap(text.splitlines())
    if not (root := _ROOT.search(text)):
        return None
    prefix, kind, empty = root.groups()
    if not (empty or re.search(rf"</{prefix}{kind}\s*>", text)):
        raise HeadraceError("it is cut short")
    found = [
        (verbatim or _ENTITY.sub(lambda entity: unescape(entity[0]), escaped)).strip()
        for verbatim, escaped in re.findall(_LOCATION.format(prefix), text)
    ]
    return Sitemap(found) if kind == "urlset" else Sitemap(sitemaps=found)
