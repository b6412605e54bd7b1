import struct
import zlib
from datetime import UTC, datetime
from xml.sax.saxutils import escape

import pytest
from extract.making import (
    compound,
    extract,
    packaged,
    parts,
    pdf,
    reason,
    sample,
    seeded,
    streams,
    unzipped,
    zipped,
)
from hypothesis import given
from hypothesis import strategies as st

WRITING = ["doc", "docx", "odt", "fodt", "rtf"]
SHEETS = ["xls", "xlsx", "ods", "fods"]
SLIDES = ["ppt", "pptx", "odp", "fodp"]
WORDS = st.text(st.characters(categories=["L", "N", "P", "S"]), min_size=1, max_size=20)


@pytest.mark.parametrize("extension", WRITING + SHEETS + SLIDES)
def test_every_format_yields_its_text_and_properties(extension):
    doc = extract(sample(extension))
    assert doc.text.lstrip("#").startswith(" Sluices\n\n")
    for phrase in ["Żółć, вода, 水車.", "in a box", "in a comment", "in the footer", "The end."]:
        assert phrase in doc.text
    assert (doc.title, doc.fields["author"]) == ("Mühle report", "Mill office")
    zone = None if "od" in extension or extension == "rtf" else UTC
    assert doc.fields["created"] == datetime(2020, 3, 4, 5, 6, tzinfo=zone)
    assert doc.fields["edited"] == datetime(2021, 3, 4, 5, 6, tzinfo=zone)


@pytest.mark.parametrize("extension", WRITING)
def test_a_note_does_not_split_its_sentence(extension):
    text = extract(sample(extension)).text
    assert {"The wheel turns.", "Words in a note", "Words in the header"} <= set(text.split("\n\n"))
    assert "Rye\tSpelt" in text and text.count("Words in a box") == 1


@pytest.mark.parametrize("extension", SHEETS)
def test_sheets_are_headings_and_rows_are_lines(extension):
    lines = extract(sample(extension)).text.splitlines()
    assert {"# Sluices", "# Weirs", "Rye\tSpelt", "Words in the header"} <= set(lines)


@pytest.mark.parametrize("extension", SLIDES)
def test_slides_are_pages_with_their_notes_and_no_prompts(extension):
    first, second = extract(sample(extension)).text.split("\f")
    assert "Words in a note" in first and second.startswith("The end.")
    assert "Click" not in first + second and "<footer>" not in first + second


def test_fixed_text_on_a_master_slide():
    assert "Words on the master" in extract(sample("fodp")).text
    files = unzipped(sample("pptx"))
    shape = b"<p:sp><p:txBody><a:p><a:r><a:t>R&amp;D only</a:t></a:r></a:p></p:txBody></p:sp>"
    master = "ppt/slideMasters/slideMaster1.xml"
    files[master] = files[master].replace(b"</p:spTree>", shape + b"</p:spTree>")
    assert "R&D only" in extract(zipped(files)).text


def test_no_title_is_made_up():
    files = unzipped(sample("docx"))
    files["docProps/core.xml"] = files["docProps/core.xml"].replace("Mühle report".encode(), b"")
    assert extract(zipped(files)).title == ""
    workbook = streams(sample("xls"))["Workbook"]
    assert extract(compound({"Workbook": workbook})).title == ""


def test_encrypted_documents():
    assert reason(compound({"EncryptionInfo": b"x", "EncryptedPackage": b"x"})) == "encrypted"

    manifest = {"META-INF/manifest.xml": "<manifest><encryption-data/></manifest>"}
    assert reason(zipped(unzipped(sample("odt")) | manifest)) == "encrypted"

    word = streams(sample("doc"))
    flagged = bytearray(word["WordDocument"])
    flagged[11] |= 1
    assert reason(compound(word | {"WordDocument": bytes(flagged)})) == "encrypted"

    book = streams(sample("xls"))["Workbook"]
    locked = book[:20] + record(0x2F, bytes(6)) + book[20:]
    assert reason(compound({"Workbook": locked})) == "encrypted"


@pytest.mark.parametrize("extension", ["doc", "docx", "xlsx", "odt"])
def test_a_truncated_document_is_damaged(extension):
    assert reason(sample(extension)[:1500]) == "damaged"


def test_a_compound_file_of_another_program():
    assert reason(compound({"Catalog": b"x"})) == "unsupported format"


def test_a_document_that_is_a_zip_bomb():
    files = unzipped(sample("docx")) | {"word/document.xml": b" " * (40 << 20)}
    assert reason(zipped(files)) == "expands too far"


def native(name, data):
    package = packaged(name, data)
    return {"\x01Ole10Native": struct.pack("<I", len(package)) + package}


def test_files_embedded_in_docx():
    embedded = {
        "word/embeddings/sheet.xlsx": sample("xlsx"),
        "word/embeddings/one.bin": compound(native(b"a.txt", b"dropped in")),
        "word/embeddings/two.bin": compound({"CONTENTS": pdf([["a page"]])}),
    }
    docs = parts(zipped(unzipped(sample("docx")) | embedded))
    assert "# Weirs" in docs["sheet.xlsx"].text
    assert (docs["one.bin"].text, docs["two.bin"].text) == ("dropped in", "a page")


def test_files_embedded_in_odt():
    files = unzipped(sample("odt")) | {"Obj1": sample("xls")}
    frame = b'<draw:frame><draw:object-ole xlink:href="./Obj1"/></draw:frame>'
    files["content.xml"] = files["content.xml"].replace(b"The end.", frame)
    assert "# Weirs" in parts(zipped(files))["Obj1"].text


def test_files_embedded_in_doc():
    word = streams(sample("doc"))
    old, new = ("The end.".encode("utf-16-le"), "Embedded".encode("utf-16-le"))
    inner = word | {"WordDocument": word["WordDocument"].replace(old, new)}
    pool = {"_1": inner, "_2": streams(sample("xls")), "_3": native(b"a.txt", b"dropped in")}
    docs = parts(compound(word | {"ObjectPool": pool}))
    assert "The end." in docs[""].text and "Embedded" in docs["_1"].text
    assert "# Weirs" in docs["_2"].text and docs["a.txt"].text == "dropped in"


def record(kind, body):
    return struct.pack("<HH", kind, len(body)) + body


@seeded
@given(st.lists(WORDS, min_size=1, max_size=4), WORDS)
def test_xls_text_boxes_in_pieces_and_headers_with_codes(pieces, header):
    wide = [piece.encode("utf-16-le") for piece in pieces]
    box = record(0x1B6, struct.pack("<10xH6x", len(b"".join(wide)) // 2))
    box += b"".join(record(0x3C, b"\1" + piece) for piece in wide) + record(0x3C, b"\0formats")
    coded = ('&L&"Arial,Bold"&12&Bx' + header.replace("&", "&&") + "&R&P").encode("utf-16-le")
    margin = record(0x14, struct.pack("<HB", len(coded) // 2, 1) + coded)
    book = streams(sample("xls"))["Workbook"]
    text = extract(compound({"Workbook": book[:-4] + box + margin + book[-4:]})).text
    assert {"".join(pieces), f"x{header}"} <= set(text.replace("\t", "\n").splitlines())
    assert "formats" not in text and "Arial" not in text


def slide_record(kind, body, flags=0):
    return struct.pack("<HHI", flags, kind, len(body)) + body


def quickly_saved(show, new):
    """A presentation with one more edit, which adds or replaces the record numbered 99."""
    stream, user = show["PowerPoint Document"], show["Current User"]
    (last,) = struct.unpack_from("<I", user, 16)
    directory = slide_record(0x1772, struct.pack("<II", 1 << 20 | 99, len(stream)))
    edit = bytearray(stream[last : last + 36])
    struct.pack_into("<II", edit, 16, last, len(stream + new))
    stream += new + directory
    user = user[:16] + struct.pack("<I", len(stream)) + user[20:]
    return show | {"PowerPoint Document": stream + edit, "Current User": user}


@seeded
@given(st.lists(WORDS, min_size=1, max_size=3))
def test_ppt_has_only_the_last_saved_version_of_a_header(versions):
    show = streams(sample("ppt"))
    for number, version in enumerate(versions):
        text = slide_record(0xFA0, f"Header {number} {version}".encode("utf-16-le"))
        handout = slide_record(0xFC9, slide_record(0xF9F, b"\4\0\0\0") + text, 0xF)
        show = quickly_saved(show, handout)
    lines = extract(compound(show)).text.splitlines()
    assert [line for line in lines if line.startswith("Header")] == [f"Header {number} {version}"]


def test_files_embedded_in_ppt():
    sheet = sample("xls")
    embedded = slide_record(0x1011, struct.pack("<I", len(sheet)) + zlib.compress(sheet), 0x10)
    docs = parts(compound(quickly_saved(streams(sample("ppt")), embedded)))
    assert "# Weirs" in docs["object"].text


@seeded
@given(st.lists(WORDS, min_size=1))
def test_opendocument_spans_make_one_paragraph(words):
    spans = "<text:s/>".join(f"{escape(w[0])}<text:span>{escape(w[1:])}</text:span>" for w in words)
    flat = sample("fodt").replace(b"The end.", spans.encode())
    assert " ".join(words) in extract(flat).text.split("\n\n")


@pytest.mark.parametrize(
    ("extension", "piece", "fields"),
    [
        ("xlsx", "xl/worksheets/sheet1.xml", b"&amp;P&amp;N&amp;D&amp;T&amp;F&amp;Z"),
        (
            "ods",
            "styles.xml",
            b"<text:page-number>1</text:page-number><text:title>???</text:title>",
        ),
    ],
)
def test_a_footer_is_read_without_its_placeholders(extension, piece, fields):
    files = unzipped(sample(extension))
    assert b"in the footer" in files[piece]
    files[piece] = files[piece].replace(b"in the footer", b"in the footer" + fields)
    assert extract(zipped(files)).text == extract(sample(extension)).text


@pytest.mark.parametrize("comment", ["Words in a comment", "Two lines\nup to 12"])
def test_a_comment_on_a_cell_is_read_once_and_without_its_position(comment):
    files = unzipped(sample("xlsx"))
    piece = "xl/comments1.xml"
    files[piece] = files[piece].replace(b"Words in a comment", comment.encode())
    text = extract(zipped(files)).text
    assert text.count(comment) == 1 and f"{comment}\n" in text
