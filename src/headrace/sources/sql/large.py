"""A large file comes in pieces, since a driver holds a whole cell in memory several times over."""

from hashlib import md5
from itertools import count

import sqlalchemy as sa

from headrace.model import Retry, Stream
from headrace.sources.remote.downloads import Download
from headrace.sources.sql.statements import Keys, Statements

PIECE = 16 << 20


def download(
    connection: sa.Connection, sql: Statements, keys: Keys, digest: str, into: Download
) -> Stream | None:
    """The content that has this MD5 digest. None if it is text, whose pieces are not bytes."""
    found = md5(usedforsecurity=False)
    with into.filling() as file:
        for start in count(1, PIECE):
            piece = connection.scalar(sql.piece(keys, start, PIECE)) or b""
            if not isinstance(piece, bytes):
                return None
            found.update(piece)
            file.write(piece)
            if len(piece) < PIECE:
                break
    if found.hexdigest() != digest:
        raise Retry("it changed while it was being read")
    return into
