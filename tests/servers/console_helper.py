"""A real `headrace serve` whose sources a test can edit, and a browser tab that watches it."""

import json
import sys
from contextlib import contextmanager

from project_helper import Desk

from servers import harness

TOKEN = "the-admin-token-of-these-tests"

SOURCE = """
import json, os, time
import headrace as hr

class Listed(hr.Source):
    '''The documents in NAME.json. While NAME.hold exists, the one called "slow" does not come.'''

    concurrency = 2  # in threads, so that progress is told while one waits

    def __init__(self, name: str):
        self.name = name

    def scan(self, checkpoint):
        for id, document in self.read().items():
            yield hr.Ref(id, version=json.dumps(document))

    def fetch(self, ref):
        while ref.id == "slow" and os.path.exists(f"{self.name}.hold"):
            time.sleep(0.02)
        document = self.read()[ref.id]
        if "fail" in document and not os.path.exists(f"{self.name}.mended"):
            raise RuntimeError(document["fail"])
        if "skip" in document:
            raise hr.Skip(document["skip"])
        document.pop("fail", None)
        return hr.Document(ref.id, **{"text": "plain", "access": ["public"]} | document)

    def read(self):
        with open(f"{self.name}.json") as file:
            return json.load(file)
"""

OUTPUTS = '[outputs.search]\ntype = "index"\n[outputs.table]\ntype = "sqlite"\npath = "out.db"\n'


def notes(count, prefix="n", **document):
    return {f"{prefix}{number:02}": document for number in range(count)}


class Site(Desk):
    def __init__(self, path):
        super().__init__(path)
        self.write("listed.py", SOURCE)
        self.write("headrace.toml", OUTPUTS)
        port = harness.free_port()
        self.url = f"http://127.0.0.1:{port}/"
        command = (sys.executable, "-m", "headrace", "serve", "--port", port)
        self.server = harness.Server(
            command, path, port, env={"HEADRACE_TOKEN": TOKEN}, ready=self.login_link
        )

    def add(self, job, documents, *lines):
        self.offer(job, documents)
        table = f'[jobs.{job}]\nsource = {{ type = "listed:Listed", name = "{job}" }}'
        with (self / "headrace.toml").open("a") as file:
            print(table, *lines, sep="\n", file=file)

    def offer(self, job, documents):
        self.write(f"{job}.json", json.dumps(documents))

    def sync_jobs(self, *jobs, status=0):
        self.spawn("sync", *jobs, status=status, before=("env", "--chdir", self.path))

    def ids(self, job):
        return {id for (id,) in self.sql(f"SELECT id FROM documents WHERE job = '{job}'")}

    def login_link(self):
        return next(word for word in (self / "server.log").read_text().split() if "#login=" in word)


@contextmanager
def tab(browser, site):
    """It fails on any script error, policy violation, dialog, or request to another host.

    Chromium also logs each failed request. A test that means one to fail adds to `page.excused`.
    """
    with browser.new_context(base_url=site.url) as context:
        page, faults = context.new_page(), []
        page.excused = []
        page.on("console", lambda message: faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda r: r.url.startswith(site.url) or faults.append(r.url))
        yield page
        assert [fault for fault in faults if not any(e in fault for e in page.excused)] == []


def sign_in(page, token=TOKEN):
    page.get_by_label("Admin token").fill(token)
    page.keyboard.press("Enter")
