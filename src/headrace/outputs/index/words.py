"""What counts as a word. Indexing, queries and snippets all go by `fold`."""

import re
from unicodedata import category, combining, normalize

from tantivy import Filter, TextAnalyzerBuilder, Tokenizer

UNSPACED = re.compile(
    "["
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"  # Thai, Lao, Myanmar, Khmer
    "\u1100-\u11ff\uac00-\ud7ff"  # Hangul, whose words carry their particles
    "\u3005-\u312f\u31f0-\u31ff"  # kana, Bopomofo
    "\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"  # Han
    "]"
)
"""Scripts that do not mark where words end. Each of their characters is indexed as a word."""

COMPOSING = "[\u1160-\u11ff\u3099\u309a\uff9e\uff9f]"
"""Hangul vowels and finals, and kana voicing marks: one character with what they follow."""

_COMPOSING = re.compile(COMPOSING)
_DECOMPOSED = re.compile(f".{COMPOSING}+")
_UNSPELLED = re.compile(rf"\d|{UNSPACED.pattern}")
_ZERO_WIDTH_SPACE = "\u200b"
_IGNORED = re.compile("[\u034f\u0640\ufe00-\ufe0f\U000e0100-\U000e01ef]")  # they only alter shapes
_to_ascii = TextAnalyzerBuilder(Tokenizer.raw()).filter(Filter.ascii_fold()).build().analyze


def fold(text: str) -> str:
    """The text's words without case or accents, with nothing but spaces between them."""
    if text.isascii():
        return text.encode().translate(_ASCII_FOLDS).decode()
    return _compose(text).translate(_FOLDS)


def is_spelled(word: str) -> bool:
    """Whether a folded word is one that can be misspelt: not a number or a code."""
    return bool(word) and not _UNSPELLED.search(word)


def letters(codes: range) -> list[str]:
    """Those characters that folded words are spelled with."""
    return [
        letter for letter in map(chr, codes) if fold(letter) == letter != " " and is_spelled(letter)
    ]


def _compose(text: str) -> str:
    if not _COMPOSING.search(text):
        return text
    return _DECOMPOSED.sub(lambda found: normalize("NFKC", found[0]), text)


def _fold_character(character: str) -> str:
    kind = category(character)
    if _IGNORED.match(character) or (kind == "Cf" and character != _ZERO_WIDTH_SPACE):
        return ""
    if kind[0] not in "LMN" and not normalize("NFKC", character).isalpha():
        return " "
    if kind[0] == "S" and len(normalize("NFKC", character)) > 1:  # ™ is no part of a name
        return " "
    pieces = normalize("NFKD", normalize("NFKD", character).casefold())
    bare = "".join(piece for piece in pieces if not combining(piece) or UNSPACED.match(piece))
    return "".join(map(_spell, _compose(bare)))


def _spell(character: str) -> str:
    if category(character)[0] not in "LMN":
        return " "
    if UNSPACED.match(character):
        return f" {character} "
    return _to_ascii(character)[0].lower()  # ø, ł and æ do not decompose


class _Folds(dict[int, str]):
    def __missing__(self, code: int) -> str:
        folded = self[code] = _fold_character(chr(code))
        return folded


_FOLDS = _Folds()
_ASCII_FOLDS = "".join(_FOLDS[code] for code in range(128)).encode().ljust(256)
