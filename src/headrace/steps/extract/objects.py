"""Files that Office documents embed as OLE objects."""

from ntpath import basename


def packaged_file(package: bytes) -> tuple[str, bytes]:
    """The name and content of a file that was dropped into a document."""
    label, _path, rest = package[2:].split(b"\0", 2)
    start = 8 + int.from_bytes(rest[4:8], "little")  # after the path of a temporary copy
    size = int.from_bytes(rest[start : start + 4], "little")
    return basename(label.decode("cp1252", "replace")), rest[start + 4 : start + 4 + size]
