"""The `extract` step."""

import os
from functools import cache
from importlib.util import find_spec

from headrace.model import ConfigError, Document, Produced, Ref, Skip, Step, Stream
from headrace.steps.extract import formats
from headrace.steps.extract.parts import unpack
from headrace.steps.extract.reading import TOO_LARGE, Budget, File, Settings

# Raise it with every change to this package that alters what some file yields.
REVISION = 1

_PARSERS = ("compressed_rtf", "office_oxide", "olefile", "pypdfium2", "turbohtml")
_OCR = ("onnxruntime", "rapidocr")


class Extract(Step):
    """Replaces a document's content with its text, and makes parts of the files inside it.

    ocr: read images and scanned pages.
    western: take Latin text in an undeclared code page for Western European.
    max_size: the largest file, in bytes.
    max_depth: how many levels of files within files are opened.
    max_parts: the most parts of one document.
    max_expanded: the most bytes unpacked from one document.
    """

    isolated = portable = cache = True
    reads = ("content", "type")

    def __init__(
        self,
        *,
        ocr: bool = False,
        western: bool = True,
        max_size: int = 256 << 20,
        max_depth: int = 5,
        max_parts: int = 200_000,
        max_expanded: int = 512 << 20,
    ) -> None:
        self.settings = Settings(ocr, western, max_size, max_depth, max_parts, max_expanded)
        if ocr and not all(map(find_spec, _OCR)):
            raise ConfigError("ocr = true needs more packages: pip install 'headrace[ocr]'")
        for name in ("max_size", "max_depth", "max_parts", "max_expanded"):
            if getattr(self.settings, name) < 0:
                raise ConfigError(f"{name} must not be negative")

    def fingerprint(self) -> object:
        libraries = _PARSERS + _OCR if self.settings.ocr else _PARSERS
        return "extract", REVISION, repr(self.settings), _versions(libraries)

    def admit(self, ref: Ref) -> None:
        if ref.size is not None and ref.size > self.settings.max_size:
            raise Skip(TOO_LARGE)

    def applies(self, doc: Document) -> bool:
        return doc.content is not None

    def caches(self, doc: Document) -> bool:
        if isinstance(doc.content, bytes):
            return not formats.is_plain(formats.sniff(doc.content, doc.type))
        return not (doc.type.startswith("text/") and formats.is_plain(doc.type))

    def __call__(self, doc: Document) -> Produced:
        settings, size = self.settings, doc.size
        if size > settings.max_size:
            raise Skip(TOO_LARGE)
        budget = Budget(settings, size)
        if isinstance(doc.content, Stream):
            with doc.open() as stream:  # so that a film is not read through only to be refused
                formats.screen(File(stream.read(formats.HEAD), doc.type, settings, budget))
        reading = formats.read(File(doc.read(), doc.type, settings, budget))
        parts = unpack(reading, doc.id, budget) if reading.members or reading.skipped else None

        doc.content, doc.type, doc.text = None, reading.type, reading.text
        doc.title = reading.title or doc.title
        doc.fields.update(reading.fields, type=reading.type)
        if not parts:
            return doc
        doc.part = ""
        return [doc, *parts]


@cache
def _versions(libraries: tuple[str, ...]) -> tuple[str, ...]:
    """The names of the libraries' metadata folders: importlib.metadata is too slow to import."""
    specs = filter(None, map(find_spec, libraries))
    folders = {os.path.dirname(os.path.dirname(spec.origin)) for spec in specs if spec.origin}
    names = (name for folder in folders for name in os.listdir(folder))
    return tuple(sorted(n for n in names if n.endswith("-info") and n.startswith(libraries)))
