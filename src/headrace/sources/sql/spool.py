"""Reading a listing at the database's pace, whatever the pace of the sync.

Slow steps must not keep the query open: it would hold locks, and MySQL would hang up.
"""

import os
from collections.abc import Generator, Iterator
from contextlib import closing
from queue import SimpleQueue
from tempfile import TemporaryFile
from threading import Thread

from msgspec import msgpack

from headrace.model import Ref


def read_ahead(pages: Generator[list[Ref], None, None]) -> Iterator[Ref]:
    """A thread takes the pages, which wait in a file. Its error comes after the last of them."""
    sizes: SimpleQueue[int | BaseException | None] = SimpleQueue()

    def fill() -> None:
        try:
            with closing(pages):
                for page in pages:  # once nobody listens, the file is closed and this fails
                    size = spool.write(msgpack.encode(page))
                    spool.flush()
                    sizes.put(size)
        except BaseException as error:
            sizes.put(error)
        else:
            sizes.put(None)

    with TemporaryFile() as spool:
        Thread(target=fill, daemon=True).start()
        offset = 0
        while size := sizes.get():
            if isinstance(size, BaseException):
                raise size
            yield from msgpack.decode(os.pread(spool.fileno(), size, offset), type=list[Ref])
            offset += size
