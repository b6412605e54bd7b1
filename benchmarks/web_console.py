"""How soon each of the console's pages is drawn in Chromium, on a large ledger and a small one."""

import os
import sys
import time
from argparse import ArgumentParser
from pathlib import Path
from statistics import median

from harness import HEADRACE, table, verdict
from http_api import TOKEN, large_ledger, queries

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from servers import harness
from servers.recipes import chromium

SMALL = 1000
LOADS = 5
PAGES = {  # the address, and an element that is there once the page is whole
    "Jobs": ("#/", ".job"),
    "Summary": ("#/jobs/notes", ".node"),
    "Failures": ("#/jobs/notes/failures", "summary"),
    "Held": ("#/jobs/notes/held", ".rows"),
    "Explain": ("#/document?id=n500&user=user1", ".delivery"),
    "Search": (f"#/search?user=user1&q={queries(1, seed=3)[0][0]}", ".results"),
}
# Playwright's own waits look only every 100 to 500 ms.
WAIT = """async (drawn) => {
    while (!document.querySelector(drawn)) await new Promise(requestAnimationFrame);
}"""


def load_times(documents: int) -> dict[str, float]:
    """The median milliseconds of a whole load, scripts included."""
    port = harness.free_port()
    command = [*HEADRACE, "serve", "--port", port]
    server = harness.Server(command, large_ledger(documents), port, env={"HEADRACE_TOKEN": TOKEN})
    with server, chromium.serve() as browser:
        page = browser.new_page(base_url=f"http://127.0.0.1:{port}/")
        page.goto("")
        page.get_by_label("Admin token").fill(TOKEN)
        page.keyboard.press("Enter")
        page.wait_for_selector(".job")

        def load(address: str, drawn: str) -> float:
            page.goto("about:blank")
            started = time.perf_counter()
            page.goto(address)
            page.evaluate(WAIT, drawn)
            return (time.perf_counter() - started) * 1000

        return {name: median(load(*how) for _ in range(LOADS)) for name, how in PAGES.items()}


def main() -> int:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--documents", type=int, default=1_000_000)
    documents = parser.parse_args().documents
    os.environ["PYTHONPATH"] = os.pathsep.join(sys.path)  # for the job to import its source
    small, large = load_times(SMALL), load_times(documents)
    rows = [[name, f"{small[name]:.0f}", f"{large[name]:.0f}"] for name in PAGES]
    table(["Page", f"{SMALL:,} documents, ms", f"{documents:,}, ms"], rows)
    worst = max(large[name] / small[name] for name in PAGES)
    return not verdict(f"The page that slows most, times itself at {SMALL:,}", worst, most=2)


if __name__ == "__main__":
    sys.exit(main())
