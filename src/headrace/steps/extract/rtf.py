"""Rich Text Format."""

import re
from datetime import datetime

from msgspec import Struct
from msgspec.structs import replace

from headrace.steps.extract.charsets import code_page
from headrace.steps.extract.reading import File, Member, Reading, heading, paragraphs

_TOKEN = re.compile(
    rb"\\([a-zA-Z]+)(-?\d{1,10})? ?|((?:\\'[0-9a-fA-F]{2}|[^\\{}]+)+)|(\\.|[{}])", re.DOTALL
)
_NESTING = re.compile(rb"[{}]|\\[\\{}]|\\bin(\d{1,10}) ?")
_HEX = re.compile(rb"\\'(..)")
_CHARACTERS = {
    **dict.fromkeys([b"par", b"sect", b"page", b"\\\n", b"\\\r"], "\n\n"),
    **dict.fromkeys([b"line", b"row", b"nestrow"], "\n"),
    **dict.fromkeys([b"tab", b"cell", b"nestcell"], "\t"),
    **dict.fromkeys([b"emspace", b"enspace", b"qmspace", b"\\~"], " "),
    b"emdash": "—",
    b"endash": "–",
    b"bullet": "•",
    b"lquote": "‘",
    b"rquote": "’",
    b"ldblquote": "“",
    b"rdblquote": "”",
    b"\\_": "-",
    b"\\\\": "\\",
    b"\\{": "{",
    b"\\}": "}",
}
# Groups whose text is kept apart from the sentence in which they are anchored.
_ASIDES = {b"footnote", b"annotation", b"shptxt", b"dptxbxtext"} | {
    place + pages for place in (b"header", b"footer") for pages in (b"", b"l", b"r", b"f")
}
_KEPT_APART = _ASIDES | {b"title", b"author", b"objdata"}
# A group marked \* is for readers that know it. These hold text, or groups that do.
_KNOWN = _KEPT_APART | {b"shpinst", b"do", b"ud", b"nesttableprops"}
_UNSEEN = {
    *(b"colortbl", b"stylesheet", b"listtable", b"pict", b"fldinst", b"sp", b"shprslt"),
    *(b"nonshppict", b"nonesttables", b"xe", b"tc", b"pntxta", b"pntxtb"),
}
_CODE_PAGE_OF_CHARSET = {
    77: 10000, 128: 932, 129: 949, 130: 1361, 134: 936, 136: 950, 161: 1253, 162: 1254,
    163: 1258, 177: 1255, 178: 1256, 186: 1257, 204: 1251, 222: 874, 238: 1250,
}  # fmt: skip
_CODE_PAGE_OF_DOCUMENT = {b"mac": 10000, b"pc": 437, b"pca": 850}
_DATE_PARTS = (b"yr", b"mo", b"dy", b"hr", b"min")


def read(file: File) -> Reading:
    return from_bytes(file.data)


def from_bytes(data: bytes) -> Reading:
    parser = _Parser(data)
    parser.run()
    texts = [(kind, _joined(pieces)) for kind, pieces in parser.apart]
    asides = dict.fromkeys(text.strip() for kind, text in texts if kind in _ASIDES)
    blocks = "\n\n".join([_joined(parser.body), *asides]).replace("\t\n", "\n").split("\n\n")
    reading = Reading("application/rtf", paragraphs(blocks))
    found = dict(texts)
    reading.describe(
        found.get(b"title"),
        author=found.get(b"author"),
        created=_date(parser.dates.get(b"creatim", {})),
        edited=_date(parser.dates.get(b"revtim", {})),
    )
    reading.members = [_object(text) for kind, text in texts if kind == b"objdata"]
    return reading


class _Group(Struct):
    """What a pair of braces inherits, and may change until it closes."""

    text: list[str]
    font: int | None = None
    substitutes: int = 1
    """How many characters follow each Unicode one, for readers that do not know it."""
    deleted: bool = False
    level: int = 0
    """The paragraph's level as a heading, if it is one."""
    in_table: bool = False


class _Parser:
    def __init__(self, data: bytes) -> None:
        self.data = data
        self.position = 0
        self.body: list[str] = []
        self.apart: list[tuple[bytes, list[str]]] = []
        self.dates: dict[bytes, dict[bytes, int]] = {}
        self.date: dict[bytes, int] = {}
        self.group = _Group(self.body)
        self.outer: list[_Group] = []
        self.codec = "cp1252"
        self.default_font = 0
        self.font_codecs: dict[int | None, str] = {}
        self.optional = False
        self.to_drop = 0
        self.paragraph_start = 0

    def run(self) -> None:
        while token := _TOKEN.search(self.data, self.position):
            self.position = token.end()
            word, number, text, symbol = token.groups()
            if word:
                self._word(word, int(number) if number else None)
            elif text:
                self._text(text)
            elif symbol == b"{":
                self.outer.append(self.group)
                self.group, self.to_drop = replace(self.group), 0
            elif symbol == b"}":
                if len(self.outer) <= 1:
                    return
                self.group, self.to_drop, self.optional = self.outer.pop(), 0, False
            elif symbol == b"\\*":
                self.optional = True
            elif symbol in _CHARACTERS:
                self._write(_CHARACTERS[symbol])

    def _word(self, word: bytes, number: int | None) -> None:
        group = self.group
        optional, self.optional = self.optional, False
        if word in _UNSEEN or (optional and word not in _KNOWN):
            self._skip_group()
        elif word in _CHARACTERS:
            if word == b"par":
                self._end_paragraph()
            self._write(_CHARACTERS[word])
            if word in (b"row", b"nestrow") and group.text is self.body:
                self.paragraph_start = len(self.body)
        elif word in _KEPT_APART:
            group.text = []
            self.apart.append((word, group.text))
        elif word in (b"fonttbl", b"info"):
            group.text = []
        elif word == b"upr":  # the same text twice: in a code page, then in Unicode
            self.position = self.data.find(b"{", self.position) + 1 or len(self.data)
            self._skip_group()
            self.position += 1
        elif word == b"plain":
            group.font, group.deleted = None, False
        elif word == b"pard":
            group.level, group.in_table = 0, False
        elif word == b"intbl":
            group.in_table = True
        elif word == b"deleted":
            group.deleted = number != 0
        elif word in (b"creatim", b"revtim", b"printim", b"buptim"):
            self.date = self.dates[word] = {}
        elif word in _CODE_PAGE_OF_DOCUMENT:
            self.codec = code_page(_CODE_PAGE_OF_DOCUMENT[word])
        elif number is not None:
            self._numbered_word(word, number)

    def _numbered_word(self, word: bytes, number: int) -> None:
        group = self.group
        if word == b"f":
            group.font = number
        elif word == b"u":
            self._write(chr(number % 0x10000))
            self.to_drop = group.substitutes
        elif word == b"uc":
            group.substitutes = max(number, 0)
        elif word == b"fcharset" and number in _CODE_PAGE_OF_CHARSET:
            self.font_codecs[group.font] = code_page(_CODE_PAGE_OF_CHARSET[number])
        elif word == b"ansicpg":
            self.codec = code_page(number)
        elif word == b"deff":
            self.default_font = number
        elif word == b"outlinelevel":
            group.level = number + 1 if number < 9 else 0
        elif word == b"bin":
            self.position += max(number, 0)
        elif word in _DATE_PARTS:
            self.date[word] = number

    def _text(self, text: bytes) -> None:
        text = text.translate(None, b"\r\n")
        if b"\\" in text:
            text = _HEX.sub(lambda code: bytes([int(code[1], 16)]), text)
        text, self.to_drop = text[self.to_drop :], max(self.to_drop - len(text), 0)
        font = self.default_font if self.group.font is None else self.group.font
        self._write(text.decode(self.font_codecs.get(font, self.codec), "replace"))

    def _write(self, text: str) -> None:
        if not self.group.deleted:
            self.group.text.append(text)

    def _end_paragraph(self) -> None:
        if self.group.text is self.body:
            if self.group.level:
                line = slice(self.paragraph_start, None)
                self.body[line] = ["\n\n", heading("".join(self.body[line]), self.group.level)]
            elif not self.group.in_table:  # a table before it ends with only a line break
                self.body.insert(self.paragraph_start, "\n\n")
            self.paragraph_start = len(self.body)

    def _skip_group(self) -> None:
        """Go to the brace that closes the present group."""
        depth = 1
        while token := _NESTING.search(self.data, self.position):
            depth += (token[0] == b"{") - (token[0] == b"}")
            if not depth:
                self.position = token.start()
                return
            self.position = token.end() + int(token[1] or 0)
        self.position = len(self.data)


def _joined(pieces: list[str]) -> str:
    """Characters beyond U+FFFF arrive as two surrogates, which this puts together."""
    return "".join(pieces).encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _date(parts: dict[bytes, int]) -> datetime | None:
    year, month, day, hour, minute = (parts.get(part, 0) for part in _DATE_PARTS)
    try:
        return datetime(year, month, day, hour, minute)
    except (ValueError, OverflowError):
        return None


def _object(digits: str) -> Member:
    """An OLE 1 object: a version, a format, three names, and the data (MS-OLEDS 2.2.5)."""

    def unpack() -> bytes:
        from headrace.steps.extract.objects import packaged_file

        rest, fields = bytes.fromhex("".join(digits.split()))[8:], []
        for _ in range(4):
            end = 4 + int.from_bytes(rest[:4], "little")
            fields.append(rest[4:end])
            rest = rest[end:]
        return packaged_file(fields[3])[1] if fields[0] == b"Package\0" else fields[3]

    return Member("object", len(digits) // 2, unpack)
