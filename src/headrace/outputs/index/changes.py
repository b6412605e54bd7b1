"""What waits for a commit, in a form that is cheap to make and to hand to another process."""

from array import array

from msgspec import Struct, json, structs

from headrace.model import Record, Tokens

_encode = json.Encoder(order="sorted").encode  # sets need the order that the checksum gave them
decode_record = json.Decoder(Record).decode


class Entry(Struct, array_like=True, gc=False):
    """A record as the index stores it."""

    record: bytes
    """As JSON, without its vector."""
    vector: bytes | None = None
    """As 32-bit floats."""

    @classmethod
    def of(cls, record: Record) -> "Entry":
        if record.vector is None:
            return cls(_encode(record))
        vector = array("f", record.vector).tobytes()
        return cls(_encode(structs.replace(record, vector=None)), vector)

    @property
    def key(self) -> str:
        return decode_record(self.record).key

    def to_record(self) -> Record:
        record = decode_record(self.record)
        if self.vector is not None:
            record.vector = array("f", self.vector).tolist()
        return record

    def with_access(self, access: Tokens) -> "Entry":
        record = decode_record(self.record)
        record.access = access
        return Entry(_encode(record), self.vector)


class Changes(Struct):
    entries: dict[str, Entry | None] = {}
    """What each key is to hold. None deletes it."""
    access: dict[str, Tokens] = {}
    """New access for other keys."""

    def __len__(self) -> int:
        return len(self.entries) + len(self.access)
