"""What a crawler needs of an HTML page: its links, its wishes and its main content."""

from codecs import BOM_UTF8, BOM_UTF16_BE, BOM_UTF16_LE
from contextlib import suppress

from msgspec import Struct
from turbohtml import Document, Element
from turbohtml.detect import Detection, detect

from headrace.model import ConfigError
from headrace.model.pages import described, parsed, text_of
from headrace.sources.web import urls
from headrace.sources.web.scope import LONGEST_URL

_LINKS = "a[href]:not([rel~=nofollow i]), area[href], link[rel~=next i][href]"
_VALUED = {"max-snippet", "max-image-preview", "max-video-preview", "unavailable_after"}
_LONGEST_REFRESH = 1  # seconds; a page that waits longer is meant to be read
_WESTERN = Detection(tld="fr")  # Latin text in an undeclared code page, as `extract` takes it
_MENUS = "nav, [role=navigation], [role=search]"
_FRAME = (
    ":is(header:not(:has(h1)), footer, aside):not(:is(article, section) *), "
    "[role=banner]:not(:has(h1)), [role=contentinfo], [role=complementary], "
    ":is(div, td, ul):is(#nav, #navbar, #navigation, #menu, #sidebar, #footer):not(:has(h1))"
)


class Page(Struct, gc=False):
    title: str
    text: str
    fields: dict[str, object]
    links: list[str]
    canonical: str | None
    wishes: set[str]
    """`noindex` and `nofollow`, among others."""


def read(data: bytes, url: str, charset: str | None, agent: str, select: str | None) -> Page:
    page = parsed(source := _decoded(data, charset))
    base, canonical, asked, leads = None, None, set(), []
    for tag in page.select("meta[name], base[href], link[rel~=canonical i], frame, iframe"):
        match tag.tag:
            case "meta" if (tag.attr("name") or "").lower() in ("robots", agent):
                asked |= wishes(tag.attr("content") or "", agent)
            case "base" if len(tag.attr("href") or "") <= LONGEST_URL:  # each link gets a copy
                base = base or urls.resolve(url, tag.attr("href") or "")
            case "link":
                canonical = canonical or tag.attr("href")
            case "frame" | "iframe":
                leads.append(tag.attr("src"))
    base = base or url
    with suppress(ValueError):  # it names no valid address
        delay, to = page.meta_refresh(base) or (0, None)
        if to and delay <= _LONGEST_REFRESH and urls.normalise(to) not in (url, base):
            leads.append(to)
            asked.add("noindex")
    leads += [tag.attr("href") for tag in page.select(_LINKS)]
    links = dict.fromkeys(urls.resolve_all(base, filter(None, leads)))
    title, fields = described(page)
    text = "\n\n".join(map(text_of, _main_content(page, select)))
    if not (text or (select and page.select_one(select))):  # as when a <header> is never closed
        text = text_of(parsed(source).remove(_MENUS))
    canonical = urls.resolve(base, canonical) if canonical else None
    return Page(title, text, fields, list(links), canonical, asked)


def wishes(directives: str, agent: str) -> set[str]:
    """Those of a robots tag or header that are meant for this crawler."""
    found, ours = set(), True
    for directive in directives.lower().split(","):
        name, colon, rest = map(str.strip, directive.partition(":"))
        if colon and name.replace("-", "_").isidentifier() and name not in _VALUED:
            ours, directive = name == agent, rest
        elif colon:
            continue
        if ours:
            found.update(directive.split())
    return found | {"noindex", "nofollow"} if "none" in found else found


def check_selector(select: str) -> None:
    try:
        parsed("").select(select)
    except ValueError as error:
        raise ConfigError(f"select must be a CSS selector: {error}") from error


def _decoded(data: bytes, charset: str | None) -> str:
    """As in a browser, a byte order mark outranks the header, and the header the page's own tag."""
    if charset and not data.startswith((BOM_UTF8, BOM_UTF16_BE, BOM_UTF16_LE)):
        with suppress(LookupError):
            return data.decode(f"whatwg-{charset}", "replace")
    return data.decode(detect(data, _WESTERN).codec or "utf-8", "replace").removeprefix("\ufeff")


def _main_content(page: Document, select: str | None) -> list[Element]:
    """It goes by what the markup declares. Guessing from the density of text loses content."""
    if select and (chosen := _outermost(page, select)):
        return chosen
    declared = _outermost(page, ":is(main, [role=main]):not([hidden])")
    declared = [part.remove(_MENUS) for part in declared]
    if any(part.text.strip() for part in declared):
        return declared
    return [body.remove(f"{_MENUS}, {_FRAME}") for body in page.select("body")]


def _outermost(page: Document, selector: str) -> list[Element]:
    found = page.select(selector)
    return page.select(f":is({selector}):not(:is({selector}) *)") if len(found) > 1 else found
