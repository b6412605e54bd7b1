"""A small world that changes and breaks at random, and knows what its outputs should hold."""

import random
import threading
import zlib
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from msgspec import structs

import headrace as hr
from headrace.database import Database

PEOPLE = ("ann", "bob", "cy")
IDS = ("a/1", "a/2", "a/3", "b/1", "b/2", "b/\udc80", "c", "d")
STEPS = ("mark", "other mark", "split", "cached", "note access", "drop", "no images")
KEYS = (None, "{id}|{part}", "{url}|{part}")
_clock = threading.RLock()


class Crash(BaseException):
    """Stands for the death of the process."""


def viewers(access):
    return set(PEOPLE) if "public" in access else set(access)


def spelled(id):
    return id.replace("\udc80", "\\udc80")


@dataclass(frozen=True)
class Page:
    parts: tuple  # of (name, words). Each word is written once, so it tells whose text it is.
    readers: tuple
    url: str
    type: str
    versioned: bool


@dataclass
class Target:
    """What an output writes to, and how the job is set up for it."""

    features: set
    batch: int
    steps: list
    key: str | None
    in_use: bool = True
    setting: int = 0
    records: dict = field(default_factory=dict)
    identity: str | None = None
    backup: tuple | None = None
    writes: int = 0
    troubled: bool = False


class World:
    def __init__(self, seed, state):
        self.random = choose = random.Random(seed)
        self.state = state
        self.access_from = choose.choice(["listing", "fetch", "job"])
        self.yields = choose.choice(["refs", "refs", "documents", "graph"])
        self.features = {name for name in ("changes", "exists") if choose.random() < 0.5}
        if self.yields == "graph":
            self.features.discard("changes")
        self.checkpoints = choose.random() < 0.5
        self.concurrency = choose.choice([1, 1, 3])
        self.versioned = choose.choice([1, 1, 0.6, 0])
        self.job_access, self.steps = self._readers(), self._steps()
        self.targets = {name: self._target() for name in "xyz"[: choose.randint(1, 3)]}
        self.pages, self.earlier, self.log, self.horizon = {}, {}, [], 0
        self.earlier_setup = None
        self.entitled = {}  # by word, all who could read it at some time
        self.told = {}  # by id, the readers that the engine was last given, or could have fetched
        self.leaks = []
        self.calm()
        for _ in range(5):
            self.edit()

    # Changes at the source

    def change(self):
        moves = [self.edit] * 4 + [self.share, self.revert, self.reconfigure] * 2
        moves += [self.rename, self.delete, self.swap_urls, self.expire, self.revert_setup]
        moves += [self.back_up, self.restore, self.drop]
        self.random.choice(moves)()

    def edit(self):
        choose, id = self.random, self.random.choice(IDS)
        old = self.pages.get(id)
        page = Page(
            self._parts(old),
            old.readers if old and choose.random() < 0.5 else self._readers(),
            old.url if old and choose.random() < 0.7 else self._free_url(),
            "image/png" if choose.random() < 0.2 else "text/plain",
            choose.random() < self.versioned,
        )
        self._set(id, page)

    def share(self):
        if id := self._some_id():
            self._set(id, replace(self.pages[id], readers=self._readers()))

    def revert(self):
        for id, page in list(self.earlier.items())[-self.random.randint(1, 3) :]:
            if not page or all(p.url != page.url for i, p in self.pages.items() if i != id):
                self._set(id, page)

    def rename(self):
        if (old := self._some_id()) and (new := self.random.choice(IDS)) != old:
            page = self.pages[old]
            self._set(old, None)
            self._set(new, page)

    def delete(self):
        if id := self._some_id():
            self._set(id, None)

    def swap_urls(self):
        if (one := self._some_id()) and (other := self._some_id()):
            first, second = self.pages[one], self.pages[other]
            self._set(one, replace(first, url=second.url))
            self._set(other, replace(second, url=first.url))

    def expire(self):
        self.horizon = len(self.log)

    # Changes to the job and its targets

    def reconfigure(self):
        self.earlier_setup = self._setup()
        target = self._some_target()
        match self.random.randrange(7):
            case 0:
                self.steps = self._steps()
            case 1:
                target.steps = self._steps()
            case 2:
                target.key = self.random.choice(KEYS)
            case 3:
                self.job_access = self._readers()
            case 4:
                target.setting += 1
            case _:
                target.in_use = not target.in_use or len(self.in_use()) == 1
        self._entitle()

    def revert_setup(self):
        if self.earlier_setup:
            self.steps, self.job_access, targets = self.earlier_setup
            for target, setup in zip(self.targets.values(), targets, strict=True):
                target.steps, target.key, target.in_use = setup
            self._entitle()

    def back_up(self):
        target = self._some_target()
        target.backup = dict(target.records), target.identity

    def restore(self):
        target = self._some_target()
        if target.backup and {"identity", "records"} <= target.features:
            target.records, target.identity = dict(target.backup[0]), target.backup[1]

    def drop(self):
        name = self.random.choice(list(self.targets))
        target, ledger = self.targets[name], hr.Ledger(self.state)
        target.records, target.identity = {}, None
        if "identity" not in target.features and name in ledger.jobs().get("job", ()):
            ledger.reset(name)

    # Syncing, and what must hold afterwards

    def calm(self):
        self.trouble, self.salt, self.calls = {}, 0, {}
        self.ticks, self.crash_at = 0, None
        self.met, self.raced = set(), False

    def storm(self):
        places = ["listing", "fetch", "step", "race", "puts", *self.targets]
        chosen = self.random.sample(places, self.random.randint(1, 3))
        self.trouble = {place: self.random.choice([0.1, 0.3, 1]) for place in chosen}
        self.salt = self.random.random()

    def sync(self):
        """The report, or None after a crash."""
        for target in self.targets.values():
            target.writes, target.troubled = 0, False
        try:
            report = self._job().sync(self.state, confirm_deletes=True)
        except Crash:
            report = None
            self.told.clear()
        assert not self.leaks
        if report:
            self._check_revocations()
            if report.ok and not self.raced:
                self._check_exact()
        self.calm()
        return report

    def settle(self):
        """A clean sync brings every output in step, and one more writes nothing."""
        report = self.sync()
        if any("interrupted listing" in problem for problem in report.problems):
            report = self.sync()
        assert report.ok, report
        report = self.sync()
        assert report.ok, report
        assert not any(target.writes for target in self.targets.values())
        assert not any(counts["ran"] for counts in report.steps.values())
        if all(page.versioned for page in self.pages.values()) and self.yields != "graph":
            assert report.fetched == 0

    def _check_exact(self):
        for name, target in self.in_use().items():
            held = [
                (target.key and key, r.id, r.part, r.url, r.text, r.fields, r.access)
                for key, r in target.records.items()
            ]
            assert sorted(held, key=ascii) == sorted(self._rebuild(target), key=ascii), name

    def _check_revocations(self):
        for name, target in self.in_use().items():
            for id in () if target.troubled else self.met & self.told.keys():
                readers = self.job_access if self.access_from == "job" else self.told[id]
                for record in target.records.values():
                    if record.id == spelled(id):
                        assert viewers(record.access) <= viewers(readers), (name, record)

    def _rebuild(self, target):
        steps = self.steps + target.steps
        for id, page in self.pages.items():
            if "no images" in steps and page.type == "image/png":
                continue
            access = self._access(page)
            parts = [(name, " ".join(words), {}) for name, words in page.parts]
            for step in steps:
                parts = [after for part in parts for after in _modelled(step, *part, access)]
            for part, text, fields in parts:
                key = target.key and target.key.format(id=spelled(id), part=part, url=page.url)
                yield key, spelled(id), part, page.url, text, fields, access

    # What the plug-ins ask

    def tick(self):
        """A moment at which the process may die. Once it has, nothing more takes effect."""
        with _clock:
            self.ticks += 1
            if self.crash_at is not None and self.ticks > self.crash_at:
                raise Crash

    def fault(self, place, what, kinds):
        """One of `kinds` or None, whichever thread asks first."""
        if place not in self.trouble:
            return None
        with _clock:
            count = self.calls[place, what] = self.calls.get((place, what), 0) + 1
        dice = random.Random(ascii((self.salt, place, what, count)))
        return dice.choice(kinds) if dice.random() < self.trouble[place] else None

    def race(self, id):
        """An edit between the listing and the fetch."""
        with _clock:
            if id in self.pages and self.fault("race", id, [True]):
                self.raced = True
                self._set(id, replace(self.pages[id], parts=self._parts(self.pages[id])))

    def version(self, page):
        readers = page.readers if self.access_from == "fetch" else ()
        spelling = ascii((page.parts, page.url, page.type, readers))
        return zlib.crc32(spelling.encode()) if page.versioned else None

    def in_use(self):
        return {name: target for name, target in self.targets.items() if target.in_use}

    def _job(self):
        return hr.Job(
            "job",
            Site(self),
            [Act(self, name) for name in self.steps],
            [
                hr.Branch(Sink(self, name, t.setting), [Act(self, s) for s in t.steps], t.key)
                for name, t in self.in_use().items()
            ],
            access=self.job_access,
            retries=hr.Retries(backoff=0.001, patience=0.002),
            workers=2,
        )

    def _set(self, id, page):
        self.earlier.pop(id, None)
        self.earlier[id] = self.pages.pop(id, None)
        if page:
            self.pages[id] = page
        self.log.append(id)
        self._entitle()

    def _entitle(self):
        for page in self.pages.values():
            for _, words in page.parts:
                for word in words:
                    self.entitled[word] |= viewers(self._access(page))

    def _access(self, page):
        return self.job_access if self.access_from == "job" else page.readers

    def _setup(self):
        targets = [(t.steps, t.key, t.in_use) for t in self.targets.values()]
        return self.steps, self.job_access, targets

    def _parts(self, old):
        kept = dict(old.parts) if old else {}
        return tuple(
            (name, kept[name] if name in kept and self.random.random() < 0.4 else self._words())
            for name in ("", "p", "q")[: self.random.choice([1, 1, 2, 3])]
        )

    def _words(self):
        first = len(self.entitled)
        words = tuple(f"w{first + n}" for n in range(self.random.randint(1, 2)))
        self.entitled |= {word: set() for word in words}
        return words

    def _readers(self):
        if self.random.random() < 0.15:
            return ("public",)
        return tuple(person for person in PEOPLE if self.random.random() < 0.6)

    def _steps(self):
        return self.random.sample(STEPS, self.random.randint(0, 2))

    def _target(self):
        features = {f for f in ("set_access", "identity", "records") if self.random.random() < 0.7}
        batch = self.random.choice([1, 3, 100])
        return Target(features, batch, self._steps(), self.random.choice(KEYS))

    def _free_url(self):
        taken = {page.url for page in self.pages.values()}
        # Some are ids too, so that keys collide when a template changes.
        return self.random.choice([url for url in (*IDS[:5], *"uvwxyz") if url not in taken])

    def _some_id(self):
        return self.random.choice(sorted(self.pages)) if self.pages else None

    def _some_target(self):
        return self.random.choice(list(self.targets.values()))


def _modelled(step, part, text, fields, access):
    match step:
        case "mark" | "other mark" | "cached":
            return [(part, text, fields | {step: len(text)})]
        case "note access":
            return [(part, text, fields | {"readers": len(access)})]
        case "drop":
            return [] if text.endswith("3") else [(part, text, fields)]
        case "split":
            return [(f"{part}/{w}.{len(part)}".lstrip("/"), w, fields) for w in text.split()]
    return [(part, text, fields)]


class Act(hr.Step):
    def __init__(self, world, does):
        self.world, self.does = world, does
        self.reads = None if does == "note access" else ["text"]
        self.cache = does == "cached"

    def admit(self, ref):
        if self.does == "no images" and ref.type == "image/png":
            raise hr.Skip("an image")

    def __call__(self, doc):
        errors = [ValueError, ValueError, hr.Retry, hr.Unavailable]
        if error := self.world.fault("step", (self.does, doc.text), errors):
            raise error("step trouble")
        match self.does:
            case "mark" | "other mark" | "cached":
                doc.fields[self.does] = len(doc.text)
            case "note access":
                doc.fields["readers"] = len(doc.access)
            case "drop" if doc.text.endswith("3"):
                return None
            case "split":
                return [doc.replace(part=f"{w}.{len(doc.part)}", text=w) for w in doc.text.split()]
        return doc


class Site(hr.Source):
    def __init__(self, world):
        self.world, self.concurrency = world, world.concurrency

    def offers(self, method):
        return method in self.world.features or (
            method == "fetch" and self.world.yields != "documents"
        )

    def scan(self, checkpoint):
        if self.world.yields == "graph":
            yield hr.Ref("hub:", hub=True)
            return
        hidden = yield from self._unlisted()
        for id in sorted(self.world.pages):
            if (checkpoint is None or id > checkpoint) and not id.startswith(hidden):
                self._maybe_break(id)
                yield self._item(id)
                if self.world.checkpoints:
                    yield hr.Checkpoint(id)

    def cursor(self):
        return len(self.world.log)

    def changes(self, cursor):
        if cursor < self.world.horizon:
            raise hr.CursorExpired
        hidden = yield from self._unlisted()
        for position, id in enumerate(self.world.log[cursor:], cursor + 1):
            self._maybe_break(id)
            if not id.startswith(hidden):
                yield self._item(id) if id in self.world.pages else hr.Deletion(id)
            yield hr.Checkpoint(position)

    def exists(self, ref):
        if self.world.fault("fetch", ("exists", ref.id), [True]):
            raise TimeoutError
        return ref.id in self.world.pages

    def fetch(self, ref):
        world = self.world
        errors = [OSError, OSError, hr.Forbidden, hr.Retry, hr.Unavailable]
        if error := world.fault("fetch", ref.id, errors):
            raise error("fetch trouble")
        if ref.id.startswith("hub:"):
            return hr.Document(ref.id, children=self._children(ref.id.removeprefix("hub:")))
        world.race(ref.id)
        if ref.id not in world.pages:
            raise hr.Gone
        # Where only the listing knows the access, a document that none named has to bring its own.
        unlisted = world.access_from == "listing" and world.yields == "graph"
        return self._parts(ref.id, with_access=world.access_from == "fetch" or unlisted)

    def _children(self, folder):
        below = [id for id in sorted(self.world.pages) if id[: id.find("/") + 1] == folder]
        hubs = ["hub:"] if folder else ["hub:a/", "hub:b/"]  # with a link back to the root
        return [*(hr.Ref(hub, hub=True) for hub in hubs), *map(self._item, below)]

    def _unlisted(self):
        if kind := self.world.fault("listing", "folder", ["down", "forbidden", None]):
            yield hr.Unlisted("a/", kind, forbidden=kind == "forbidden")
        return ("a/",) if kind else ()

    def _maybe_break(self, id):
        if self.world.fault("listing", id, [True, None]):
            raise ConnectionError("listing trouble")

    def _item(self, id):
        world, page = self.world, self.world.pages[id]
        world.met.add(id)
        if world.yields == "documents":
            return self._parts(id, with_access=world.access_from != "job")
        if world.access_from != "fetch" or page.versioned:
            world.told[id] = page.readers
        access = page.readers if world.access_from == "listing" else None
        return hr.Ref(id, world.version(page), type=page.type, access=access)

    def _parts(self, id, with_access):
        page = self.world.pages[id]
        self.world.told[id] = page.readers
        first = hr.Document(id, url=page.url, type=page.type, version=self.world.version(page))
        first.access = page.readers if with_access else None
        return [first.replace(part=name, text=" ".join(words)) for name, words in page.parts]


class Sink(hr.Output):
    """Whether a write shows before its commit is left to chance."""

    def __init__(self, world, name, setting):
        self.world, self.name, self.place = world, name, world.targets[name]
        self.batch_records = self.place.batch
        self.uncommitted = []

    def offers(self, method):
        return method in self.place.features

    def open(self, context):
        self._maybe_fail("open", [ConnectionError, None, None])

    def put(self, records):
        return self._write("put", {record.key: record for record in records})

    def delete(self, keys):
        return self._write("delete", dict.fromkeys(keys))

    def set_access(self, access):
        return self._write("set_access", access)

    def commit(self):
        self.world.tick()
        self._maybe_fail("commit", [ConnectionError, ValueError, None, None])
        self._flush()
        self.world.tick()

    def records(self):
        self._maybe_fail("records", [ConnectionError])
        return list(self.place.records.values())

    def identity(self):
        return self.place.identity

    def set_identity(self, identity):
        self.world.tick()
        self._maybe_fail("set_identity", [ConnectionError, None])
        self.place.identity = identity
        self.place.writes += 1
        self.world.tick()

    def _write(self, call, changes):
        self.world.tick()
        self._maybe_fail(call, [ValueError, ConnectionError, hr.Unavailable, None, None, None])
        rejected = {}
        for key, change in changes.items():
            if error := self.world.fault(self.name, key, [ValueError, hr.Retry, None]):
                rejected[key] = error("item trouble")
                self.place.troubled |= call != "put"
            elif call == "put" and self.world.fault("puts", (self.name, key), [True]):
                rejected[key] = ValueError("put trouble")
            else:
                self.uncommitted.append((key, change))
                self.place.writes += 1
            if zlib.crc32(f"{key}{self.world.ticks}".encode()) % 2:
                self._flush()
        self.world.tick()
        return rejected

    def _maybe_fail(self, call, errors):
        if error := self.world.fault(self.name, call, errors):
            self.place.troubled = True
            self.uncommitted.clear()
            raise error("output trouble")

    def _flush(self):
        records = self.place.records
        for key, change in self.uncommitted:
            if change is None:
                records.pop(key, None)
            elif isinstance(change, hr.Record):
                records[key] = change
            elif key in records:
                records[key] = structs.replace(records[key], access=change)
            for word in records[key].text.split() if key in records else ():
                if not viewers(records[key].access) <= self.world.entitled[word]:
                    self.world.leaks.append((self.name, records[key]))
        self.uncommitted.clear()


def watch_ledger(monkeypatch, tick):
    """Call `tick` just before and just after each commit to the ledger."""
    run, transaction, open_transactions = Database.run, Database.transaction, set()

    def is_new_commit(database):
        is_ledger = database.path is not None and database.path.name == "ledger.db"
        return is_ledger and database not in open_transactions

    def watched_run(database, sql, *parameters):
        if sql.startswith("PRAGMA synchronous"):
            sql = "PRAGMA synchronous = OFF"  # these crashes spare the operating system
        if not (sql.startswith(("INSERT", "UPDATE", "DELETE")) and is_new_commit(database)):
            return run(database, sql, *parameters)
        with watched_transaction(database):
            return run(database, sql, *parameters)

    @contextmanager
    def watched_transaction(database):
        if not is_new_commit(database):
            with transaction(database):
                yield
            return
        open_transactions.add(database)
        try:
            with transaction(database):
                yield
                tick()
        finally:
            open_transactions.remove(database)
        tick()

    monkeypatch.setattr(Database, "run", watched_run)
    monkeypatch.setattr(Database, "transaction", watched_transaction)
