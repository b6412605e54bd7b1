"""Crawl a site that nginx serves, into a SQLite table: Headrace beside Scrapy."""

import multiprocessing
import os
import shutil
import sqlite3
import sys
from argparse import ArgumentParser
from collections.abc import Iterator
from contextlib import closing, contextmanager
from multiprocessing.connection import Connection
from pathlib import Path

from harness import HEADRACE, WORK, Cost, Prose, environment, table, timed, verdict

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from servers.recipes import nginx
from servers.relay import Relay

SCRAPY = "scrapy==2.20.0"
STATE = WORK / "web"
CONFIGURATION = """
[outputs.table]
type = "sqlite"
path = "out.db"

[jobs.site]
source = {{ type = "web", url = "{url}", concurrency = {concurrency}, rate = inf }}
steps = ["extract"]
outputs = ["table"]
"""


def build(root: Path, pages: int) -> None:
    """Pages of about 13 kB. Each has a menu of 30 links, up to 10 children and 10 other links."""
    prose = Prose(seed=1)

    def link(number: int) -> str:
        path = f"/s{number % 50}/p{number}.html" if number else "/"
        return f'<li class="entry"><a href="{path}">Page {number}</a></li>'

    menu = "".join(map(link, range(30)))
    for number in range(pages):
        children = range(10 * number + 1, min(10 * number + 11, pages))
        links = "".join(map(link, [*children, *prose.random.sample(range(pages), 10)]))
        text = prose.text(10_000).replace("\n\n", "</p>\n<p>")
        file = root / (f"s{number % 50}/p{number}.html" if number else "index.html")
        file.parent.mkdir(exist_ok=True)
        file.write_text(
            f'<!doctype html><html><head><meta charset="utf-8"><title>Page {number}</title></head>'
            f"<body><nav><ul>{menu}</ul></nav><main><h1>Page {number}</h1><p>{text}</p>"
            f"<ul>{links}</ul></main><footer>Boilerplate</footer></body></html>"
        )
        os.utime(file, (1e9, 1e9))  # old enough for its date to be trusted
    (root / "robots.txt").write_text("User-agent: *\nDisallow: /private/\n")


@contextmanager
def delayed(port: int, round_trip: float) -> Iterator[int]:
    """The port of a relay that runs in a process of its own."""
    if not round_trip:
        yield port
        return
    ours, theirs = multiprocessing.Pipe()
    process = multiprocessing.Process(target=_relay, args=(port, round_trip, theirs))
    process.start()
    try:
        yield ours.recv()
    finally:
        ours.send("stop")
        process.join()


def _relay(port: int, round_trip: float, pipe: Connection) -> None:
    with Relay(port, round_trip) as relay:
        pipe.send(relay.port)
        pipe.recv()


def crawl(pages: int, *command: object) -> Cost:
    cost = timed(*command)
    with closing(sqlite3.connect(STATE / "out.db")) as database:
        [(whole,)] = database.execute(
            "SELECT count(*) FROM documents WHERE title LIKE 'Page %' AND length(text) > 9000"
            " AND text NOT LIKE '%Boilerplate%'"
        )
    if whole != pages:
        sys.exit(f"{command} kept {whole} of {pages} pages")
    return cost


def start_afresh() -> None:
    shutil.rmtree(STATE, ignore_errors=True)
    STATE.mkdir(parents=True)


def headrace(url: str, pages: int, concurrency: int) -> tuple[Cost, Cost]:
    """A first sync, and one that finds no change."""
    start_afresh()
    file = STATE / "headrace.toml"
    file.write_text(CONFIGURATION.format(url=url, concurrency=concurrency))
    command = (*HEADRACE, "sync", "--config", file)
    return crawl(pages, *command), crawl(pages, *command)


def scrapy(url: str, pages: int, concurrency: int) -> Cost:
    start_afresh()
    spider = Path(__file__).with_name("web_scrapy.py")
    return crawl(pages, environment([SCRAPY]), spider, url, STATE / "out.db", concurrency)


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--pages", type=int, default=10_000)
    parser.add_argument("--concurrency", type=int, default=64)
    args = parser.parse_args()
    met = True
    with nginx.serve("access_log off;") as server:
        build(server.root, args.pages)
        for place, round_trip in ("loopback", 0), ("20 ms", 0.02):
            with delayed(server.port, round_trip) as port:
                task = f"http://127.0.0.1:{port}/", args.pages, args.concurrency
                theirs, (ours, again) = scrapy(*task), headrace(*task)
            costs = {"Scrapy": theirs, "Headrace": ours, "Headrace, no change": again}
            table(
                [f"{args.pages:,} pages, {place}", "Pages a second", "Seconds / CPU / peak MB"],
                [[name, f"{args.pages / c.seconds:.0f}", c] for name, c in costs.items()],
            )
            met &= verdict(f"{place}, times Scrapy's", theirs.seconds / ours.seconds, least=2)
    sys.exit(not met)


if __name__ == "__main__":
    main()
