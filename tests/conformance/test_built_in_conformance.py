import shutil

import pytest

import headrace as hr
from headrace.outputs.collection import CollectionOutput
from headrace.sources.collection import CollectionSource
from headrace.testing import OutputSuite, SourceSuite


class TestFiles(SourceSuite):
    awkward_ids = (*SourceSuite.awkward_ids, "line\nbreak", "back\\slash", "latin\udce9", "-", "*")
    lag = 0.03

    @pytest.fixture
    def root(self, tmp_path):
        (tmp_path / "root").mkdir()
        return tmp_path / "root"

    @pytest.fixture
    def make_source(self, root):
        return lambda: hr.Files(root)

    @pytest.fixture
    def write(self, root):
        def write(id, text):
            (root / id).parent.mkdir(exist_ok=True)
            (root / id).write_text(text)

        return write

    @pytest.fixture
    def remove(self, root):
        return lambda id: (root / id).unlink()


class TestCollectionSource(SourceSuite):
    awkward_ids = (*SourceSuite.awkward_ids, "nul\0", "latin\udce9", "\\u0000", "x" * 3000)

    @pytest.fixture
    def collection(self, tmp_path):
        collection = hr.Collection("kept", tmp_path / "state")
        collection.update([])
        return collection

    @pytest.fixture
    def make_source(self, collection):
        return lambda: CollectionSource(collection.name)

    @pytest.fixture
    def write(self, collection):
        return lambda id, text: collection.update([hr.Document(id, text)])

    @pytest.fixture
    def remove(self, collection):
        return collection.delete


class TestSQLite(OutputSuite):
    @pytest.fixture
    def make_output(self, tmp_path):
        return lambda: hr.SQLite(tmp_path / "out" / "out.db")

    @pytest.fixture
    def drop_target(self, tmp_path):
        return (tmp_path / "out" / "out.db").unlink


class TestIndex(OutputSuite):
    @pytest.fixture
    def make_output(self):
        return hr.Index

    @pytest.fixture
    def drop_target(self, tmp_path):
        return lambda: shutil.rmtree(tmp_path / "state" / "index")


class TestCollectionOutput(OutputSuite):
    shares_ids = False  # an id names one stored document, so that other jobs can update it

    @pytest.fixture
    def make_output(self):
        return lambda: CollectionOutput("kept")

    @pytest.fixture
    def drop_target(self, tmp_path):
        return hr.Collection("kept", tmp_path / "state").drop
