"""Searches filtered by few tokens and by many."""

import pytest
import tantivy

from headrace.outputs.index import Index, search

STRANGERS = [f"stranger {number}" for number in range(2000)]


@pytest.mark.parametrize("readable", [0, 1, 20, 600])
@pytest.mark.parametrize("mode", ["text", "vector", "hybrid"])
def test_many_tokens_find_what_few_do(fill, record, folder, readable, mode):
    fill(
        *(
            record(
                str(n),
                "common " + "filler " * (600 - n) + "rare" * (n % 50 == 0),
                id=str(n // 3),
                part=str(n),
                access=("ann", "bob") if n < readable else ("bob",),  # hers rank last
                vector=[1, 600 - n],
            )
            for n in range(600)
        )
    )
    for query in ("common", "rare", "common rare"):
        for per_document in (None, 2):
            options = {"mode": mode, "vector": [1, 0], "per_document": per_document}
            few = search(folder, query, tokens=["ann"], **options)
            many = search(folder, query, tokens=["ann", *STRANGERS], **options)
            assert [hit.key for hit in many] == [hit.key for hit in few]
            assert all("ann" in hit.access for hit in many)
            assert bool(many) == bool(readable)


def test_a_hidden_part_takes_no_place_among_its_documents_parts(fill, record, folder):
    hidden = (record(str(n), "word secret", id="mail", part=str(n)) for n in range(300))
    fill(*hidden, record("body", "a word among many others", id="mail", access=("ann",)))
    for tokens in (["ann"], ["ann", *STRANGERS]):
        hits = search(folder, "word secret", tokens=tokens, limit=1, per_document=3)
        assert [(hit.key, hit.snippet) for hit in hits] == [("body", "a word among many others")]


def test_the_access_filter_is_a_clause_that_tantivy_takes(fill, record, folder):
    tokens = ["ann", 'corp\\a "b" ]', "long" * 100, "line\nbreak", "x OR *"]
    fill(*(record(str(n), access=(token,)) for n, token in enumerate([*tokens, "bob"])))
    index = tantivy.Index.open(str(folder))
    for some in [[], tokens, *([token] for token in tokens)]:
        query = index.parse_query(Index().access_filter(some))
        assert index.searcher().search(query).count == len(some)
