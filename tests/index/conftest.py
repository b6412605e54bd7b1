import pytest

from headrace.model import Context, Record
from headrace.outputs.index import DEFAULT_FOLDER, Index


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "state" / DEFAULT_FOLDER


@pytest.fixture
def opened(folder):
    """Opens the default index for a job, and closes it after the test."""
    indexes = []

    def open_index(job="job"):
        indexes.append(index := Index())
        index.open(Context(job, folder.parent))
        return index

    yield open_index
    for index in indexes:
        index.close()


@pytest.fixture
def record():
    def make(key, text="", **attributes):
        made = Record(key, **{"job": "job", "id": key, "text": text} | attributes)
        made.digest = made.checksum()
        return made

    return make


@pytest.fixture
def fill(opened):
    def commit(*records):
        index = opened()
        assert not index.put(records)
        index.commit()
        index.close()

    return commit
