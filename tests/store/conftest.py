import pytest
from store.storing import embedding_server


@pytest.fixture(autouse=True)
def state(private_home, tmp_path, monkeypatch):
    """Each test works in its own folder, with its own state."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HEADRACE_STATE", str(tmp_path / "state"))
    return tmp_path / "state"


@pytest.fixture
def endpoint():
    pytest.importorskip("httpx")
    with embedding_server() as server:
        yield server
