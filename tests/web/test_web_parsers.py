"""URLs, robots.txt, sitemaps and pages, as written by anybody."""

import gzip
import re
from contextlib import suppress
from html import escape
from urllib.parse import urlsplit

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from headrace import HeadraceError
from headrace.sources.web import bodies, markup, robots, sitemaps, urls

quick = settings(max_examples=200, derandomize=True, deadline=None, database=None)
BASE = "https://example.com/a/b?c"


def soup(*pieces):
    return st.lists(st.sampled_from(pieces) | st.text(max_size=2), max_size=12).map("".join)


links = soup("http://", "//", "example.com", "%2e", "%2F", "%7e", "..", "é", *"/.\\@:?#%&; a8[]")


@pytest.mark.parametrize(
    ("link", "url"),
    [
        ("HTTP://Ann:pw@Example.COM:80", "http://example.com/"),
        ("//münchen.example:444/x#y", "https://xn--mnchen-3ya.example:444/x"),
        ("../../%7ex/./é y%2f%", "https://example.com/~x/%C3%A9%20y%2F%25"),
        ("x/%2E%2e/y;jsessionid=1?z=1&utm_medium=m&ref=2", "https://example.com/a/y?z=1&ref=2"),
        ("?d", "https://example.com/a/b?d"),
        ("#top", BASE),
        (" \\x\n", "https://example.com/x"),
        ("javascript:void(0)", None),
        ("file:///notes.txt", None),
        ("http://example.com:99999/", None),
    ],
)
def test_resolving(link, url):
    assert urls.resolve(BASE, link) == url


@quick
@given(links)
def test_a_resolved_url_has_one_spelling_and_is_safe_to_send(link):
    url = urls.resolve(BASE, link)
    assert urls.resolve_all(BASE, [link]) == ([url] if url else [])
    if url:
        assert urls.normalise(url) == url
        assert re.fullmatch(r"https?://[!-~]+", url)
        assert urls.origin(url).partition("//")[2] == urlsplit(url).netloc
        assert "@" not in urls.origin(url) and "/../" not in urlsplit(url).path


@pytest.mark.parametrize(
    ("text", "path", "allowed"),
    [
        ("User-agent: *\nDisallow: /a\nAllow: /a/b", "/a/b/c", True),
        ("User-agent: *\nAllow: /a\nDisallow: /a/b", "/a/b/c", False),
        ("User-agent: *\nDisallow: /a\nAllow: /a", "/a", True),
        ("User-agent: *\nDisallow:", "/a", True),
        ("User-agent: *\nDisallow: /A", "/a", True),
        ("User-agent: *\nDisallow: /*.pdf$", "/a.pdf?x", True),
        ("User-agent: *\nDisallow: /é~", "/%C3%A9%7E", False),
        ("User-agent: *\nDisallow: /a%2A", "/ab", True),
        ("Disallow: /", "/a", True),
        ("User-agent: *\nDisallow: /\nUser-agent: Headrace/2", "/a", True),
        ("User-agent: head\nUser-agent: headrace-x\nDisallow: /", "/a", True),
        ("User-agent: headrace\n\nSitemap: x\nUser-agent: b\nDisallow: /", "/a", False),
        ("User-agent: headrace\nAllow: /b\nUser-agent: HEADRACE\nDisallow: /a", "/a", False),
        ("\ufeffuser-AGENT :* # all\rdisallow:/a # no\r", "/a", False),
    ],
)
@pytest.mark.parametrize("codec", ["utf-8", "utf-16"])
def test_robots(text, path, allowed, codec):
    assert robots.parse(text.encode(codec), "headrace").allows(path) == allowed


@quick
@given(
    st.lists(st.tuples(st.booleans(), st.from_regex(r"/[ab*/]{0,5}\$?", fullmatch=True))),
    st.from_regex(r"/[ab/]{0,6}", fullmatch=True),
)
def test_robots_agree_with_regular_expressions(rules, path):
    lines = [f"{'Allow' if allows else 'Disallow'}: {pattern}" for allows, pattern in rules]
    matching = [(len(p), allows) for allows, p in rules if re.match(p.replace("*", ".*"), path)]
    parsed = robots.parse("\n".join(["User-agent: *", *lines]).encode(), "headrace")
    assert parsed.allows(path) == max(matching, default=(0, True))[1]


@quick
@given(soup("User-agent:", "*", "Disallow:", "Crawl-delay:", "Sitemap:", "\n", "1", "%", "$", "/"))
def test_any_robots_file_can_be_read(text):
    assert robots.parse(text.encode(), "headrace").delay >= 0


@quick
@given(
    st.lists(st.text("ab/?&=<é", min_size=1).map("https://example.com/{}".format)),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    st.sampled_from(["", "s:"]),
    st.sampled_from([bytes, gzip.compress]),
    st.integers(1, 40),
)
def test_a_sitemap_gives_its_urls(found, codec, prefix, pack, step):
    entries = "".join(
        f"<{prefix}url><{prefix}loc>\n {escape(url)} </{prefix}loc><image:loc>x</image:loc>"
        f"<!-- <{prefix}loc>y</{prefix}loc> --></{prefix}url>"
        for url in found
    )
    text = f'\n<?xml version="1.0"?><{prefix}urlset xmlns="x">{entries}</{prefix}urlset>'
    data = pack(text.encode(codec))
    assert sitemaps.parse(data[n : n + step] for n in range(0, len(data), step)).pages == found
    with pytest.raises(HeadraceError, match="cut short"):
        sitemaps.parse([data[:-5]])


@quick
@given(soup("<urlset>", "</urlset>", "<loc>", "<![CDATA[", "]]>", "<!--", "&#", "9", ";", "\x1f"))
def test_any_sitemap_is_read_or_refused(text):
    with suppress(HeadraceError):
        assert sitemaps.parse([text.encode()]) is None or "<urlset>" in text


def test_sloppy_and_oversized_sitemaps():
    text = b"<urlset><loc>/a?b&copy=1</loc><loc><![CDATA[/c?d&amp;]]></loc></urlset>"
    assert sitemaps.parse([text]).pages == ["/a?b&copy=1", "/c?d&amp;"]
    with pytest.raises(HeadraceError, match="larger than 50 MiB"):
        sitemaps.parse([gzip.compress(bytes(1 << 20)) * 2000])


@quick
@given(st.lists(st.tuples(st.binary(max_size=4), st.integers(0, 70_000)), max_size=3), st.data())
def test_gunzipping_in_pieces(members, data):
    packed = b"".join(gzip.compress(piece * times) for piece, times in members)
    cut = data.draw(st.integers(0, len(packed)))
    pieces = list(bodies.gunzipped([packed[:cut], packed[cut:]]))
    assert b"".join(pieces) == gzip.decompress(packed)
    assert all(len(piece) <= bodies.CHUNK for piece in pieces)


@quick
@given(
    links,
    soup("<main>", "<nav>", "<frameset>", "<title/>", "<svg>", "<meta name=robots>", "<base href>"),
    st.sampled_from([None, "utf-16", "replacement", "x-user-defined", "a:b"]),
)
def test_any_page_can_be_read(link, rest, charset):
    link = escape(link)
    text = (
        f'<base href="{link}"><link rel=canonical href="{link}"><a href="{link}">{rest}'
        f'<meta http-equiv=refresh content="0;url={link}">'
    )
    page = markup.read(text.encode(), BASE, charset, "headrace", None)
    assert all(urls.normalise(url) == url for url in page.links)


@pytest.mark.parametrize(
    ("directives", "found"),
    [
        ("max-image-preview:none, max-snippet: 5", set()),
        ("otherbot: noindex, nofollow", set()),
        ("otherbot: nofollow, Headrace: noindex", {"noindex"}),
        ("unavailable_after: Friday, 25 Jun 2010 15:00:00 PST, noindex", {"noindex"}),
        ("NONE", {"noindex", "nofollow"}),
    ],
)
def test_robots_directives(directives, found):
    assert markup.wishes(directives, "headrace") & {"noindex", "nofollow"} == found
