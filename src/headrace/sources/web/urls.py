"""One spelling for each URL, since a page's URL is its id."""

import re
from collections.abc import Iterable
from functools import lru_cache
from urllib.parse import quote, unquote, urljoin, urlsplit

from turbohtml.extract import normalize_url

_PLAIN_PATH = re.compile(r"(?=/)(?:/[\w~-][\w.~-]*+)*+/?", re.ASCII).fullmatch
_ORIGIN = re.compile(r"https?://(?:[\w.-]+|\[[\da-f:.]+\])(?::\d+)?", re.ASCII).fullmatch
_ESCAPE = re.compile(r"%([0-9a-fA-F]{2})?")
_UNRESERVED = re.compile(r"[\w.~-]", re.ASCII).fullmatch
_SESSION = re.compile(r"(?i);jsessionid=[^/]*")
# Only names that never choose the content: `ref` and `source`, say, often do.
_TRACKER = re.compile(r"(?i)(?:utm_\w+|fbclid|gclid|msclkid|jsessionid|phpsessid)=").match


def resolve_all(base: str, links: Iterable[str]) -> list[str]:
    """Where those links lead that are web addresses."""
    site = origin(base)  # most links are a plain path, which needs no parsing
    found = [site + link if _PLAIN_PATH(link) else resolve(base, link) for link in links]
    return list(filter(None, found))


def resolve(base: str, link: str) -> str | None:
    """Where a link on a page leads, or None if that is no web address."""
    link = link.partition("#")[0].strip()
    if link and not link.startswith("?"):  # the pages of a folder then share the cache's entries
        base = base.partition("?")[0].rpartition("/")[0] + "/"
    return _joined(base, link)


@lru_cache(4096)
def _joined(base: str, link: str) -> str | None:
    path, mark, query = link.partition("?")
    try:
        return normalise(urljoin(base, path.replace("\\", "/") + mark + query))
    except ValueError:
        return None


def normalise(url: str) -> str | None:
    """Without its user, password, fragment, default port and tracking parameters."""
    try:
        parts = urlsplit(url.strip())
        site = normalize_url(f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}/")[:-1]
        path = _without_dots(_escaped(_SESSION.sub("", parts.path)))
        query = "&".join(p for p in _escaped(parts.query).split("&") if p and not _TRACKER(p))
        valid = _ORIGIN(site) and parts.port != 0
    except ValueError:
        return None
    return f"{site}{path}{'?' if query else ''}{query}" if valid else None


def origin(url: str) -> str:
    """The scheme, host and port of a normalised URL."""
    return url[: url.index("/", 8)]


def target(url: str) -> str:
    """Its path and query."""
    return url[url.index("/", 8) :]


def name(url: str) -> str:
    """The last segment of its path, as people read it."""
    return unquote(url.partition("?")[0].rpartition("/")[2])


def _escaped(text: str) -> str:
    def respelled(escape: re.Match[str]) -> str:
        character = chr(int(escape[1] or "25", 16))
        return character if _UNRESERVED(character) else f"%{ord(character):02X}"

    return quote(_ESCAPE.sub(respelled, text), "%/?:@!$&'()*+,;=", errors="surrogateescape")


def _without_dots(path: str) -> str:
    kept: list[str] = []
    for segment in path.split("/")[1:]:
        if segment == "..":
            del kept[-1:]
        elif segment != ".":
            kept.append(segment)
    if path.endswith(("/.", "/..")):
        kept.append("")
    return "/" + "/".join(kept)
