"""Rows from a file of any size, with the bad ones named."""

import csv
import gzip
import io
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from headrace.model import HeadraceError
from headrace.steps.rows.row import LONGEST_ROW, BadRow
from headrace.steps.rows.stream import RowStream


class Pipe(io.BytesIO):
    """Gives a few bytes at a time."""

    def __init__(self, content, step):
        super().__init__(content)
        self.step = step

    def read1(self, size):
        return super().read1(min(size, self.step))


def read(content, name="-", step=1 << 20):
    """The good rows by line, and the complaints."""
    content = content.encode() if isinstance(content, str) else content
    rows = list(RowStream(Pipe(content, step), name, None, ["id"]))
    bad = [str(row) for row in rows if isinstance(row, BadRow)]
    return dict(row for row in rows if not isinstance(row, BadRow)), bad


@settings(derandomize=True, deadline=None)
@given(
    st.lists(st.text('ab é東,;"\n\u2028', min_size=1).map(lambda text: f"<{text}>")),
    st.sampled_from(",;\t|"),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"]),
    st.integers(1, 40),
)
def test_any_table_comes_back_in_any_pieces(texts, separator, ending, encoding, step):
    file = io.StringIO()
    csv.writer(file, delimiter=separator, lineterminator="\n").writerows(
        [("ID", "Text"), *enumerate(texts)]
    )
    good, bad = read(file.getvalue().replace("\n", ending).encode(encoding), step=step)
    lines = [2 + n + "".join(texts[:n]).count("\n") for n in range(len(texts))]
    assert (good, bad) == ({lines[n]: {"id": str(n), "text": t} for n, t in enumerate(texts)}, [])


@settings(derandomize=True, deadline=None)
@given(st.sampled_from([b"", b"id,a\n", b'{"id":1}\n']), st.binary(), st.integers(1, 40))
def test_any_bytes_give_rows_or_a_message(start, content, step):
    try:
        _, bad = read(start + content, step=step)
    except HeadraceError:
        assert not start.startswith(b"{")
    else:
        assert all(complaint.startswith("line ") for complaint in bad)


def test_an_open_quote_swallows_no_other_row():
    good, bad = read('id,a\n1,"open\n2,b\n3,"c"\n4,too,many\n5,"two\nlines"x\n6,"open\n7,z')
    assert {line: row["id"] for line, row in good.items()} == {3: "2", 4: "3", 9: "7"}
    assert [complaint.split()[1] for complaint in bad] == ["2", "5", "6", "7", "8"]


def test_quotes_that_never_close_are_not_read_over_and_over():
    good, bad = read("id,a\n" + '1","open\n' * 30_000 + "2,b")
    assert (list(good), len(bad)) == ([30_002], 30_000)


@pytest.mark.parametrize(("head", "row"), [(b"id,a\n", b"1,%s\n"), (b"\n", b'{"id":1,"a":"%s"}\n')])
def test_a_stray_byte_spoils_only_its_row(head, row):
    good, [bad] = read(head + row % "été".encode() + row % b"caf\xc3" + row % "thé".encode())
    assert [row["a"] for row in good.values()] == ["été", "thé"]
    assert bad.startswith("line 3 has bytes that are not UTF-8")


def test_a_legacy_encoding_may_show_late():
    content = "id,a\n" + "1,plain\n" * 50_000 + "2,Café crème à 3 €\n"
    good, bad = read(content.encode("cp1252"))
    assert (good[50_002]["a"], bad) == ("Café crème à 3 €", [])


def test_bad_json_lines_are_named():
    good, bad = read('\n{"id": 1}\n{"id": \n[2]\n' + '{"a":' * 5000 + '\n{"id": 3}')
    assert good == {2: {"id": 1}, 6: {"id": 3}}
    assert [complaint.split()[1] for complaint in bad] == ["3", "4", "5"]
    assert read('{"id": 1, "price": NaN}')[1][0].endswith("write null for NaN")


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl"])
def test_a_row_past_the_limit_is_passed_over(name):
    first, last = ("id", "2") if name == "a.csv" else ("{}", '{"id": "2"}')
    good, [bad] = read(f"{first}\n{'x' * LONGEST_ROW}\n{last}", name)
    assert good[3] == {"id": "2"} and bad.startswith("line 2 starts a row of over")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (gzip.compress(b"id\n1\n"), "gunzip"),
        (b"PK\x03\x04\x14\0\0\0", "save the table as CSV"),
        ('[\n {"id": 1}\n]', "jq -c"),
        ('[{"id": 1}]', "jq -c"),
        ("sku,name\n1,a\n", "has no column 'id'; choose from name, sku"),
    ],
)
def test_what_is_no_table_is_named(content, message):
    with pytest.raises(HeadraceError, match=message):
        read(content)


def test_memory_is_flat():
    file = io.BytesIO(b"id,text\n" + (b"1," + b"word " * 200 + b"\n") * 20_000)
    tracemalloc.start()
    try:
        assert sum(1 for _ in RowStream(file, "-", None, ["id"])) == 20_000
        assert tracemalloc.get_traced_memory()[1] < 5 << 20
    finally:
        tracemalloc.stop()
