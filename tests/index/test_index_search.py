from datetime import UTC, date, datetime
from unicodedata import normalize

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from headrace.model import ConfigError
from headrace.outputs.index import search

quick = settings(derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))


@pytest.fixture
def find(folder):
    return lambda query, **options: [hit.key for hit in search(folder, query, **options)]


def marked(hit):
    return [hit.snippet[start:end] for start, end in hit.highlights]


def test_a_hit_is_the_whole_record(fill, record, folder):
    stored = record("k", "a word", part="2", url="u", title="t", fields={"n": 1}, vector=[0.5])
    fill(stored)
    (hit,) = search(folder, "word")
    assert all(getattr(hit, name) == getattr(stored, name) for name in stored.__struct_fields__)
    assert (hit.snippet, hit.highlights) == ("a word", [(2, 6)])


def test_titles_weigh_more(fill, record, find):
    fill(record("1", "budget notes", title="plan"), record("2", "plan notes", title="budget"))
    assert (find("budget"), find("plan")) == (["2", "1"], ["1", "2"])


def test_records_with_all_the_words_come_first(fill, record, folder):
    fill(
        record("some", "zebra zebra zebra", title="zebra"),
        record("all", "zebra " + "padding " * 500 + "common"),
        *(record(str(n), "common") for n in range(20)),
    )
    hits = search(folder, "zebra common", limit=3)
    assert [hit.key for hit in hits[:2]] == ["all", "some"]
    assert hits[0].score > 1 > hits[1].score > hits[2].score


def test_words_side_by_side_rank_higher(fill, record, find):
    fill(record("1", "york has a new park"), record("2", "new york has a park"))
    assert (find("new york"), find("new park")) == (["2", "1"], ["1", "2"])


def test_a_question_goes_by_its_telling_words(fill, record, find):
    fill(record("1", "Refund policy"), record("2", "How do I do it? A mystery."), record("3", "IT"))
    assert find("How do I get a refund?") == ["1"]
    assert find("how do I") == ["2"]
    assert "3" in find("IT refund")


@pytest.mark.parametrize(
    ("query", "keys"),
    [
        ('"red fox"', "1"),
        ("“red fox”", "1"),
        ('"red fox" unheard', "1"),
        ('"fox red" jumps', ""),
        ("fox -jumps", "2"),
        ('fox -"red fox"', "2"),
        ("fox hen -red", "3"),
        ("red-fox", "1"),
        ('"hen', "3"),
        ("title:hen", "3"),
        ("hen - --", "3"),
        ("-fox", ""),
        ("", ""),
    ],
)
def test_syntax(fill, record, find, query, keys):
    fill(record("1", "The red fox jumps"), record("2", "The fox is red"), record("3", "A hen"))
    assert find(query) == list(keys)


@pytest.mark.parametrize("form", ["NFC", "NFD"])
@pytest.mark.parametrize(
    ("before", "written", "after", "query"),
    [
        ("un ", "Café", " noir", "CAFE"),
        ("un ", "cafe", " noir", "cafe\u0301"),
        ("die ", "Straße", ".", "strasse"),
        ("ﬁ ", "Łódź", "", "lodz"),
        ("", "İstanbul", "’da", "istanbul"),
        ("η ", "οδός", "", "ΟΔΟΣ"),
        ("", "Ёлка", "", "елка"),
        ("", "שָׁלוֹם", "", "שלום"),
        ("", "مُحَمَّد", "", "محمد"),
        ("আমি ", "কোন", "", "কোন"),
        ("", "co\xadoperate", "", "cooperate"),
        ("", "Acme", "™", "acme"),
        ("我住在", "北京", "市", "北京"),
        ("我的", "猫", "很可爱", "猫"),
        ("新しい", "ガイドブック", "です", "ｶﾞｲﾄﾞﾌﾞｯｸ"),
        ("東京", "Tower", "へ", "tower"),
        ("나는 ", "학교", "에 간다", "학교"),
        ("ฉันชอบ", "ภาษา", "ไทย", "ภาษา"),
    ],
)
def test_words_are_found_and_marked_in_any_spelling(
    fill, record, folder, form, before, written, after, query
):
    fill(record("1", normalize(form, before + written + after)), record("2", "京 北 カイト 하교"))
    (hit,) = search(folder, query)
    assert (hit.key, marked(hit)) == ("1", [normalize(form, written)])


def test_a_question_without_spaces_finds_something(fill, record, find):
    fill(record("1", "退款政策如下"), record("2", "天气很好"))
    assert (find("我怎样申请退款？"), find('"申请退款"')) == (["1"], [])


def test_names_and_field_values_are_searched(fill, record, find):
    fields = {"author": ["Zoë Marsh", "Ulm"], "mail": {"subject": "Invoice"}}
    fill(record("1", id="hr/annual_report-2024.pdf", part="scan.png", fields=fields), record("2"))
    for query in ('"annual report"', "annual_report-2024.pdf", "scan", '"zoe marsh"', "invoice"):
        assert find(query) == ["1"]
    assert find('author "marsh ulm"') == []


@pytest.mark.parametrize("padding", ["lorem ipsum ", "пример текста ", "填充文字", "needles "])
def test_the_snippet_is_the_passage_with_most_of_the_words(fill, record, folder, padding):
    fill(record("1", f"haystack {padding * 9000} a Needle\n\tin a haystack {padding * 9000}"))
    (hit,) = search(folder, "haystack needle")
    assert marked(hit) == ["Needle", "haystack"]
    assert "a Needle in a haystack" in hit.snippet
    assert len(hit.snippet) <= 200


def test_a_snippet_is_found_far_into_a_long_text(fill, record, folder):
    fill(record("1", "déjà vu " * 200_000 + "Crème brûlée"))
    assert marked(search(folder, "déjà crème")[0])[-1] == "Crème"


def test_without_a_match_in_the_text_the_snippet_is_its_start(fill, record, folder):
    fill(record("1", "Opening words. " + "more " * 1000, title="Budget"))
    (hit,) = search(folder, "budget")
    assert hit.snippet.startswith("Opening words.")
    assert not hit.highlights


syntax = st.sampled_from([*'"-+:()*\\^~ ', "AND", "fox", "red", "東", "\ud800", "\0", "\u0301"])


@quick
@given(query=st.lists(syntax | st.text(max_size=3), max_size=12).map("".join))
@example(query="fox " * 100_000)
@example(query=" ".join(f'w{n} -x{n} "y {n}"' for n in range(5000)))
@example(query="東京" * 50_000)
def test_any_query_is_accepted(fill, record, folder, query):
    if not folder.exists():
        fill(record("1", "The red fox of 東京", access=("ann",)), record("2", "The red fox"))
    hits = search(folder, query, tokens=["ann"])
    assert [hit.key for hit in hits] in ([], ["1"])
    assert all(all(marked(hit)) for hit in hits)


@settings(quick, max_examples=50)
@given(text=st.text(st.characters(categories=["L", "M", "N", "Zs", "Pd"]), max_size=12))
def test_any_text_is_found_by_quoting_it(opened, record, folder, text):
    index = opened()
    index.put([record("1", f"start {text} end")])
    index.commit()
    (hit,) = search(folder, f'"start {text} end"')
    assert marked(hit) == [hit.snippet]


@pytest.mark.parametrize(
    ("where", "matches"),
    [
        ({"n": 3}, True),
        ({"n": "3"}, True),
        ({"n": "3.0"}, True),
        ({"n": [1, "3"]}, True),
        ({"n": 4}, False),
        ({"n": []}, False),
        ({"price": "2.50"}, True),
        ({"code": "007"}, True),
        ({"code": "7"}, False),
        ({"done": "true"}, True),
        ({"done": True}, True),
        ({"done": 1}, False),
        ({"tags": "red fox"}, True),
        ({"tags": "red"}, False),
        ({"tags": "\ud800"}, False),
        ({"day": "2024-05-01"}, True),
        ({"at": "2024-05-01"}, True),
        ({"at": date(2024, 5, 1)}, True),
        ({"at": "2024-05-02"}, False),
        ({"at": "2024-05-01T12:30:00+02:00"}, True),
        ({"at": datetime(2024, 5, 1, 10, 31, tzinfo=UTC)}, False),
        ({"owner.team": "eu"}, True),
        ({"n": 3, "done": False}, False),
        ({"unknown": 3}, False),
    ],
)
def test_where(fill, record, find, where, matches):
    fields = {
        "n": 3,
        "price": 2.5,
        "code": "007",
        "done": True,
        "tags": ["hen", "red fox"],
        "day": date(2024, 5, 1),
        "at": datetime(2024, 5, 1, 10, 30, tzinfo=UTC),
        "owner": {"team": "eu"},
    }
    fill(record("1", "word", fields=fields), record("2", "word"))
    assert find("word", where=where) == (["1"] if matches else [])


def test_filters_apply_before_the_limit(fill, record, find):
    fill(
        *(record(str(n), "word word", access=("ann",)) for n in range(30)),
        record("theirs", "word and more", job="other", access=("bob", "staff")),
        record("closed", "secret"),
    )
    assert find("word", limit=1, job="other") == ["theirs"]
    assert find("word secret", limit=1, tokens=["cy", "staff"]) == ["theirs"]
    assert find("word secret", tokens=[]) == find("word", job="") == find("word", limit=0) == []
    assert find("secret") == ["closed"]


def test_parts_are_grouped_by_document(fill, record, folder):
    def part(id, name, strength, job="job"):
        text = "word " * strength + "pad " * (10 - strength)
        return record(f"{job}{id}{name}", text, job=job, id=id, part=name)

    fill(
        *(part("long", str(n), 8) for n in range(300)),
        part("long", "best", 9),
        part("short", "best", 7),
        part("short", "weak", 1),
        *(part("long", str(n), 5, job="other") for n in range(3000)),
    )
    hits = search(folder, "word", limit=2, per_document=2)
    assert [hit.id for hit in hits] == ["long", "long", "short", "short"]
    assert (hits[0].part, hits[2].part, hits[3].part) == ("best", "best", "weak")
    assert [hit.job for hit in search(folder, "word", per_document=1)] == ["job", "job", "other"]


@pytest.mark.parametrize(
    "options",
    [
        {"mode": "vector"},
        {"mode": "fuzzy"},
        {"limit": -1},
        {"per_document": 0},
        {"where": {"n": object()}},
    ],
)
def test_wrong_options_are_refused(find, options):
    with pytest.raises(ConfigError):
        find("word", **options)
