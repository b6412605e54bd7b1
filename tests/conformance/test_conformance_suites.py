"""The suites pass sound plug-ins of every shape, and fail broken ones."""

from copy import copy

import pytest
from conformance.memory_plugins import (
    Feed,
    Graph,
    Least,
    Most,
    Paged,
    Shelf,
    ShelfSuite,
    Site,
    SiteSuite,
    Whole,
)

import headrace as hr
from headrace.testing.outputs import Target
from headrace.testing.sources import Place


class TestWholeDocuments(SiteSuite):
    plugin = Whole


class TestGraph(SiteSuite):
    plugin = Graph


class TestFeed(SiteSuite):
    plugin = Feed


class TestMost(ShelfSuite):
    plugin = Most


class TestLeast(ShelfSuite):
    plugin = Least

    @pytest.fixture
    def read_back(self, shelf):
        return lambda job: [record for record in shelf.records.values() if record.job == job]


class SizeAsVersion(Paged):
    def ref(self, id):
        return hr.Ref(id, len(self.site.pages[id][1]))


class RestlessVersion(Paged):
    def ref(self, id):
        return hr.Ref(id, len(self.site.log))


class FirstPageOnly(Paged):
    def scan(self, checkpoint):
        return [self.ref(id) for id in list(self.site.pages)[:5]]


class BaseNames(Paged):
    def fetch(self, ref):
        name = ref.id.rpartition("/")[2]
        twin = next(id for id in self.site.pages if id.endswith(name))
        return hr.Document(ref.id, self.site.pages[twin][1])


class NeverGone(Paged):
    def fetch(self, ref):
        return hr.Document(ref.id, self.site.pages.get(ref.id, (0, "404"))[1])


class AlwaysExists(Paged):
    def exists(self, ref):
        return True


class SkipsOnResuming(Paged):
    def scan(self, checkpoint):
        return list(super().scan(checkpoint))[2 if checkpoint else 0 :]


class FeedWithoutDeletions(Feed):
    def changes(self, cursor):
        return [item for item in super().changes(cursor) if not isinstance(item, hr.Deletion)]


class FeedThatRunsAhead(Feed):
    def changes(self, cursor):
        return [*super().changes(cursor), hr.Checkpoint(self.cursor() + 1)]


class MergesFields(Most):
    def put(self, records):
        for record in map(copy, records):
            record.fields = self.shelf.records.get(record.key, record).fields | record.fields
            super().put([record])


class MindsMissingKeys(Most):
    def delete(self, keys):
        return {key: KeyError(key) for key in keys if not self.shelf.records.pop(key, None)}


class Forgetful(Most):
    def open(self, context):
        super().open(context)
        self.shelf.records.clear()


class FoldsKeys(Most):
    def put(self, records):
        self.shelf.records.update({record.key.lower(): record for record in records})


class CutsText(Most):
    def put(self, records):
        for record in map(copy, records):
            record.text = record.text[:32_000]
            super().put([record])


class CannotClose(Most):
    def set_access(self, access):
        super().set_access({key: tokens for key, tokens in access.items() if tokens})


class MixesJobs(Most):
    def records(self):
        return self.shelf.records.values()


class OneIdentity(Most):
    def identity(self):
        return next(reversed(self.shelf.identities.values()), None)


class Eager(Most):
    def open(self, context):
        super().open(context)
        context.state.mkdir()


FAULTS = {
    SizeAsVersion: "test_an_edit_changes_the_version",
    RestlessVersion: "test_versions_are_stable",
    FirstPageOnly: "test_additions_are_listed_once_and_fetched",
    BaseNames: "test_awkward_ids",
    NeverGone: "test_fetching_a_deleted_document_raises_gone",
    AlwaysExists: "test_exists",
    SkipsOnResuming: "test_a_scan_resumes_from_each_checkpoint",
    FeedWithoutDeletions: "test_a_whole_sync",
    FeedThatRunsAhead: "test_the_feed_tells_of_every_change",
    MergesFields: "test_put_replaces_the_whole_record",
    MindsMissingKeys: "test_deleting_a_missing_key_is_no_error",
    Forgetful: "test_committed_records_are_there_after_reopening",
    FoldsKeys: "test_awkward_keys",
    CutsText: "test_awkward_ids_and_text",
    CannotClose: "test_set_access_changes_nothing_else",
    MixesJobs: "test_two_jobs_side_by_side",
    OneIdentity: "test_identity_is_kept_for_each_job",
}


@pytest.mark.parametrize(("plugin", "test"), FAULTS.items())
def test_a_broken_plugin_fails(plugin, test, tmp_path):
    site, shelf = Site(), Shelf()
    if issubclass(plugin, hr.Source):
        suite, subject = (
            SiteSuite(),
            Place(lambda: plugin(site), site.write, site.remove, tmp_path, 0),
        )
    else:
        suite, subject = ShelfSuite(), Target(lambda: plugin(shelf), None, tmp_path)
    with pytest.raises((AssertionError, pytest.fail.Exception)):
        getattr(suite, test)(subject)


def test_an_output_that_writes_on_opening_fails(tmp_path):
    target = Target(lambda: Eager(Shelf()), None, tmp_path / "state")
    with pytest.raises(AssertionError):
        ShelfSuite().test_opening_creates_nothing(target, tmp_path)
