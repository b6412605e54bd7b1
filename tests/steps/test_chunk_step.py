import pickle
import random
import re
from itertools import pairwise
from statistics import mean

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from headrace.model import ConfigError, Document
from headrace.steps.chunk import Chunk

PIECES = [
    "word",
    "x" * 30,
    " ",
    "\n",
    "\r\n",
    "\n\n",
    "\f",
    ". ",
    "。",
    "漢字",
    "# ",
    "```",
    "\ud800",
]
awkward_text = st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=80).map("".join)


def chunks(text, **options):
    return Chunk(**options)(Document("a", text=text))


def texts(text, **options):
    return [chunk.text for chunk in chunks(text, **options)]


def sentences(seed, count):
    rng = random.Random(seed)
    words = ["".join(rng.choices("etaoinshrdlu", k=rng.randint(2, 9))) for _ in range(500)]
    return [" ".join(rng.choices(words, k=rng.randint(6, 24))).title() + "." for _ in range(count)]


def squeezed(text):
    return "".join(text.split())


@settings(derandomize=True, max_examples=300, deadline=None)
@given(awkward_text.filter(str.strip), st.integers(1, 80))
def test_chunks_fit_lose_nothing_and_have_names_of_their_own(text, size):
    parts = chunks(text, size=size)
    assert all(0 < len(part.text) <= size and part.text in text for part in parts)
    assert squeezed("".join(part.text for part in parts)) == squeezed(text)
    assert len({part.part for part in parts}) == len(parts)


@settings(derandomize=True, max_examples=300, deadline=None)
@given(awkward_text.filter(str.strip), st.integers(2, 80), st.data())
def test_overlapping_chunks_fit_and_lose_nothing(text, size, data):
    parts = texts(text, size=size, overlap=data.draw(st.integers(1, size // 2)))
    assert all(0 < len(part) <= size and part in text for part in parts)
    remaining = iter("".join(parts))
    assert all(character in remaining for character in squeezed(text))


def test_overlap_repeats_whole_words():
    words = [f"w{number:03}" for number in range(300)]
    for before, after in pairwise(texts(" ".join(words), size=100, overlap=22)):
        assert before.split()[-4:] == after.split()[:4]


@pytest.mark.parametrize(("size", "overlap"), [(400, 0), (1000, 0), (1000, 200), (2000, 100)])
@pytest.mark.parametrize(
    "joints", [[" "], [" ", " ", " ", " ", "\n\n"]], ids=["flat", "paragraphs"]
)
def test_an_inserted_sentence_changes_few_chunks(size, overlap, joints):
    rng = random.Random(1)
    prose = [sentence + rng.choice(joints) for sentence in sentences(1, 3100)]
    old = {part.part: part for part in chunks("".join(prose), size=size, overlap=overlap)}
    assert mean(len(part.text) for part in old.values()) > 0.55 * size
    for place, sentence in zip((0, 3, 17, 40), sentences(2, 4), strict=True):
        edited = "".join([*prose[:place], sentence, " ", *prose[place:]])
        new = chunks(edited, size=size, overlap=overlap)
        assert 1 <= sum(part != old.get(part.part) for part in new) <= 3


def test_removing_the_last_chunk_leaves_the_others():
    a, b, c = ("a " * 40, "b " * 40, "c " * 40)
    assert chunks(f"{a}\n\n{b}\n\n{c}", size=100)[:2] == chunks(f"{a}\n\n{b}", size=100)


def test_paragraphs_that_fit_stay_whole():
    paragraphs = [" ".join(sentences(seed, 1 + seed % 4)) for seed in range(60)]
    parts = texts("\n\n".join(paragraphs), size=700)
    assert [paragraph for part in parts for paragraph in part.split("\n\n")] == paragraphs


@pytest.mark.parametrize(
    ("text", "ending"),
    [
        ("".join(f"It was J. Smith, e.g. in\nroom {n}! " for n in range(90)), r"\d!$"),
        ("".join(f"他说：「这是第{n}句话，很短。」" for n in range(90)), "。」$"),
        ("".join(f"item {n} of the list\n" for n in range(90)), "list$"),
        ("".join(f"word{n}x " for n in range(200)), "x$"),
    ],
    ids=["sentences", "chinese", "lines", "words"],
)
def test_takes_the_best_break_there_is(text, ending):
    assert all(re.search(ending, part) for part in texts(text, size=120))


@pytest.mark.parametrize("unit", ["x", "word ", "The same again. "])
def test_text_that_repeats_itself_fills_its_chunks(unit):
    parts = texts(unit * (200_000 // len(unit)), size=1000)
    assert 200 <= len(parts) <= 210


def test_keeps_pages_and_headings():
    text = "Intro\n# Book\n\n## One\nFirst\n```sh\n# a comment\n```\f\fMore\n## Two\nSecond"
    assert [(part.text, part.fields) for part in chunks(text)] == [
        ("Intro", {"page": 1}),
        ("# Book\n\n## One\nFirst\n```sh\n# a comment\n```", {"page": 1, "heading": "One"}),
        ("More", {"page": 3, "heading": "One"}),
        ("## Two\nSecond", {"page": 3, "heading": "Two"}),
    ]


def test_a_heading_stays_with_its_text():
    prose = sentences(3, 12)
    first, *_ = texts("# Why?\n\n" + " ".join(prose), size=400)
    assert first.startswith("# Why?\n\n" + prose[0])


def test_chunks_keep_fields_but_not_content_or_vector():
    doc = Document("a", text="one two", content=b"x", vector=[1.0], fields={"tags": ["x"]})
    first, second = pickle.loads(pickle.dumps(Chunk(size=4)))(doc)
    first.fields["tags"].append("y")
    assert (second.content, second.vector, second.fields) == (None, None, {"tags": ["x"]})


@pytest.mark.parametrize("text", ["", " \n\f"])
def test_a_document_without_text_passes(text):
    doc = Document("a", text=text, content=b"x")
    assert not Chunk().applies(doc)
    assert Chunk()(doc) is doc


@pytest.mark.parametrize("options", [{"size": 0}, {"overlap": -1}, {"overlap": 51, "size": 100}])
def test_a_bad_setting_is_named(options):
    with pytest.raises(ConfigError, match=f"^{next(iter(options))}"):
        Chunk(**options)


@pytest.mark.parametrize("type", ["text/x-python", "application/x-sh", "application/yaml"])
def test_a_comment_in_code_is_no_heading(type):
    script = "# one\na = 1\n# two\nb = 2"
    (chunk,) = Chunk()(Document("a", text=script, type=type))
    assert (chunk.text, chunk.fields) == (script, {})
    assert "type" in Chunk.reads


@pytest.mark.parametrize(
    "type", ["", "text/plain", "text/markdown; charset=utf-8", "text/html", "application/msword"]
)
def test_prose_has_headings(type):
    found = Chunk()(Document("a", text="# one\na\n# two\nb", type=type))
    assert [chunk.fields["heading"] for chunk in found] == ["one", "two"]
