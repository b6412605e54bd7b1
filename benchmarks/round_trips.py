"""What 20 ms of latency adds to a sync of mail and of a wiki, counted in round trips."""

import argparse
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

sys.path.append(str(Path(__file__).parents[1] / "tests"))

from harness import verdict
from servers.recipes import dovecot, mediawiki
from servers.relay import Relay

import headrace as hr
from headrace.sources.imap import Imap
from headrace.sources.mediawiki import MediaWiki

ROUND_TRIP = 0.02
TEXT = "The refund takes thirty days, unless a gift card was used. " * 60


def timed(make_source, port, round_trip, documents):
    """The seconds of a first sync, and of one that finds no change."""
    with Relay(port, round_trip) as relay, TemporaryDirectory() as state:
        outputs = [hr.SQLite(Path(state, "out.db"))]
        job = hr.Job("timed", make_source(relay.port), steps=["extract"], outputs=outputs)
        for expected in (documents, 0):
            started = time.perf_counter()
            report = job.sync(Path(state, "state"))
            assert report.ok and report.added == expected, report
            yield time.perf_counter() - started


def compare(name, make_source, port, documents, most):
    near, far = (list(timed(make_source, port, delay, documents)) for delay in (0, ROUND_TRIP))
    trips = (far[0] - near[0]) / ROUND_TRIP / documents
    print(
        f"{name}, {documents} documents: first sync {near[0]:.2f} s, at 20 ms {far[0]:.2f} s; "
        f"no change {near[1]:.2f} s, at 20 ms {far[1]:.2f} s"
    )
    return verdict(f"{name}, round trips for 100 documents", max(trips, 0) * 100, most=most)


def mail(count):
    with dovecot.serve() as server, server.login("ann") as client:
        for start in range(0, count, 500):
            numbers = range(start, min(start + 500, count))
            client.multiappend("INBOX", [f"Subject: {n}\r\n\r\n{n} {TEXT}\r\n" for n in numbers])
        client.select_folder("INBOX")

        def source(port):
            return Imap(f"imap://127.0.0.1:{port}", "ann", password=dovecot.PASSWORD, ca=server.ca)

        list(timed(source, server.port, 0, count))  # fills the server's caches
        return compare("imap", source, server.port, count, 5)


def wiki(count):
    with mediawiki.serve() as server:
        for number in range(count - 1):  # it starts with a main page
            server.edit(f"Page {number}", f"{number} {TEXT}")
        server.maintain("runJobs")
        server.sql("UPDATE recentchanges SET rc_timestamp = '20200101000000'")
        time.sleep(1)

        def source(render):
            return lambda port: MediaWiki(f"http://127.0.0.1:{port}/api.php", render=render)

        list(timed(source(True), server.port, 0, count))
        rendered = compare("mediawiki", source(True), server.port, count, 50)
        return compare("mediawiki, wikitext", source(False), server.port, count, 15) and rendered


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--messages", type=int, default=5000)
    parser.add_argument("--pages", type=int, default=200)
    sizes = parser.parse_args()
    sys.exit(0 if all([mail(sizes.messages), wiki(sizes.pages)]) else 1)
