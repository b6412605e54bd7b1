import shutil
from pathlib import Path

import pytest
from store.storing import Shelves, headrace, lines, sql, synced, table, write

import headrace as hr

FILES = {
    "tea.html": "<html><title>Tea</title><p>Green tea is steamed. Black tea is not.</p></html>",
    "notes/tea.txt": "Oolong tea lies between. " * 9,
    "mail.eml": (
        "From: a@example.com\nSubject: Tea\nMIME-Version: 1.0\n"
        "Content-Type: multipart/mixed; boundary=b\n\n--b\n\nSee the tea list.\n--b\n"
        "Content-Disposition: attachment; filename=list.txt\n\nSencha tea\n--b--\n"
    ),
}
STORE = '{ type = "store", collection = "kept" }'
CHUNK = '{ type = "chunk", size = 80 }'


def records():
    names = ("key", "job", "id", "part", "url", "title", "text", "fields", "access", "digest")
    hits = sorted(hr.search("tea", limit=100), key=lambda hit: hit.key)
    return [[getattr(hit, name) for name in names] for hit in hits]


@pytest.mark.parametrize(
    "steps",
    [[STORE, '"extract"', CHUNK], ['"extract"', STORE, CHUNK], ['"extract"', CHUNK, STORE]],
    ids=["first", "between", "last"],
)
def test_a_replay_rebuilds_the_index_without_the_source(tmp_path, state, steps):
    write(tmp_path / "docs", FILES)
    Path("headrace.toml").write_text(f"""
        [jobs.docs]
        source = {{ type = "files", path = "docs" }}
        steps = [{", ".join(steps)}]
        access = ["ann"]
    """)
    headrace("sync")
    before = records()
    assert len(before) > len(FILES) + 1
    shutil.rmtree(state / "index")
    Path("docs").rename("away")

    [report] = lines("replay", "kept")
    assert (report["job"], report["fetched"], records()) == ("docs", 3, before)
    job = hr.Project().job("docs")
    assert all(drift.ok for drift in job.verify())
    assert job.replay("kept").fetched == 0

    Path("away").rename("docs")
    report = synced(job)
    assert (report.fetched, report.unchanged, report.steps["extract"]["cached"]) == (3, 3, 2)
    assert (synced(job).fetched, records()) == (0, before)


def mark(doc):
    doc.text += "!"
    return doc


def shout(doc):
    doc.text = doc.text.upper()
    return doc


def job_of(*steps, name="job", ids="ab", out="out.db"):
    docs = [hr.Document(id, f"{name} {id}", fields={"id": id}, access=["ann"]) for id in ids]
    return hr.Job(name, Shelves(*docs), steps, [hr.SQLite(out)])


def texts(path="out.db"):
    return sorted(text for text, _, _ in table(path).values())


def test_where_chooses_documents_and_deletes_no_others():
    synced(job_of(hr.Store("kept")))
    job = job_of(hr.Store("kept"), shout)
    report = job.replay("kept", where={"id": "b"})
    assert (report.ok, report.updated, texts()) == (True, 1, ["JOB B", "job a"])
    report = synced(job)
    assert (report.updated, report.unchanged, texts()) == (1, 1, ["JOB A", "JOB B"])


@pytest.mark.parametrize(("step", "text"), [("shout", "JOB A"), ("store", "JOB A!")])
def test_from_step_lasts_until_the_next_sync(step, text):
    job = job_of(hr.Store("kept"), mark, shout, ids="a")
    synced(job)
    assert job.replay("kept", from_step=step).ok
    assert texts() == [text]
    synced(job)
    assert texts() == ["JOB A!"]


def test_the_command_line_passes_on_where_and_from_step(tmp_path):
    write(tmp_path / "docs", {"a.txt": "one", "b.txt": "three"})
    Path("headrace.toml").write_text(f"""
        [outputs.table]
        type = "sqlite"
        path = "out.db"
        [jobs.docs]
        source = {{ type = "files", path = "docs" }}
        steps = ["extract", {STORE}, {{ type = "fields", set = {{ x = 1 }} }}, "chunk"]
        outputs = ["table"]
    """)
    headrace("sync")
    headrace("replay", "kept", "--where", "size=5", "--from-step", "chunk")
    assert {text: fields.get("x") for text, fields, _ in table().values()} == {
        "one": 1,
        "three": None,
    }
    assert "did you mean 'kept'?" in headrace("replay", "kep", status=2).stderr


def test_a_replay_is_refused_when_it_could_do_nothing():
    with pytest.raises(hr.ConfigError, match="did you mean 'shout'"):
        job_of(hr.Store("kept"), shout).replay("kept", from_step="shot")
    with pytest.raises(hr.ConfigError, match="stores no collection 'kept'"):
        job_of().replay("kept")
    with pytest.raises(hr.ConfigError, match="follows collection 'kept'"):
        hr.Job("job", Shelves(), [], [hr.Collection("kept")]).replay("kept")
    assert "there is no collection 'kept'" in job_of(hr.Store("kept")).replay("kept").problems[0]


def test_a_replay_feeds_a_later_collection():
    job = job_of(hr.Store("raw"), shout, hr.Store("loud"))
    synced(job)
    hr.Collection("loud").drop()
    assert job.replay("raw").ok
    assert [doc.text for doc in hr.Collection("loud").documents()] == ["JOB A", "JOB B"]


def test_what_a_snapshot_kept_is_replayed_until_the_next_sync():
    job = job_of(hr.Store("kept", keep="snapshot"))
    synced(job)
    del job.source.docs["b"]
    synced(job)
    job.replay("kept")
    assert texts() == ["job a", "job b"]
    synced(job)
    assert (texts(), hr.Collection("kept").count()) == (["job a"], (2, 2))


def test_each_job_replays_only_its_own_share():
    first = job_of(hr.Store("kept"), name="first", ids="ab")
    second = job_of(hr.Store("kept"), name="second", ids="cd", out="second.db")
    rater = job_of(hr.Mode("append"), hr.Store("kept"), name="rater", ids="a", out="rater.db")
    for job in first, second, rater:
        synced(job)
    rated = table("rater.db")
    for job, path in (first, "out.db"), (second, "second.db"), (rater, "rater.db"):
        sql(path, "DROP TABLE documents")
        assert job.replay("kept").ok
    assert (texts(), texts("second.db")) == (["first a", "first b"], ["second c", "second d"])
    assert table("rater.db") == rated == {("a", ""): ("first a", {"id": ["a"]}, [])}


def test_a_filter_after_the_store_still_judges_the_source_document(tmp_path):
    padding = f"<!-- {'x' * 500} -->"
    write(tmp_path / "docs", {"big.html": f"<html>{padding}tea</html>", "small.txt": "tea " * 50})
    steps = ["extract", hr.Store("kept"), hr.Filter(min_size=400)]
    job = hr.Job("docs", hr.Files("docs"), steps)
    synced(job)
    assert job.replay("kept").ok
    assert [hit.id for hit in hr.search("tea")] == ["big.html"]


def test_a_folder_renamed_after_a_replay_is_still_a_move(tmp_path):
    write(tmp_path / "docs", {f"old/{n}.html": f"<html>tea {n}</html>" for n in range(30)})
    job = hr.Job("docs", hr.Files("docs"), ["extract", hr.Store("kept")])
    synced(job)
    assert job.replay("kept").ok
    Path("docs/old").rename("docs/new")
    report = job.sync()
    assert (report.held, report.deleted, report.added) == (0, 30, 30)


def test_a_replay_names_the_steps_that_it_leaves_out():
    job = job_of(hr.Store("kept"), mark, shout)
    synced(job)
    assert job.replay("kept").notes == job.replay("kept", from_step="mark").notes == []
    [note] = job.replay("kept", from_step="shout").notes
    assert ("left out mark, so" in note, "the next sync undoes" in note) == (True, True)
