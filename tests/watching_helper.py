"""A job that is watched, or rechecked, in a thread."""

import os
import sqlite3
import threading
import time
from contextlib import closing, contextmanager

from project_helper import wait_for

import headrace as hr
from headrace.config.watching import watch


class Running:
    def __init__(self, folder):
        self.folder, self.reports, self.errors = folder, [], []

    def sql(self, statement):
        with closing(sqlite3.connect(self.folder / "out.db")) as database:
            try:
                return database.execute(statement).fetchall()
            except sqlite3.OperationalError:  # nothing has been written yet
                return []

    def texts(self):
        return dict(self.sql("SELECT id, text FROM documents"))

    def until(self, condition):
        wait_for(lambda: self.errors or condition())
        assert not self.errors

    def comes_to(self, texts):
        self.until(lambda: self.texts() == texts)

    def settle(self):
        """Wait until no run has been reported for a while."""
        count = None
        while count != len(self.reports):
            count = len(self.reports)
            time.sleep(0.9)


def as_text(doc):
    doc.text = doc.text or doc.read().decode()
    return doc


class Stamp(hr.Step):
    """Tells which process it ran in."""

    isolated = True

    def __call__(self, doc):
        doc.text = str(os.getpid())
        return doc


def job_of(source, folder, **settings):
    return hr.Job("docs", source, [as_text], [hr.SQLite(folder / "out.db")], **settings)


@contextmanager
def running(job, folder, loop=watch, **options):
    """It yields once the first run is reported."""
    stop, seen = threading.Event(), Running(folder)

    def keep():
        try:
            loop(job, folder / "state", stop=stop, on_report=seen.reports.append, **options)
        except BaseException as error:
            seen.errors.append(error)

    thread = threading.Thread(target=keep, daemon=True)
    thread.start()
    try:
        seen.until(lambda: seen.reports)
        yield seen
    finally:
        stop.set()
        thread.join(20)
    assert not thread.is_alive()
    assert not seen.errors
