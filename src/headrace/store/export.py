"""Documents as JSON."""

import json
import math
from base64 import b64encode
from typing import IO, Any

from msgspec import to_builtins

from headrace.model import Document

_PIECE = 3 << 18  # base64 pieces can be joined only if each is a multiple of three bytes


def json_line(value: object) -> str:
    """ASCII only, so that it is the same in any locale and harmless in a terminal."""
    return json.dumps(_finite(to_builtins(value, str_keys=True)))


def described(doc: Document) -> dict[str, Any]:
    """All but the content, of which it gives the size."""
    names = ("id", "part", "url", "title", "type", "text", "fields", "access")
    return {name: getattr(doc, name) for name in names} | {
        "vector": None if doc.vector is None else list(doc.vector),
        "size": None if doc.content is None else doc.size,
    }


def write_document(doc: Document, file: IO[str]) -> None:
    """One line, with the content in base64, which is never held whole."""
    line = json_line(described(doc))
    if doc.content is None:
        file.write(line + "\n")
        return
    file.write(line[:-1] + ', "content": "')
    with doc.open() as content:
        while piece := content.read(_PIECE):
            file.write(b64encode(piece).decode())
    file.write('"}\n')


def _finite(value: object) -> object:
    """JSON has no NaN or infinity."""
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
