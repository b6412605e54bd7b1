"""Tells what a zip file holds: an Office or OpenDocument file, a book, or any other files."""

from headrace.steps.extract.reading import File, Reading, is_hidden
from headrace.steps.extract.zips import Package

_OFFICE_FOLDERS = {"word/": "docx", "xl/": "xlsx", "ppt/": "pptx"}


def read(file: File) -> Reading:
    package = Package(file)
    if "[Content_Types].xml" in package.names:
        for folder, format in _OFFICE_FOLDERS.items():
            if any(name.startswith(folder) for name in package.names):
                from headrace.steps.extract import ooxml

                return ooxml.read(package, format)
    declared = package.read("mimetype").strip().decode("ascii", "replace")
    if declared.startswith("application/vnd.oasis.opendocument."):
        from headrace.steps.extract import opendocument

        return opendocument.read(package, declared)
    if declared in ("application/epub+zip", "") and "META-INF/container.xml" in package.names:
        from headrace.steps.extract import epub

        return epub.read(package)
    entries = (entry for entry in package.entries if not is_hidden(entry.filename))
    return Reading(file.type, members=map(package.member, entries))
