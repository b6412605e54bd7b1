"""Python strings may hold NUL and lone surrogates. Most databases and engines may not."""

import re

_UNSTORABLE = "[\0\ud800-\udfff]"
_ESCAPE = r"u(0000|005c|d[89a-f][0-9a-f]{2})"


def storable(text: str) -> str:
    """The text with `?` for each lone surrogate and a space for each NUL."""
    if not text.isascii():
        text = text.encode(errors="replace").decode()
    return text.replace("\0", " ")


def escape(name: str) -> str:
    r"""A storable spelling that no other name shares: NUL and surrogates become `\uXXXX`."""
    if name.isprintable() and "\\" not in name:
        return name
    return re.sub(rf"{_UNSTORABLE}|\\(?={_ESCAPE})", lambda odd: f"\\u{ord(odd[0]):04x}", name)


def unescape(name: str) -> str:
    if "\\" not in name:
        return name
    return re.sub(rf"\\{_ESCAPE}", lambda code: chr(int(code[1], 16)), name)
