"""The `mediawiki` source against MediaWiki."""

# ruff: noqa: F811

import json
import re
import signal
import time
from itertools import count
from pathlib import Path
from unittest.mock import ANY

import pytest
from project_helper import TABLE, counts, desk  # noqa: F401

from headrace.sources.mediawiki import MediaWiki
from headrace.sources.mediawiki.api import Api
from headrace.testing import SourceSuite
from servers.recipes import mediawiki
from servers.recipes.mediawiki import ADMIN, PASSWORD
from servers.relay import Relay

PAGE = Path(__file__).parents[2] / "docs/sources/mediawiki.md"
PRIVATE = "$wgGroupPermissions['*']['read'] = false;"
SUPPRESS = (
    "(new WikiPage(Title::newFromText('libel')))"
    "->doDeleteArticleReal('', User::newFromName('Admin'), true); DeferredUpdates::doUpdates();"
)
_TABLES = ("page", "recentchanges", "templatelinks", "redirect", "archive", "job")


@pytest.fixture(scope="module")
def server():
    with mediawiki.serve() as server:
        yield server


@pytest.fixture
def wiki(server):
    """Without pages, but with a past."""
    server.configure("")
    for table in _TABLES:
        server.sql(f"DELETE FROM {table}")
    server.edit("Talk:Past", "long ago")
    server.sql("UPDATE recentchanges SET rc_timestamp = ?", stamp(-86400))
    return server


def stamp(seconds_from_now):
    return time.strftime("%Y%m%d%H%M%S", time.gmtime(time.time() + seconds_from_now))


@pytest.fixture
def configure(wiki, desk):
    def configure(*lines, port=wiki.port, patience=0, **settings):
        settings = {"type": "mediawiki", "url": f"http://127.0.0.1:{port}/api.php"} | settings
        source = [f"{name} = {json.dumps(value)}" for name, value in settings.items()]
        job = ["[jobs.wiki]", 'outputs = ["table"]', f"retries.patience = {patience}", *lines]
        desk.write("headrace.toml", "\n".join([TABLE, *job, "[jobs.wiki.source]", *source]))

    configure()
    return configure


@pytest.fixture
def requests(monkeypatch):
    """The form of each request. Setting `before` runs a function ahead of each."""

    class Requests(list):
        before = staticmethod(lambda form: None)

        def listings(self):
            return sum(form.get("generator") == "allpages" for form in self)

    forms, post = Requests(), Api._post

    def noting(api, form):
        forms.append(form)
        forms.before(form)
        return post(api, form)

    monkeypatch.setattr(Api, "_post", noting)
    return forms


@pytest.fixture
def small_pages(requests):
    def shrink(form):
        form.update({key: 2 for key, value in form.items() if value == "max"})

    requests.before = shrink
    return shrink


class TestWikitext(SourceSuite):
    awkward_ids = ("x/n.txt", "y/n.txt", "a b.txt", "it's 100% ?&+=.txt", "日本.txt", "007")
    render = False

    @pytest.fixture
    def make_source(self, wiki, small_pages):
        return lambda: MediaWiki(wiki.url, render=self.render)

    @pytest.fixture
    def write(self, wiki):
        return wiki.edit

    @pytest.fixture
    def remove(self, wiki):
        return lambda id: wiki.act("delete", title=id)


class TestRendered(TestWikitext):
    render, lag = True, 1


@pytest.mark.parametrize("render", [True, False])
def test_the_feed_carries_edits_moves_deletions_and_restores(
    wiki, desk, configure, requests, small_pages, render
):
    configure(render=render)
    for title in ("edited", "moved", "quiet", "deleted", "left", "Talk:joins", "redirected"):
        wiki.edit(title, f"was {title}")
    wiki.edit("restored", "was restored")
    wiki.act("delete", title="restored")
    assert counts(desk.sync()) == {"added": 6}
    requests.clear()

    wiki.edit("edited", "second")
    wiki.edit("edited", "third")
    wiki.act("move", **{"from": "moved", "to": "halfway"})
    wiki.act("move", **{"from": "halfway", "to": "there", "noredirect": 1})
    wiki.edit("moved", "a new page at the old title")
    wiki.act("move", **{"from": "left", "to": "Talk:left"})
    wiki.act("move", **{"from": "Talk:joins", "to": "joins", "noredirect": 1})
    wiki.act("delete", title="deleted")
    wiki.act("undelete", title="restored")
    wiki.edit("redirected", "#REDIRECT [[quiet]]")
    wiki.edit("fleeting", "soon gone")
    wiki.act("delete", title="fleeting")
    changed = counts(desk.sync())
    assert changed == {"added": 3, "updated": 2, "unchanged": 1, "deleted": 3}
    assert {id: text.strip() for id, text in desk.texts().items()} == {
        "edited": "third",
        "moved": "a new page at the old title",
        "there": "was moved",
        "quiet": "was quiet",
        "joins": "was Talk:joins",
        "restored": "was restored",
    }
    assert counts(desk.sync()) == {"unchanged": 6}
    assert not requests.listings()
    assert counts(desk.sync("--full")) == {"unchanged": 6}


def test_a_page_as_its_readers_see_it(wiki, desk, configure):
    wiki.edit("Zoë & co?", "== Leave ==\n'''Ask''' [[Boss|the boss]]. [[Category:Staff rules]]")
    desk.sync()
    [(title, url, text, fields, access)] = desk.sql(
        "SELECT title, url, text, fields, access FROM documents"
    )
    assert (title, text.strip(), access) == ("Zoë & co?", "## Leave\n\nAsk the boss.", "[]")
    assert re.fullmatch(rf"http://127.0.0.1:{wiki.port}/index.php.*Zo%C3%AB_%26_co%3F", url)
    fields = json.loads(fields)
    assert (fields["namespace"], fields["categories"]) == ("Main", ["Staff rules"])
    [(saved,)] = wiki.sql("SELECT CAST(max(rev_timestamp) AS TEXT) FROM revision")
    assert re.sub(r"\D", "", fields["modified"]).startswith(saved)


def test_a_template_reaches_its_pages_once_the_wiki_has_caught_up(wiki, desk, configure, requests):
    wiki.edit("Template:days", "twenty")
    wiki.edit("Template:leave", "{{days}} days")
    wiki.edit("holidays", "{{leave}}")
    wiki.maintain("runJobs")
    wiki.sql("UPDATE recentchanges SET rc_timestamp = ?", stamp(-7200))
    time.sleep(1)
    desk.sync()
    requests.clear()
    time.sleep(1)  # the wiki's own cache of rendered pages counts whole seconds
    wiki.edit("Template:days", "thirty")
    desk.sync()
    wiki.maintain("runJobs")
    desk.sync()
    assert desk.texts()["holidays"].strip() == "thirty days"
    assert not requests.listings()


def test_a_template_is_followed_for_as_long_as_the_wiki_has_jobs(wiki, desk, configure, requests):
    wiki.edit("Template:days", "twenty")
    wiki.edit("holidays", "{{days}} days")
    wiki.maintain("runJobs")
    configure(lookback=1)
    time.sleep(1)
    desk.sync()
    requests.clear()
    time.sleep(1)
    wiki.edit("Template:days", "thirty")
    time.sleep(2.1)
    desk.sync()
    wiki.maintain("runJobs")
    desk.sync()
    assert desk.texts()["holidays"].strip() == "thirty days"
    assert not requests.listings()


@pytest.mark.parametrize("meanwhile", ["nothing", "a new page", "a fleeting page"])
def test_a_suppressed_deletion_arrives_at_once(wiki, desk, configure, meanwhile):
    """It makes no entry that a reader can see."""
    configure(render=False)
    wiki.edit("libel", "one")
    wiki.edit("kept", "two")
    desk.sync()
    wiki.maintain("eval", input=SUPPRESS)
    assert not wiki.sql("SELECT 1 FROM page WHERE page_title = 'libel'")
    assert not wiki.sql("SELECT 1 FROM recentchanges WHERE rc_title = 'libel' AND rc_type = 3")
    if meanwhile != "nothing":
        wiki.edit("Talk:new", "three")
    if meanwhile == "a fleeting page":
        wiki.act("delete", title="Talk:new")
    desk.sync()
    assert desk.texts() == {"kept": "two"}


def test_an_entry_that_comes_late_is_not_missed(wiki, desk, configure, requests, monkeypatch):
    """Neither the wiki nor this machine keeps UTC."""
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "JST-9")
        time.tzset()
        configure(render=False)
        wiki.edit("early", "one")
        desk.sync()
        requests.clear()
        wiki.edit("late", "two")
        wiki.sql("UPDATE recentchanges SET rc_timestamp = ? WHERE rc_title = 'late'", stamp(-300))
        report = desk.sync()
    time.tzset()
    assert (report["fetched"], desk.texts()) == (1, {"early": "one", "late": "two"})
    assert not requests.listings()


@pytest.mark.parametrize(
    "loss",
    [
        "DELETE FROM recentchanges WHERE rc_title <> 'latest'",  # the old ones were dropped
        "DELETE FROM recentchanges",
        "DELETE FROM recentchanges WHERE rc_title <> 'Past'",  # a backup was restored
        "UPDATE recentchanges SET rc_deleted = 1 WHERE rc_type = 3",  # the entry was hidden
    ],
)
def test_a_feed_with_a_gap_brings_a_listing(wiki, desk, configure, loss):
    configure(render=False)
    wiki.edit("edited", "one")
    wiki.edit("deleted", "two")
    desk.sync()
    wiki.edit("edited", "three")
    wiki.act("delete", title="deleted")
    wiki.edit("latest", "four")
    wiki.sql(loss)
    desk.sync()
    assert desk.texts() == {"edited": "three", "latest": "four"}


def test_changes_behind_a_listing_come_with_the_next_sync(
    wiki, desk, configure, requests, small_pages
):
    for title in "bcdef":
        wiki.edit(title, f"was {title}")

    def meddle(form):
        small_pages(form)
        if form.get("gapcontinue") == "d":
            wiki.act("move", **{"from": "f", "to": "a", "noredirect": 1})
        if form.get("page") == "d" and form not in requests[:-1]:
            wiki.edit("d", "is new")

    configure(concurrency=1)
    requests.before = meddle
    desk.sync()
    assert desk.texts()["d"].strip() == "is new"
    desk.sync()
    assert sorted(desk.texts()) == list("abcde")


def test_choosing_namespaces(wiki, desk, configure):
    wiki.edit("page", "one")
    wiki.edit("Help talk:page", "two")
    wiki.sql("UPDATE recentchanges SET rc_timestamp = ?", stamp(-7200))
    for namespaces, ids in [
        ([], ["page"]),
        (["main", "Help_talk"], ["Help talk:page", "page"]),
        ([13], ["Help talk:page"]),
    ]:
        configure(namespaces=namespaces)
        desk.sync()
        assert sorted(desk.texts()) == ids
    configure(namespaces=["Hepl"])
    assert "no namespace 'Hepl'" in desk.run("sync", status=1).err


def test_new_addresses_reach_every_page(wiki, desk, configure):
    configure(render=False)
    wiki.edit("page", "one")
    wiki.sql("UPDATE recentchanges SET rc_timestamp = ?", stamp(-7200))
    desk.sync()
    wiki.configure("$wgArticlePath = '/wiki/$1';")
    desk.sync()
    assert desk.sql("SELECT url FROM documents") == [(f"http://127.0.0.1:{wiki.port}/wiki/page",)]


def test_wikitext_comes_in_batches_even_when_answers_are_cut_short(wiki, desk, configure, requests):
    texts = {f"p{number}": f"{number} " + "word " * 400 + "end" for number in range(12)}
    for title, text in texts.items():
        wiki.edit(title, text)
    wiki.configure("$wgAPIMaxResultSize = 12000;")
    configure(render=False)
    desk.sync()
    assert desk.texts() == texts
    assert any("rvcontinue" in form for form in requests)
    assert sum("content" in form.get("rvprop", "") for form in requests) < 8


def test_a_server_stopped_in_mid_listing_deletes_nothing(
    wiki, desk, configure, requests, small_pages
):
    configure(render=False)
    for title in "abcde":
        wiki.edit(title, title)
    desk.sync()

    def stopping(form):
        small_pages(form)
        if "gapcontinue" in form:
            wiki.stop(signal.SIGKILL)

    requests.before = stopping
    try:
        assert counts(desk.sync("--full", status=1)) == {"unchanged": 2}
    finally:
        wiki.start()
    assert sorted(desk.texts()) == list("abcde")


def test_a_feed_that_is_cut_anywhere_loses_nothing(wiki, desk, configure):
    with Relay(wiki.port) as relay:
        configure(port=relay.port, render=False)
        wiki.edit("deleted", "one")
        wiki.edit("kept", "two")
        desk.sync()
        wiki.act("delete", title="deleted")
        wiki.edit("new", "three")
        for cut in count(0, 900):
            relay.received, relay.cut_after = 0, cut
            outcome = desk.run("sync", status=ANY)
            assert "kept" in desk.texts()
            if outcome.status == 0:
                break
            assert "no answer from" in outcome.err
    assert cut > 3000
    assert desk.texts() == {"kept": "two", "new": "three"}


def test_a_busy_wiki_is_waited_for(wiki, desk, configure, requests):
    wiki.edit("page", "one")
    configure(patience=30, render=False)

    def lagging_once(form):
        if form.get("generator") == "allpages" and requests.listings() == 1:
            form["maxlag"] = -10

    requests.before = lagging_once
    assert counts(desk.sync()) == {"added": 1}
    assert requests.listings() == 2


def test_a_wiki_that_turns_private_closes_its_records(wiki, desk, configure):
    wiki.edit("page", "one")
    configure('access = "public"')
    desk.sync()
    wiki.configure(PRIVATE)
    [problem] = desk.sync(status=1)["problems"]
    assert re.search("readapidenied.*Give the user and password", problem)
    assert desk.sql("SELECT access FROM documents") == [("[]",)]
    wiki.configure("")
    desk.sync()
    assert desk.sql("SELECT access FROM documents") == [('["public"]',)]


def test_a_wrong_password_gives_one_line(desk, configure):
    configure(user=ADMIN, password="another-one")
    [problem] = desk.sync(status=1)["problems"]
    assert re.search("refused the login of 'Admin'.*Special:BotPasswords", problem)


def test_a_lost_session_does_not_go_on_as_a_stranger(wiki, desk, configure, requests):
    wiki.edit("page", "one")
    configure(user=ADMIN, password=PASSWORD)
    requests.before = lambda form: form.get("generator") and wiki.configure("$_COOKIE = [];")
    assert "assertuserfailed" in desk.run("sync", status=1).err


def test_an_address_that_is_not_the_api(wiki, desk, configure):
    configure(url=wiki.url.replace("api.php", "index.php"))
    assert "Special:Version" in desk.run("sync", status=2).err
    configure()
    wiki.configure("exit('<html>Please log in</html>');")
    assert "did not answer as MediaWiki's API does" in desk.run("sync", status=1).err


def test_the_pages_example(wiki, desk, monkeypatch):
    wiki.edit("Help:leave", "holidays")
    secret = "0123456789abcdefghijklmnopqrstuv"
    wiki.maintain("createAndPromote", "Indexer", PASSWORD)
    wiki.maintain("createBotPassword", "--appid=headrace", "--grants=basic", "Indexer", secret)
    wiki.configure(PRIVATE)
    monkeypatch.setenv("WIKI_PASSWORD", secret)
    [example] = re.findall(r"```toml\n(.*?)```", PAGE.read_text(), re.DOTALL)
    desk.write("headrace.toml", example.replace("https://wiki.example.com/w/api.php", wiki.url))
    desk.run("check")
    desk.run("sync")
    assert desk.found("holidays", "--as", "ann") == ["Help:leave"]
    assert desk.found("holidays", "--as", "eve") == []
