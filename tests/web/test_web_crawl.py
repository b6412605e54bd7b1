"""What a crawl takes in, and what it leaves alone."""

import gzip
import time
from itertools import pairwise

import pytest
from project_helper import counts
from site_helper import configure, page, redirect, texts

import headrace as hr
from headrace.sources.web import Web
from headrace.sources.web.hosts import Host


def crawled(desk, site, start="", **settings):
    configure(desk, site.url + start, **settings)
    desk.sync()
    return texts(desk, site.url)


def test_it_stays_below_the_start_and_spells_each_page_once(desk, site, other):
    links = "a", "./a#top", "/docs/%61?utm_source=x", "../blog/", "/docs2", "mailto:a@b", other.url
    site |= {"/docs": redirect(301, "/docs/"), "/docs/": page("home", *links, "x.png", "..%2Fup")}
    site["*"] = page("any")
    assert crawled(desk, site, "docs", sitemaps=False) == {"/docs/": "home", "/docs/a": "any"}
    assert site.asked == ["/robots.txt", "/docs", "/docs/", "/docs/a"]
    assert not other.asked


def test_within_exclude_and_media(desk, site):
    site["/a/b.html"] = page("b", "/c", "/old/d", "/c?sort=up", "/e.svg")
    site["*"] = page("any")
    found = crawled(
        desk, site, "a/b.html", within=[site.url], exclude=["/old", "*[?]sort=*"], media=True
    )
    assert found.keys() == {"/a/b.html", "/c", "/e.svg"}


def test_credentials_go_only_to_the_start(desk, site, other):
    site |= {"/": page("home", "away", other.url + "in/a"), "/away": redirect(302, other.url)}
    other["/in/a"] = page("a")
    secrets = {"user": "ann", "password": "hush-hush", "headers": {"X-Key": "key-of-ours"}}
    assert len(crawled(desk, site, within=[site.url, other.url + "in/"], **secrets)) == 2
    assert other.asked == ["/robots.txt", "/in/a"]
    assert all(headers["Authorization"] and headers["X-Key"] for _, headers in site.requests)
    assert not any(headers["Authorization"] or headers["X-Key"] for _, headers in other.requests)
    state = b"".join(file.read_bytes() for file in (desk / ".headrace").rglob("*.db"))
    assert b"hush-hush" not in state and b"key-of-ours" not in state

    configure(desk, site.url, within=[site.url, other.url + "in/"], **secrets | {"password": "new"})
    assert desk.sync()["fetched"] == 0
    assert other.requests[-1][1]["If-None-Match"]


@pytest.mark.parametrize("path", ["/", "/robots.txt"])
def test_a_start_that_redirects_to_another_host_says_so(desk, site, other, path):
    site[path] = redirect(301, other.url)
    configure(desk, site.url)
    [problem] = desk.sync(status=1)["problems"]
    assert f"redirects to {other.url}" in problem
    assert not other.asked


def test_robots_txt_and_robots_tags(desk, site):
    site["*"] = page("any")
    site["/robots.txt"] = "User-agent: *\nDisallow: /\n\nUser-agent: headrace\nDisallow: /no"
    site["/"] = page("home", "no", "hop", "hub", "end", "tag") + '<a rel="nofollow" href="paid">'
    site["/hop"] = redirect(301, "/not-this-way")
    site["/hub"] = page("hub", "behind", head='<meta name="ROBOTS" content="NoIndex">')
    site["/end"] = page("end", "beyond", head='<meta name="headrace" content="nofollow">')
    site["/tag"] = 200, {"X-Robots-Tag": "none"}, page("tag", "beyond")
    assert crawled(desk, site).keys() == {"/", "/behind", "/end"}
    assert not {"/no", "/not-this-way", "/beyond", "/paid"} & set(site.asked)
    assert {"/no", "/hub", "/beyond", "/tag"} < crawled(desk, site, robots=False).keys()


def test_a_page_yields_to_its_canonical_only_if_that_is_indexed(desk, site):
    def naming(text, canonical):
        return page(text, head=f'<link rel="canonical" href="{canonical}">')

    site["/"] = page("home", "print", "header", "orphan", "careless", "index.html", "x", "y")
    site |= {"/print": naming("story to print", "/story"), "/story": naming("story", "/story")}
    site["/header"] = 200, {"Link": '</story>; rel="canonical"'}, page("story")
    site |= {"/orphan": naming("orphan", "/missing"), "/careless": naming("own words", "/")}
    site |= {"/index.html": naming("home", "/"), "/x": naming("x", "/y"), "/y": naming("y", "/x")}
    assert crawled(desk, site).keys() == {"/", "/story", "/orphan", "/careless", "/x", "/y"}
    assert counts(desk.sync()) == {"unchanged": 6}


def test_frames_base_and_refresh_lead_on(desk, site):
    site["*"] = page("any")
    site["/"] = page("home", "a", "/old", head='<base href="/in/">') + '<iframe src="/framed">'
    site["/old"] = page("moved", head='<meta http-equiv="refresh" content="0; url=/new">')
    assert crawled(desk, site).keys() == {"/", "/in/a", "/framed", "/new"}


def test_sitemaps_their_indexes_and_gzip(desk, site, other):
    def listing(root, *urls):
        return f"<{root}>{''.join(f'<x><loc>{url}</loc></x>' for url in urls)}</{root}>"

    maps = [site.url + name for name in ("one.gz", "two.txt", "index", "lost")]
    site |= {"/": page("home"), "/a": page("a"), "/b": page("b")}
    site["/robots.txt"] = f"Sitemap: {site.url}index\nSitemap: {other.url}sitemap.xml"
    site["/index"] = site["/sitemap_index.xml"] = listing("sitemapindex", *maps, other.url)
    site["/one.gz"] = 200, {}, gzip.compress(listing("urlset", site.url + "a", other.url).encode())
    site["/two.txt"] = f"{site.url}b\r\n"
    assert crawled(desk, site).keys() == {"/", "/a", "/b"}
    assert crawled(desk, site, "sitemap_index.xml", max_depth=0).keys() == {"/a", "/b"}
    assert not other.asked


def test_the_sitemaps_of_robots_txt_count_even_if_its_rules_do_not(desk, site):
    site["/robots.txt"] = f"User-agent: *\nDisallow: /\nSitemap: {site.url}pages.txt"
    site |= {"/": page("home"), "/pages.txt": f"{site.url}lonely", "/lonely": page("lonely")}
    assert crawled(desk, site, robots=False).keys() == {"/", "/lonely"}
    site["/robots.txt"] = 503
    desk.sync(status=1)
    assert texts(desk, site.url).keys() == {"/", "/lonely"}


def test_each_start_may_have_a_sitemap_in_its_folder(desk, site):
    site |= {"/a/": page("a"), "/b/": page("b"), "/b/lonely": page("lonely")}
    site["/b/sitemap.xml"] = f"{site.url}b/lonely"
    assert "/b/lonely" in crawled(desk, site, "a/", urls=[f"{site.url}b/"])


def test_a_page_without_a_type_leads_on(desk, site):
    site |= {"/": (200, {"Content-Type": None}, page("home", "a")), "/a": page("apple")}
    assert crawled(desk, site) == {"/": "home", "/a": "apple"}


@pytest.mark.parametrize(
    "markup",
    [
        "<main><nav>menu</nav></main><p>needle",
        "<header><p>never closed<h2>Title</h2><p>needle",
        "<table><tr><td>never closed " * 200 + "needle",
    ],
    ids=["menu in main", "open header", "open tables"],
)
def test_sloppy_markup_hides_no_text(desk, site, markup):
    site["/"] = markup
    assert "needle" in crawled(desk, site)["/"].split()


def test_depth_is_the_shortest_way_even_if_that_is_slow(desk, site):
    site |= {"/": page("home", "slow", "quick"), "/quick": page("q", "far"), "*": page("any")}
    site |= {"/far": page("far", "both"), "/both": page("both", "last"), "/last": page("l", "out")}
    site["/slow"] = lambda request: time.sleep(0.2) or page("slow", "both")
    configure(desk, site.url, max_depth=3)
    [note] = desk.sync()["notes"]
    assert "/out" in note and "max_depth" in note
    assert texts(desk, site.url).keys() == {"/", "/slow", "/quick", "/far", "/both", "/last"}


def test_traps_end(desk, site):
    def anything(request):
        if "day" in request.path:
            return page("day", f"?day={int(request.path.partition('=')[2]) + 1}")
        return redirect(302, request.path + "x") if "hop" in request.path else page("x", "more/")

    site |= {"/": page("home", "more/", "c?day=1", "hop"), "*": anything}
    configure(desk, site.url, max_variants=7)
    report = desk.sync()
    assert report["added"] == 1 + 4 + 7
    assert len(report["notes"]) == 3


def test_past_max_pages_nothing_is_deleted(desk, site):
    site |= {"/": page("home", "a", "b"), "*": page("any")}
    assert len(crawled(desk, site, max_pages=3)) == 3
    site["/"] = page("home", "new", "a", "b")
    assert "raise max_pages" in desk.sync(status=1)["problems"][0]
    assert texts(desk, site.url).keys() == {"/", "/new", "/a", "/b"}


def test_large_documents_are_streamed_and_too_large_ones_skipped(desk, site):
    text, plain = "many words " * 200_000, {"Content-Type": "text/plain", "ETag": '"1"'}
    site["/"] = page("home", "sized", "unsized", "huge", "bomb")
    site |= {"/sized": (200, plain, text), "/huge": (200, plain, text * 2)}
    site["/unsized"] = 200, plain | {"Content-Length": None}, text
    site["/bomb"] = 200, plain | {"Content-Encoding": "gzip"}, gzip.compress(b"a" * 50_000_000)
    configure(desk, site.url, max_size=3_000_000)
    assert counts(desk.sync()) == {"added": 3, "skipped": 2}
    found = texts(desk, site.url)
    assert found["/sized"].strip() == found["/unsized"].strip() == text.strip()
    assert [file.suffix for file in (desk / ".headrace/sources").glob("*/*")] == [".db"]
    assert desk.sync()["fetched"] == 0


@pytest.mark.parametrize(
    ("markup", "settings", "text"),
    [
        ("<p>out<main><nav>menu</nav><p>in<aside>note</aside></main>", {}, "in\n\nnote"),
        ("<header>top</header><p>in<aside>ad</aside><div id=footer>end</div>", {}, "in"),
        ("<header><h1>T</h1></header><article><footer>by</footer></article>", {}, "# T\n\nby"),
        ("<main></main><p>in<script>x</script>", {}, "in"),
        ("<p>out<div class=c>a<div class=c>b</div></div>", {"select": ".c"}, "a\n\nb"),
        ("<nav>menu</nav><main>in</main>", {"select": ".missing"}, "in"),
        ("<nav>menu</nav><main>in</main>", {"raw": True}, "menu\n\nin"),
    ],
)
def test_main_content(desk, site, markup, settings, text):
    site["/"] = markup
    assert crawled(desk, site, **settings) == {"/": text}


@pytest.mark.parametrize(
    ("charset", "head", "codec"),
    [
        ("", "", "utf-8"),
        ("; charset=KOI8-R", '<meta charset="utf-8">', "koi8-r"),
        ("; charset=nonsense", '<meta charset="windows-1251">', "cp1251"),
        ("; charset=iso-8859-1", "", "utf-8-sig"),
        ("", "", "utf-16"),
    ],
)
def test_charsets(desk, site, charset, head, codec):
    markup = page("Привет", head=head + "<title>Мир</title>").encode(codec)
    site["/"] = 200, {"Content-Type": "text/html" + charset}, markup
    assert crawled(desk, site) == {"/": "Привет"}
    assert desk.sql("SELECT title FROM documents") == [("Мир",)]


def test_a_new_menu_rewrites_nothing(desk, site):
    site["/"] = lambda request: page("same", f"#{time.time()}") + f"<script>{time.time()}</script>"
    crawled(desk, site)
    assert counts(desk.sync()) == {"unchanged": 1}


@pytest.mark.parametrize(("robots", "settings"), [("", {"rate": 20}), ("Crawl-delay: 0.05", {})])
def test_pace(desk, site, robots, settings):
    site |= {"/robots.txt": f"User-agent: *\n{robots}", "/": page("home", *"abcdefgh")}
    started = time.monotonic()
    crawled(desk, site, concurrency=8, **settings)
    assert time.monotonic() - started > 0.05 * 9


def test_a_host_elsewhere_gets_five_requests_a_second():
    assert Host("https://example.com", None).gap == 0.2


def test_retry_after_is_obeyed(desk, site):
    moments = []

    def busy(request):
        moments.append(time.monotonic())
        return page("home") if len(moments) == 3 else (429, {"Retry-After": "0.1"}, "")

    site["/"] = busy
    assert crawled(desk, site) == {"/": "home"}
    assert all(later - earlier >= 0.1 for earlier, later in pairwise(moments))


def test_the_environment_names_the_proxy(desk, site, other, monkeypatch):
    monkeypatch.setenv("http_proxy", other.url.replace("//", "//ann:hush-hush@"))
    monkeypatch.setenv("no_proxy", "nothing")
    other[site.url] = page("by proxy")
    assert crawled(desk, site) == {"/": "by proxy"}
    assert other.requests[0][1]["Proxy-Authorization"] and not site.asked


def test_a_dry_run_and_a_check_write_nothing(desk, site):
    site |= {"/": page("home", "a"), "/a": page("a")}
    configure(desk, site.url)
    desk.run("check")
    assert desk.sync("--dry-run")["added"] == 2
    assert not (desk / ".headrace/sources").exists()
    desk.sync()
    [file] = (desk / ".headrace/sources").glob("*/*")
    before, site["/a"] = file.read_bytes(), page("edited")
    assert counts(desk.sync("--dry-run")) == {"updated": 1, "unchanged": 1}
    assert file.read_bytes() == before


def test_records_are_closed_unless_the_job_opens_them(desk, site):
    site["/"] = page("welcome")
    for lines, found in ([], []), (['access = "public"'], [site.url]):
        configure(desk, site.url, *lines, outputs=["search"])
        desk.sync()
        assert desk.found("welcome", "--as", "ann") == found


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({}, "'url' is missing"),
        ({"url": "example.com"}, "such as"),
        ({"url": "https://ann:hush@example.com"}, "no secret"),
        ({"url": "https://exa mple.com"}, "no valid host"),
        ({"urls": ["https://example.com"], "select": "a[["}, "CSS selector"),
        ({"url": "https://example.com", "headers": {"a b": "c"}}, "name of a header"),
        ({"url": "https://example.com", "headers": {"a": "b\r\nc: d"}}, "character"),
        ({"url": "https://example.com", "max_pages": 0}, "more than 0"),
        ({"url": "https://example.com", "user": "ann"}, "give both"),
    ],
)
def test_wrong_settings(settings, words):
    with pytest.raises(hr.ConfigError, match=words):
        Web(**settings)
