"""Mail messages, and web pages saved in the same format."""

import re
from base64 import b64decode
from collections.abc import Iterator
from datetime import UTC, datetime
from email import message_from_bytes
from email.errors import HeaderParseError
from email.header import decode_header
from email.message import Message
from email.utils import getaddresses, parsedate_to_datetime
from functools import partial
from typing import cast

from headrace.steps.extract import html
from headrace.steps.extract.charsets import decode
from headrace.steps.extract.formats import HTML, MAIL, PLAIN
from headrace.steps.extract.reading import ENCRYPTED, File, Member, Reading, one_line, paragraphs

_SIGNATURES = ("pgp-signature", "pkcs7-signature")


def read(file: File) -> Reading:
    message = message_from_bytes(file.data.removeprefix(b"\xef\xbb\xbf"))
    western = file.settings.western
    reading = Reading(MAIL)
    bodies: list[str] = []
    reading.members = attachments = list[Member]()
    for part in _leaves(message):
        type, charset = part.get_content_type(), part.get_content_charset()
        if charset == "us-ascii":  # the default of programs that did not know
            charset = None
        name = _words(part.get_filename() or "", western)
        if type == "multipart/encrypted" or type.endswith("pkcs7-mime"):
            reading.skipped.append(("body", ENCRYPTED))
        elif type in (PLAIN, HTML) and not name and part.get_content_disposition() != "attachment":
            text = decode(_content(part), western, charset)
            bodies.append(html.from_markup(text).text if type == HTML else text)
        elif not type.endswith(_SIGNATURES):
            size = 0 if part.is_multipart() else len(part.get_payload())  # at most, once decoded
            content = partial(_content, part)
            attachments.append(Member(name or "attachment", size, content, type, charset))

    headers = {name.lower(): value for name, value in reversed(list(message.raw_items()))}
    to, cc, senders = (_people(headers.get(name, ""), western) for name in ("to", "cc", "from"))
    subject = _words(headers.get("subject", ""), western)
    compose(reading, subject, ", ".join(senders), to, cc, date(headers.get("date", "")), bodies)
    return reading


def compose(
    reading: Reading,
    subject: str,
    sender: str,
    to: list[str],
    cc: list[str],
    sent: datetime | None,
    bodies: list[str],
) -> None:
    """Describe a message, and put who wrote to whom above its body, where searches find it."""
    reading.describe(subject, author=sender, to=to, cc=cc, created=sent)
    shown = {"Subject": reading.title, "From": sender, "To": ", ".join(to), "Cc": ", ".join(cc)}
    head = "\n".join(f"{name}: {value}" for name, value in shown.items() if value)
    reading.text = paragraphs([head, *bodies])


def person(name: str, address: str) -> str:
    return f"{name} <{address}>" if name and address and name != address else name or address


def date(header: str) -> datetime | None:
    try:
        sent = parsedate_to_datetime(header)
    except (ValueError, OverflowError):
        return None
    return sent.replace(tzinfo=UTC) if "-0000" in header and not sent.tzinfo else sent


def _leaves(part: Message) -> Iterator[Message]:
    """The bodies and attachments, with only one of several versions of the same text."""
    type = part.get_content_type()
    if not (type.startswith("multipart/") and part.is_multipart()) or type.endswith("/encrypted"):
        if type.startswith("multipart/") and not part.is_multipart():  # its boundary is missing
            part.set_type(PLAIN)
        yield part
        return
    versions = [list(_leaves(child)) for child in cast(list[Message], part.get_payload())]
    leaves = [leaf for version in versions for leaf in version]
    # The plain version is sometimes a stub that points to the HTML one.
    if type == "multipart/alternative" and any(map(_is_html_body, leaves)):
        leaves = [
            each for each in leaves if each.get_content_type() != PLAIN or each.get_filename()
        ]
    yield from leaves


def _is_html_body(part: Message) -> bool:
    return part.get_content_type() == HTML and not part.get_filename() and bool(part.get_payload())


def _content(part: Message) -> bytes:
    if part.is_multipart():  # a forwarded message, or a delivery report
        inner = b"".join(each.as_bytes() for each in cast(list[Message], part.get_payload()))
        # The standard forbids encoding these, so the parser does not undo it.
        encoded = str(part.get("content-transfer-encoding")).strip().lower() == "base64"
        return b64decode(inner + b"==") if encoded else inner
    return cast(bytes, part.get_payload(decode=True) or b"")


def _people(header: str, western: bool) -> list[str]:
    text = _unfolded(header, western)
    if "@" not in text:  # a bare name, which the address parser would take apart
        name = one_line(re.sub('[<>"]', " ", _words(text, western)))
        return [name] if name else []
    people = [person(_words(name, western), address) for name, address in getaddresses([text])]
    return list(filter(None, people)) or [_words(text, western)]


def _unfolded(header: str, western: bool) -> str:
    """A header as one line. Bytes outside ASCII, which the parser leaves undecoded, are read."""
    return one_line(decode(header.encode(errors="surrogateescape"), western))


def _words(header: str, western: bool) -> str:
    """A header with its encoded words (RFC 2047) spelled out."""
    text = _unfolded(header, western)
    try:
        pieces = decode_header(text)
    except HeaderParseError:
        return text
    return one_line("".join(_piece(piece, charset, western) for piece, charset in pieces))


def _piece(piece: bytes | str, charset: str | None, western: bool) -> str:
    if isinstance(piece, str):
        return piece
    # That codec is how `decode_header` spells the text between encoded words.
    return decode(piece, western, charset or "raw-unicode-escape")
