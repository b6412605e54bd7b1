import bz2
import gzip
import lzma
import struct
from io import BytesIO

import pytest
from extract.making import extract, parts, reason, sample, seeded, tarred, zipped
from hypothesis import given
from hypothesis import strategies as st

from headrace.model import Document
from headrace.steps.extract import Extract


def texts(*args, **options):
    return {name: doc.text for name, doc in parts(*args, **options).items() if name}


def locked(archive):
    """The archive with its first member marked as encrypted."""
    flags = archive.index(b"PK\1\2") + 8
    return archive[:flags] + b"\1" + archive[flags + 1 :]


def test_members_are_parts_named_by_their_paths():
    inner = zipped({"a.md": "words"})
    files = {"x/": "", "x/in.zip": inner, "r.docx": sample("docx"), "__MACOSX/._r.docx": "\0"}
    assert [(name, doc.title, doc.type[-8:]) for name, doc in parts(zipped(files)).items()] == [
        ("", "", "tion/zip"),
        ("x/in.zip", "in.zip", "tion/zip"),
        ("x/in.zip/a.md", "a.md", "markdown"),
        ("r.docx", "Mühle report", "document"),
    ]


def test_parts_are_named_within_the_document_handed_in():
    docs = Extract()(Document("id", part="outer", content=zipped({"a": "words"})))
    assert [(doc.id, doc.part) for doc in docs] == [("id", ""), ("id", "a")]


@pytest.mark.parametrize("compression", ["", "gz", "bz2", "xz"])
def test_tar(compression):
    assert texts(tarred([("./a", b"one"), ("x/b", b"two")], compression), "application/x-tar") == {
        "a": "one",
        "x/b": "two",
    }


@pytest.mark.parametrize("module", [gzip, bz2, lzma])
def test_a_compressed_file_is_the_document_inside(module):
    doc = Extract()(Document("id", title="p", type="text/csv", content=module.compress(b"a,b")))
    assert (doc.part, doc.title, doc.type, doc.text) == ("", "p", "text/csv", "a,b")
    assert extract(module.compress(sample("docx"))) == extract(sample("docx"))
    assert reason(module.compress(b"a" * 999), max_size=998) == "larger than max_size"


def test_the_type_of_a_compressed_file_can_come_from_a_name():
    buffer = BytesIO()
    with gzip.GzipFile("a.csv", "w", fileobj=buffer) as named:
        named.write(b"a,b")
    assert extract(buffer.getvalue(), "application/gzip").type == "text/csv"
    assert extract(buffer.getvalue(), "text/markdown").type == "text/markdown"
    assert parts(zipped({"b.csv.xz": lzma.compress(b"a,b")}))["b.csv.xz"].type == "text/csv"


def test_layers_of_compression_count_towards_the_depth():
    twice = gzip.compress(gzip.compress(b"words"))
    assert texts(twice) == {"content": "words"}
    assert reason(gzip.compress(twice), max_depth=1) == "nested deeper than max_depth"


@pytest.mark.parametrize("encoding", ["utf-8", "cp437"])
def test_zip_names_without_the_utf8_flag(encoding):
    name = "Résumé.txt".encode(encoding)
    stand_in = "x" * len(name)
    archive = zipped({stand_in: "words"}).replace(stand_in.encode(), name)
    assert texts(archive) == {"Résumé.txt": "words"}


def test_hidden_members_are_left_out_silently():
    names = [".env", "x/.git/config", "__MACOSX/x/a", "x/._a", "x/a.b"]
    files = dict.fromkeys(names, b"words")
    for archive in (zipped(files), tarred((f"./{name}", files[name]) for name in names)):
        docs = parts(archive)
        assert list(docs) == ["", "x/a.b"] and "skipped" not in docs[""].fields


def test_a_small_archive_cannot_multiply_into_countless_parts():
    archive = b""
    for _ in range(3):
        archive = zipped({str(number): archive for number in range(30)})
    docs = parts(archive)
    assert len(docs) <= 10_001 and docs[""].fields["skipped"] == ["the rest: expands too far"]


@seeded
@given(st.lists(st.sampled_from(["a", "a (2)", "/a", "../a", "\udcff", "?", "/"]), min_size=1))
def test_members_with_equal_names_all_get_a_part(names):
    files = [(name, b"%d" % number) for number, name in enumerate(names)]
    assert list(texts(tarred(files)).values()) == [data.decode() for _, data in files]


def test_a_bad_member_harms_only_itself():
    files = {"secret": "words", "bad.pdf": "%PDF-", "b.bin": bytes(99), "good": "words"}
    docs = parts(locked(zipped(files)))
    assert list(docs) == ["", "good"]
    skipped = ["secret: encrypted", "bad.pdf: damaged", "b.bin: unsupported format"]
    assert docs[""].fields["skipped"] == skipped


def test_an_archive_refused_throughout_is_skipped():
    assert reason(locked(zipped({"secret": "words"}))) == "encrypted"


def test_a_cut_tar_keeps_the_members_before_the_cut():
    docs = parts(tarred([("a", b"one"), ("b", b"two" * 1000)])[:2000])
    assert docs["a"].text == "one" and docs[""].fields["skipped"][0] == "b: damaged"


def test_the_limit_on_depth():
    docs = parts(zipped({"in.zip": zipped({"deep": "words"}), "a": "words"}), max_depth=1)
    assert list(docs) == ["", "a"]
    assert docs[""].fields["skipped"] == ["in.zip: nested deeper than max_depth"]


def test_the_limit_on_count_covers_every_depth():
    docs = parts(zipped({"in.zip": zipped({"a": "1", "b": "2"}), "c": "3", "d": "4"}), max_parts=3)
    assert list(docs) == ["", "in.zip", "in.zip/a", "in.zip/b"]
    assert docs[""].fields["skipped"] == ["the rest: more parts than max_parts"]


def test_the_limits_on_size():
    archive = zipped({"a": "a" * 600, "b": "b" * 600, "c": "c"})
    assert list(texts(archive, max_expanded=1000)) == ["a", "c"]
    assert list(texts(archive, max_size=599)) == ["c"]


def test_bombs_are_refused_by_default():
    filler = b"a" * (40 << 20)
    assert reason(zipped({"a": filler})) == reason(gzip.compress(filler)) == "expands too far"


def test_a_member_that_understates_its_size():
    archive = bytearray(zipped({"a": "a" * 100_000}))
    struct.pack_into("<I", archive, archive.index(b"PK\1\2") + 24, 10)
    assert reason(bytes(archive)) == "damaged"
