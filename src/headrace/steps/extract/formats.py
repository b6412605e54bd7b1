"""Tells a file's type from its bytes, and hands it to the module that reads that type."""

import re
from collections.abc import Callable
from functools import cache
from importlib import import_module
from posixpath import splitext

from headrace.model import HeadraceError, Skip
from headrace.steps.extract.reading import DAMAGED, File, Reading

HEAD = 4096
"""How much of a file tells its type."""

PLAIN = "text/plain"
MARKDOWN = "text/markdown"
HTML = "text/html"
XHTML = "application/xhtml+xml"
XML = "application/xml"
MAIL = "message/rfc822"
MBOX = "application/mbox"
OUTLOOK = "application/vnd.ms-outlook"
PDF = "application/pdf"
COMPRESSED = ("application/gzip", "application/x-bzip2", "application/x-xz")

_SIGNATURES = {
    PDF: rb"\s*%PDF-",
    "application/zip": rb"PK\x03\x04|PK\x05\x06",
    "application/x-ole-storage": rb"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1",
    "application/rtf": rb"(?:\xef\xbb\xbf)?\s*\{\\rtf",
    "application/gzip": rb"\x1f\x8b\x08",
    "application/x-bzip2": rb"BZh[1-9]1AY&SY",
    "application/x-xz": rb"\xfd7zXZ\x00",
    "application/x-tar": rb".{257}ustar(?:\x00|  \x00)",
    "image/png": rb"\x89PNG\r\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a[^\x00]{0,16}\x00",
    "image/tiff": rb"II\*\x00|MM\x00\*",
    "image/bmp": rb"BM....\x00\x00\x00\x00",
    "image/webp": rb"RIFF....WEBP",
    MBOX: rb"From [^\n]*\n>?[A-Za-z][\w-]*:",
    # These two may yet turn out to be plain text.
    XML: rb"(?:\xef\xbb\xbf|\xff\xfe|\xfe\xff)?[\s\x00]*<",
    MAIL: rb"(?:\xef\xbb\xbf)?[A-Za-z][\w-]*+:",
}
_SIGNED = tuple(_SIGNATURES)
_signature = re.compile(b"|".join(b"(%b)" % s for s in _SIGNATURES.values()), re.DOTALL).match

_READERS = {
    PDF: "pdf",
    "application/zip": "packages",
    "application/x-ole-storage": "compound",
    "application/rtf": "rtf",
    HTML: "html",
    XHTML: "html",
    XML: "xml",
    MAIL: "mail",
    MBOX: "mbox",
    **dict.fromkeys([*COMPRESSED, "application/x-tar"], "archives"),
    **{type: "images" for type in _SIGNATURES if type.startswith("image/")},
}
# Not the mimetypes module: what it says differs from one machine to the next.
_HINTS = {
    ".csv": "text/csv",
    ".eml": MAIL,
    ".htm": HTML,
    ".html": HTML,
    ".json": "application/json",
    ".jsonl": "application/x-ndjson",
    ".md": MARKDOWN,
    ".pdf": PDF,
    ".py": "text/x-python",
    ".sh": "application/x-sh",
    ".toml": "application/toml",
    ".tsv": "text/tab-separated-values",
    ".txt": PLAIN,
    ".xhtml": XHTML,
    ".xml": XML,
    ".yaml": "application/yaml",
    ".yml": "application/yaml",
}
_PLAIN_APPLICATIONS = ("json", "ndjson", "jsonl", "yaml", "toml", "sql", "javascript", "x-sh")
_HTML_START = (
    rb"(?is)(?:\s+|<\?.*?>|<!--.*?-->)*+"
    rb"<(?:(?P<page>!doctype\s+html|html)|head|body|title|meta)[\s>]"
)


def read(file: File) -> Reading:
    """Read a file whose type is so far only a hint."""
    file.hint, file.type = file.type, sniff(file.data, file.type)
    reader = _reader(_READERS.get(file.type, "plain"))
    try:
        return reader(file)
    except Exception as error:
        raise Skip(reason_for(error)) from error


def reason_for(error: Exception) -> str:
    """Why a file is skipped. An error that is not the file's fault is raised again.

    Parsers work on bytes in memory, so whatever else they raise, they would raise again.
    """
    if isinstance(error, Skip):
        return str(error)
    if isinstance(error, MemoryError | ImportError | HeadraceError):
        raise error
    return DAMAGED


def screen(head: File) -> None:
    """Raise `Skip` if the start of a file shows that it is of no known format."""
    if is_plain(sniff(head.data, head.type)):
        read(head)


def is_plain(type: str) -> bool:
    return type not in _READERS


def hint_for(name: str) -> str:
    """The type that a name suggests; for `table.csv.gz`, that of the file inside."""
    stem, extension = splitext(name.lower())
    return _HINTS.get(splitext(stem)[1] if extension in (".gz", ".bz2", ".xz") else extension, "")


def sniff(data: bytes, hint: str) -> str:
    """The media type. The hint only tells apart formats that are all text."""
    if ";" in hint:
        hint = hint.partition(";")[0].strip()
    match = _signature(data, 0, HEAD)
    type = _SIGNED[match.lastindex - 1] if match and match.lastindex else None
    if type == XML:
        type = _markup_type(data[:HEAD], hint)
    elif type == MAIL and not _is_mail(data[:HEAD], hint):
        type = None
    elif type == MBOX and hint == MAIL:  # one message, saved with its separator
        type = MAIL
    if type:
        return type
    if hint in (HTML, XHTML):
        return HTML
    if hint == PDF and b"%PDF-" in data[:1024]:  # viewers accept some rubbish before the header
        return PDF
    if hint.startswith("text/") and hint not in ("text/xml", "text/rtf"):
        return hint
    return hint if hint.endswith(_PLAIN_APPLICATIONS) else PLAIN


def _markup_type(head: bytes, hint: str) -> str | None:
    head = head.replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe \t\r\n")
    declared = head.startswith(b"<?xml")
    start = re.match(_HTML_START, head)
    if start and (start["page"] or hint != MARKDOWN):  # Markdown may hold any lesser tag
        return XHTML if declared else HTML
    return XML if declared or (hint.endswith("xml") and hint != XHTML) else None


def _is_mail(head: bytes, hint: str) -> bool:
    headers = re.split(rb"\n\r?\n", head.lower().removeprefix(b"\xef\xbb\xbf"), maxsplit=1)[0]
    names = set(re.findall(rb"(?m)^([\w-]+):", headers))
    by_machines = names & {b"message-id", b"mime-version", b"received", b"return-path"}
    by_people = names & {b"from", b"to", b"subject", b"date"}
    if hint == MAIL:
        return bool(names)
    if hint.startswith("text/"):  # a memo may well start with From and To
        return bool(by_machines and by_people)
    return len(by_machines | by_people) >= 2


@cache
def _reader(module: str) -> Callable[[File], Reading]:
    reader: Callable[[File], Reading] = import_module(f"{__package__}.{module}").read
    return reader
