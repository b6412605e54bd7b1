"""Continuous mode on a site."""

import time

from site_helper import page
from watching_helper import job_of, running

import headrace as hr
from headrace.sources.web import Web


def test_a_lively_page_is_asked_for_alone_until_it_goes(desk, site, monkeypatch):
    quiet = [f"/p{number}" for number in range(6)]
    site |= {"/": page("home", *quiet, "/news")} | {path: page(path) for path in quiet}
    job = job_of(Web(site.url, sitemaps=False), desk.path, access="public")
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda now=time.time: now() - 86400)
        job.sync(desk / "state")
    site["/news"], news = page("first"), f"{site.url}news"
    with running(job, desk.path, hr.Job.recheck, least=0.1) as seen:
        site.requests.clear()
        seen.until(lambda: any(headers["If-None-Match"] for _, headers in site.requests))
        for text in ("second", "first"):
            site["/news"] = page(text)
            seen.until(lambda text=text: seen.texts()[news] == text)
        assert set(site.asked) == {"/robots.txt", "/news"}
        del site["/news"]
        seen.until(lambda: seen.reports[-1].deleted)
        assert len(seen.texts()) == 7
    assert all(report.ok for report in seen.reports)
