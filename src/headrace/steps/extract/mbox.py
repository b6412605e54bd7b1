"""Mailboxes: each message is a part."""

import re
from collections.abc import Iterator
from functools import partial

from msgspec.structs import replace

from headrace.steps.extract import mail
from headrace.steps.extract.formats import MAIL
from headrace.steps.extract.reading import File, Member, Reading

_SEPARATOR = re.compile(rb"\nFrom [^\n]*\n(?=>?[A-Za-z][\w-]*:)")
_END_OF_HEADERS = re.compile(rb"\n\r?\n")
_MESSAGE_ID = re.compile(rb"(?im)^message-id:\s*<?([!-;=?-~]{1,200})")
_QUOTED_FROM = re.compile(rb"\n>(>*From )")


def read(file: File) -> Reading:
    reading = Reading(file.type, members=_messages(file.data))
    # A mailbox has no name of its own. It is often one thread, so it takes its first message's.
    first = mail.read(replace(file, data=_headers(file.data, file.data.index(b"\n") + 1)))
    reading.describe(first.title, author=first.fields.get("author"))
    return reading


def _messages(data: bytes) -> Iterator[Member]:
    separators = list(_SEPARATOR.finditer(data))
    starts = [data.index(b"\n") + 1, *(separator.end() for separator in separators)]
    ends = [*(separator.start() for separator in separators), len(data)]
    for start, end in zip(starts, ends, strict=True):
        # Unlike its position, a message's id stays the same when others are deleted.
        id = _MESSAGE_ID.search(_headers(data, start, end))
        name = id[1].decode() if id else "message"
        yield Member(name, end - start, partial(_unquoted, data, start, end), MAIL)


def _headers(data: bytes, start: int, end: int | None = None) -> bytes:
    blank = _END_OF_HEADERS.search(data, start, end or len(data))
    return data[start : blank.end() if blank else end]


def _unquoted(data: bytes, start: int, end: int) -> bytes:
    return _QUOTED_FROM.sub(rb"\n\1", data[start:end])
