"""Documents as they are stored: a small body that names the blobs of the text and content."""

import os
from array import array
from collections.abc import Iterable, Iterator, Sequence

from msgspec import DecodeError, Struct, msgpack

from headrace.database import Database
from headrace.model import Document, HeadraceError, Stream
from headrace.model.document import Mode
from headrace.store import blobs, values
from headrace.store.blobs import PIECE, Blob, Damaged, StoredStream

UPDATE = "update:"
"""Begins the digest of a record that updates a document instead of replacing it."""
_STREAMED_ABOVE = 8 * PIECE
_DIGEST = 16


class _Body(Struct, array_like=True):
    text: list[bytes] | bytes
    """The digests of its blobs, or a short text itself."""
    content: list[bytes] | None
    size: int
    vector: bytes | None
    rest: bytes

    @property
    def blobs(self) -> list[bytes]:
        return (self.text if isinstance(self.text, list) else []) + (self.content or [])


_decode_body = msgpack.Decoder(_Body).decode


class Frozen(Struct):
    """A document ready to be stored. Making one is the costly half, so workers do it."""

    body: bytes
    """Begins with the digest of the rest."""
    blobs: list[Blob]
    stream: Stream | None
    """Large content, which is compressed as it is written."""
    mode: Mode
    digest: str
    size: int


def freeze(doc: Document, inline: int = 0) -> Frozen:
    """All of a document but its id, part and access. Up to `inline` bytes of text need no blob."""
    encoded = (doc.text or "").encode(errors="surrogatepass")
    made = _cut(encoded) if len(encoded) > inline else []
    text, content, stream, size = [name for name, _ in made] if made else encoded, None, None, 0
    if isinstance(doc.content, Stream):
        stream, content = doc.content, []
        for piece in _pieces(stream):
            content.append(blobs.digest(piece))
            size += len(piece)
    elif doc.content is not None:
        made += (pieces := _cut(doc.content))
        content, size = [name for name, _ in pieces], len(doc.content)
    vector = None if doc.vector is None else array("f", doc.vector).tobytes()
    rest = values.pack_labelled((doc.title, doc.url, doc.type), doc.fields)
    body = msgpack.encode(_Body(text, content, size, vector, rest))
    digest = blobs.digest(body)
    # An update is always written: others may have changed the document since an equal result.
    mark = digest.hex() if doc.mode == "replace" else UPDATE + os.urandom(8).hex()
    weight = len(body) + (sum(len(data) for _, data in made) if made else 0)
    return Frozen(digest + body, made, stream, doc.mode, mark, weight)


def keep(database: Database, documents: Sequence[Frozen]) -> None:
    """Write the documents' blobs. Call it in the transaction that writes their bodies."""
    blobs.add(database, [blob for frozen in documents for blob in frozen.blobs])
    for frozen in documents:
        if frozen.stream:
            written = []
            for piece in _pieces(frozen.stream):
                blobs.add(database, [made := blobs.blob(piece)])
                written.append(made[0])
            if written != _checked(frozen.body).content:
                raise HeadraceError("its content changed while it was being stored")


def discard(database: Database, bodies: Iterable[bytes]) -> None:
    """Release the bodies' blobs. Call it in the transaction that deletes the bodies.

    Call it before `keep`, which would hide that a blob had been lost along with its count.
    """
    names = []
    for raw in bodies:
        try:
            names += _checked(raw).blobs
        except Damaged:
            blobs.doubt(database)
    blobs.release(database, names)


def blobs_of(raw: bytes) -> list[bytes]:
    """None for a damaged body, which can never be read again."""
    try:
        return _checked(raw).blobs
    except Damaged:
        return []


def thaw(database: Database, raw: bytes, id: str = "", part: str = "") -> Document:
    body = _checked(raw)
    doc = Document(id, part=part)
    doc.title, doc.url, doc.type, doc.fields = values.unpack(body.rest)
    text = _joined(database, body.text) if isinstance(body.text, list) else body.text
    doc.text = text.decode(errors="surrogatepass")
    if body.content and body.size > _STREAMED_ABOVE and database.path:
        doc.content = StoredStream(database.path.parent, body.content, body.size)
    elif body.content is not None:
        doc.content = _joined(database, body.content)
    if body.vector is not None:
        doc.vector = array("f", body.vector)
    return doc


def fields_of(raw: bytes) -> dict[str, object]:
    """The fields alone, without reading a blob."""
    return dict(values.unpack(_checked(raw).rest)[3])


def intact(database: Database, raw: bytes) -> bool:
    try:
        for name in _checked(raw).blobs:
            blobs.read(database, name)
    except Damaged:
        return False
    return True


def _checked(raw: bytes) -> _Body:
    try:
        if blobs.digest(raw[_DIGEST:]) == raw[:_DIGEST]:
            return _decode_body(raw[_DIGEST:])
    except (DecodeError, TypeError):
        pass
    raise Damaged("the stored document is damaged; `headrace verify --repair` stores it again")


def _cut(data: bytes) -> list[Blob]:
    return [blobs.blob(data[start : start + PIECE]) for start in range(0, len(data), PIECE)]


def _pieces(stream: Stream) -> Iterator[bytes]:
    with stream.open() as file:
        while piece := file.read(PIECE):
            # A socket may give less than was asked for, but seeking needs pieces of one size.
            while len(piece) < PIECE and (more := file.read(PIECE - len(piece))):
                piece += more
            yield piece


def _joined(database: Database, digests: list[bytes]) -> bytes:
    return b"".join([blobs.read(database, name) for name in digests])
