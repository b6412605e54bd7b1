"""Word, Excel and PowerPoint files before 2007."""

import struct
from collections.abc import Iterator
from contextlib import suppress

from headrace.steps.extract import biff, office, slide_records
from headrace.steps.extract.charsets import code_page
from headrace.steps.extract.compound import wrapped_file
from headrace.steps.extract.reading import File, Member, Reading, windows_date
from headrace.steps.extract.storage import Storage

_TYPES = {
    "doc": "application/msword",
    "xls": "application/vnd.ms-excel",
    "ppt": "application/vnd.ms-powerpoint",
}
_CODE_PAGE, _TITLE, _AUTHOR, _CREATED, _SAVED = 1, 2, 4, 12, 13
_TICKS_A_SECOND = 10**7


def read(file: File, storage: Storage, format: str) -> Reading:
    reading = Reading(_TYPES[format], members=_objects(storage))
    sheets: list[str] = []
    extras: list[str] = []
    if format == "xls":
        sheets, extras = biff.scan(storage.read("workbook"))
    elif format == "ppt":
        streams = map(storage.read, ("powerpoint document", "current user"))
        with suppress(struct.error):  # the library is left to judge a damaged or encrypted file
            extras, reading.members = slide_records.scan(*streams)
    reading.text = office.supplemented(office.text(file.data, format, sheets), extras)
    _describe(reading, storage)
    return reading


def _describe(reading: Reading, storage: Storage) -> None:
    """The library's own title will not do: where there is none, it makes one up."""
    summary = storage.properties("\x05summaryinformation")
    page = summary.get(_CODE_PAGE)
    codec = code_page(page & 0xFFFF if isinstance(page, int) else 0)
    title, author = (
        value.decode(codec, "replace") if isinstance(value, bytes) else str(value or "")
        for value in map(summary.get, (_TITLE, _AUTHOR))
    )
    created, edited = (
        windows_date(seconds * _TICKS_A_SECOND) if isinstance(seconds, int) else None
        for seconds in map(summary.get, (_CREATED, _SAVED))
    )
    reading.describe(title, author=author, created=created, edited=edited)


def _objects(storage: Storage) -> Iterator[Member]:
    """Word keeps embedded objects in one folder, Excel each in a folder of its own."""
    folders = storage.folders("mbd")
    for pool in storage.folders("objectpool").values():
        folders |= pool.folders()
    for name, folder in folders.items():
        yield wrapped_file(folder, name) or folder.member(name)
