"""Making Windows security descriptors."""

import struct

ALLOW, DENY = 0, 1
READ, WRITE, FULL, GENERIC_READ = 0x120089, 0x120116, 0x1F01FF, 1 << 31
INHERIT_ONLY = 0x8 | 0x3
EVERYBODY = "S-1-1-0"


def descriptor(entries, owner=None):
    """Each entry is its kind, its mask, its SID and perhaps flags. None makes a null DACL."""
    owned = _sid(owner) if owner else b""
    dacl = b""
    if entries is not None:
        packed = b"".join(_entry(*entry) for entry in entries)
        dacl = struct.pack("<BxHH2x", 2, 8 + len(packed), len(entries)) + packed
    offsets = 20 if owned else 0, 0, 0, 20 + len(owned) if dacl else 0
    return struct.pack("<BxH4I", 1, 0x8004, *offsets) + owned + dacl


def _entry(kind, mask, sid, flags=0):
    return struct.pack("<BBHI", kind, flags, 8 + len(_sid(sid)), mask) + _sid(sid)


def _sid(text):
    _, revision, authority, *numbers = text.split("-")
    head = bytes([int(revision), len(numbers)]) + int(authority).to_bytes(6)
    return head + struct.pack(f"<{len(numbers)}I", *map(int, numbers))
