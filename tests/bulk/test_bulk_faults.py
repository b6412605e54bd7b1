"""Crashes, slow and absent outputs, and clients that do not keep to the protocol."""

import random
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress
from itertools import count
from pathlib import Path

import pytest
from bulk_helper import TOKEN, notes
from msgspec import Raw, msgpack
from project_helper import wait_for

import headrace as hr

GATED = """
    import os, time
    import headrace as hr

    class Gated(hr.SQLite):
        def put(self, records):
            while os.path.exists("slow"):
                time.sleep(0.01)
            if os.path.exists("down"):
                raise hr.Retry("the output is down")
            return super().put(records)
"""
CLIENT = """
import itertools, sys
import headrace as hr

port, prefix = int(sys.argv[1]), sys.argv[2]
def report(status):
    print(status.added + status.queued, flush=True)
with hr.BulkIngester("127.0.0.1", port, job="load", on_status=report) as ingester:
    for number in itertools.count():
        ingester.send({"id": f"{prefix}{number}", "text": "x " * 500})
        if number % 100 == 0:
            ingester.request_status()
"""


def gate(served, *lines):
    served.desk.write("my_outputs.py", GATED)
    above = '[outputs.gated]\ntype = "my_outputs:Gated"\npath = "out.db"\n'
    served.configure(*lines, outputs='["gated"]', above=above)
    return served.start()


def megabytes(pid):
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition("VmRSS:")[2].split()[0]) / 1024


def test_killing_either_side_loses_nothing_acknowledged_and_shows_nothing_uncommitted(served, desk):
    rng, acknowledged, committed = random.Random(6), set(), set()
    served.start()

    def transactions(prefix):
        with suppress(hr.Unavailable):
            for number in count():
                ids = [f"{prefix}{number}-{n}" for n in range(3)]
                with served.ingesting(transaction=True) as ingester:
                    for id in ids:
                        ingester.send({"id": id})
                        ingester.request_status()  # so that each is a batch of its own
                committed.update(ids)

    for turn in range(6):
        open_one = served.ingester(transaction=True)
        open_one.begin()
        open_one.send({"id": f"uncommitted{turn}"})
        thread = threading.Thread(target=transactions, args=[f"t{turn}."])
        thread.start()
        command = [sys.executable, "-c", CLIENT, str(served.port), f"r{turn}."]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as client:
            wanted = rng.randint(1, 4000)
            while (safe := int(client.stdout.readline())) < wanted:
                pass
            time.sleep(rng.random() / 10)
            for kill in rng.sample([client.kill, served.crash], 2):
                kill()
                time.sleep(rng.random() / 10)
            safe = max([safe, *map(int, client.stdout)])
        acknowledged.update(f"r{turn}.{number}" for number in range(safe))
        thread.join()
        if turn % 2:
            desk.sync()  # needs no server
            assert acknowledged <= desk.texts().keys()
        served.start()
    served.push()
    served.stop()
    shown = desk.texts().keys()
    assert acknowledged | committed <= shown == served.stored().keys()
    assert not [id for id in shown if id.startswith("uncommitted")]
    begun = {id.partition("-")[0] for id in shown if id.startswith("t")}
    assert {f"{each}-{n}" for each in begun for n in range(3)} <= shown
    desk.run("verify")


def test_a_slow_output_holds_the_client_back(served, desk):
    gate(served).push()
    slow, sent = desk.write("slow", ""), [0]
    before = megabytes(served.process.pid), megabytes("self")

    def load():
        with ingester:
            for sent[0] in range(1, 15_001):
                ingester.send({"id": sent[0], "text": f"{sent[0]:10000}"})

    ingester = served.ingester(timeout=5)
    (thread := threading.Thread(target=load)).start()
    wait_for(lambda: sent[0] and ingester.status.state == "waiting")
    held = -1
    while held != (held := sent[0]):
        time.sleep(1)
    assert held < 6000 and thread.is_alive()
    assert megabytes(served.process.pid) - before[0] < 120 and megabytes("self") - before[1] < 30
    slow.unlink()
    thread.join()
    assert desk.sql("SELECT count(*) FROM documents") == [(15_000,)]


def test_an_output_that_stays_down_is_named_and_catches_up(served, desk):
    gate(served, "retries = { patience = 0.5, backoff = 0.05 }")
    down, aborts = desk.write("down", ""), []
    with pytest.raises(hr.Unavailable, match=r"stored, but .*the output is down"):
        served.push(*notes(3), on_abort=aborts.append)
    assert len(aborts) == 1 and len(served.stored()) == 3
    down.unlink()
    wait_for(lambda: len(desk.texts()) == 3)


def framed(message):
    body = msgpack.encode(message)
    return len(body).to_bytes(4) + body


BEGIN = {"type": "begin", "version": 1, "job": "load", "token": TOKEN}
HELLO = framed(BEGIN)


def answers(served, data, *, hang_up=False):
    """All that the server says before it closes the connection, which it must within seconds."""
    with socket.create_connection(("127.0.0.1", served.port), 8) as connection:
        connection.sendall(data)
        if hang_up:
            connection.shutdown(socket.SHUT_WR)
        with connection.makefile("rb") as stream:
            lengths = iter(lambda: int.from_bytes(stream.read(4)), 0)
            return [msgpack.decode(stream.read(length)) for length in lengths]


def test_wrong_frames_are_refused_while_others_go_on(served, desk):
    with served.start().ingesting() as ingester:
        for number, (data, reason) in enumerate(
            [
                (b"GET / HTTP/1.1\r\n\r\n", "over the limit of 8,192"),
                (random.Random(1).randbytes(100_000), "over the limit"),
                (HELLO + b"\xff\xff\xff\xff", "over the limit"),
                (HELLO + b"\0\0\0\3\xc1\xc1\xc1", "holds no message"),
                (HELLO + b"\0\0\0\0", "holds no message"),
                (HELLO + framed({"type": "records", "records": [0] * 10_001}), "holds no message"),
                (HELLO + HELLO, "begun already"),
                (framed({"type": "records", "records": [["a"]]}), "must start with `begin`"),
                (framed(BEGIN | {"version": 2}), "speaks version 1"),
            ]
        ):
            last = answers(served, data)[-1]
            assert last["type"] == "abort" and reason in last["reason"]
            ingester.send({"id": number})
        cut = HELLO + framed({"type": "records", "records": [["cut"]]})[:-1]
        assert answers(served, cut, hang_up=True)[0]["type"] == "ready"
    assert len(desk.texts()) == 9


def test_a_client_written_from_the_protocol_page_works(served, desk):
    day = msgpack.Ext(1, b"2024-02-29")
    deep = Raw(b"\x96\xa1d\xa7replace\xa0\xa0\xa0\x81\xa1f" + b"\x91" * 500 + b"\xc0")
    fields = [{"day": msgpack.Ext(1, b"never")}, {"odd": msgpack.Ext(99, b"")}, {"a": {1: 2}}]
    bad = [7, [], ["a", "eat"], deep, *(["f", "replace", "", "", "", each] for each in fields)]
    records = [["a", "replace", "Title", "text", "", {"day": day}, ["public"]], *bad, ["b"]]
    said = answers(
        served.start(),
        HELLO + framed({"type": "records", "records": records}) + framed({"type": "end"}),
    )
    kinds = [message["type"] for message in said if message["type"] != "status"]
    assert kinds == ["ready", *["rejected"] * len(bad), "finished"]
    assert said[-1]["status"]["added"] == 2
    assert desk.found("text", "--where", "day=2024-02-29", "--as", "ann") == ["a"]
