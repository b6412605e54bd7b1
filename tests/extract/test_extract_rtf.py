import struct

from extract.making import extract, packaged, parts, seeded
from hypothesis import given
from hypothesis import strategies as st

WORDS = st.text(st.characters(categories=["L", "N", "P", "S"]), min_size=1)
NOISE = [r"{\b}", r"{\*\unknown {x}\}}", r"{\pict\bin3 }}}}", r"\fs20 ", "\r\n", r"{\deleted x}"]
NONSENSE = ["{", "\\", r"\'", r"\u-9", r"\uc-1", r"\bin-4", r"\upr", r"\f1", r"\yr0", r"\*"]


def rtf(body):
    return (r"{\rtf1\ansi " + body + "}").encode("latin-1")


def spelled(character):
    if character.isascii():
        return "\\" + character if character in "\\{}" else character
    data = character.encode("utf-16-le")
    return "".join(rf"\u{unit}\'3f" for (unit,) in struct.iter_unpack("<h", data))


@seeded
@given(st.lists(st.tuples(WORDS, st.sampled_from(NOISE))))
def test_any_text_survives_escapes_and_formatting(paragraphs):
    body = r"\par ".join(noise.join(map(spelled, word)) for word, noise in paragraphs)
    assert extract(rtf(body)).text == "\n\n".join(word for word, _ in paragraphs)


@seeded
@given(st.lists(st.sampled_from([*NOISE, *NONSENSE])))
def test_nonsense_spoils_nothing_before_it(tokens):
    assert extract(rtf(r"kept\par " + "".join(tokens))).text.startswith("kept")


def test_each_font_has_its_code_page():
    fonts = r"\ansicpg1250{\fonttbl{\f0 A;}{\f1\fcharset204 B;}{\f2\fcharset128 C;}}"
    body = r"\'b3 {\f1\'e4\'e0} {\f2\'90\'85} \'b3"
    assert extract(rtf(fonts + body)).text == "ł да 水 ł"


def test_a_field_shows_its_result():
    link = r'see {\field{\*\fldinst HYPERLINK "x"}{\fldrslt this}} page'
    assert extract(rtf(link)).text == "see this page"


def test_an_embedded_file():
    fields = [b"Package\0", b"", b"", packaged(b"a.txt", b"dropped in")]
    data = bytes(8) + b"".join(struct.pack("<I", len(field)) + field for field in fields)
    docs = parts(rtf(r"text{\object{\*\objdata " + data.hex("\n", 30) + "}}"))
    assert (docs[""].text, docs["object"].text) == ("text", "dropped in")


def test_a_table_ends_before_what_follows_it():
    table = r"\pard\intbl a\cell b\cell\row\pard\intbl c\cell d\cell\row\pard"
    assert extract(rtf(table + r"\outlinelevel0 Next\par")).text == "a\tb\nc\td\n\n# Next"
    assert extract(rtf(table + r" Next\par")).text == "a\tb\nc\td\n\nNext"
