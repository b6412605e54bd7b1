"""Sound plug-ins of every shape, which keep all in memory, and suites for them."""

from copy import copy

import pytest

import headrace as hr
from headrace.testing import OutputSuite, SourceSuite


class Site:
    def __init__(self):
        self.pages, self.log = {}, []

    def write(self, id, text):
        self.log.append(id)
        self.pages[id] = len(self.log), text

    def remove(self, id):
        self.log.append(id)
        del self.pages[id]


class Whole(hr.Source):
    def __init__(self, site):
        self.site = site

    def scan(self, checkpoint):
        return [hr.Document(id, text) for id, (_, text) in self.site.pages.items()]


class Paged(Whole):
    concurrency = 3

    def scan(self, checkpoint):
        for id in sorted(self.site.pages):
            if checkpoint is None or id > checkpoint:
                yield self.ref(id)
                yield hr.Checkpoint(id)

    def ref(self, id):
        return hr.Ref(id, self.site.pages[id][0])

    def fetch(self, ref):
        if ref.id not in self.site.pages:
            raise hr.Gone
        return hr.Document(ref.id, self.site.pages[ref.id][1])

    def exists(self, ref):
        return ref.id in self.site.pages


class Graph(Paged):
    def scan(self, checkpoint):
        yield hr.Ref("home", hub=True)

    def fetch(self, ref):
        if ref.id == "home":
            return hr.Document("home", children=[self.ref(id) for id in self.site.pages])
        return super().fetch(ref)


class Feed(Paged):
    def cursor(self):
        return len(self.site.log)

    def changes(self, cursor):
        for id in self.site.log[cursor:]:
            yield self.ref(id) if id in self.site.pages else hr.Deletion(id)
        yield hr.Checkpoint(self.cursor())


class Shelf:
    def __init__(self):
        self.records, self.identities = {}, {}

    def drop(self):
        self.records.clear()
        self.identities.clear()


class Least(hr.Output):
    batch_records = 50

    def __init__(self, shelf):
        self.shelf = shelf

    def put(self, records):
        self.shelf.records.update({record.key: copy(record) for record in records})

    def delete(self, keys):
        for key in keys:
            self.shelf.records.pop(key, None)


class Most(Least):
    def open(self, context):
        self.job = context.job

    def set_access(self, access):
        for key in access.keys() & self.shelf.records.keys():
            self.shelf.records[key].access = access[key]

    def records(self):
        return [record for record in self.shelf.records.values() if record.job == self.job]

    def identity(self):
        return self.shelf.identities.get(self.job)

    def set_identity(self, identity):
        self.shelf.identities[self.job] = identity


class SiteSuite(SourceSuite):
    @pytest.fixture
    def site(self):
        return Site()

    @pytest.fixture
    def make_source(self, site):
        return lambda: self.plugin(site)

    @pytest.fixture
    def write(self, site):
        return site.write

    @pytest.fixture
    def remove(self, site):
        return site.remove


class ShelfSuite(OutputSuite):
    @pytest.fixture
    def shelf(self):
        return Shelf()

    @pytest.fixture
    def make_output(self, shelf):
        return lambda: self.plugin(shelf)

    @pytest.fixture
    def drop_target(self, shelf):
        return shelf.drop
