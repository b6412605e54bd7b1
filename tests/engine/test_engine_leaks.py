"""A stored copy must not bring back readers whom the source has since shut out."""

from engine.fakes import Memory, Notes, job, words
from project_helper import desk  # noqa: F401

import headrace as hr
from headrace.ledger import locked


def test_a_replay_does_not_undo_a_revocation_that_the_collection_missed(tmp_path):
    notes, out = Notes(), Memory()
    stored = job(notes, out, steps=[hr.Store("kept"), words], access=None)
    notes.write("a", "x", access=["ann", "bob"])
    stored.sync(tmp_path)
    notes.docs["a"].access = ["ann"]
    with locked(tmp_path, "collection 'kept'"):
        assert not stored.sync(tmp_path).ok
    assert out.texts("bob") == {}
    assert "sync first" in stored.replay("kept", tmp_path).problems[0]
    assert (out.texts("ann"), out.texts("bob")) == ({"a#x": "x"}, {})


def test_an_override_is_taken_back_after_a_replay_while_the_source_is_down(tmp_path):
    notes, out = Notes(), Memory()
    steps = [hr.Store("kept"), words]
    notes.write("a", "x", access=["ann"])
    opened = job(notes, out, steps=steps, access_mode="override")
    opened.sync(tmp_path)
    opened.replay("kept", tmp_path)
    notes.scan = lambda checkpoint: 1 / 0
    job(notes, out, steps=steps, access=None).sync(tmp_path)
    assert out.texts("bob") == {}


def test_a_revocation_reaches_a_copy_whose_job_comes_first(desk):  # noqa: F811
    file = desk.write("docs/a.txt", "apple")
    desk.write(
        "headrace.toml",
        """
        [jobs.copy]
        source = { type = "collection", name = "kept" }
        [jobs.docs]
        source = { type = "files", path = "docs" }
        steps = ["extract", { type = "store", collection = "kept" }]
        access = ["bob"]
        access_mode = "override"
        """,
    )
    desk.run("sync", "docs")
    desk.run("sync")
    assert desk.found("apple", "--as", "bob") == [file.name] * 2
    desk.write("headrace.toml", (desk / "headrace.toml").read_text().replace("bob", "ann"))
    desk.run("sync")
    assert desk.found("apple", "--as", "bob") == []


def test_a_replay_leaves_the_sources_authority_on_record(desk):  # noqa: F811
    desk.write("docs/a.txt", "apple")
    desk.configure('steps = ["extract", { type = "store", collection = "kept" }]')
    desk.sync()
    desk.run("replay", "kept")
    assert "'system' does not know" in desk.run("access", "ann-marie", status=1).err
