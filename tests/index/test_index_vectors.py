import math
import random
import shutil
import subprocess
import sys

import pytest

from headrace.outputs.index import search


def cosine(one, other):
    dot = sum(x * y for x, y in zip(one, other, strict=True))
    return dot / math.hypot(*one) / math.hypot(*other)


def nearest(folder, vector, **options):
    return [hit.key for hit in search(folder, "", vector=vector, mode="vector", **options)]


def truncate(copies):
    for path in copies.iterdir():
        path.write_bytes(path.read_bytes()[:40])


@pytest.mark.parametrize("harm", [lambda copies: None, shutil.rmtree, truncate])
def test_vector_search_is_exact_after_any_changes(opened, record, folder, harm):
    chance = random.Random(1)
    index, held = opened(), {}
    for turn in range(12):
        for key in map(str, chance.sample(range(1500), 400)):
            vector = [chance.gauss(0, 1) for _ in range(chance.choice([0, 3, 8, 8, 8]))]
            held[key] = record(key, vector=vector or None, access=(chance.choice("ab"),))
            index.put([held[key]])
        index.delete([held.pop(key).key for key in chance.sample(sorted(held), 30)])
        index.commit()
        if turn % 4 == 3:
            index.close()
    harm(folder / "vectors")
    for size, tokens in [(8, None), (8, ["a"]), (3, None), (5, None)]:
        wanted = [chance.gauss(0, 1) for _ in range(size)]
        cosines = {
            key: cosine(each.vector, wanted)
            for key, each in held.items()
            if len(each.vector or ()) == size and tokens in (None, list(each.access))
        }
        best = sorted(cosines, key=cosines.get, reverse=True)[:10]
        hits = search(folder, "", vector=wanted, mode="vector", tokens=tokens)
        assert [hit.key for hit in hits] == best
        assert [hit.score for hit in hits] == pytest.approx([cosines[key] for key in best], 1e-5)


def test_filters_apply_before_the_limit(fill, record, folder):
    far = record("far", vector=[-1, 0], job="other", fields={"n": 1}, access=("ann",))
    fill(far, *(record(str(n), vector=[1, 0]) for n in range(200)))
    for mode in ("vector", "hybrid"):
        for only in ({"job": "other"}, {"where": {"n": "1"}}, {"tokens": ["ann"]}):
            hits = search(folder, "", vector=[1, 0], mode=mode, limit=1, **only)
            assert [hit.key for hit in hits] == ["far"]
        assert not search(folder, "", vector=[1, 0], mode=mode, tokens=[])


def test_vectors_without_a_direction_match_nothing(fill, record, folder):
    vectors = {"zero": [0, 0], "nan": [math.nan, 1], "empty": [], "fine": [1, 1]}
    fill(*(record(key, vector=vector) for key, vector in vectors.items()))
    assert nearest(folder, [1, 0]) == ["fine"]
    assert nearest(folder, [0, 0]) == nearest(folder, []) == []


def test_hybrid_search_favours_what_both_rankings_find(fill, record, folder):
    fill(
        record("words", "refund refund"),
        record("both", "refund policy", vector=[1, 1]),
        record("meaning", "money back", vector=[1, 0]),
    )

    def find(query, **options):
        return [hit.key for hit in search(folder, query, vector=[1, 0], **options)]

    assert find("refund", limit=1) == ["both"]
    assert sorted(find("refund")) == ["both", "meaning", "words"]
    assert find("refund", mode="text") == ["words", "both"]
    assert find("refund", mode="vector") == ["meaning", "both"]
    assert find("refund -money") == ["both", "words"]
    assert find('"refund policy"') == ["both"]


@pytest.mark.parametrize("mode", ["vector", "hybrid"])
def test_parts_are_grouped_by_document(fill, record, folder, mode):
    fill(
        *(record(f"a{n}", id="a", part=str(n), vector=[1, n / 100]) for n in range(300)),
        *(record(f"b{n}", id="b", part=str(n), vector=[-n, 1]) for n in range(3)),
        record("c", vector=[-1, 0]),
    )
    hits = search(folder, "", vector=[1, 0], mode=mode, limit=2, per_document=2)
    assert [hit.key for hit in hits] == ["a0", "a1", "b0", "b1"]


def test_only_searching_by_vector_needs_the_extra(folder):
    script = f"""
import pathlib, sys
sys.modules["numpy"] = None
from headrace.model import ConfigError, Context, Record
from headrace.outputs.index import Index, search
index = Index({str(folder)!r})
index.open(Context("job", pathlib.Path()))
index.put([Record("a", "job", "a", text="word", vector=[1, 0])])
index.commit(), index.close()
assert search(index.path, "word")
try:
    search(index.path, "word", vector=[1, 0])
except ConfigError as error:
    print(error)
"""
    assert b"pip install 'headrace[vectors]'" in subprocess.check_output(
        [sys.executable, "-c", script]
    )
    assert nearest(folder, [1, 0]) == ["a"]
