"""Tells what a compound file holds: an old Office document, a message or an embedded object."""

from msgspec.structs import replace

from headrace.model import Skip
from headrace.steps.extract import formats
from headrace.steps.extract.objects import packaged_file
from headrace.steps.extract.reading import ENCRYPTED, UNSUPPORTED, File, Member, Reading
from headrace.steps.extract.storage import Storage

_OFFICE_STREAMS = {
    "worddocument": "doc",
    "workbook": "xls",
    "book": "xls",
    "powerpoint document": "ppt",
}


def read(file: File) -> Reading:
    storage = Storage(file.data)
    if "encryptedpackage" in storage or "encryptedsummary" in storage:
        raise Skip(ENCRYPTED)
    for stream, format in _OFFICE_STREAMS.items():
        if stream in storage:
            from headrace.steps.extract import office97

            return office97.read(file, storage, format)
    if "__properties_version1.0" in storage:
        from headrace.steps.extract import outlook

        return outlook.read(file, storage)
    if member := wrapped_file(storage, "content"):
        return formats.read(replace(file, data=member.unpack(), type=""))
    raise Skip(UNSUPPORTED)


def wrapped_file(storage: Storage, name: str) -> Member | None:
    """The file in an OLE object that is only a wrapper around it."""
    if native := storage.read("\x01ole10native")[4:]:
        if native.startswith(b"\x02\x00"):
            label, data = packaged_file(native)
            return Member.of(label or name, data)
        return Member.of(name, native)
    data = storage.read("package") or storage.read("package_stream") or storage.read("contents")
    return Member.of(name, data) if data else None
