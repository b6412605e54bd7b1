"""Sources and outputs that live in memory, and misbehave when told to."""

from msgspec.structs import replace

import headrace as hr
from headrace.model import Acl

QUICK = hr.Retries(backoff=0.001, patience=0.02)


def job(source, *outputs, steps=(), name="job", **options):
    options = {"access": "public", "retries": QUICK, "workers": 1} | options
    return hr.Job(name, source, steps, outputs, **options)


def counts(report):
    """The counts that are not zero."""
    names = ("added", "updated", "unchanged", "deleted", "skipped", "failed", "held")
    return {name: getattr(report, name) for name in names if getattr(report, name)}


def misbehave(faults, name):
    """A fault is an exception, raised every time, or a list of them, raised once each."""
    fault = faults.get(name)
    if isinstance(fault, list):
        fault = fault.pop(0) if fault else None
    if fault:
        raise fault


class Notes(hr.Source):
    """Lists refs with their access, and fetches documents."""

    lists_access = True

    def __init__(self, texts=()):
        self.docs, self.faults, self.fetched, self.edits = {}, {}, [], 0
        for id, text in dict(texts).items():
            self.write(id, text)

    def fingerprint(self):
        return "notes"

    def write(self, id, text, **attributes):
        self.edits += 1
        self.docs[id] = hr.Document(id, text, **{"version": self.edits} | attributes)

    def ref(self, id):
        doc = self.docs[id]
        access = doc.access if self.lists_access else None
        return hr.Ref(id, doc.version, type=doc.type, url=doc.url, access=access)

    def scan(self, checkpoint):
        return map(self.ref, list(self.docs))

    def fetch(self, ref):
        self.fetched.append(ref.id)
        misbehave(self.faults, ref.id)
        if ref.id not in self.docs:
            raise hr.Gone
        return self.docs[ref.id]


class Feed(Notes):
    """Its change feed yields what is put in `news`: ids, or items as they are."""

    def __init__(self, texts=()):
        super().__init__(texts)
        self.news, self.scans = [], 0

    def scan(self, checkpoint):
        self.scans += 1
        return super().scan(checkpoint)

    def cursor(self):
        return len(self.news)

    def changes(self, cursor):
        for position, item in enumerate(self.news[cursor:], cursor + 1):
            if isinstance(item, BaseException):
                raise item
            yield self.ref(item) if isinstance(item, str) else item
            yield hr.Checkpoint(position)


def numbered(count, prefix="n"):
    return {f"{prefix}{n:04}": f"text {n}" for n in range(count)}


class Plain(hr.Output):
    """Only what every output must have."""

    def __init__(self, name="out"):
        self.name = name
        self.held, self.calls = {}, []
        self.faults = {}
        """By the name of a call, which then fails as a whole."""
        self.rejects = {}
        """By id, for single records."""

    def texts(self, reader=None):
        """By id, or by id and part."""
        return {
            f"{r.id}#{r.part}" if r.part else r.id: r.text
            for r in self.held.values()
            if reader is None or {reader, "public"} & set(r.access)
        }

    def took(self):
        """The calls since the last time of asking, one pair for each record."""
        calls, self.calls = self.calls, []
        return sorted(calls)

    def open(self, context):
        self.job = context.job
        misbehave(self.faults, "open")

    def put(self, records):
        misbehave(self.faults, "put")
        rejected = {}
        for record in records:
            self.calls.append(("put", record.id))
            try:
                misbehave(self.rejects, record.id)
                self.held[record.key] = record
            except Exception as error:
                rejected[record.key] = error
        return rejected

    def delete(self, keys):
        misbehave(self.faults, "delete")
        self.calls += [("delete", self.held.pop(key).id) for key in keys if key in self.held]


class Memory(Plain):
    """With every optional ability."""

    def __init__(self, name="out"):
        super().__init__(name)
        self.marks = {}

    def set_access(self, access):
        misbehave(self.faults, "set_access")
        for key in access.keys() & self.held.keys():
            self.held[key] = replace(self.held[key], access=access[key])
            self.calls.append(("access", self.held[key].id))

    def records(self):
        misbehave(self.faults, "records")
        return [record for record in self.held.values() if record.job == self.job]

    def identity(self):
        return self.marks.get(self.job)

    def set_identity(self, identity):
        self.marks[self.job] = identity


class Tag(hr.Step):
    """Sets a field, and fails on the texts in `faults`."""

    reads = ["text"]

    def __init__(self, value="", cache=False):
        self.value, self.cache, self.faults, self.seen = value, cache, {}, []

    def __call__(self, doc):
        self.seen.append(doc.text)
        misbehave(self.faults, doc.text)
        doc.fields["tag"] = self.value
        return doc


class Only(hr.Step):
    """Admits one media type."""

    reads = []

    def __init__(self, type):
        self.type = type

    def admit(self, ref):
        if ref.type not in ("", self.type):
            raise hr.Skip(f"not {self.type}")

    def __call__(self, doc):
        return doc


@hr.step(reads=["text"])
def words(doc):
    return [doc.replace(part=word, text=word) for word in doc.text.split()]


def restrict(doc):
    return doc.replace(access=Acl(["corp:group:eng", "corp:dee"], ["corp:ann"]))
