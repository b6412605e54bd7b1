"""Small files of each kind, and ways to put them through the step."""

import gzip
import struct
import tarfile
import zipfile
from io import BytesIO
from pathlib import Path

import olefile
import pytest
from hypothesis import settings

from headrace.model import Document, Skip
from headrace.steps.extract import Extract

seeded = settings(derandomize=True, max_examples=60, deadline=None, database=None)


def extract(content, type="", **options):
    """The one document that the content yields."""
    (doc,) = parts(content, type, **options).values()
    return doc


def parts(content, type="", **options):
    result = Extract(**options)(Document("id", content=content, type=type))
    docs = result if isinstance(result, list) else [result]
    by_name = {doc.part: doc for doc in docs}
    assert docs[0].part == "" and len(by_name) == len(docs)
    return by_name


def reason(content, type="", **options):
    with pytest.raises(Skip) as skip:
        parts(content, type, **options)
    return str(skip.value)


def sample(extension):
    path = Path(__file__).parent / "samples" / f"report.{extension}"
    return path.read_bytes() if path.exists() else gzip.decompress(Path(f"{path}.gz").read_bytes())


def zipped(files):
    buffer = BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return buffer.getvalue()


def unzipped(data):
    with zipfile.ZipFile(BytesIO(data)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def tarred(files, compression=""):
    buffer = BytesIO()
    with tarfile.open(fileobj=buffer, mode=f"w:{compression}") as archive:
        for name, data in files:
            entry = tarfile.TarInfo(name)
            entry.size = len(data)
            archive.addfile(entry, BytesIO(data))
    return buffer.getvalue()


def streams(data):
    """Those in the root of a compound file."""
    with olefile.OleFileIO(BytesIO(data)) as ole:
        return {path[0]: ole.openstream(path).read() for path in ole.listdir() if len(path) == 1}


def compound(tree):
    """A compound file (MS-CFB) from nested dicts of bytes."""
    end, free = 0xFFFFFFFE, 0xFFFFFFFF
    sectors, table, mini_sectors, mini_table, entries = bytearray(), [], bytearray(), [], []

    def store(data, area=sectors, chains=table, size=512):
        if not data:
            return end
        start, count = len(chains), -(-len(data) // size)
        area += data.ljust(count * size, b"\0")
        chains += [*range(start + 1, start + count), end]
        return start

    def add(name, node, kind):
        entry = {"name": name, "kind": kind, "next": free, "child": free, "start": 0, "size": 0}
        entries.append(entry)
        if isinstance(node, bytes):
            where = (mini_sectors, mini_table, 64) if len(node) < 4096 else ()
            entry.update(start=store(node, *where), size=len(node))
            return entry
        previous, link = entry, "child"
        for child in sorted(node, key=lambda child: (len(child), child.upper())):
            previous[link], link = len(entries), "next"
            previous = add(child, node[child], 2 if isinstance(node[child], bytes) else 1)
        return entry

    def numbers(values, count):
        return struct.pack(f"<{count}I", *values, *[free] * (count - len(values)))

    def record(name, kind, next, child, start, size):
        name = (name + "\0").encode("utf-16-le")
        return struct.pack(
            "<64sHBBIII36xIQ", name, len(name), kind, 1, free, next, child, start, size
        )

    add("Root Entry", tree, 5).update(start=store(bytes(mini_sectors)), size=len(mini_sectors))
    mini_count = -(-len(mini_table) // 128)
    mini_start = store(numbers(mini_table, mini_count * 128))
    directory = store(b"".join(record(**entry) for entry in entries))
    count = len(table) // 127 + 1
    places = range(len(table), len(table) + count)
    header = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + struct.pack(
        "<16x5H10x8I",
        62,
        3,
        0xFFFE,
        9,
        6,
        count,
        directory,
        0,
        4096,
        mini_start,
        mini_count,
        end,
        0,
    )
    return header + numbers(places, 109) + sectors + numbers(table + [end - 1] * count, count * 128)


def packaged(name, data):
    """The OLE object that Office makes of a file dropped into a document."""
    path = b"C:\\" + name + b"\0"
    sized = [struct.pack("<I", len(field)) + field for field in (path, data)]
    return b"\x02\x00" + name + b"\0" + path + b"\0\0\x03\0" + b"".join(sized)


def pdf(pages, page="", catalog="", trailer="", objects=()):
    """Each page is lines of text, or an image. Further objects are numbered from 3."""
    bodies = [f"<</Type/Catalog/Pages 2 0 R{catalog}>>".encode(), b"", *objects]
    kids = ""
    for lines in pages:
        if isinstance(lines, list):
            marks = "BT/F 12 Tf 14 TL 20 700 Td" + "".join(f"({line})'" for line in lines) + " ET"
        else:
            size = f"/W {lines.width}/H {lines.height}"
            pixels = lines.tobytes().hex()
            marks = f"600 0 0 150 0 600 cm BI{size}/CS/G/BPC 8/F/AHx ID {pixels}> EI"
        bodies.append(pdf_stream(marks.encode()))
        font = "/Resources<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>"
        box = "/MediaBox[0 0 600 800]"
        bodies.append(
            f"<</Type/Page/Parent 2 0 R{box}{font}/Contents {len(bodies)} 0 R{page}>>".encode()
        )
        kids += f"{len(bodies)} 0 R "
    bodies[1] = f"<</Type/Pages/Count {len(pages)}/Kids[{kids}]>>".encode()
    data, table = b"%PDF-1.4\n", b""
    for number, body in enumerate(bodies, 1):
        table += b"%010d 00000 n \n" % len(data)
        data += b"%d 0 obj\n%b\nendobj\n" % (number, body)
    count = len(bodies) + 1
    table = b"xref\n0 %d\n0000000000 65535 f \n%b" % (count, table)
    ending = f"trailer\n<</Size {count}/Root 1 0 R{trailer}>>\nstartxref\n{len(data)}\n%%EOF"
    return data + table + ending.encode()


def pdf_stream(data):
    return b"<</Length %d>>stream\n%b\nendstream" % (len(data), data)
