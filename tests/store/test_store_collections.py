import io
import json
import random
import tracemalloc
from array import array
from base64 import b64decode
from datetime import UTC, datetime
from hashlib import sha256
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from store.storing import Shelves, blobs, headrace, lines, sql, synced, table, write

import headrace as hr

PAGE = "<html><title>Tea</title><body><p>Green tea is steamed.</p></body></html>"
MIB = 1 << 20


def stored(name="kept"):
    return {(doc.id, doc.part): doc for doc in hr.Collection(name).documents()}


def storing(*docs, keep="mirror", name="job", **options):
    steps = [hr.Store("kept", keep)]
    return hr.Job(name, Shelves(*docs), steps, [hr.SQLite("out.db")], **options)


def test_stores_first_after_a_step_and_in_a_branch_and_changes_nothing(tmp_path):
    source = hr.Files(write(tmp_path / "docs", {"tea.html": PAGE, "a.txt": "One. " * 30}))
    branch = hr.Branch(hr.SQLite("out.db"), [hr.Chunk(60), hr.Store("chunks")])
    synced(hr.Job("job", source, [hr.Store("raw"), "extract", hr.Store("text")], [branch]))
    synced(hr.Job("job", source, ["extract", hr.Chunk(60)], [hr.SQLite("plain.db")]), state="s")

    everything = "SELECT * FROM documents ORDER BY key"
    assert sql("out.db", everything) == sql("plain.db", everything)
    raw, text = stored("raw")["tea.html", ""], stored("text")["tea.html", ""]
    assert (raw.read(), raw.text, raw.type) == (PAGE.encode(), "", "text/html")
    assert (text.content, text.title, text.text) == (None, "Tea", "Green tea is steamed.")
    assert {key: doc.text for key, doc in stored("chunks").items()} == {
        key: text for key, (text, _, _) in table().items()
    }
    assert hr.Collection("chunks").count() == (2, len(table())) != (2, 2)
    assert [collection.name for collection in hr.Collection.all()] == ["chunks", "raw", "text"]


TEXT = st.text(st.characters(codec=None), max_size=8)
VALUE = st.recursive(
    st.one_of(
        *(TEXT, st.integers(), st.floats(), st.booleans(), st.binary(max_size=4), st.none()),
        *(st.dates(), st.times(), st.timedeltas(), st.decimals(), st.uuids(), st.datetimes()),
    ),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=2),
    max_leaves=5,
)
DOCUMENT = st.builds(
    hr.Document,
    id=TEXT.filter(bool),
    text=TEXT,
    title=TEXT,
    url=TEXT,
    content=st.none() | st.binary(max_size=8),
    fields=st.dictionaries(TEXT, VALUE, max_size=4),
    access=st.lists(st.sampled_from(["ann", "bø"]), unique=True).map(sorted).map(tuple),
    vector=st.none()
    | st.lists(st.floats(-9, 9, width=32), max_size=3).map(lambda v: array("f", v)),
)


@settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
@given(st.lists(DOCUMENT, min_size=1, max_size=5, unique_by=lambda doc: doc.id))
def test_every_value_comes_back_with_its_type(docs):
    synced(hr.Job("job", Shelves(*docs), [], [hr.Collection("kept")]), confirm_deletes=True)
    assert {key[0]: repr(doc) for key, doc in stored().items()} == {d.id: repr(d) for d in docs}


def test_a_value_that_cannot_be_stored_fails_only_its_document():
    report = storing(hr.Document("odd", fields={"x": object()}), hr.Document("a", "text")).sync()
    assert [(group.ids, "a field holds" in group.reason) for group in report.failures] == [
        (["odd"], True)
    ]
    assert list(stored()) == [("a", "")]


def test_equal_content_is_stored_once_and_compressed_until_its_last_user_goes(state):
    content = b"All work and no play. " * 40_000
    job = storing(*(hr.Document(str(n), content=content) for n in range(3)), hr.Document("x", "x"))
    synced(job)
    hr.Collection("other").update([hr.Document("copy", content=content)])
    assert blobs(state) == 2
    assert (state / "store.db").stat().st_size < len(content) / 2

    job.source.docs = {"x": job.source.docs["x"]}
    synced(job)
    assert (blobs(state), hr.Collection("other").get("copy")[0].read()) == (2, content)
    hr.Collection("other").drop()
    assert blobs(state) == 1


class Noise(hr.Stream):
    """Gives less than is asked for, as a socket does."""

    def __init__(self, size, fickle=False):
        self.size, self.fickle, self.seed = size, fickle, 0

    def open(self):
        self.seed += self.fickle
        numbers, left = random.Random(self.seed), self.size

        class Reader(io.RawIOBase):
            def read(self, size=-1):
                nonlocal left
                piece = numbers.randbytes(min(size, left, 300_000))
                left -= len(piece)
                return piece

        return Reader()


def test_large_content_is_streamed_in_and_out(tmp_path, state):
    with open(write(tmp_path / "docs", {"film": b""}) / "film", "wb") as file:
        for n in range(48):
            file.write(random.Random(n).randbytes(MIB))
    job = hr.Job("job", hr.Files("docs"), [], [hr.Collection("kept")])
    tracemalloc.start()
    try:
        synced(job)
        synced(hr.Job("copy", hr.Collection("kept"), [], [hr.Collection("copy")]))
        with open("export", "w") as file:
            hr.Collection("copy").export(file)
        assert tracemalloc.get_traced_memory()[1] < 16 * MIB
    finally:
        tracemalloc.stop()
    content = Path("docs/film").read_bytes()
    exported = b64decode(json.loads(Path("export").read_text())["content"])
    assert sha256(exported).digest() == sha256(content).digest()
    with hr.Collection("kept").get("film")[0].open() as film:
        film.seek(3 * MIB - 2)
        assert film.read(4) == content[3 * MIB - 2 : 3 * MIB + 2]
    assert blobs(state) == 48

    Path("docs/film").unlink()
    synced(job, confirm_deletes=True)
    hr.Collection("copy").drop()
    assert (state / "store.db").stat().st_size < MIB


def test_a_stream_may_be_slow_but_may_not_change(state):
    steady, fickle = Noise(9 * MIB), Noise(MIB, fickle=True)
    job = storing(hr.Document("steady", content=steady), hr.Document("fickle", content=fickle))
    assert [group.ids for group in job.sync().failures] == [["fickle"]]
    with hr.Collection("kept").get("steady")[0].open() as content:
        content.seek(-5, 2)
        assert len(content.read()) == 5
    assert (list(stored()), blobs(state)) == ([("steady", "")], 9)


@pytest.mark.parametrize(("keep", "left"), [("mirror", ["a"]), ("snapshot", ["a", "b"])])
def test_a_mirror_follows_deletions_and_a_snapshot_does_not(state, keep, left):
    job = storing(hr.Document("a", "A"), hr.Document("b", "B"), keep=keep)
    synced(job)
    del job.source.docs["b"]
    synced(job)
    assert (list(hr.Collection("kept").ids()), blobs(state)) == (left, len(left))
    assert list(table()) == [("a", "")]
    assert all(drift.ok for drift in job.verify())


def test_a_snapshot_keeps_one_whole_version_of_a_document(state):
    def parts(*names):
        return [hr.Document("a", name, part=name) for name in names]

    job = storing(hr.Document("stays", "stays"), keep="snapshot")
    for names, kept in [("xyz", "xyz"), ("xy", "xy"), ("", "xy"), ("w", "w")]:
        job.source.docs.pop("a", None)
        job.source.docs |= {"a": parts(*names)} if names else {}
        synced(job)
        assert "".join(doc.text for doc in hr.Collection("kept").get("a")) == kept
    assert blobs(state) == 2


def test_access_changes_reach_a_collection_and_the_job_that_it_feeds(tmp_path):
    def syncs(access):
        source = hr.Files(tmp_path / "docs", permissions=False)
        first = synced(hr.Job("job", source, [hr.Store("kept")], [], access=access))
        second = synced(hr.Job("copy", hr.Collection("kept"), ["extract"], access="public"))
        return first, second

    write(tmp_path / "docs", {"a.txt": "tea"})
    syncs(["ann"])
    syncs(["ann"])  # a file written a moment ago is read once more
    assert [len(hr.search("tea", user=user)) for user in ("ann", "bob")] == [1, 0]
    assert [report.fetched for report in syncs(["bob"])] == [0, 0]
    assert stored()["a.txt", ""].access == ("bob",)
    assert [len(hr.search("tea", user=user)) for user in ("ann", "bob")] == [0, 1]


def test_a_collection_feeds_another_job():
    red = [hr.Document("a", "A", fields={"c": "red"}, access=["ann"])]
    red.append(hr.Document("a", "secret", part="x", access=["bob"]))
    first = storing(red, hr.Document("b", "B", fields={"c": "red"}), hr.Document("c", "C"))
    source = {"type": "collection", "name": "kept", "where": {"c": "red"}}
    second = hr.Job("copy", source, [], [hr.SQLite("copy.db")])
    synced(first), synced(second)
    assert table("copy.db") == {key: row for key, row in table().items() if key[0] != "c"}
    assert table("copy.db")["a", "x"] == ("secret", {}, ["bob"])
    assert synced(second).fetched == 0

    red[1].access = []
    first.source.docs["b"].fields["c"] = "blue"
    synced(first), synced(second)
    assert table("copy.db") == {key: row for key, row in table().items() if key[0] == "a"}

    hr.Collection("kept").drop()
    assert "there is no collection 'kept'" in second.sync().problems[0]
    assert len(table("copy.db")) == 2
    assert synced(first).updated == 3
    assert hr.Collection("kept").count() == (3, 4)


def test_reading_while_a_writer_replaces_documents_sees_no_damage():
    collection = hr.Collection("kept")
    collection.update(hr.Document(id, f"old {id}") for id in "abc")
    reading = collection.documents()
    assert next(reading).text == "old a"
    collection.update([hr.Document("b", "new b"), hr.Document("c", mode="delete")])
    assert [doc.text for doc in reading] == ["new b"]


@pytest.mark.parametrize(
    ("where", "ids"),
    [
        ({"n": "3"}, "a"),
        ({"n": [3, 4.5]}, "ab"),
        ({"n": "4.50", "tags": "y"}, "b"),
        ({"tags": "x", "ok": "true"}, "a"),
        ({"owner.team": "eu"}, "a"),
        ({"at": "2024-05-01"}, "b"),
        ({"at": "2024-05-01T12:00:00+02:00"}, "b"),
        ({"tags": "X"}, ""),
    ],
)
def test_where(where, ids):
    a = {"n": 3, "tags": "x", "ok": True, "owner": {"team": "eu"}}
    b = {"n": 4.5, "tags": ["x", "y"], "at": datetime(2024, 5, 1, 10, tzinfo=UTC)}
    hr.Collection("kept").update([hr.Document("a", fields=a), hr.Document("b", fields=b)])
    assert "".join(hr.Collection("kept").ids(where)) == ids


def test_the_collection_commands(tmp_path):
    write(tmp_path / "docs", {"a.txt": "one", "b.txt": "three", "c.txt": "three"})
    Path("headrace.toml").write_text("""
        [outputs.raw]
        type = "collection"
        [jobs.docs]
        source = { type = "files", path = "docs", permissions = false }
        steps = []
        outputs = ["raw"]
        access = ["ann"]
    """)
    headrace("sync")
    assert lines("collection", "list") == [{"collection": "raw", "documents": 3, "parts": 3}]
    assert headrace("collection", "list", "raw", "--where", "size=5").stdout == "b.txt\nc.txt\n"
    assert "  size: 3\n" in headrace("collection", "show", "raw", "a.txt").stdout
    assert headrace("collection", "show", "raw", "a.txt", "--content").stdout == "one"
    [exported] = lines("collection", "export", "raw", "--where", "size=3")
    assert (b64decode(exported["content"]), exported["access"]) == (b"one", ["ann"])

    assert "no document 'z'" in headrace("collection", "show", "raw", "z", status=1).stderr
    assert "did you mean 'raw'?" in headrace("collection", "export", "row", status=2).stderr
    assert "say what to delete" in headrace("collection", "delete", "raw", status=2).stderr
    assert "needs the name" in headrace("collection", "list", "--where", "a=b", status=2).stderr
    hr.Collection("raw").update([hr.Document("c.txt", "only text", fields={"size": 5})])
    refused = headrace("collection", "show", "raw", "c.txt", "--content", status=1)
    assert "without content" in refused.stderr
    assert lines("collection", "delete", "raw", "b.txt", "z")[0]["deleted"] == 1
    assert lines("collection", "delete", "raw", "--where", "size=5")[0]["deleted"] == 1
    assert lines("collection", "delete", "raw", "--all")[0]["deleted"] == 1
    assert hr.Collection.all() == []


def test_where_takes_only_the_matching_parts(state):
    teams = {"1": "eu", "2": "us", "3": "eu"}
    rows = [hr.Document("a", f"row {n}", part=n, fields={"team": t}) for n, t in teams.items()]
    synced(storing(rows))
    kept = hr.Collection("kept")
    assert [doc.part for doc in kept.documents({"team": "eu"})] == ["1", "3"]
    assert [row["part"] for row in lines("collection", "export", "kept", "--where", "team=us")] == [
        "2"
    ]
    source = {"type": "collection", "name": "kept", "where": {"team": "us"}}
    synced(hr.Job("copy", source, [], [hr.SQLite("copy.db")]))
    assert len(table("copy.db")) == 3

    [done] = lines("collection", "delete", "kept", "--where", "team=eu")
    assert (done["deleted"], done["parts"]) == (1, 2)
    with pytest.raises(hr.ConfigError, match="names no field"):
        kept.delete_where({})
    assert (list(stored()), blobs(state)) == ([("a", "2")], 1)


def test_a_vector_comes_back_compact_and_is_shown_as_a_list():
    hr.Collection("kept").update([hr.Document("a", "text", vector=[0.5, 2])])
    assert stored()["a", ""].vector == array("f", [0.5, 2])
    assert lines("collection", "export", "kept")[0]["vector"] == [0.5, 2]
    assert lines("collection", "show", "kept", "a")[0]["vector"] == [0.5, 2]
    assert "vector: 2 dimensions" in headrace("collection", "show", "kept", "a").stdout


def test_numpy_values_are_stored_plain():
    np = pytest.importorskip("numpy")
    fields = {"n": np.int64(3), "x": np.float64(0.5), "ok": np.True_, "all": np.arange(2)}
    more = hr.Document("a", fields={"all": np.arange(3)}, mode="append")
    hr.Collection("kept").update([hr.Document("a", fields=fields), more])
    assert repr(stored()["a", ""].fields) == repr({"n": 3, "x": 0.5, "ok": True, "all": [0, 1, 2]})
