"""How a record is laid out in Tantivy. It is stored whole, and all else is derived from it."""

from collections.abc import Iterable

from tantivy import Document, Query, Schema, SchemaBuilder
from xxhash import xxh3_64_intdigest, xxh3_128_digest

from headrace.outputs.index.changes import Entry, decode_record
from headrace.outputs.index.values import describe_fields, keyword
from headrace.outputs.index.words import fold

WEIGHTS = {"title": 2.5, "name": 1.5, "text": 1.0, "field_text": 0.7}
"""The fields that hold words, and how much a match in each counts."""

DOCUMENT_NUMBERS = 1 << 63
"""The parts of a document share a number, a hash that is spread evenly below this."""

_FLOAT_BYTES = 4
_KEY_BYTES = 12


def _schema() -> Schema:
    builder = SchemaBuilder()
    builder.add_bytes_field("record", stored=True)
    builder.add_bytes_field("vector", stored=True)
    builder.add_integer_field("dimensions", indexed=True, fast=True)
    builder.add_integer_field("document", indexed=True, fast=True)
    builder.add_integer_field("sole_token", fast=True)
    builder.add_bytes_field("key", indexed=True)
    for name in ("job", "access", "field_value"):
        builder.add_text_field(name, tokenizer_name="raw", index_option="basic")
    for name in WEIGHTS:
        builder.add_text_field(name, tokenizer_name="whitespace")
    return builder.build()


SCHEMA = _schema()


def to_document(entry: Entry) -> Document:
    record = decode_record(entry.record)
    document = Document()
    add_text = document.add_text
    document.add_bytes("record", entry.record)
    if entry.vector is not None:
        document.add_bytes("vector", entry.vector)
        document.add_integer("dimensions", len(entry.vector) // _FLOAT_BYTES)
    document.add_integer("document", number_of(f"{record.job}\0{record.id}"))
    if len(record.access) == 1:
        document.add_integer("sole_token", number_of(record.access[0]))
    document.add_bytes("key", _key_term(record.key))
    add_text("job", keyword(record.job))
    for token in record.access:
        add_text("access", keyword(token))
    add_text("name", fold(f"{record.id} {record.part}"))
    add_text("title", fold(record.title))
    add_text("text", fold(record.text))
    terms, texts = describe_fields(record.fields)
    for term in terms:
        add_text("field_value", term)
    for text in texts:
        add_text("field_text", fold(text))
    return document


def to_entry(document: Document) -> Entry:
    return Entry(document["record"][0], document.get_first("vector"))


def number_of(name: str) -> int:
    return xxh3_64_intdigest(name.encode(errors="surrogatepass")) % DOCUMENT_NUMBERS


def any_keyword(field: str, values: Iterable[str]) -> Query:
    return Query.term_set_query(SCHEMA, field, [keyword(value) for value in values])


def any_key(keys: Iterable[str]) -> Query:
    return Query.term_set_query(SCHEMA, "key", [_key_term(key) for key in keys])


def _key_term(key: str) -> bytes:
    """A hash, since each byte of a unique term costs much to index, to merge and to delete by."""
    return xxh3_128_digest(key.encode(errors="surrogatepass"))[:_KEY_BYTES]
