"""What a sync deletes, keeps and closes when a site changes or fails."""

import gzip
import shutil
import time

import pytest
from project_helper import counts
from site_helper import configure, page, redirect, texts

ALL = {"/", "/hub", "/a", "/b"}


@pytest.fixture(autouse=True)
def synced(desk, site):
    site |= {"/": page("home", "hub"), "/hub": page("hub", "a", "b")}
    site |= {"/a": page("apple"), "/b": page("banana")}
    configure(desk, site.url, 'access = "public"', outputs=["table", "search"])
    assert counts(desk.sync()) == {"added": 4}
    site.requests.clear()


def test_the_pages_behind_a_304_are_still_visited(desk, site):
    site["/a"] = page("apricot")
    assert counts(desk.sync()) == {"updated": 1, "unchanged": 3}
    assert all(headers["If-None-Match"] for path, headers in site.requests if path in ALL)
    assert texts(desk, site.url)["/a"] == "apricot"


def test_an_output_that_lost_its_records_gets_them_despite_304(desk, site):
    (desk / "out.db").unlink()
    desk.sync()
    assert texts(desk, site.url).keys() == ALL


@pytest.mark.parametrize("forgetful", [False, True])
@pytest.mark.parametrize(
    "fault",
    [
        500,
        429,
        (200, {"Content-Length": 5000}, page("cut short")),
        (200, {"Content-Encoding": "gzip"}, gzip.compress(page("cut short").encode())[:-12]),
    ],
)
def test_a_failing_hub_keeps_the_pages_behind_it(desk, site, fault, forgetful):
    if forgetful:
        shutil.rmtree(desk / ".headrace/sources")
    hub, site["/hub"], site["/a"] = site["/hub"], fault, page("apricot")
    del site["/b"]
    assert counts(desk.sync(status=1)) == {"unchanged": 1, "failed": 1, "updated": 1, "deleted": 1}
    assert texts(desk, site.url) == {"/": "home", "/hub": "hub", "/a": "apricot"}
    site["/hub"] = hub
    assert counts(desk.sync()) == {"unchanged": 3}


def test_a_hub_that_times_out(desk, site):
    site["/hub"] = lambda request: time.sleep(5) or 200
    configure(desk, site.url, 'access = "public"', outputs=["table", "search"], timeout=0.3)
    assert "timed out" in desk.run("sync", status=1).err + desk.run("status", status=1).out
    assert texts(desk, site.url).keys() == ALL


def test_a_link_that_moved_to_a_failing_page(desk, site):
    site |= {"/": page("home", "hub", "new"), "/hub": page("hub", "a"), "/new": 503}
    desk.sync(status=1)
    assert texts(desk, site.url).keys() == ALL


def test_a_hub_that_moved(desk, site):
    site |= {"/hub": redirect(301, "/moved"), "/moved": site["/hub"]}
    assert counts(desk.sync()) == {"added": 1, "deleted": 1, "unchanged": 3}
    assert counts(desk.sync()) == {"unchanged": 4}


def test_a_hub_that_redirects_for_now(desk, site, other):
    site["/hub"] = redirect(302, other.url)
    for _ in range(2):  # a clean rebuild would not find them, so the job is not in step
        [problem] = desk.sync(status=1)["problems"]
        assert f"{site.url}hub redirects for now" in problem
        assert texts(desk, site.url).keys() == ALL - {"/hub"}
    assert not other.asked


def test_a_temporary_redirect_to_a_page_with_the_same_links_is_in_step(desk, site):
    site |= {"/hub": redirect(302, "/moved"), "/moved": site["/hub"]}
    assert counts(desk.sync()) == {"added": 1, "deleted": 1, "unchanged": 3}


def test_a_temporary_redirect_that_lasts_a_week_is_permanent(desk, site, monkeypatch):
    def wait_a_week(clock=time.time):
        weeks.append(8 * 86400)
        monkeypatch.setattr(time, "time", lambda: clock() + sum(weeks))

    hub, weeks = site["/hub"], []
    for _ in range(2):  # the week counts from the latest time that it began
        site["/hub"] = hub
        desk.sync()
        site["/hub"] = redirect(302, "/")
        desk.sync(status=1)
        wait_a_week()
    desk.sync()
    assert texts(desk, site.url).keys() == {"/"}


def test_a_page_that_outgrows_the_limits_harms_only_itself(desk, site):
    configure(desk, site.url, "limits = { memory_mb = 300 }")
    bold = "".join(f"<b id={n}>" for n in range(500))  # each paragraph gets a copy of them all
    site |= {"/hub": f"<p>{bold}{'<p>x' * 400_000}", "/a": page("apricot")}
    [failure] = desk.sync(status=1)["failures"]
    assert "its HTML cannot be read" in failure["reason"] and "memory" in failure["reason"]
    assert texts(desk, site.url) == {"/": "home", "/hub": "hub", "/a": "apricot", "/b": "banana"}


def test_headers_that_never_end(desk, site):
    def drip(handler):
        handler.wfile.write(b"HTTP/1.1 200 OK\r\nServer: ")
        for _ in range(200):
            handler.wfile.write(b"x")
            time.sleep(0.05)
        return page("late")

    site["/hub"] = drip
    configure(desk, site.url, timeout=0.3)
    [failure] = desk.sync(status=1)["failures"]
    assert "timed out" in failure["reason"] or "no answer" in failure["reason"]


def test_forgetting_the_job_removes_what_it_remembered(desk, site):
    desk.run("forget", "site", "--purge")
    left = {file.name for file in (desk / ".headrace").rglob("*.db")}
    assert left <= {"ledger.db", "store.db"}


def test_pages_that_are_gone_unlinked_or_disallowed_go(desk, site):
    site |= {"/hub": page("hub", "a"), "/a": 410}
    assert counts(desk.sync()) == {"unchanged": 2, "deleted": 2}
    site["/robots.txt"] = "User-agent: *\nDisallow: /hub"
    assert counts(desk.sync()) == {"unchanged": 1, "deleted": 1}


@pytest.mark.parametrize("status", [500, 429])
def test_a_robots_outage_deletes_nothing_and_asks_for_nothing(desk, site, status):
    site["/robots.txt"] = status
    [problem] = desk.sync(status=1)["problems"]
    assert f"robots.txt: it answered {status}" in problem
    assert set(site.asked) == {"/robots.txt"}
    assert texts(desk, site.url).keys() == ALL


@pytest.mark.parametrize("fault", [503, 403, "", "<urlset><url><loc>http"])
def test_a_failing_sitemap_keeps_its_pages(desk, site, fault):
    site |= {"/sitemap.xml": f"{site.url}alone", "/alone": page("alone")}
    assert desk.sync()["added"] == 1
    site["/sitemap.xml"] = fault
    assert counts(desk.sync(status=1)) == {"unchanged": 5}


def test_a_sitemap_that_never_worked_is_no_failure(desk, site):
    site |= {"/robots.txt": f"Sitemap: {site.url}map", "/map": page("no such page")}
    [note] = desk.sync()["notes"]
    assert "cannot read the sitemap" in note


def test_a_site_that_answers_404_to_all_is_held(desk, site):
    site.clear()
    assert counts(desk.sync(status=1)) == {"held": 4}


def test_a_forbidden_page_is_closed_and_a_link_that_never_worked_is_no_failure(desk, site):
    site |= {"/": page("home", "hub", "admin"), "/admin": 403}
    assert "admin" in desk.sync()["notes"][0]
    site["/a"] = 403
    assert counts(desk.sync(status=1)) == {"unchanged": 3, "failed": 1}
    assert desk.found("apple") and not desk.found("apple", "--as", "ann")
    site["/a"] = page("apple")
    desk.sync()
    assert desk.found("apple", "--as", "ann")


def test_an_overloaded_host_is_left_alone(desk, site):
    site |= {"/hub": page("hub", *(f"p{n}" for n in range(200))), "*": 503}
    site |= {"/robots.txt": 404, "/sitemap.xml": 404}
    [problem] = desk.sync(status=1)["problems"]
    assert "503" in problem and len(site.asked) < 100
    assert texts(desk, site.url).keys() == ALL


def test_a_304_with_another_date_is_not_believed(desk, site):
    def dated(year, text):
        date = {"Last-Modified": f"Mon, 01 Jan {year} 00:00:00 GMT"}
        return lambda r: (304, date, "") if r.headers["If-Modified-Since"] else (200, date, text)

    for year, text in (2018, "newer"), (2007, "older"):
        site["/a"] = dated(year, text)
        desk.sync()
        assert texts(desk, site.url)["/a"] == text


def test_a_noindex_header_counts_on_a_304_too(desk, site):
    tag = {"X-Robots-Tag": "noindex"}
    site["/a"] = lambda r: (304, tag, "") if r.headers["If-None-Match"] else (200, tag, "apple")
    assert counts(desk.sync()) == {"unchanged": 3, "deleted": 1}
