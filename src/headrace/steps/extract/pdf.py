"""PDF: pages, notes, form values, bookmarks and attachments."""

import ctypes
import re
from collections.abc import Callable, Iterator
from contextlib import closing
from datetime import datetime
from threading import Lock
from typing import Any

import pypdfium2 as pdfium  # type: ignore[import-untyped]
import pypdfium2.raw as raw  # type: ignore[import-untyped]

from headrace.model import Skip
from headrace.steps.extract import images
from headrace.steps.extract.reading import (
    DAMAGED,
    ENCRYPTED,
    NEEDS_OCR,
    File,
    Member,
    Reading,
    iso_date,
    one_line,
    paragraphs,
)

_pdfium = Lock()  # it is not thread-safe, even for separate documents
_STAMP = 40  # a scanned page may carry this many characters of real text, such as its number
_OCR_PIXELS = 2000  # along the longer side
_SHORT_LINE = 0.85
_DATE = re.compile(r"(?:D:)?(\d{8})(\d{6}|\d{4})?(Z|[+-]\d\d(?:'?\d\d)?)?")


def read(file: File) -> Reading:
    with _pdfium, closing(_open(file.data)) as pdf:
        reading = Reading(file.type)
        reading.members = members = list[Member]()
        pages = []
        for index in range(len(pdf)):
            try:
                with closing(pdf[index]) as page:
                    pages.append(_page(page, index + 1, file, reading, members))
            except pdfium.PdfiumError:
                pages.append("")
                reading.skipped.append((f"page {index + 1}", DAMAGED))
        if any(pages):
            pages[-1] = paragraphs([pages[-1], "\n".join(_bookmarks(pdf, pages))])
        reading.text = "\f".join(pages)
        for index in range(pdf.count_attachments()):
            members.append(_attachment(raw.FPDFDoc_GetAttachment(pdf, index), file))
        title, author, created, edited = (
            _string(raw.FPDF_GetMetaText, pdf, key)
            for key in (b"Title", b"Author", b"CreationDate", b"ModDate")
        )
        reading.describe(title, author=author, created=_date(created), edited=_date(edited))
        return reading


def _open(data: bytes) -> Any:
    try:
        return pdfium.PdfDocument(data)
    except pdfium.PdfiumError as error:
        if error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY):
            raise Skip(ENCRYPTED) from None
        raise


def _page(page: Any, number: int, file: File, reading: Reading, members: list[Member]) -> str:
    with closing(page.get_textpage()) as characters:
        text = _with_paragraphs(characters.get_text_range())
    if len(text) < _STAMP and any(page.get_objects([raw.FPDF_PAGEOBJ_IMAGE])):
        if file.settings.ocr:
            picture = page.render(scale=min(3, _OCR_PIXELS / max(page.get_size()))).to_pil()
            text = max(text, images.recognise(picture), key=len)
        elif not text:
            reading.skipped.append((f"page {number}", NEEDS_OCR))

    notes = []
    for annotation in _annotations(page):
        kind = raw.FPDFAnnot_GetSubtype(annotation)
        if kind == raw.FPDF_ANNOT_FILEATTACHMENT:
            members.append(_attachment(raw.FPDFAnnot_GetFileAttachment(annotation), file))
        if kind != raw.FPDF_ANNOT_LINK:
            key = b"V" if kind == raw.FPDF_ANNOT_WIDGET else b"Contents"
            notes.append(_string(raw.FPDFAnnot_GetStringValue, annotation, key))
    unticked = "Off"
    return paragraphs([text, *dict.fromkeys(one_line(n) for n in notes if n != unticked)])


def _with_paragraphs(text: str) -> str:
    """PDF marks no paragraphs, but a sentence that ends on a short line usually ends one."""
    # PDFium puts U+FFFE where it joined the halves of a hyphenated word.
    lines = [line.strip() for line in text.replace("\ufffe", "").replace("\0", "").splitlines()]
    short = _SHORT_LINE * sorted(map(len, lines))[len(lines) * 3 // 4] if lines else 0
    ends = (".", "!", "?", "。")
    return "\n".join(f"{s}\n" if len(s) < short and s.endswith(ends) else s for s in lines).strip()


def _annotations(page: Any) -> Iterator[Any]:
    for index in range(raw.FPDFPage_GetAnnotCount(page)):
        annotation = raw.FPDFPage_GetAnnot(page, index)
        try:
            yield annotation
        finally:
            raw.FPDFPage_CloseAnnot(annotation)


def _bookmarks(pdf: Any, pages: list[str]) -> list[str]:
    """Those that do not merely repeat a heading."""
    titles = [one_line(_string(raw.FPDFBookmark_GetTitle, each)) for each in pdf.get_toc()]
    lines = {line for page in pages for line in page.lower().splitlines()} if titles else set()
    unnumbered = {line.partition(" ")[2] for line in lines}
    return [t for t in titles if t.lower() not in lines and t.lower() not in unnumbered]


def _attachment(handle: Any, file: File) -> Member:
    """Unpacked at once, while the lock is held, unless the limits are sure to refuse it."""
    name = _string(raw.FPDFAttachment_GetName, handle)
    size = ctypes.c_ulong()
    raw.FPDFAttachment_GetFile(handle, None, 0, size)
    if size.value > min(file.budget.room, file.settings.max_size):
        return Member(name, size.value, bytes)
    buffer = ctypes.create_string_buffer(size.value)
    raw.FPDFAttachment_GetFile(handle, buffer, size.value, size)
    return Member.of(name, buffer.raw)


def _string(function: Callable[..., int], *arguments: object) -> str:
    """Call one of PDFium's functions that fill a buffer with UTF-16."""
    size = function(*arguments, None, 0)
    buffer = (ctypes.c_ushort * (size // 2))()
    function(*arguments, buffer, size)
    return bytes(buffer)[:-2].decode("utf-16-le", "replace")


def _date(text: str) -> datetime | None:
    if not (match := _DATE.match(text)):
        return None
    day, time, zone = match.groups("")
    return iso_date(f"{day}T{time or '00'}{zone}".replace("'", ""))
