"""Did you mean."""

import pickle

import msgspec
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from headrace.outputs.index import search

TEXT = "The quarterly refund policy of the café in Straße 1984, Москва, новый год, हिन्दी भाषा, 東京"
MANY_TOKENS = [f"group {number}" for number in range(1000)]


def meant(folder, query, **options):
    return search(folder, query, **options).suggestion


@pytest.mark.parametrize("rebuilt", [False, True])
def test_slips_are_corrected(opened, fill, record, folder, rebuilt):
    fill(record("handbook.txt", TEXT, title="Expenses", fields={"author": "Margaret"}))
    if rebuilt:
        opened().update_spelling()
    expected = {
        "refnud": "refund",
        "refnd": "refund",
        "reffund": "refund",
        "tefund": "refund",
        "efund": "refund",
        "qaurtrly": "quarterly",
        "Quarterly polcy?": "Quarterly policy?",
        '"refund polcy" -polcy': '"refund policy" -polcy',
        "handbok.txt": "handbook.txt",
        "expnses margret": "expenses margaret",
        "caffe": "café",
        "масква": "москва",
        "навый": "новый",
        "भाशा": "भाषा",
        "refund": None,
        "CAFE": None,
        "1985": None,
        "東亰": None,
        "rfnd": None,
        "zebra": None,
        "-refnud": None,
        "": None,
    }
    assert {query: meant(folder, query) for query in expected} == expected


def test_the_nearest_word_wins_and_then_the_commonest(fill, record, folder):
    fill(record("1", "market basket"), record("2", "marker"), record("3", "marker basked"))
    assert meant(folder, "markez") == "marker"
    assert meant(folder, "markett") == "market"
    assert meant(folder, "baskez") == "basked"


@pytest.mark.parametrize("rebuilt", [False, True])
@pytest.mark.parametrize(
    "limits",
    [
        {"tokens": ["ann"]},
        {"tokens": ["ann", *MANY_TOKENS]},
        {"job": "job"},
        {"where": {"team": "eu"}},
    ],
)
def test_records_out_of_sight_have_no_say(opened, fill, record, folder, limits, rebuilt):
    def answers():
        return [meant(folder, query, **limits) for query in queries]

    queries = ["markez", "marker", "takeovr", "tkeovr", "takeover", "resume", "resme"]
    fill(record("open", "market résumé", access=("ann",), fields={"team": "eu"}))
    alone = answers()
    assert alone == ["market", "market", None, None, None, None, "résumé"]
    text = "marker markez takeover resume"
    fill(*(record(str(n), text, job="other", access=("bob",)) for n in range(300)))
    if rebuilt:
        opened().update_spelling()
    assert answers() == alone
    assert meant(folder, "tkeovr") == "takeover"


def test_a_dictionary_never_outlives_its_words(opened, fill, record, folder):
    fill(record("a", "takeover"), record("b", "kept"))
    index = opened()
    index.update_spelling()
    assert any("takeover" in path.read_text() for path in folder.glob("spelling/*"))
    index.delete(["a"])
    index.commit()
    assert (meant(folder, "takeovr"), meant(folder, "tkeovr")) == (None, None)
    index.put([record("c", "tomorrow")])
    index.commit()
    assert meant(folder, "tommorow") == "tomorrow"
    index.close()
    assert not list(folder.glob("spelling/*"))


def test_hits_are_still_a_list(fill, record, folder):
    assert (search(folder, "refnud"), meant(folder, "refnud")) == ([], None)
    fill(record("a", "refund policy"))
    hits = search(folder, "refnud policy")
    assert msgspec.json.encode(hits) == msgspec.json.encode(list(hits))
    assert pickle.loads(pickle.dumps(hits)).suggestion == "refund policy"


@settings(derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.lists(st.text(max_size=8) | st.sampled_from(['"', " ", "-", "refnud", "qaurtrly"])))
def test_any_query_can_be_asked_about(fill, record, folder, pieces):
    if not folder.exists():
        fill(record("a", TEXT))
    query = "".join(pieces)
    assert meant(folder, query) != query
