import random
from datetime import UTC, datetime
from xml.sax.saxutils import escape

import pytest
from extract.making import extract, reason, seeded, zipped
from hypothesis import given
from hypothesis import strategies as st

WORDS = st.text(st.characters(categories=["L", "N", "P", "S"]), min_size=1)


@seeded
@given(st.lists(WORDS))
def test_utf8_comes_out_as_it_went_in(words):
    text = " ".join(["Some", *words])
    assert extract(text.encode()).text == text


def test_utf8_whose_first_accent_comes_late():
    assert extract(("word " * 100_000 + "é").encode()).text.endswith(" é")


@pytest.mark.parametrize("charset", ["cp1252", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("text", ["café", "Total £20", "It’s 15 €", "a naïve résumé", "äöüß"])
def test_short_western_text(text, charset):
    assert extract(text.encode(charset)).text == text


@pytest.mark.parametrize(
    ("text", "charset"),
    [
        ("Вода крутит колесо старой мельницы у реки", "cp1251"),
        ("Вода крутит колесо старой мельницы у реки", "cp866"),
        ("Вода крутит колесо старой мельницы у реки", "utf-16"),
        ("水車は川の水で回っています。", "cp932"),
        ("水車は川の水で回っています。", "utf-32"),
        ("河水推动着老磨坊的水车不停地转动。", "gbk"),
        ("The wheel turns", "utf-16-be"),
        ("The wheel turns", "utf-16-le"),
    ],
)
def test_other_charsets(text, charset):
    assert extract(text.encode(charset)).text == text


def test_other_latin_code_pages_on_request():
    text = "Młyn stoi nad rzeką, a koło się obraca."
    assert extract(text.encode("cp1250"), western=False).text == text


def test_line_ends_are_made_alike():
    assert extract(b"a\r\n\r\nb\rc").text == "a\n\nb\nc"


@pytest.mark.parametrize("data", [bytes(5000), random.Random(0).randbytes(5000)])
def test_binary_data_is_not_text_whatever_its_name(data):
    assert reason(data, "text/plain") == "unsupported format"


@pytest.mark.parametrize(
    ("text", "type"),
    [
        ("a,b\n1,2\n", "text/csv"),
        ('{"a": 1}', "application/json"),
        ("<p align=center>Logo</p>\n\nText", "text/markdown"),
        ('<meta name="robots" content="none">\n\n# Mills\n\nText', "text/markdown"),
        ("From: the mill\nTo: all\nShift: late\n\nA memo.", "text/plain"),
        ("From here on\nwe grind.", "text/plain"),
        ("A PDF starts with %PDF-1.4", "text/plain"),
        ("BMW and GIF89a", "text/plain"),
    ],
)
def test_text_that_only_resembles_another_format_is_kept_whole(text, type):
    doc = extract(text.encode(), type)
    assert (doc.text, doc.type) == (text, type)


def test_a_leading_heading_is_the_title_of_markdown_only():
    assert extract(b"# Mills\n\nText", "text/markdown").title == "Mills"
    assert extract(b"# Mills\n\nText", "text/plain").title == ""


def test_html():
    doc = extract(
        b"""<!-- saved --><!DOCTYPE html><title> Mill
        news</title><meta name=Author content="Mill office"><style>p {}</style>
        <meta property="article:published_time" content="2020-03-04T05:06:00Z">
        <h2>Sluices</h2><p>Un<b>brok</b>en <a href=x>2*3_4</a> [1]<br><br>next</p>
        <script>x()</script>
        <div><a href=a>Docs</a><a href=b>Blog</a></div>""",
        "text/plain",
    )
    assert doc.text == "## Sluices\n\nUnbroken 2*3_4 [1]\n\nnext\n\nDocs Blog"
    assert doc.title == "Mill news"
    created = datetime(2020, 3, 4, 5, 6, tzinfo=UTC)
    assert doc.fields == {"type": "text/html", "author": "Mill office", "created": created}


def test_html_in_a_declared_charset_or_utf16():
    assert extract("<meta charset=windows-1250><p>Młyn".encode("cp1250")).text == "Młyn"
    assert extract("<html><p>Młyn".encode("utf-16")).text == "Młyn"


def test_the_title_of_a_drawing_is_not_the_pages():
    assert extract(b"<html><svg><title>Icon</title></svg>").title == ""


def test_xml():
    doc = extract(
        """<?xml version="1.0" encoding="Shift_JIS"?>
        <a xmlns:dc="http://purl.org/dc/elements/1.1/"><dc:title>水車</dc:title>
        <b>one</b><b>t<i>w</i>o &amp; <![CDATA[<3]]></b></a>""".encode("cp932")
    )
    assert (doc.title, doc.text) == ("水車", "水車\n\none\n\ntwo & <3")


@seeded
@given(st.lists(WORDS))
def test_xml_keeps_every_text_in_order(words):
    xml = "<a>" + "".join(f"<b><c>{escape(word)}</c></b>" for word in words) + "</a>"
    assert extract(xml.encode(), "application/xml").text.split() == words


def test_xml_entities_are_neither_expanded_nor_fetched(tmp_path):
    (tmp_path / "private").write_text("private")
    xml = f"""<?xml version="1.0"?><!DOCTYPE a [<!ENTITY inner "expanded">
        <!ENTITY outer SYSTEM "{(tmp_path / "private").as_uri()}">]>
        <a>one &inner; &outer; two</a>"""
    assert extract(xml.encode()).text == "one two"


def test_malformed_xml_still_yields_its_text():
    assert extract(b"<?xml version='1.0'?><a><b>R&D</b><b>two</a>").text == "R&D\n\ntwo"


def book(**more):
    chapter = "<?xml version='1.0'?><html><head><title/></head><body><p>{}</p></body></html>"
    return zipped(
        {
            "mimetype": "application/epub+zip",
            "META-INF/container.xml": '<container><rootfile full-path="x/book.opf"/></container>',
            "x/book.opf": """<package xmlns:dc="http://purl.org/dc/elements/1.1/">
                <dc:title>Mills</dc:title><dc:creator>Mill office</dc:creator>
                <item id="a" href="a.xml"/><item id="b" href="b%20c.xhtml"/>
                <itemref idref="b"/><itemref idref="a"/></package>""",
            "x/a.xml": chapter.format("second"),
            "x/b c.xhtml": chapter.format("first"),
        }
        | more
    )


def test_a_book_is_read_in_the_order_of_its_spine():
    doc = extract(book())
    assert (doc.text, doc.title, doc.fields["author"]) == (
        "first\n\nsecond",
        "Mills",
        "Mill office",
    )


def test_a_book_is_encrypted_only_if_its_chapters_are():
    def locking(name):
        return book(**{"META-INF/encryption.xml": f'<e><CipherReference URI="{name}"/></e>'})

    assert reason(locking("x/a.xml")) == "encrypted"
    assert extract(locking("x/font.otf")).text == "first\n\nsecond"


@pytest.mark.parametrize("start", [b"<!DOCTYPE html>", b"<html lang=en>"])
def test_a_whole_page_is_html_even_if_named_as_markdown(start):
    assert extract(start + b"<p>Text", "text/markdown").type == "text/html"
