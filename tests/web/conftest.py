import pytest
from project_helper import desk  # noqa: F401
from site_helper import Site

from headrace.sources.web import hosts


@pytest.fixture
def site(monkeypatch):
    monkeypatch.setattr(hosts, "_PAUSES", (0.001, 0.001))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with Site() as site:
        yield site


@pytest.fixture
def other():
    with Site() as site:
        yield site
