import csv
import gzip
import io
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from headrace.model import ConfigError, Document, HeadraceError, Skip
from headrace.steps.extract import Extract
from headrace.steps.rows import Rows

JSON_LINES = "application/x-ndjson"
CLEAN = (
    "id,name,notes,unit_price\n"
    '007,Café crème,"Servi très chaud, à côté du gâteau",3.50\n'
    '8,Thé,"Il a dit ""déjà prêt""\nen été",\n'
)
COLUMNS = {"id": "id", "title": "name", "text": "notes"}


def parts(content, type="text/csv", **options):
    content = content.encode() if isinstance(content, str) else content
    return Rows(**options)(Document("a", type=type, content=content))


def written(table, **dialect):
    file = io.StringIO()
    csv.writer(file, **dialect).writerows(table)
    return file.getvalue()


TABLE = list(csv.reader(io.StringIO(CLEAN)))
SAVED = {
    "semicolons": written(TABLE, delimiter=";"),
    "tabs": written(TABLE, delimiter="\t"),
    "all quoted": written(TABLE, delimiter="|", quoting=csv.QUOTE_ALL),
    "sep line": "sep=:\r\n" + written(TABLE, delimiter=":"),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": written(TABLE, delimiter="\t").encode("utf-16"),
    "cp1252": CLEAN.encode("cp1252"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "empty rows": written([[], TABLE[0], ["", "", "", ""], *TABLE[1:], []]),
    "padded": written([*row, "", ""] for row in TABLE),
    "trimmed": CLEAN.removesuffix(",\n"),
    "title": written([["Menu", "", "", ""], *TABLE]),
    "title with a comma": "Menu, summer\n\n" + written(TABLE, delimiter=";"),
    "header case": written([["ID", " Name", "NOTES", "Unit Price"], *TABLE[1:]]),
    "joined files": written([*TABLE[:2], TABLE[0], TABLE[2]]),
}


def test_each_row_becomes_a_part():
    doc = Document("a", type="text/csv", content=CLEAN.encode(), fields={"team": "eu"})
    first, second = Rows(**COLUMNS)(doc)
    assert (first.part, first.title, first.content) == ("007", "Café crème", None)
    assert first.fields == {"team": "eu", "id": "007", "unit_price": "3.50"}
    assert second.text == 'Il a dit "déjà prêt"\nen été'
    assert second.fields == {"team": "eu", "id": "8"}


@pytest.mark.parametrize("options", [COLUMNS, {}], ids=["named", "unnamed"])
@pytest.mark.parametrize("saved", SAVED)
def test_every_way_of_saving_gives_the_same_parts(saved, options):
    assert parts(SAVED[saved], **options) == parts(CLEAN, **options)


cells = st.text('ab1 ,;|\t"\né', max_size=6).map(str.strip)


@settings(derandomize=True, max_examples=300, deadline=None)
@given(
    st.lists(st.tuples(cells, cells, cells).filter(any), max_size=6),
    st.sampled_from(",;\t|"),
    st.sampled_from(["\n", "\r\n"]),
)
def test_any_table_comes_back_as_it_was_written(rows, separator, ending):
    text = written([("x", "y", "z"), *rows], delimiter=separator, lineterminator=ending)
    found = Rows()(Document("a", type="text/csv", text=text))
    assert [tuple(part.fields.get(name, "") for name in "xyz") for part in found] == rows
    assert len({part.part for part in found}) == len(rows)


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.text('a1 ,;"\n\r{}:[]\0', max_size=40), st.sampled_from(["text/csv", JSON_LINES]))
def test_any_text_gives_parts_or_names_a_line(text, type):
    try:
        found = Rows()(Document("a", type=type, text=text))
    except HeadraceError as error:
        assert "line " in str(error)
    else:
        assert all(part.part for part in found)


def test_without_an_id_a_row_keeps_its_name_when_others_change():
    before = parts("a,b\n1,2\n3,4\n3,4\n")
    assert parts("a,b\n0,0\n1,2\n3,4\n3,4\n")[1:] == before
    assert before[0].text == "a: 1\nb: 2"


def test_ids_of_several_columns_cannot_collide():
    found = parts('a,b\n"1,2",3\n1,"2,3"\n', id=["a", "b"])
    assert [part.part for part in found] == ["1%2C2,3", "1,2%2C3"]


@pytest.mark.parametrize(
    ("content", "options", "fields"),
    [
        ("name\nAnn\nBob; Cy\nDee\n", {}, [{"name": n} for n in ("Ann", "Bob; Cy", "Dee")]),
        (",name\n0,Ann\n", {}, [{"column_1": "0", "name": "Ann"}]),
        ("a;b\n1,5;2,5\n", {}, [{"a": "1,5", "b": "2,5"}]),
        ("a;b,c\n1;2,3\n", {"separator": ";"}, [{"a": "1", "b,c": "2,3"}]),
        ("made,today\na,b\n1,2\n", {"header_line": 2}, [{"a": "1", "b": "2"}]),
        ("made,today\na,b\n1,2\n", {"id": "A"}, [{"a": "1", "b": "2"}]),
        ("a,b\n1," + "x" * 300_000, {}, [{"a": "1", "b": "x" * 300_000}]),
        ("a,b\n", {}, []),
        ("", {"id": "a"}, []),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_unusual_tables(content, options, fields):
    assert [part.fields for part in parts(content, **options)] == fields


def test_json_keeps_its_types_and_is_flattened():
    row = {
        "Id": 1,
        "body": "x\u2028y",
        "n": 1.5,
        "by": {"who": None, "ok": True},
        "l": [1, {"a": 2}],
    }
    text = "\n" + json.dumps(row, ensure_ascii=False) + "\r\n"
    (part,) = Rows(id="id", text="body")(Document("a", type=JSON_LINES, text=text))
    assert (part.part, part.text) == ("1", "x\u2028y")
    assert part.fields == {"Id": 1, "n": 1.5, "by.ok": True, "l": [1, '{"a":2}']}


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ('a,b\n"1\n1",2\n3,4,5\n', {}, "line 4 has 3 cells"),
        ("sep=;\na;b\n1;2;3\n", {}, "line 3 has 3 cells"),
        ('a,b\n1,2\n3,"4\n5,6\n', {}, "line 3 has a quote"),
        ("a,b\n1,2\n1,3\n", {"id": "a"}, "line 3 repeats the id '1' of line 2"),
        ("a,b\n1,2\n,3\n", {"id": "a"}, "line 3 has no 'a'"),
        ("name;b\n1;2\n", {"text": "nam"}, "line 1 has no column 'nam'; did you mean 'name'"),
        ("a,A\n1,2\n", {}, "line 1 has 2 columns named 'a'"),
        ("a;b,c\n1;2,3\n", {}, "line 1 could be split .* set separator"),
        ("note\na; b\nc; d\n", {}, "line 1 or line 2; set header_line"),
        ('{"a": 1}\n[1]\n', {"type": JSON_LINES}, "line 2 is not a JSON object"),
        ('{"a": 1}\n', {"type": JSON_LINES, "text": "b"}, "no line has a value for 'b'"),
    ],
)
def test_a_bad_row_fails_the_document_and_is_named(content, options, message):
    with pytest.raises(HeadraceError, match=message) as caught:
        parts(content, **options)
    assert not isinstance(caught.value, Skip)


def test_reads_what_extract_left():
    extracted = Extract()(Document("a", type="text/csv", content=SAVED["utf-16"]))
    (doc,) = [extracted] if isinstance(extracted, Document) else extracted
    assert Rows(**COLUMNS)(doc.replace(fields={})) == parts(CLEAN, **COLUMNS)


def test_a_declared_charset_is_believed():
    (part,) = parts("a,b\n1,č\n".encode("cp1250"), type="text/csv; charset=windows-1250")
    assert part.fields["b"] == "č"


def test_other_types_pass():
    doc = Document("a", type="text/plain", text="a,b\n1,2")
    assert not Rows().applies(doc)
    assert Rows()(doc) is doc


@pytest.mark.parametrize("options", [{"separator": "\\t"}, {"header_line": 0}])
def test_a_bad_setting_is_named(options):
    with pytest.raises(ConfigError, match=next(iter(options))):
        Rows(**options)


def test_a_compressed_table_needs_extract_first():
    packed = gzip.compress(CLEAN.encode())
    doc = Extract()(Document("a", type="text/csv", content=packed))
    assert [row.part for row in Rows(**COLUMNS)(doc)] == ["007", "8"]
    with pytest.raises(HeadraceError, match="put extract before rows"):
        parts(packed)
