"""The web console, in Chromium, against `headrace serve`. No two tests change one job."""

import re

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from servers.console_helper import Site, notes, sign_in, tab
from servers.recipes import chromium

expect.set_options(timeout=30_000)

MARKUP = '<img src=x onerror=alert(1)><script>alert(2)</script>"><b>&amp;'
LIBRARY = {
    "refunds": {
        "title": "Refund policy",
        "text": "🎁🎁 𠮷 A refund takes five days.",
        "url": "https://intranet.example.com/refunds",
        "fields": {"team": "support"},
    },
    "budget": {
        "title": "Budget",
        "text": "The refund reserve is secret.",
        "fields": {"team": "finance"},
        "access": ["ann"],
    },
    f"a/{MARKUP}?#%": {
        "title": MARKUP,
        "text": f"{MARKUP} hostile {MARKUP}",
        "url": f"javascript:alert(3)//https://{MARKUP}",
        "fields": {MARKUP.replace("=", ""): MARKUP},
    },
    "tame": {"text": "hostile " + "w" * 150, "url": f"https://example.com/{MARKUP}"},
} | notes(25, text="filler")
FAILING = notes(23, fail="gateway down") | {MARKUP: {"fail": MARKUP}, "s": {"skip": "encrypted"}}
TABLE = 'outputs = ["table"]'


@pytest.fixture(scope="module")
def browser():
    with chromium.serve() as browser:
        yield browser


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("console"))
    branches = 'outputs = ["search", { to = "table", steps = ["chunk"] }]'
    site.add("library", LIBRARY, 'steps = ["extract"]', branches)
    site.add("steered", notes(3), TABLE, 'schedule = "0 0 1 1 *"')
    site.add("drifting", notes(3), TABLE)
    for job in ("failing", "mended"):
        site.add(job, FAILING, TABLE)
    shrinking = ("held", "confirmed", "changing")
    for job in shrinking:
        site.add(job, notes(40), TABLE)
    site.sync_jobs(status=1)
    for job in shrinking:
        site.offer(job, notes(10))
    site.sync_jobs(*shrinking, status=1)
    with site.server:
        yield site


@pytest.fixture
def page(browser, site):
    with tab(browser, site) as page:
        page.goto("")
        sign_in(page)
        expect(page.get_by_role("heading", level=1)).to_contain_text("attention")
        yield page


@pytest.fixture
def own_site(tmp_path):
    site = Site(tmp_path)
    site.add("first", notes(2), TABLE)
    with site.server:
        yield site


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def link(page, name):
    return page.get_by_role("link", name=name, exact=True)


def health(page):
    return page.locator(".titled .badge")


def titles(page):
    return page.locator(".hits h2")


def test_the_login_link_works_once_and_signing_out_ends_the_session(browser, own_site):
    with tab(browser, own_site) as page:
        page.goto(own_site.login_link())
        expect(link(page, "first")).to_be_visible()
        assert "login" not in page.url
        page.reload()
        button(page, "Sign out").click()
        expect(page.get_by_label("Admin token")).to_be_focused()

        page.excused.append("401")
        page.goto(own_site.login_link())
        expect(page.get_by_text("has been used or has expired")).to_be_visible()
        for wrong in ("wrong", "“pasted”"):
            page.reload()
            sign_in(page, wrong)
            expect(page.get_by_text("not this server's admin token")).to_be_visible()


def test_a_first_run_a_broken_configuration_and_a_restart(browser, own_site):
    with tab(browser, own_site) as page:
        page.goto("")
        sign_in(page)
        verdict, alerts = page.get_by_role("heading", level=1), page.locator("#alerts")
        expect(verdict).to_have_text("1 of 1 job has not synced yet")
        button(page, "Run now: first").click()
        expect(verdict).to_have_text("Every index is in step")

        good = (own_site / "headrace.toml").read_text()
        own_site.write("headrace.toml", good + "shedule = 1\n")
        expect(alerts).to_contain_text("unknown key 'shedule'")
        own_site.write("headrace.toml", good)
        expect(alerts).to_be_empty()

        page.excused += ["net::ERR_", "401", "503"]
        with own_site.server.stopped():
            expect(alerts).to_contain_text("The server does not answer")
            expect(verdict).to_contain_text("unknown")
            link(page, "first").click()
            expect(button(page, "Try again")).to_be_visible()
        expect(page.get_by_text("Your session has ended")).to_be_visible()
        sign_in(page)
        expect(verdict).to_have_text("first")


def test_the_overview_says_what_is_wrong_and_leads_there(page):
    def row(job):
        return page.get_by_role("listitem").filter(has=link(page, job))

    for job, label in {"library": "In step", "failing": "24 failed", "held": "30 held"}.items():
        expect(row(job).locator(".badge")).to_have_text(label)
    expect(row("held").get_by_role("img")).to_have_accessible_name(re.compile("2 recent.* 1 ended"))
    link(row("held"), "Review").click()
    expect(button(page, "Delete 30 documents")).to_be_visible()


def test_a_job_is_paused_run_watched_and_cancelled(page, site):
    page.goto("#/jobs/steered")
    button(page, "Pause: steered").press("Enter")
    expect(button(page, "Resume: steered")).to_be_focused()
    page.keyboard.press("Enter")
    expect(page.get_by_text("Next run")).to_be_visible()

    hold = site.write("steered.hold", "")
    site.offer("steered", notes(3) | {"slow": {}})
    button(page, "Run now: steered").click()
    expect(page.locator(".progress")).to_contain_text("3 of 4")
    expect(health(page)).to_have_text("Syncing")
    button(page, "Cancel: steered").click()
    expect(page.get_by_role("progressbar")).to_be_hidden()
    expect(page.locator(".titled .badge:is(.warn, .bad)")).to_be_visible()

    hold.unlink()
    button(page, "Run now: steered").click()
    expect(health(page)).to_have_text("In step")
    assert "slow" in site.ids("steered")


def test_a_push_job_can_be_paused(browser, own_site):
    with tab(browser, own_site) as page:
        page.goto("")
        sign_in(page)
        own_site.write("headrace.toml", '[jobs.load]\nsource = { type = "push" }\n')
        button(page, "Pause: load").click()
        expect(button(page, "Resume: load")).to_be_visible()


def test_the_pipeline_shows_shared_steps_once(page):
    page.goto("#/jobs/library")
    names = page.locator(".node strong")
    expect(names).to_have_text(["Listed", "extract", "search", "chunk", "table"])
    _, extract, search, chunk, table = (n.bounding_box() for n in page.locator(".node").all())
    assert extract["x"] < search["x"] == chunk["x"] < table["x"]
    assert extract["y"] == search["y"] < chunk["y"] == table["y"]


def test_failures_are_grouped_paged_and_retried(page, site):
    page.goto("#/jobs/mended/failures")
    causes = page.locator("summary")
    expect(causes).to_contain_text(["gateway down23", f"{MARKUP}1", "encrypted1"])
    causes.first.click()
    expect(page.locator(".rows li")).to_have_count(20)
    button(page, "Next").click()
    expect(page.locator(".rows li")).to_have_count(3)
    expect(button(page, "Next")).to_be_focused()

    site.write("mended.mended", "")
    button(page, "Retry all").click()
    expect(page.get_by_text("No failures")).to_be_visible()
    expect(page.get_by_role("status")).to_have_text("mended: In step")
    assert len(site.ids("mended")) == 24


def test_held_deletions_are_reviewed_and_go_only_when_confirmed(page, site):
    page.goto("#/jobs/confirmed/held")
    expect(page.locator(".rows li")).to_have_text([f"n{n}" for n in range(10, 35)])
    button(page, "Next").click()
    expect(page.locator(".rows li")).to_have_text([f"n{n}" for n in range(35, 40)])

    posts = []
    page.on("request", lambda request: request.method == "POST" and posts.append(request.url))
    for key in ("Escape", "Enter"):  # the focus starts on Cancel
        button(page, "Delete 30 documents").click()
        page.keyboard.press(key)
        expect(page.locator("dialog")).to_have_count(0)
    button(page, "Delete 30 documents").click()
    button(page, "Delete").click()
    expect(page.get_by_text("No deletions are held")).to_be_visible()
    assert len(posts) == 1
    assert site.ids("confirmed") == set(notes(10))


def test_a_confirmation_does_not_cover_what_vanished_after_the_review(page, site):
    page.goto("#/jobs/changing/held")
    button(page, "Delete 30 documents").click()
    site.offer("changing", notes(2))
    site.sync_jobs("changing", status=1)
    expect(page.get_by_text("This list has changed")).to_be_attached()

    page.excused.append("409")
    button(page, "Delete").click()
    expect(page.get_by_role("status")).to_contain_text("changed since that review")
    expect(button(page, "Delete 38 documents")).to_be_visible()
    assert len(site.ids("changing")) == 40


def test_verify_finds_a_lost_record_and_repairs_it(page, site):
    site.sql("DELETE FROM documents WHERE job = 'drifting' AND id = 'n01'")
    page.goto("#/jobs/drifting/verify")
    button(page, "Verify now").click()
    expect(page.get_by_role("cell")).to_have_text(["table", "Drifted", "2", "1", "0", "0", "0"])
    expect(link(page, "n01")).to_be_visible()
    expect(health(page)).to_have_text("Drifted")

    button(page, "Repair").click()
    button(page.get_by_role("dialog"), "Repair").click()
    expect(health(page)).to_have_text("In step")
    assert site.ids("drifting") == set(notes(3))


def test_search_corrects_highlights_filters_and_pages(page):
    link(page, "Search").click()
    expect(page.get_by_label("Words")).to_be_focused()
    page.keyboard.type("refnud\n")
    expect(page.get_by_text("Nothing found")).to_be_visible()
    link(page, "refund").click()
    expect(page.locator("mark")).to_have_text(["refund", "refund"])  # one follows astral characters
    expect(link(page, "Open at intranet.example.com")).to_have_attribute(
        "href", LIBRARY["refunds"]["url"]
    )

    link(page, "finance").click()
    expect(titles(page)).to_have_text(["Budget"])
    link(page, "Remove filter team=finance").click()
    expect(titles(page)).to_have_count(2)
    page.go_back()
    expect(titles(page)).to_have_text(["Budget"])

    page.goto("#/search?q=filler")
    expect(titles(page)).to_have_count(20)
    button(page, "Show more").click()
    expect(titles(page)).to_have_count(25)


def test_view_as_hides_a_document_and_its_story_says_why(page):
    page.goto("#/search?q=refund")
    for user, found in (("bob", ["Refund policy"]), ("ann", ["Refund policy", "Budget"])):
        page.get_by_label("View as").fill(user)
        page.keyboard.press("Enter")
        expect(titles(page)).to_have_text(found)

    link(page, "Budget").click()
    expect(page.get_by_text("ann finds it")).to_be_visible()
    expect(page.locator(".delivery h3")).to_have_text(
        ["extract → search", "extract → chunk → table"]
    )
    page.get_by_label("Check access for").fill("bob")
    page.keyboard.press("Enter")
    expect(page.get_by_text("bob does not find it")).to_be_visible()
    page.goto("#/document?id=unheard-of")
    expect(page.get_by_text("No job has this document")).to_be_visible()


def test_markup_in_a_document_stays_text(page):
    live = page.locator("main :is(img, script, b, a:not([href^='#/'], [href^='https://']))")
    page.goto("#/search?q=hostile")
    hit = page.locator(".hits li").filter(has=link(page, MARKUP))
    expect(hit.locator(".snippet")).to_have_text(f"{MARKUP} hostile {MARKUP}")
    expect(hit.get_by_role("link")).to_have_count(1)
    expect(link(page, "Open at example.com")).to_be_visible()
    expect(link(page.locator(".filters"), MARKUP)).to_be_visible()
    expect(live).to_have_count(0)

    link(hit, MARKUP).click()
    expect(page.get_by_role("heading", level=2)).to_have_text(f"a/{MARKUP}?#%")
    expect(live).to_have_count(0)

    page.goto("#/jobs/failing/failures")
    page.locator("summary", has_text=MARKUP).click()
    link(page, MARKUP).click()
    expect(page.locator(".notice")).to_contain_text(MARKUP)
    expect(live).to_have_count(0)


def test_the_keyboard_reaches_a_job_and_polling_leaves_the_focus_alone(page):
    page.reload()
    expect(link(page, "library")).to_be_visible()
    page.keyboard.press("Tab")
    expect(button(page, "Skip to content")).to_be_focused()
    page.keyboard.press("Enter")
    page.keyboard.press("Tab")
    for _ in range(2):
        with page.expect_response("**/api/jobs"):
            pass
    expect(link(page, "library")).to_be_focused()
    expect(link(page, "library")).to_have_css("outline-style", "solid")
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="library")).to_be_focused()
    link(page, "Verify").press("Enter")
    expect(button(page, "Verify now")).to_be_visible()
    expect(link(page, "Verify")).to_be_focused()


def test_a_hidden_tab_does_not_poll(page):
    def hide(hidden):  # a headless tab is never really hidden
        page.evaluate(
            """value => {
                Object.defineProperty(document, "hidden", { value, configurable: true });
                document.dispatchEvent(new Event("visibilitychange"));
            }""",
            hidden,
        )

    with page.expect_response("**/api/jobs"):
        pass
    hide(True)
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    page.wait_for_timeout(3500)
    assert asked == []
    with page.expect_response("**/api/jobs"):
        hide(False)


def test_the_chosen_theme_is_kept(page):
    button(page, "Switch between light and dark").click()
    page.reload()
    expect(page.locator("html")).to_have_css("color-scheme", "dark")


PAGES = {
    "#/": ".job",
    "#/jobs/library": ".node",
    "#/jobs/failing/failures": "summary",
    "#/jobs/held/held": ".rows",
    "#/jobs/library/verify": ".empty",
    "#/search?q=hostile&user=ann": ".hits",
    "#/document?id=budget&user=bob": ".delivery",
    "#/jobs/%": ".empty h1",
}


@pytest.mark.parametrize(("scheme", "width"), [("light", 1200), ("dark", 320)])
def test_every_page_passes_axe_and_fits_its_window(page, scheme, width):
    page.emulate_media(color_scheme=scheme)
    page.set_viewport_size({"width": width, "height": 800})
    for address, drawn in PAGES.items():
        page.goto(address)
        expect(page.locator(drawn).first).to_be_visible()
        found = Axe().run(page, options={"resultTypes": ["violations"], "preload": False})
        assert found.violations_count == 0, f"{address}\n{found.generate_report()}"
        assert page.evaluate("document.documentElement.scrollWidth") <= width, address
