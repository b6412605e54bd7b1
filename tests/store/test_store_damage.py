import io
import random

import pytest
from store.storing import Shelves, blobs, headrace, sql, synced, table, write

import headrace as hr

HARMS = {
    "altered": "UPDATE blobs SET data = (SELECT data FROM blobs ORDER BY uses) WHERE uses > 1",
    "garbled": "UPDATE blobs SET data = x'00ff00' WHERE uses > 1",
    "lost": "DELETE FROM blobs WHERE uses > 1",
    "body": "UPDATE documents SET body = substr(body, 2) WHERE id != 'sound'",
}


@pytest.mark.parametrize("harm", HARMS)
def test_damage_is_named_never_served_and_repaired(state, harm):
    docs = [hr.Document("a", "shared"), hr.Document("b", "shared"), hr.Document("sound", "own")]
    job = hr.Job("job", Shelves(*docs), [hr.Store("kept")], [hr.SQLite("out.db")])
    job.branches[-1].output.batch_records = 1  # the users of a blob are repaired one by one
    synced(job)
    sql(state / "store.db", HARMS[harm])

    collection = hr.Collection("kept")
    with pytest.raises(hr.HeadraceError, match=r"'a' in collection 'kept'.* damaged"):
        collection.get("a")
    copied = hr.Job("copy", collection, [], [hr.SQLite("copy.db")]).sync()
    assert (copied.failed, list(table("copy.db"))) == (2, [("sound", "")])
    assert (job.replay("kept").failed, table()["a", ""][0]) == (2, "shared")

    drift = job.verify(repair=True)[-1]
    assert (drift.different, drift.examples, drift.repaired) == (2, ["a", "b"], True)
    assert blobs(state) == 2
    del job.source.docs["a"]
    synced(job)
    assert [doc.text for doc in collection.documents()] == ["shared", "own"]


def test_damage_in_large_content_is_named(state):
    collection = hr.Collection("kept")
    collection.update([hr.Document("film", content=random.Random(0).randbytes(9 << 20))])
    sql(state / "store.db", "UPDATE blobs SET data = x'00' WHERE rowid = 2")
    with pytest.raises(hr.HeadraceError, match=r"'film' in collection 'kept': blob \w+ .* damaged"):
        collection.export(io.StringIO())
    collection.update([hr.Document("film", content=b"again")])
    assert (collection.get("film")[0].read(), blobs(state)) == (b"again", 1)


@pytest.mark.parametrize(
    "harm",
    ["UPDATE blobs SET data = x'00'", "DELETE FROM blobs", "UPDATE cache SET bodies = x'c1'"],
)
def test_a_damaged_cache_entry_is_made_again(state, harm):
    @hr.step(cache=True, reads=["text"])
    def shout(doc):
        return doc.replace(text=doc.text.upper())

    job = hr.Job("job", Shelves(hr.Document("a", "tea")), [shout], [hr.SQLite("out.db")])
    synced(job)
    sql(state / "store.db", harm)
    for id, counts in [("b", {"ran": 1, "cached": 0}), ("c", {"ran": 0, "cached": 1})]:
        job.source.docs[id] = hr.Document(id, "tea")
        assert synced(job).steps["shout"] == counts
        assert (table()[id, ""][0], blobs(state)) == ("TEA", 1)


def test_repair_from_the_command_line(tmp_path, state):
    write(tmp_path, {"docs/a.txt": "tea"})
    (tmp_path / "headrace.toml").write_text("""
        [jobs.docs]
        source = { type = "files", path = "docs" }
        steps = [{ type = "store", collection = "raw" }]
    """)
    headrace("sync")
    sql(state / "store.db", "UPDATE blobs SET data = x'00'")
    refused = headrace("collection", "show", "raw", "a.txt", "--content", status=1)
    assert (refused.stdout, "verify --repair" in refused.stderr) == ("", True)
    assert "1 different" in headrace("verify", status=1).stdout
    headrace("verify", "--repair")
    assert hr.Collection("raw").get("a.txt")[0].read() == b"tea"


def test_a_store_from_a_later_release_is_refused_and_left_alone(state):
    job = hr.Job("job", Shelves(hr.Document("a", "A")), [], [hr.Collection("kept")])
    synced(job)
    sql(state / "store.db", "PRAGMA user_version = 99")
    before = (state / "store.db").read_bytes()
    job.source.docs["b"] = hr.Document("b", "B")
    assert "upgrade Headrace" in job.sync().problems[0]
    with pytest.raises(hr.Unavailable, match="format 99"):
        hr.Collection("kept").get("a")
    assert (state / "store.db").read_bytes() == before
