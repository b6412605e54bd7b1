"""Copies an index that Headrace filled with the engine's own client, and times only the sending.

Usage: output_clients.py TYPE SETTINGS-AS-JSON EMPTY-INDEX EXPECTED-COUNT THREADS
"""

import json
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor


def in_batches(send, items):
    with ThreadPoolExecutor(int(threads)) as pool:
        list(pool.map(send, (items[start : start + 2000] for start in range(0, len(items), 2000))))


def opensearch(settings, index):
    from opensearchpy import OpenSearch, helpers

    client = OpenSearch(settings["url"], timeout=600)
    hits = helpers.scan(client, index=settings["index"])
    actions = [{"_id": hit["_id"], "_source": hit["_source"]} for hit in hits]

    def send():
        in_batches(lambda some: helpers.bulk(client, some, index=index, chunk_size=2000), actions)
        client.indices.refresh(index=index)

    return send, lambda: client.count(index=index)["count"]


def solr(settings, index):
    import pysolr

    filled, empty = (
        pysolr.Solr(f"{settings['url']}/{name}", timeout=600) for name in (settings["index"], index)
    )
    found = filled.search("job:*", rows=10**7).docs
    docs = [{name: value for name, value in doc.items() if name[0] != "_"} for doc in found]

    def send():
        in_batches(empty.add, docs)
        empty.commit()

    return send, lambda: empty.search("job:*", rows=0).hits


def meilisearch(settings, index):
    from meilisearch import Client

    client = Client(settings["url"], settings["api_key"])
    found = client.index(settings["index"]).get_documents({"limit": 10**7}).results
    docs = [{n: v for n, v in vars(doc).items() if n[0] != "_"} for doc in found]
    empty = client.index(index)

    def send():
        for task in empty.add_documents_in_batches(docs, 10_000, "uid"):
            client.wait_for_task(task.task_uid, timeout_in_ms=3_600_000)

    return send, lambda: empty.get_stats().number_of_documents


if __name__ == "__main__":
    type, settings, index, expected, threads = sys.argv[1:]
    send, count = globals()[type](json.loads(settings), index)
    os.sync()
    started = time.perf_counter()
    send()
    print(time.perf_counter() - started)
    if count() != int(expected):
        sys.exit(f"{index} holds {count()} records, not {expected}")
