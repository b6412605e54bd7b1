"""Sources, probes and a command line for the tests of collections and the cache."""

import json
import sqlite3
import subprocess
import sys
import threading
from collections import Counter
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from msgspec import msgpack

import headrace as hr
from headrace.store import frozen


class Shelves(hr.Source):
    """Lists the documents, or lists of parts, that a test puts in `docs`."""

    def __init__(self, *docs):
        self.docs = {(doc[0] if isinstance(doc, list) else doc).id: doc for doc in docs}

    def fingerprint(self):
        return "shelves"

    def scan(self, checkpoint):
        yield from self.docs.values()


class Feed(hr.Source):
    """A log of documents and updates, with a checkpoint after every few."""

    def __init__(self, log=(), every=1):
        self.log, self.every = list(log), every

    def fingerprint(self):
        return "feed"

    def scan(self, checkpoint):
        return ()

    def cursor(self):
        return 0

    def changes(self, cursor):
        for position, item in enumerate(self.log[cursor:], cursor + 1):
            yield item
            if position % self.every == 0 or position == len(self.log):
                yield hr.Checkpoint(position)


def rework(doc):
    """A step that does a bit of everything. It is here so that a worker can import it."""
    if doc.text == "skip":
        raise hr.Skip("not wanted")
    if doc.text == "split":
        return [hr.Document("", "one", part="1", access=["bob"]), doc.replace(part="2", text="")]
    if doc.text == "new":
        return hr.Document("", "built anew")
    doc.title, doc.vector = "", [0.1, 0.2]
    del doc.fields["x"]
    return None if doc.text == "drop" else doc


def synced(job, **options):
    report = job.sync(**options)
    assert report.ok, report
    return report


def follower(name, steps, outputs, every=1, **options):
    """A job whose first, empty, listing is done, so that it now follows its feed."""
    job = hr.Job(name, Feed(every=every), steps, outputs, **options)
    synced(job)
    return job


def send(job, *items):
    job.source.log += items
    return synced(job)


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


def sql(path, statement, *parameters):
    with closing(sqlite3.connect(path)) as database, database:
        return database.execute(statement, parameters).fetchall()


def table(path="out.db"):
    """By id and part, the text, fields and access in a `sqlite` output."""
    rows = sql(path, "SELECT id, part, text, fields, access FROM documents")
    return {(id, part): (text, json.loads(f), json.loads(a)) for id, part, text, f, a in rows}


def blobs(state):
    """How many blobs there are, having checked that each is counted as often as it is used."""
    store = state / "store.db"
    bodies = [body for (body,) in sql(store, "SELECT body FROM documents WHERE body NOT NULL")]
    for (entry,) in sql(store, "SELECT bodies FROM cache"):
        bodies += msgpack.decode(entry)
    uses = Counter(name for body in bodies for name in frozen.blobs_of(body))
    assert dict(sql(store, "SELECT digest, uses FROM blobs")) == uses
    return len(uses)


def entries(state):
    return len(sql(state / "store.db", "SELECT key FROM cache"))


def headrace(*arguments, status=0):
    done = subprocess.run(
        [sys.executable, "-m", "headrace", *arguments], capture_output=True, text=True
    )
    assert done.returncode == status, done.stderr
    return done


def lines(*arguments, status=0):
    printed = headrace(*arguments, "--json", status=status).stdout
    return [json.loads(line) for line in printed.splitlines()]


class _Embeddings(BaseHTTPRequestHandler):
    def do_POST(self):
        texts = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["input"]
        self.server.calls += 1
        status = self.server.status(texts)
        if status == 200:
            self.server.texts += texts
        vectors = [[1, sum(text.encode()) % 97 / 7] for text in texts]
        data = [{"index": n, "embedding": vector} for n, vector in enumerate(vectors)]
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps({"data": data}).encode())

    def log_message(self, *args):
        pass


@contextmanager
def embedding_server():
    """Notes each text that it embeds. A test may replace `status` to make it refuse some."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Embeddings) as server:
        server.texts, server.calls, server.status = [], 0, lambda texts: 200
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield server
        finally:
            server.shutdown()
