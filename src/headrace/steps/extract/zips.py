"""Zip files, whether archives or the packaging of one document."""

from contextlib import suppress
from functools import partial
from io import BytesIO
from xml.etree.ElementTree import Element
from zipfile import ZipFile, ZipInfo

from headrace.model import Skip
from headrace.steps.extract import trees
from headrace.steps.extract.reading import ENCRYPTED, UNSUPPORTED, File, Member

_UTF8_FLAG = 0x800


class Package:
    def __init__(self, file: File) -> None:
        self.file = file
        self._zip = ZipFile(BytesIO(file.data))
        self.entries = [entry for entry in self._zip.infolist() if not entry.filename.endswith("/")]
        for entry in self.entries:
            if not (entry.flag_bits & _UTF8_FLAG or entry.filename.isascii()):
                with suppress(UnicodeError):  # macOS and Info-ZIP write UTF-8 without saying so
                    entry.filename = entry.filename.encode("cp437").decode()
        self.names = {entry.filename: entry for entry in self.entries}

    def read(self, name: str) -> bytes:
        """A piece of the document, or nothing if there is none of that name."""
        if name not in self.names:
            return b""
        self.file.budget.spend(self.names[name].file_size)
        return self._unpack(self.names[name])

    def tree(self, name: str) -> Element:
        xml = self.read(name)
        return trees.parse(xml) if xml else Element("")

    def member(self, entry: ZipInfo, name: str | None = None) -> Member:
        return Member(name or entry.filename, entry.file_size, partial(self._unpack, entry))

    def _unpack(self, entry: ZipInfo) -> bytes:
        if entry.flag_bits & 1:
            raise Skip(ENCRYPTED)
        try:
            with self._zip.open(entry) as stream:
                return stream.read(entry.file_size)  # no more than it declared, which was paid for
        except NotImplementedError:
            raise Skip(UNSUPPORTED) from None
