"""Public documents, with the phrases and properties that their own projects expect of them."""

import json
import mimetypes
import unicodedata
from pathlib import Path

import pytest
from extract.making import parts, reason

CORPUS = Path(__file__).parents[3] / "shared" / "corpus"
if not CORPUS.is_dir():
    pytest.skip(
        "the corpus of public documents is not in ../shared/corpus", allow_module_level=True
    )
EXPECTED = json.loads((CORPUS / "expected.json").read_bytes())


def normal(text):
    return " ".join(unicodedata.normalize("NFKC", text).split())


@pytest.mark.parametrize("name", EXPECTED)
def test_a_public_document(name):
    expected = EXPECTED[name]
    content, hint = (CORPUS / name).read_bytes(), mimetypes.guess_type(name)[0] or ""
    if expected.get("encrypted"):
        assert reason(content, hint) == "encrypted"
        return
    if ocr := expected.get("ocr", False):
        assert "ocr = true" in reason(content, hint)
        pytest.importorskip("rapidocr", reason="needs the ocr extra")
    docs = parts(content, hint, ocr=ocr)
    text = normal(" ".join(doc.text for doc in docs.values()))
    assert [phrase for phrase in expected["contains"] if normal(phrase) not in text] == []
    found = {"title": docs[""].title, "author": docs[""].fields.get("author")}
    for key in found.keys() & expected.keys():
        assert found[key] == expected[key]
