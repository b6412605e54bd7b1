import json
import shutil
import subprocess
import sys
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from headrace.model import Context, Record, Unavailable
from headrace.outputs.index import Index, search


def texts(index):
    return sorted((found.key, found.text) for found in index.records())


def test_the_last_change_to_each_key_wins(opened, fill, record):
    fill(record("a", "old"), record("b", "old"), record("c", "old"))
    index = opened()
    index.put([record("a", "first"), record("a", "second"), record("d", "brief")])
    index.delete(["b", "c", "d", "never there"])
    index.put([record("c", "back")])
    assert texts(index) == [("a", "old"), ("b", "old"), ("c", "old")]
    index.commit()
    assert texts(index) == [("a", "second"), ("c", "back")]


def test_access_changes_in_place(opened, fill, record, folder):
    fill(*(record(key, "word", access=("ann",), vector=[1, 2], fields={"n": 1}) for key in "abcd"))
    index = opened()
    index.put([record("new", "word", access=("ann",))])
    index.delete(["c"])
    index.set_access(dict.fromkeys(["a", "c", "d", "new", "missing"], ("bob",)))
    index.put([record("d", "word", access=("cy",))])
    index.commit()
    assert {found.key: found.access for found in index.records()} == {
        "a": ("bob",),
        "b": ("ann",),
        "d": ("cy",),
        "new": ("bob",),
    }
    assert all(found.checksum() == found.digest for found in index.records())
    assert [hit.key for hit in search(folder, "word", tokens=["ann"])] == ["b"]
    assert [hit.key for hit in search(folder, "word", tokens=["bob"], where={"n": 1})] == ["a"]


def test_a_bad_record_is_rejected_alone_and_its_old_version_stays(opened, fill, record):
    fill(record("a", "old"), record("b", "old"))
    index = opened()
    rejected = index.put(
        [
            Record("a", "job", "a", fields={"odd": object()}),
            record("c", "fine"),
            Record("d", "job", "d", vector=["no number"]),
        ]
    )
    assert rejected.keys() == {"a", "d"}
    assert index.set_access({"a": ("\ud800",), "b": ("ann",)}).keys() == {"a"}
    index.commit()
    assert texts(index) == [("a", "old"), ("b", "old"), ("c", "fine")]


def test_awkward_records_can_be_stored_filtered_and_deleted(opened, record, folder):
    huge = "x" * 100_000
    fields = {
        huge: huge,
        "": None,
        "big": -(10**40),
        "deep": {"a": [{"b": [[1.5]]}]},
        "times": [date.min, datetime.max.replace(tzinfo=UTC), timedelta(3), "2024-99-99T99:99"],
        "others": [Decimal("1.10"), b"\xff", {3, 1, 2}, float("nan")],
    }
    index = opened(huge)
    awkward = [record(huge, f"{huge} word", job=huge, access=(huge,), fields=fields, vector=[])]
    awkward += [record(str(n), job=huge, fields={f"name{n}": n}) for n in range(1500)]
    assert not index.put(awkward)
    index.commit()
    assert sorted(r.checksum() for r in index.records()) == sorted(r.digest for r in awkward)
    assert search(folder, "word", job=huge, tokens=[huge], where={huge: huge, "big": -(10**40)})
    assert not search(folder, "word", tokens=[huge + "y"])
    index.delete([each.key for each in awkward])
    index.commit()
    assert not texts(index)


storable = st.text(st.characters(codec="utf-8", exclude_characters="\0"), max_size=20)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | storable | st.datetimes(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(storable, inner, max_size=3),
    max_leaves=5,
)
any_record = st.builds(
    Record,
    job=st.just("job"),
    fields=st.dictionaries(storable, values, max_size=3),
    access=st.lists(storable, max_size=2).map(tuple),
    vector=st.none() | st.lists(st.floats(-1e30, 1e30), max_size=4),
    **dict.fromkeys(["key", "id", "part", "url", "title", "text"], storable),
)


@settings(derandomize=True, max_examples=40, deadline=None, suppress_health_check=list(HealthCheck))
@given(records=st.lists(any_record, max_size=6))
def test_any_records_come_back_exactly(opened, records):
    index = opened()
    index.delete([found.key for found in index.records()])
    for each in records:
        each.digest = each.checksum()
    assert not index.put(records)
    index.commit()
    expected = {each.key: (each.digest, each.digest, each.access) for each in records}
    found = [(each.key, (each.checksum(), each.digest, each.access)) for each in index.records()]
    assert sorted(found) == sorted(expected.items())


def test_many_records_are_each_read_back_once(opened):
    index = opened()
    keys = [str(number) for number in range(45_000)]
    for start in range(0, len(keys), 5000):
        index.put([Record(key, "job", key) for key in keys[start : start + 5000]])
    index.commit()
    assert sorted(found.key for found in index.records()) == sorted(keys)


def test_jobs_keep_their_own_records_and_identities(opened, record):
    for job in ("one", "two"):
        index = opened(job)
        index.set_identity(f"identity of {job}")
        index.put([record(job, job=job)])
        index.commit()
    assert (opened("one").identity(), texts(opened("one"))) == ("identity of one", [("one", "")])
    assert opened("three").identity() is None


@pytest.mark.parametrize("drop", [shutil.rmtree, lambda folder: (folder / "meta.json").unlink()])
@pytest.mark.parametrize("still_open", [False, True])
def test_identities_vanish_with_the_index(opened, fill, record, folder, drop, still_open):
    index = opened()
    index.set_identity("before")
    index.put([record("old", "word")])
    index.commit()
    assert search(folder, "word")
    if not still_open:
        index.close()
    drop(folder)
    assert opened().identity() is None
    assert not search(folder, "word")
    fill(record("new", "word"))
    assert opened().identity() is None
    assert [hit.key for hit in search(folder, "word")] == ["new"]


def test_looking_creates_nothing(opened, folder):
    index = opened()
    assert (index.identity(), texts(index), search(folder, "word")) == (None, [], [])
    index.commit()
    index.optimise()
    index.close()
    assert not folder.parent.exists()


def test_a_sync_with_nothing_to_do_loads_no_heavy_library(fill, record, folder):
    fill(record("a"))
    script = f"""
import sys, pathlib
from headrace.model import Context
from headrace.outputs.index import Index
index = Index()
index.open(Context("job", pathlib.Path({str(folder.parent)!r})))
index.identity(), index.commit(), index.close()
assert not {{"tantivy", "numpy"}} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_chosen_folder_is_made_private(tmp_path):
    index = Index(tmp_path / "outer" / "inner")
    index.open(Context("job", tmp_path / "state"))
    index.set_identity("here")
    index.close()
    assert [path.stat().st_mode & 0o777 for path in (index.path, index.path.parent)] == [0o700] * 2
    assert index.target() == Index(f"{tmp_path}/outer/../outer/inner").target() != Index().target()


def test_a_newer_format_is_refused(opened, fill, record, folder):
    fill(record("a", "word"))
    (folder / "headrace.json").write_text(json.dumps({"format": 999, "identities": []}))
    for attempt in (opened, lambda: search(folder, "word")):
        with pytest.raises(Unavailable, match="upgrade Headrace"):
            attempt()


def test_a_damaged_index_is_named(opened, fill, record, folder):
    fill(record("a", "word"))
    next(folder.glob("*.term")).unlink()
    for attempt in (lambda: fill(record("b")), lambda: search(folder, "word")):
        with pytest.raises(Unavailable, match="delete that folder"):
            attempt()


def test_optimising_frees_the_space_of_deleted_records(opened, fill, record, folder):
    def size():
        return sum(path.stat().st_size for path in folder.rglob("*"))

    fill(*(record(str(n), f"word {n**20}", vector=[n] * 50) for n in range(1000)))
    fill(record("other", job="other"))
    index = opened()
    index.set_identity("kept")
    index.delete([str(n) for n in range(10, 1000)])
    index.commit()
    before, size_before = texts(index), size()
    index.optimise()
    assert size() < size_before / 5
    assert (texts(index), index.identity()) == (before, "kept")
    assert texts(opened("other")) == [("other", "")]


def test_optimising_joins_small_segments_once(opened, fill, record, folder):
    for number in range(5):
        fill(record(str(number), f"word {number}", access=("ann",), fields={"n": number}))
    index = opened()
    before = texts(index)
    assert len(list(folder.glob("*.term"))) == 5
    index.optimise()
    (segment,) = folder.glob("*.term")
    index.optimise()
    assert (list(folder.glob("*.term")), texts(index)) == ([segment], before)
    assert [hit.id for hit in search(folder, "word", where={"n": 3}, tokens=["ann"])] == ["3"]
