import os
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from io import BytesIO
from types import SimpleNamespace

import pytest
from extract.making import extract, parts, pdf, pdf_stream, reason

NEEDS_OCR = "text in images is read only with ocr = true"
SCAN = SimpleNamespace(width=2, height=2, tobytes=lambda: bytes(4))


def test_pages_and_paragraphs():
    long = "the river turns the wheel of the mill and"
    doc = extract(pdf([[long, "so on.", long, long], [], ["Third"]]))
    assert doc.text == f"{long}\nso on.\n\n{long}\n{long}\f\fThird"
    assert (doc.title, doc.fields) == ("", {"type": "application/pdf"})


def test_properties():
    info = rb"<</Title(M\374hle)/Author(Mill)/CreationDate(D:20200304050600-05'30')/ModDate(x)>>"
    doc = extract(pdf([["a"]], trailer="/Info 3 0 R", objects=[info]))
    assert (doc.title, doc.fields["author"]) == ("Mühle", "Mill")
    assert doc.fields["created"] == datetime.fromisoformat("2020-03-04T05:06-05:30")
    assert "edited" not in doc.fields


def test_notes_form_values_and_bookmarks():
    notes = "<</Subtype/Text/Contents(A note)>><</Subtype/Widget/FT/Tx/V(Typed in)>>"
    marks = [b"<</First 4 0 R>>", b"<</Title(Body)/Next 5 0 R>>", b"<</Title(A bookmark)>>"]
    data = pdf([["Body"]], page=f"/Annots[{notes}]", catalog="/Outlines 3 0 R", objects=marks)
    assert extract(data).text == "Body\n\nA note\n\nTyped in\n\nA bookmark"


def test_attachments_of_the_file_and_of_a_page():
    data = pdf(
        [["Body"]],
        catalog="/Names<</EmbeddedFiles<</Names[(a)<</F(a.txt)/EF<</F 3 0 R>>>>]>>>>",
        page="/Annots[<</Subtype/FileAttachment/FS<</F(b.txt)/EF<</F 4 0 R>>>>>>]",
        objects=[pdf_stream(b"first"), pdf_stream(b"second")],
    )
    texts = {name: doc.text for name, doc in parts(data).items()}
    assert texts == {"": "Body", "a.txt": "first", "b.txt": "second"}


def test_encrypted_and_damaged():
    lock = b"<</Filter/Standard/V 1/R 2/P -4/O<%b>/U<%b>>>" % (b"11" * 32, b"22" * 32)
    assert (
        reason(pdf([["a"]], trailer="/Encrypt 3 0 R/ID[<00><00>]", objects=[lock])) == "encrypted"
    )
    assert reason(b"%PDF-1.4\nnothing more") == "damaged"


def test_several_threads_at_once():
    files = [pdf([[f"page {number}"]] * 5) for number in range(40)]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(extract, files)) == list(map(extract, files))


def test_without_ocr_what_was_missed_names_the_setting():
    assert reason(b"\x89PNG\r\n\x1a\n") == reason(pdf([SCAN, SCAN])) == NEEDS_OCR
    doc = extract(pdf([["Typed"], SCAN]))
    assert (doc.text, doc.fields["skipped"]) == ("Typed\f", [f"page 2: {NEEDS_OCR}"])


@pytest.fixture
def picture():
    pytest.importorskip("rapidocr", reason="needs the ocr extra")
    from PIL import Image, ImageDraw

    image = Image.new("L", (600, 150), "white")
    ImageDraw.Draw(image).text((30, 40), "Water wheel", font_size=60)
    return image


def test_ocr_reads_images_and_scanned_pages(picture):
    tiff = BytesIO()
    picture.save(tiff, "tiff", save_all=True, append_images=[picture])
    assert extract(tiff.getvalue(), ocr=True).text == "Water wheel\fWater wheel"
    assert extract(pdf([["Typed"], picture]), ocr=True).text == "Typed\fWater wheel"
    assert reason(b"\x89PNG\r\n\x1a\n", ocr=True) == "damaged"
    assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"


def test_each_recognised_page_has_its_own_time_limit(picture, monkeypatch):
    events = []
    monkeypatch.setattr(
        "headrace.engine.process.worker.renew_time_limit", lambda: events.append("renew")
    )
    monkeypatch.setattr(
        "headrace.steps.extract.images._engine", lambda: lambda image: events.append("read")
    )
    tiff = BytesIO()
    picture.save(tiff, "tiff", save_all=True, append_images=[picture])
    extract(tiff.getvalue(), ocr=True)
    extract(pdf([picture, ["Typed"], picture]), ocr=True)
    assert events == ["renew", "read"] * 4
