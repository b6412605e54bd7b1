"""The File Manager's structures, as they travel."""

import os
import re
from typing import Any, TypeVar
from urllib.parse import quote, unquote, urlsplit

from msgspec import Struct, ValidationError, convert, field

from headrace.model import Unavailable
from headrace.sources.staging import Reject
from headrace.store.archive import Metadata

T = TypeVar("T")
BASIC_VERSIONER = "org.apache.oodt.cas.filemgr.versioning.BasicVersioner"
RECEIVED, TRANSFERRING = "RECEIVED", "TRANSFERING"  # so spelt
_NOT_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


class Reference(Struct, rename="camel"):
    orig_reference: str = ""
    data_store_reference: str = ""
    file_size: str | int = "0"
    mime_type: str = "application/octet-stream"
    sha256: str = ""
    """Headrace's addition, which spares a client reading the file back."""


class ProductType(Struct, rename="camel"):
    id: str = ""
    name: str = ""
    description: str = ""
    repository_path: str = ""
    versioner_class: str = BASIC_VERSIONER
    type_metadata: dict[str, Any] = {}
    type_extractors: list[Any] = []
    type_handlers: list[Any] = []


class Product(Struct, rename="camel"):
    id: str = ""
    name: str = ""
    type: ProductType = field(default_factory=ProductType)
    structure: str = "Flat"
    transfer_status: str = TRANSFERRING
    references: list[Reference] = []


def checked(value: object, kind: type[T]) -> T:
    try:
        return convert(value, kind)
    except ValidationError as error:
        raise Unavailable(f"not what a File Manager's {kind.__name__} holds: {error}") from None


def metadata_from(value: object) -> Metadata:
    given = checked(value, dict[str, str | list[str]])
    return {key: [vals] if isinstance(vals, str) else vals for key, vals in given.items()}


def sendable(metadata: Metadata) -> Metadata:
    for key, values in metadata.items():
        if any(map(_NOT_XML.search, (key, *values))):
            raise Reject(f"its {key} holds a character that XML-RPC cannot carry")
    return metadata


def file_url(path: str) -> str:
    """As Java spells it."""
    return "file:" + quote(os.fsencode(path))


def file_path(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme != "file" or not parts.path.startswith("/"):
        raise Unavailable(f"expected a URL such as file:/data/archive, not {url!r}")
    return unquote(parts.path, errors="surrogateescape")
