import os
import random
import signal
import subprocess
import sys
import time

import pytest
from store.storing import Feed, Shelves, blobs, follower, send, synced, table

import headrace as hr

BASE = hr.Document("a", "text", "Title", fields={"tags": ["x", "y"], "n": 1}, access=["ann"])
OUTCOMES = [
    ("replace", {"m": 2}, ("", {"m": 2})),
    ("partial", {"tags": ["z"], "m": 2}, ("text", {"tags": ["z"], "n": 1, "m": 2})),
    ("partial", {"n": None}, ("text", {"tags": ["x", "y"]})),
    ("append", {"tags": ["z", "x", "z"], "n": 2}, ("text", {"tags": ["x", "y", "z"], "n": [1, 2]})),
    ("remove", {"tags": "x", "n": 1, "absent": 1}, ("text", {"tags": ["y"]})),
    ("delete", {}, None),
]


def owner(keep="mirror", **options):
    return follower("owner", [hr.Store("kept", keep)], [hr.SQLite("out.db")], **options)


def stored():
    return {
        (doc.id, doc.part): (doc.text, doc.fields, list(doc.access))
        for doc in hr.Collection("kept").documents()
    }


def update(mode, id="a", access=None, part="", **fields):
    return hr.Document(id, part=part, fields=fields, access=access, mode=mode)


@pytest.mark.parametrize("way", ["feed", "step", "second job", "program"])
@pytest.mark.parametrize(("mode", "fields", "outcome"), OUTCOMES)
def test_each_mode_by_each_way(state, way, mode, fields, outcome):
    job = owner()
    send(job, BASE)
    change = update(mode, access=["ann"] if mode == "replace" else None, **fields)
    plain = change.replace(mode="replace", access=["ann"])
    steps = [{"type": "mode", "mode": mode}, hr.Store("kept")]
    if way == "feed":
        send(job, change)
    elif way == "step":
        synced(job := hr.Job("owner", Shelves(plain), steps, [hr.SQLite("out.db")]))
    elif (way, mode) == ("second job", "replace"):
        assert hr.Job("second", Shelves(plain), steps, []).sync().failed == 1
        outcome = BASE.text, BASE.fields
    elif way == "second job":
        synced(second := hr.Job("second", Shelves(plain), steps, []))
        assert all(drift.ok for drift in second.verify())
    else:
        hr.Collection("kept").update([change])

    wanted = {("a", ""): (*outcome, ["ann"])} if outcome else {}
    assert stored() == wanted
    assert blobs(state) == bool(outcome and outcome[0])
    if way in ("feed", "step"):
        assert table() == wanted
        assert all(drift.ok for drift in job.verify())


def test_an_update_without_a_predecessor_makes_the_document():
    send(owner(), update("append", access=["ann"], tags="x"), update("remove", "b", tags="x"))
    wanted = {("a", ""): ("", {"tags": ["x"]}, ["ann"]), ("b", ""): ("", {}, [])}
    assert stored() == table() == wanted


def test_the_mode_step_can_make_an_update_a_replacement():
    job = follower("job", [hr.Mode("replace"), hr.Store("kept")], [])
    send(job, BASE, update("partial", m=2))
    assert stored()["a", ""][:2] == ("", {"m": 2})


@pytest.mark.parametrize("cache", [False, True])
def test_a_step_of_ones_own_can_set_the_mode(cache):
    @hr.step(cache=cache, reads=["text"])
    def patch(doc):
        return doc if doc.text else doc.replace(mode="partial")

    send(follower("job", [patch, hr.Store("kept")], []), BASE, update("replace", n=2))
    assert stored()["a", ""][:2] == ("text", {"tags": ["x", "y"], "n": 2})


def test_an_update_needs_a_store_and_a_known_mode():
    job = follower("job", [], [hr.SQLite("out.db")])
    job.source.log.append(update("partial", n=2))
    assert "needs a later store step" in job.sync().failures[0].reason
    with pytest.raises(hr.ConfigError, match="did you mean 'partial'"):
        hr.Mode("partal")
    hr.Collection("kept").update([BASE])
    with pytest.raises(hr.ConfigError, match="no mode 'add'"):
        hr.Collection("kept").update([update("partial", n=2), update("add", n=3)])
    assert stored()["a", ""][1]["n"] == 1


def test_an_update_keeps_the_other_parts(state):
    job = owner()
    parts = [BASE, *(hr.Document("a", name, part=name) for name in ("p", "p/in", "q"))]
    send(job, parts, update("partial", n=2), [update("append", part="q", tags="z")])
    assert {part: row[:2] for (_, part), row in stored().items()} == {
        "": ("text", {"tags": ["x", "y"], "n": 2}),
        "p": ("p", {}),
        "p/in": ("p/in", {}),
        "q": ("q", {"tags": ["z"]}),
    }
    assert table() == stored()
    send(job, [update("delete", part="p")])
    assert list(stored()) == sorted(table()) == [("a", ""), ("a", "q")]
    synced(hr.Job("second", Shelves(update("delete")), [hr.Store("kept")], []))
    assert (stored(), blobs(state)) == ({}, 0)


def test_an_update_reaches_every_stored_chunk():
    job = follower("job", [hr.Chunk(12), hr.Store("kept")], [hr.SQLite("out.db")])
    send(job, hr.Document("a", "First one. Second one."), update("partial", n=2))
    hr.Collection("kept").update([update("partial", m=3)])
    assert sorted(row[:2] for row in table().values()) == [
        ("First one.", {"n": 2}),
        ("Second one.", {"n": 2}),
    ]
    assert [fields for _, fields, _ in stored().values()] == [{"n": 2, "m": 3}] * 2


def test_the_merged_document_replaces_that_in_a_later_collection():
    job = follower("job", [hr.Store("first"), hr.Store("kept")], [])
    send(job, BASE, update("remove", n=1))
    assert stored() == {("a", ""): ("text", {"tags": ["x", "y"]}, ["ann"])}


def test_an_update_is_written_although_an_earlier_one_had_the_same_result():
    job = owner()
    send(job, BASE, update("partial", tags=["x", "y"]))
    hr.Collection("kept").update([update("remove", tags="y")])
    send(job, update("append", tags="y"))
    assert stored()["a", ""][1]["tags"] == ["x", "y"]


@pytest.mark.parametrize("access", [None, ["public"], ["ann", "bob"]])
def test_an_update_never_widens_access(access):
    job = owner("snapshot", access="public")
    send(job, BASE, update("partial", access=access, n=2))
    assert stored()["a", ""][2] == table()["a", ""][2] == ["ann"]

    send(job, hr.Deletion("a"), update("partial", access=access, n=3))
    assert stored()["a", ""][2] == table()["a", ""][2] == ["ann"]

    hr.Collection("kept").update([update("partial", access=access, n=4)])
    source = Shelves(update("partial", access=access, n=5))
    synced(hr.Job("second", source, [hr.Store("kept")], [hr.SQLite("2.db")], access="public"))
    assert stored()["a", ""] == ("text", {"tags": ["x", "y"], "n": 5}, ["ann"])
    assert table("2.db")["a", ""][2] == []


def test_an_update_may_narrow_access_and_a_replacement_may_widen_it():
    job = owner()
    parts = [BASE.replace(access=["ann", "bob"]), hr.Document("a", "inner", part="p")]
    send(job, parts, update("partial", access=["bob"]))
    assert [row[2] for row in (*stored().values(), *table().values())] == [["bob"]] * 4
    send(job, parts)
    assert [row[2] for row in (*stored().values(), *table().values())] == [["ann", "bob"]] * 4


@pytest.mark.parametrize("mode", ["partial", "replace"])
def test_a_document_edited_by_a_program_still_follows_its_job(mode):
    def sync(access, *docs):
        job = hr.Job("job", Shelves(*docs), [hr.Store("kept")], [], access=access)
        synced(job, confirm_deletes=True)

    sync(["ann"], hr.Document("a", "text"))
    hr.Collection("kept").update([update(mode, n=2)])
    assert stored()["a", ""][1:] == ({"n": 2}, ["ann"])
    sync(["bob"], hr.Document("a", "text"))
    assert stored()["a", ""][1:] == ({"n": 2}, ["bob"])
    sync(["bob"])
    assert stored() == {}


def test_the_owner_decides_on_deletion_not_the_job_that_updates():
    job = owner()
    send(job, BASE)
    second = follower("second", [hr.Store("kept")], [])
    send(second, update("partial", n=2), hr.Deletion("a"), update("partial", m=3))
    assert stored()["a", ""] == ("text", {"tags": ["x", "y"], "n": 2, "m": 3}, ["ann"])
    send(job, hr.Deletion("a"))
    assert stored() == {}
    assert all(drift.ok for drift in job.verify() + second.verify())


def history(seed, length):
    """A log of updates to a few documents."""
    rng, log = random.Random(seed), []
    modes = ["replace", "delete", "gone", *["partial", "append", "append", "remove"] * 2]
    for n in range(length):
        id, mode = f"doc{rng.randrange(8)}", rng.choice(modes)
        fields = {"tags": rng.sample("abcdef", 2)}
        if mode in ("replace", "partial"):
            fields = {rng.choice("xy"): n}
        text = f"text {n}" if mode == "replace" else ""
        gone = mode == "gone"
        log.append(hr.Deletion(id) if gone else hr.Document(id, text, fields=fields, mode=mode))
    return log


def expected(log):
    docs = {}
    for item in log:
        mode = getattr(item, "mode", "delete")
        text, fields = docs.pop(item.id, ("", {}))
        tags = set(fields.get("tags", ()))
        if mode == "replace":
            text, fields = item.text, item.fields
        elif mode == "partial":
            fields = fields | item.fields
        elif mode != "delete":
            given = set(item.fields["tags"])
            fields = fields | {"tags": tags | given if mode == "append" else tags - given}
        if mode != "delete":
            docs[item.id] = text, {name: value for name, value in fields.items() if value != set()}
    return docs


def actual(rows):
    """Appended values are compared as sets: updates delivered twice may reorder them."""
    return {
        id: (text, {name: set(v) if name == "tags" else v for name, v in fields.items()})
        for (id, _), (text, fields, _) in rows.items()
    }


class Crash(BaseException):
    pass


@pytest.mark.parametrize("seed", range(4))
def test_arrival_order_holds_across_workers_failures_and_crashes(state, seed):
    rng, risks = random.Random(seed), [0]

    def trouble():
        if (draw := rng.random()) < risks[0]:
            raise rng.choice([ValueError, hr.Retry, Crash])
        time.sleep(draw / 1000)

    class Shaky(hr.SQLite):
        def commit(self):
            trouble()

    before, after = lambda doc: trouble() or doc, lambda doc: trouble() or doc
    steps, retries = [before, hr.Store("kept"), after], hr.Retries(backoff=0.001)
    job = follower("job", steps, [Shaky("out.db")], every=7, workers=4, retries=retries)
    log, troubled = history(seed, 120), 0
    for end in range(30, 121, 30):
        job.source.log, risks[0] = log[:end], 0.06
        for _ in range(2):
            try:
                troubled += not job.sync().ok
            except Crash:
                troubled += 1
        risks[0] = 0
        synced(job)
        assert actual(stored()) == actual(table()) == expected(log[:end])
        blobs(state)
    assert troubled
    assert all(drift.ok for drift in job.verify())


def killable_job(commits_left=None):
    class Doomed(hr.SQLite):
        def commit(self):
            nonlocal commits_left
            if commits_left == 0:
                os.kill(os.getpid(), signal.SIGKILL)
            commits_left = commits_left and commits_left - 1

    source = Feed(history(9, 150), every=10)
    return hr.Job("job", source, [hr.Store("kept")], [Doomed("out.db")], workers=3)


def test_arrival_order_holds_across_kill_9(state):
    job = killable_job()
    synced(job)
    for commits in 2, 7, 11:
        program = f"from store.test_store_updates import *; killable_job({commits}).sync()"
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
        ended = subprocess.run([sys.executable, "-c", program], env=environment)
        assert ended.returncode == -signal.SIGKILL
        blobs(state)
    synced(job)
    assert actual(stored()) == actual(table()) == expected(job.source.log)
    assert all(drift.ok for drift in job.verify())


def test_a_document_that_was_updated_still_gets_its_owners_new_access():
    source = Shelves(hr.Document("a", "text", version=1))
    steps, outputs = [hr.Mode("partial"), hr.Store("kept")], [hr.SQLite("out.db")]
    for access in ["ann"], ["ann", "bob"], ["cy"]:
        synced(hr.Job("job", source, steps, outputs, access=access))
        assert stored()["a", ""][2] == table()["a", ""][2] == access


def test_an_equal_update_with_a_new_version_is_applied_again():
    job, prices = hr.Job("shop", None, [hr.Store("prices")], []), hr.Collection("prices")
    with hr.Ledger().open(job) as session:
        session.ingest(hr.Document("tea", version=1, mode="partial", fields={"price": 3}))
    prices.update([hr.Document("tea", mode="partial", fields={"price": 4})])
    with hr.Ledger().open(job) as session:
        session.ingest(hr.Document("tea", version=2, mode="partial", fields={"price": 3}))
    assert prices.get("tea")[0].fields == {"price": 3}


@pytest.mark.parametrize("updated_by_owner", [False, True])
def test_a_job_cannot_replace_what_another_stored(state, updated_by_owner):
    job = owner()
    send(job, BASE, *[update("partial", n=1)] * updated_by_owner)
    before = stored()
    rival = [hr.Document("a", "rival"), hr.Document("a", "inner", part="p")]
    second = hr.Job("second", Shelves(rival, hr.Document("b", "own")), [hr.Store("kept")], [])
    [failure] = second.sync().failures
    assert (failure.ids, "belongs to job 'owner'; give" in failure.reason) == (["a"], True)
    assert stored() == before | {("b", ""): ("own", {}, [])}

    del second.source.docs["a"]
    synced(second)
    assert stored()["a", ""] == before["a", ""]

    second.source.docs["a"] = rival
    assert not second.sync().ok
    send(job, hr.Deletion("a"))
    synced(second)
    assert (stored()["a", ""][0], blobs(state)) == ("rival", 3)


def test_a_document_that_updates_made_goes_to_the_job_that_replaces_it():
    second = follower("second", [hr.Store("kept")], [])
    send(second, update("partial", m=2), update("partial", m=3))
    send(job := owner(), BASE)
    send(second, hr.Deletion("a"))
    assert stored() == {("a", ""): ("text", BASE.fields, ["ann"])}
    assert all(drift.ok for drift in job.verify() + second.verify())


@pytest.mark.parametrize(
    ("change", "vector"),
    [
        ({"text": "new"}, []),
        ({"content": b"new"}, []),
        ({"text": "new", "vector": [3]}, [3]),
        ({"text": "text", "title": "New"}, [1, 2]),
    ],
)
def test_a_vector_does_not_outlive_its_text(change, vector):
    kept = hr.Collection("kept")
    kept.update([BASE.replace(vector=[1, 2]), hr.Document("a", mode="partial", **change)])
    assert list(kept.get("a")[0].vector or ()) == vector
