"""Outlook messages (MS-OXMSG)."""

import struct
from collections.abc import Iterator

from compressed_rtf import decompress  # type: ignore[import-untyped]

from headrace.steps.extract import html, mail, rtf
from headrace.steps.extract.charsets import code_page, decode
from headrace.steps.extract.formats import OUTLOOK
from headrace.steps.extract.reading import File, Member, Reading, windows_date
from headrace.steps.extract.storage import Storage

# Property ids (MS-OXPROPS).
_SUBJECT, _SENT, _DELIVERED = 0x0037, 0x0039, 0x0E06
_SENDER_NAME, _SENDER_ADDRESSES = 0x0C1A, (0x5D01, 0x0C1F)
_NAME, _ADDRESSES, _RECIPIENT_KIND = 0x3001, (0x39FE, 0x3003), 0x0C15
_PLAIN_BODY, _RTF_BODY, _HTML_BODY = 0x1000, 0x1009, 0x1013
_ATTACHED, _FILE_NAMES, _MEDIA_TYPE = 0x3701, (0x3707, 0x3704, _NAME), 0x370E
_MESSAGE_CODE_PAGE, _INTERNET_CODE_PAGE = 0x3FFD, 0x3FDE
_TO, _CC = 1, 2


class _Properties:
    """Those of a message, a recipient or an attachment."""

    def __init__(self, storage: Storage, western: bool, charset: str | None = None) -> None:
        self.storage = storage
        self.western = western
        table = storage.read("__properties_version1.0")
        # Rows of 16 bytes follow a header whose length varies.
        rows = struct.iter_unpack("<2xH4xQ", table[len(table) % 16 :])
        self.numbers: dict[int, int] = dict(rows)
        page = self.number(_MESSAGE_CODE_PAGE)
        self.charset = code_page(page) if page else charset

    def number(self, id: int) -> int:
        return self.numbers.get(id, 0) & 0xFFFFFFFF

    def binary(self, id: int, kind: str = "0102") -> bytes:
        return self.storage.read(f"__substg1.0_{id:04x}{kind}")

    def text(self, *ids: int) -> str:
        """The first of these that is set."""
        for id in ids:
            for kind, charset in (("001f", "utf-16-le"), ("001e", self.charset)):
                if data := self.binary(id, kind):
                    return decode(data, self.western, charset)
        return ""

    def person(self, name: int, addresses: tuple[int, ...]) -> str:
        address = self.text(*addresses)  # within Exchange, a directory path of no use to anyone
        return mail.person(self.text(name), address if "@" in address else "")

    def children(self, prefix: str) -> Iterator["_Properties"]:
        for folder in self.storage.folders(prefix).values():
            yield _Properties(folder, self.western, self.charset)


def read(file: File, storage: Storage) -> Reading:
    message = _Properties(storage, file.settings.western)
    recipients = [
        (each.number(_RECIPIENT_KIND), each.person(_NAME, _ADDRESSES))
        for each in message.children("__recip")
    ]
    to, cc = ([person for kind, person in recipients if kind == wanted] for wanted in (_TO, _CC))
    reading = Reading(OUTLOOK)
    mail.compose(
        reading,
        message.text(_SUBJECT),
        message.person(_SENDER_NAME, _SENDER_ADDRESSES),
        to,
        cc,
        windows_date(message.numbers.get(_SENT) or message.numbers.get(_DELIVERED, 0)),
        [_body(message)],
    )
    reading.members = map(_attachment, message.children("__attach"))
    return reading


def _body(message: _Properties) -> str:
    if (text := message.text(_PLAIN_BODY)).strip():
        return text
    page = message.number(_INTERNET_CODE_PAGE)
    markup = decode(message.binary(_HTML_BODY), message.western, code_page(page) if page else None)
    if markup := markup or message.text(_HTML_BODY):
        return html.from_markup(markup).text
    compressed = message.binary(_RTF_BODY)
    return rtf.from_bytes(decompress(compressed)).text if compressed else ""


def _attachment(attachment: _Properties) -> Member:
    name = attachment.text(*_FILE_NAMES) or "attachment"
    for folder in attachment.storage.folders(f"__substg1.0_{_ATTACHED:04x}").values():
        return folder.member(name)  # another message, or an OLE object
    return Member.of(name, attachment.binary(_ATTACHED), attachment.text(_MEDIA_TYPE))
