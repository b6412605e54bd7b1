"""Documents as they are stored: a small body that names the blobs of the text and content."""

from array import array
from collections.abc import Iterable, Iterator, Sequence

from msgspec import DecodeError, Struct, msgpack

from headrace.database import Database
from headrace.model import Document, Stream
from headrace.model.document import Mode
from headrace.store import blobs, values
from headrace.store.blobs import PIECE, Blob, Damaged, StoredStream

_STREAMED_ABOVE = 8 * PIECE
_DIGEST = 16


class _Body(Struct, array_like=True):
    text: list[bytes]
    content: list[bytes] | None
    size: int
    vector: bytes | None
    rest: bytes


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


def freeze(doc: Document) -> Frozen:
    """All of a document but its id, part and access."""
    made = _cut(doc.text.encode(errors="surrogatepass"))
    text, content, stream = [name for name, _ in made], None, None
    if isinstance(doc.content, Stream):
        stream = doc.content
        content = [blobs.digest(piece) for piece in _pieces(stream)]
    elif doc.content is not None:
        made += _cut(doc.content)
        content = [name for name, _ in made[len(text) :]]
    vector = None if doc.vector is None else array("f", doc.vector).tobytes()
    rest = values.pack([doc.title, doc.url, doc.type, doc.fields])
    body = msgpack.encode(_Body(text, content, doc.size, vector, rest))
    digest = blobs.digest(body)
    size = len(body) + sum(len(data) for _, data in made)
    return Frozen(digest + body, made, stream, doc.mode, f"{digest.hex()}:{doc.mode}", size)


def keep(database: Database, documents: Sequence[Frozen]) -> None:
    """Write the documents' blobs. Call it in the transaction that writes their bodies."""
    blobs.add(database, [blob for frozen in documents for blob in frozen.blobs])
    for frozen in documents:
        if frozen.stream:
            for piece in _pieces(frozen.stream):
                blobs.add(database, [blobs.blob(piece)])


def discard(database: Database, bodies: Iterable[bytes]) -> None:
    """Release the bodies' blobs. Call it in the transaction that deletes the bodies."""
    for raw in bodies:
        try:
            body = _checked(raw)
        except Damaged:
            continue  # better to leak its blobs than to release another document's
        blobs.release(database, body.text + (body.content or []))


def thaw(database: Database, raw: bytes, id: str = "", part: str = "") -> Document:
    body = _checked(raw)
    doc = Document(id, part=part)
    doc.title, doc.url, doc.type, doc.fields = values.unpack(body.rest)
    doc.text = _joined(database, body.text).decode(errors="surrogatepass")
    if body.content and body.size > _STREAMED_ABOVE and database.path:
        doc.content = StoredStream(database.path.parent, body.content, body.size)
    elif body.content is not None:
        doc.content = _joined(database, body.content)
    if body.vector is not None:
        doc.vector = array("f", body.vector).tolist()
    return doc


def fields_of(raw: bytes) -> dict[str, object]:
    """The fields alone, without reading a blob."""
    return dict(values.unpack(_checked(raw).rest)[3])


def intact(database: Database, raw: bytes) -> bool:
    try:
        body = _checked(raw)
        for name in body.text + (body.content or []):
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
            yield piece


def _joined(database: Database, digests: list[bytes]) -> bytes:
    return b"".join([blobs.read(database, name) for name in digests])
