from importlib.util import find_spec
from pathlib import Path

import pytest
from store.storing import Shelves, headrace, lines, synced, write

import headrace as hr

FILES = {
    "returns.md": "# Refunds\nWe repay any purchase.\n# Exchanges\nGoods may be swapped.\n",
    "ice.html": "<html><title>Ice</title><p>Glaciers carve valleys out of rock.</p></html>",
    "tea.txt": "Green leaves are steamed, then dried.",
}
QUESTION = "money back"


@pytest.mark.skipif(not find_spec("onnxruntime"), reason="needs the embed extra")
def test_from_files_to_answers_with_a_real_model(tmp_path):
    write(tmp_path / "docs", FILES)
    Path("headrace.toml").write_text("""
        [jobs.docs]
        source = { type = "files", path = "docs", permissions = false }
        steps = ["extract", "chunk", { type = "embed", model = "Xenova/all-MiniLM-L6-v2" }]
        access = ["ann"]
    """)
    assert lines("sync")[0]["steps"]["embed"] == {"ran": 4, "cached": 0}
    Path("headrace.toml").unlink()  # a search needs only the state

    assert hr.search(QUESTION, mode="text") == []
    best = hr.search(QUESTION, user="ann")[0]
    assert (best.id, best.fields["heading"], len(best.vector)) == ("returns.md", "Refunds", 384)
    assert hr.search(QUESTION, user="bob") == []
    assert [hit.id for hit in hr.search(QUESTION, limit=1, where={"type": "text/html"})] == [
        "ice.html"
    ]
    assert hr.search("money back steamed")[0].id == "tea.txt"
    assert hr.search("money back refunded steamed", mode="vector")[0].id == "returns.md"

    ids = [hit["id"] for hit in lines("search", QUESTION)]
    assert (ids[0], sorted(ids)) == ("returns.md", sorted(FILES))
    shown = headrace("search", QUESTION, "--limit", "1").stdout
    assert (shown.count("returns.md"), "[Refunds]" in shown, "[Exchanges]" in shown) == (1, 1, 1)


def embedded(name, *steps):
    synced(hr.Job(name, Shelves(hr.Document("a", "green tea"), hr.Document("b", "ice")), steps))


@pytest.mark.parametrize("status", [401, 503])
def test_a_search_goes_by_words_while_the_endpoint_is_down(endpoint, caplog, status):
    embedded("job", hr.Embed("m", url=endpoint.url, query_prefix="q: "))
    assert [hit.id for hit in hr.search("tea")] == ["a", "b"]
    assert (endpoint.texts[-1], caplog.text) == ("q: tea", "")

    endpoint.status = lambda texts: status
    assert [hit.id for hit in hr.search("tea")] == ["a"]
    assert f"answered {status}" in caplog.text
    with pytest.raises(hr.Unavailable, match="cannot embed the query"):
        hr.search("tea", mode="hybrid")
    searched = headrace("search", "tea")
    assert ("green tea" in searched.stdout, "by words only" in searched.stderr) == (True, True)
    assert "cannot embed" in headrace("search", "tea", "--mode", "vector", status=1).stderr


def test_a_vector_search_needs_exactly_one_model(endpoint, caplog):
    embedded("plain")
    with pytest.raises(hr.ConfigError, match="has an embed step"):
        hr.search("tea", mode="vector")
    for model in "small", "large":
        embedded(model, hr.Embed(model, url=endpoint.url))
    assert (len(hr.search("tea")), "different models" in caplog.text) == (3, True)
    with pytest.raises(hr.ConfigError, match="different models"):
        hr.search("tea", mode="vector")
    assert len(hr.search("tea", job="large", mode="vector")) == 2


@pytest.mark.parametrize("mode", [None, "vector", "hybrid"])
def test_exclusions_are_obeyed_and_not_embedded(endpoint, mode):
    embedded("job", hr.Embed("m", url=endpoint.url))
    endpoint.texts.clear()
    assert hr.search("-patent", mode=mode) == hr.search("-patent, -ice", mode=mode) == []
    assert [hit.id for hit in hr.search('cold -"green tea" drink', mode=mode)] == ["b"]
    assert endpoint.texts == ["cold drink"]


@pytest.mark.parametrize("mode", ["vector", "hybrid"])
def test_an_empty_query_cannot_be_embedded(mode):
    with pytest.raises(hr.ConfigError, match="the query is empty"):
        hr.search(" ", mode=mode)
