import pickle
import subprocess
import sys
from io import BytesIO

import pytest
from extract.making import extract, parts, pdf, reason, sample, seeded, tarred, zipped
from hypothesis import given
from hypothesis import strategies as st

from headrace.model import ConfigError, Document, Ref, Skip, Stream
from headrace.steps.extract import Extract


class Watched(Stream):
    def __init__(self, data, error=None):
        self.data, self.size, self.error, self.furthest = data, len(data), error, 0

    def open(self):
        stream = self

        class Reader(BytesIO):
            def read(self, size=-1):
                if stream.error:
                    raise stream.error
                data = super().read(size)
                stream.furthest = max(stream.furthest, self.tell())
                return data

        return Reader(self.data)


def test_content_becomes_text_and_the_rest_is_kept():
    doc = Document("a", content=b"hello", title="Given", fields={"size": 5})
    assert Extract()(doc) == Document(
        "a", "hello", "Given", type="text/plain", fields={"size": 5, "type": "text/plain"}
    )


def test_it_applies_to_any_content_even_empty():
    assert not Extract().applies(Document("a", text="ready"))
    assert Extract().applies(Document("a", content=b""))
    assert extract(b"", "application/pdf").text == ""


def test_a_large_file_is_refused_before_the_fetch_and_after():
    with pytest.raises(Skip, match="max_size"):
        Extract().admit(Ref("a", size=2 * 10**9))
    Extract().admit(Ref("a"))
    Extract(max_size=5).admit(Ref("a", size=5))
    assert reason(b"123456", max_size=5) == "larger than max_size"


def test_only_costly_formats_are_cached():
    def caches(content, type):
        return Extract().caches(Document("a", content=content, type=type))

    assert not caches(b"a,b", "text/csv") and not caches(b"words", "")
    assert caches(pdf([["a"]]), "text/plain") and caches(sample("docx"), "")
    assert caches(Watched(b""), "application/pdf") and not caches(Watched(b""), "text/csv")


def test_the_fingerprint_follows_settings_and_parsers():
    assert Extract().fingerprint() == pickle.loads(pickle.dumps(Extract())).fingerprint()
    assert Extract().fingerprint() != Extract(max_depth=1).fingerprint()
    assert "office_oxide-0." in str(Extract().fingerprint())


def test_planning_imports_no_parser():
    script = """
import sys
from headrace.model import Document
from headrace.steps.extract import Extract
Extract().fingerprint(), Extract().caches(Document("a", content=b"%PDF-"))
print(*sys.modules)
"""
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    heavy = {"turbohtml", "pypdfium2", "office_oxide", "olefile", "email", "importlib.metadata"}
    assert not heavy.intersection(loaded)


def test_ocr_without_its_extra_gives_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "rapidocr", None)
    with pytest.raises(ConfigError, match=r"pip install 'headrace\[ocr\]'"):
        Extract(ocr=True)


def test_a_wrong_setting_is_named():
    with pytest.raises(ConfigError, match="max_parts"):
        Extract(max_parts=-1)


def test_a_stream_reads_like_bytes():
    for content in (sample("docx"), "é".encode() * 5001):
        assert extract(Watched(content)) == extract(content)


def test_a_stream_of_unknown_format_is_not_read_through():
    stream = Watched(bytes(range(256)) * 1000)
    assert reason(stream) == "unsupported format"
    assert stream.furthest < 10_000


@pytest.mark.parametrize("error", [OSError("share went away"), MemoryError()])
def test_a_failure_to_read_is_not_a_skip(error):
    with pytest.raises(type(error)):
        extract(Watched(b"words", error))


def test_running_out_of_memory_in_a_member_is_not_a_skip(monkeypatch):
    def exhausted(*args):
        raise MemoryError

    archive = zipped({"a.pdf": pdf([["a"]])})
    monkeypatch.setattr("pypdfium2.PdfDocument", exhausted)
    with pytest.raises(MemoryError):
        parts(archive)


@pytest.mark.parametrize("extension", ["doc", "docx", "xls", "pptx", "odt", "rtf"])
def test_the_type_comes_from_the_bytes(extension):
    assert extract(sample(extension), "text/csv") == extract(sample(extension), "application/pdf")


WHOLE = [
    *map(sample, ["doc", "xls", "ppt", "docx", "odt", "fodt", "rtf"]),
    pdf([["words"]]),
    tarred([("a", b"words")], "gz"),
]


@seeded
@given(st.integers(0, len(WHOLE) - 1), st.randoms(use_true_random=True))
def test_a_mangled_file_is_read_or_skipped_for_a_plain_reason(index, random):
    data = bytearray(WHOLE[index])
    for _ in range(random.choice([1, 20])):
        data[random.randrange(len(data))] = random.randrange(256)
    try:
        docs = parts(bytes(data[: random.choice([None, len(data) // 2])]))
    except Skip as skip:
        assert str(skip) in {"damaged", "encrypted", "unsupported format", "expands too far"}
    else:
        assert all(doc.content is None and doc.fields["type"] for doc in docs.values())
