"""How a record is laid out in Tantivy. It is stored whole, and all else is derived from it."""

from array import array
from collections.abc import Iterable

from msgspec import json, structs
from tantivy import Document, Query, Schema, SchemaBuilder
from xxhash import xxh3_64_intdigest

from headrace.model import Record
from headrace.outputs.index.values import describe_fields, keyword
from headrace.outputs.index.words import fold

WEIGHTS = {"title": 2.5, "name": 1.5, "text": 1.0, "field_text": 0.7}
"""The fields that hold words, and how much a match in each counts."""

DOCUMENT_NUMBERS = 1 << 63
"""The parts of a document share a number, a hash that is spread evenly below this."""

_encode = json.Encoder(order="sorted").encode  # sets need the order that the checksum gave them
_decode = json.Decoder(Record).decode


def _schema() -> Schema:
    builder = SchemaBuilder()
    builder.add_bytes_field("record", stored=True)
    builder.add_bytes_field("vector", stored=True)
    builder.add_integer_field("dimensions", indexed=True, fast=True)
    builder.add_integer_field("document", indexed=True, fast=True)
    for name in ("key", "job", "access", "field_value"):
        builder.add_text_field(name, tokenizer_name="raw", index_option="basic")
    for name in WEIGHTS:
        builder.add_text_field(name, tokenizer_name="whitespace")
    return builder.build()


SCHEMA = _schema()


def to_entry(record: Record) -> Document:
    entry = Document()
    add_text = entry.add_text
    if record.vector is not None:
        entry.add_bytes("vector", array("f", record.vector).tobytes())
        entry.add_integer("dimensions", len(record.vector))
        record = structs.replace(record, vector=None)
    entry.add_bytes("record", _encode(record))
    document = xxh3_64_intdigest(f"{record.job}\0{record.id}".encode())
    entry.add_integer("document", document % DOCUMENT_NUMBERS)
    add_text("key", keyword(record.key))
    add_text("job", keyword(record.job))
    for token in record.access:
        add_text("access", keyword(token))
    add_text("name", fold(f"{record.id} {record.part}"))
    add_text("title", fold(record.title))
    add_text("text", fold(record.text))
    if record.fields:
        terms, texts = describe_fields(json.decode(_encode(record.fields)))
        for term in terms:
            add_text("field_value", term)
        for text in texts:
            add_text("field_text", fold(text))
    return entry


def to_record(entry: Document) -> Record:
    record = _decode(entry["record"][0])
    if (vector := entry.get_first("vector")) is not None:
        record.vector = array("f", vector).tolist()
    return record


def any_keyword(field: str, values: Iterable[str]) -> Query:
    return Query.term_set_query(SCHEMA, field, [keyword(value) for value in values])
