"""Reading and writing sidecars."""

import json
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from staging_helper import SAMPLES, needs_samples

from headrace.sources.staging import read_met, write_met
from headrace.sources.staging.met import read_metadata
from headrace.sources.staging.xml import Malformed
from headrace.store.archive.layout import folder_name

quick = settings(derandomize=True, max_examples=100, deadline=None, database=None)
METADATA = st.dictionaries(st.text(min_size=1), st.lists(st.text(), max_size=3), max_size=4)


def met(body):
    return f'<cas:metadata xmlns:cas="x">\n{body}\n</cas:metadata>'.encode()


@needs_samples
def test_oodts_samples():
    expected = json.loads((SAMPLES / "expected.json").read_text())
    assert {name: read_met((SAMPLES / name).read_bytes(), name) for name in expected} == expected


@pytest.mark.parametrize(
    ("written", "value"),
    [
        ("a+b%2Fc%C3%A9", "a b/cé"),
        (" kept ", " kept "),
        ("<![CDATA[<x>]]>", "<x>"),
        ("&amp;&#233;", "&é"),
        ("100% + more", "100% + more"),
        ("%FF", "%FF"),
        ("", ""),
    ],
)
def test_values(written, value):
    keyval = f"<keyval><key>Group%2FKey</key><val>{written}</val></keyval>"
    assert read_met(met(keyval * 2), "") == {"Group/Key": [value, value]}


def test_writing_is_as_oodt_writes():
    written = write_met({"a b": ["/x*~é"]}).decode()
    assert '<keyval type="vector">\n    <key>a+b</key>\n    <val>%2Fx*%7E%C3%A9</val>' in written


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (met("<keyval>\n<key>a</val>"), "a.met, line 3: mismatched tag"),
        (b'<!DOCTYPE m [\n<!ENTITY a "b">]>' + met("&a;"), "a.met, line 2: entities are not"),
        (b'<!DOCTYPE m [<!ENTITY a SYSTEM "other">]>' + met("&a;"), "entities are not"),
        (b'<!DOCTYPE m SYSTEM "m.dtd">' + met("&a;"), "entities are not"),
        (b'<?xml version="1.0" encoding="odd"?><a/>', "a.met, line 1: unknown encoding"),
        (b"<html/>", "expected a <metadata> document"),
        (met("<keyval><val>1</val></keyval>"), "has no <key>"),
        (met("<keyval><key>a</key><val>1<b/>2</val></keyval>"), "holds an element"),
        (b'{\n"a": }', "a.met, line 2"),
        (b"// a comment\n{}", "JSON without comments"),
        (b"[1]", "expected an object"),
        (b'{"a":' * 40 + b"1" + b"}" * 40, "deeper than 32"),
        (b"[" * 100_000, "deeper than 32"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_malformed_files_are_named(content, message):
    with pytest.raises(Malformed, match=message):
        read_metadata(content, "a.met")


def test_a_malformed_sidecar_rejects_its_product_alone(yard):
    yard.drop("good")
    yard.put("bad", "content")
    yard.put("bad.met", met("<keyval>"))
    assert yard.crawl() == {
        "good": "ingested",
        "bad": f"rejected {yard.staging}/bad.met, line 3: mismatched tag",
    }


@quick
@given(METADATA, st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]))
def test_round_trips(metadata, encoding):
    assert read_metadata(write_met(metadata), "") == metadata
    assert read_metadata(json.dumps(metadata).encode(encoding), "") == metadata


@quick
@given(METADATA, st.booleans(), st.integers(0, 400), st.integers(0, 9), st.binary(max_size=4))
def test_damage_is_malformed_or_harmless(metadata, as_json, position, length, junk):
    content = json.dumps(metadata).encode() if as_json else write_met(metadata)
    position %= len(content)
    with suppress(Malformed):
        assert isinstance(
            read_metadata(content[:position] + junk + content[position + length :], ""), dict
        )


@quick
@given(st.text(min_size=1), st.integers(1, 100))
def test_any_name_gives_one_plain_folder(name, repeats):
    folder = folder_name(name * repeats)
    assert len(folder) <= 200 and folder.isascii() and folder[0] != "."
    assert not {"/", "@", "\0"} & set(folder)
