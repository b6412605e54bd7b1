"""A confirmation that names a review lets through what was reviewed, and no more."""

import pytest
from project_helper import desk  # noqa: F401

import headrace as hr


class Listed(hr.Source):
    def __init__(self):
        self.ids = [f"n{n:03}" for n in range(100)]

    def scan(self, checkpoint):
        return [hr.Document(id, f"text of {id}", version="1") for id in self.ids]


@pytest.fixture
def job(desk):  # noqa: F811
    job = hr.Job("notes", Listed(), steps=[], outputs=[hr.SQLite("out.db")])
    job.sync()
    del job.source.ids[:60]
    assert job.sync().held == 60
    return job


def held():
    with hr.Ledger().books() as [book]:
        return book.state.review, book.held.page(None, 1000)


def test_the_held_documents_are_on_record_until_they_go(job):
    review, ids = held()
    assert ids == [f"n{n:03}" for n in range(60)]
    assert job.sync().held == 60 and held() == (review, ids)
    assert job.sync(confirm_deletes=review, dry_run=True).deleted == 60
    assert held() == (review, ids)
    assert job.sync(confirm_deletes=review).deleted == 60
    assert held() == (None, [])


def test_what_vanished_after_the_review_stays(job, desk):  # noqa: F811
    review, _ = held()
    job.source.ids = ["n000"]
    report = job.sync(confirm_deletes=review)
    assert (report.deleted, report.held) == (59, 40)
    assert held()[1] == [f"n{n:03}" for n in range(60, 100)]
    assert len(desk.texts()) == 41


def test_a_review_of_another_set_confirms_nothing(job):
    review, _ = held()
    job.source.ids[0] = "n000"
    assert job.sync().held == 60
    report = job.sync(confirm_deletes=review)
    assert (report.deleted, report.held) == (0, 60)
