"""The API as `headrace serve` runs it."""

from concurrent.futures import ThreadPoolExecutor
from threading import Event

import httpx
import pytest
from project_helper import wait_for

import headrace as hr


def test_the_bulk_port_takes_the_push_token_but_not_the_search_token(server):
    def push(token):
        options = {"job": "products", "token": server.tokens[token]}
        with hr.BulkIngester("127.0.0.1", server.bulk["port"], **options) as ingester:
            ingester.send({"id": token, "text": "tea"})

    push("push-token")
    with pytest.raises(hr.ConfigError, match="token"):
        push("search-token")
    assert [hit.id for hit in hr.search("tea")] == ["push-token"]


def test_it_stops_in_the_middle_of_a_push(server):
    stopped = Event()

    def lines():
        yield from (b'{"id": %d, "text": "tea %s"}\n' % (n, b"x" * 1000) for n in range(3000))
        stopped.wait(60)

    url = f"{server.http['url']}api/jobs/products/records"
    headers = {"Authorization": f"Bearer {server.tokens['token']}"}
    with ThreadPoolExecutor() as pool:
        pool.submit(httpx.post, url, content=lines(), headers=headers, trust_env=False)
        try:
            wait_for(lambda: hr.search("tea"))
            server.terminate()
            assert server.wait(30) == 0
        finally:
            stopped.set()
