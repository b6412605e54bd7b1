"""Crashes and a full disk. Run as a program, because it forks and needs mounts of its own."""

import os
import shutil
import signal
import sys
from itertools import count
from pathlib import Path

from staging_helper import Yard, tree

import headrace as hr
from headrace.sources.staging import Delete, Move, Unique

# Whatever changes a file or commits to the catalogue.
STEPS = {"write", "rename", "unlink", "rmdir", "mkdir", "fsync", "__exit__"}
PRODUCTS = {
    "a.txt": {"a.txt": b"first"},
    "set": {"set/x": b"second", "set/deep/y": b"third"},
    "bad.txt": {"bad.txt": b"fourth"},
}


def killed_at(step, function):
    """False if the function returned in fewer steps."""
    if child := os.fork():
        _, status = os.waitpid(child, 0)
        assert status in (0, signal.SIGKILL), status
        return bool(status)
    steps = count()

    def watch(frame, event, called):
        # A `with` calls its exit unseen, so a commit shows as the end of `transaction`.
        ends = event == "return" and frame.f_code.co_name in ("rename_new", "transaction")
        if (ends or (event == "c_call" and called.__name__ in STEPS)) and next(steps) == step:
            os.kill(os.getpid(), signal.SIGKILL)

    try:
        sys.setprofile(watch)
        function()
    finally:
        os._exit(sys.exc_info()[0] is not None)


def whole_somewhere(yard, name):
    wanted = PRODUCTS[name].items()
    with hr.Archive(yard.archive) as archive:
        sound = {product.name for product in archive.products() if not archive.flaw(product)}
    archived = {path if name == "set" else path.partition("/")[2]: content
                for path, content in tree(yard.archive).items()}  # fmt: skip
    return (
        wanted <= tree(yard.staging).items()
        or wanted <= tree(yard.failed).items()
        or (name in sound and wanted <= archived.items())
    )


def crash(root, failure_disk):
    step, killed = -1, True
    while killed:
        step += 1
        yard = Yard(root / "yard")
        yard.failed, log = failure_disk / "failed", root / "yard" / "told"

        def tell(product, log=log):
            with log.open("a") as file:
                file.write(product.name + "\n")

        for name, files in PRODUCTS.items():
            yard.describe(name, **{"Site": "north"} if name != "bad.txt" else {})
            for path, content in files.items():
                yard.put(path, content)

        def crawl(yard=yard, tell=tell):
            return yard.crawl(
                products="both", required="Site", before=Unique(),
                success=[Delete(), tell, Move(yard.root / "kept", data=False, sidecars=".met")],
            )  # fmt: skip

        hr.Archive(yard.archive, create=True).close()
        killed = killed_at(step, crawl)
        assert all(whole_somewhere(yard, name) for name in PRODUCTS), step
        fates = crawl()
        assert set(fates.values()) <= {"ingested", "rejected it has no Site in its metadata"}, fates
        assert os.listdir(yard.staging) == [], step
        assert tree(yard.archive) == {"a.txt/a.txt": b"first", **PRODUCTS["set"]}, step
        assert yard.products().keys() == {"a.txt", "set"}, step
        assert os.listdir(yard.archive / ".catalogue" / "incoming") == [], step
        assert tree(yard.root / "kept").keys() == {"a.txt.met", "set.met"}, step
        assert {Path(path).name for path in tree(yard.failed)} == {"bad.txt", "bad.txt.met"}, step
        assert not list(yard.failed.glob(".*")), step
        assert set(log.read_text().split()) == {"a.txt", "set"}, step
        assert crawl() == {}, step
        shutil.rmtree(yard.failed)
        shutil.rmtree(yard.root)
    return step


def full(root, disk):
    """Leave more and more room, so that each write in turn is the one that fails."""
    troubles = 0
    contents = {"big": os.urandom(100_000), "small": b"small", "bad": os.urandom(30_000)}
    for room in range(0, 600_000, 8192):
        yard = Yard(root / "yard")
        yard.archive, yard.failed = disk / "archive", disk / "failed"
        for name, content in contents.items():
            yard.drop(name, content, ProductType="" if name == "bad" else "Any")
        free = shutil.disk_usage(disk).free
        (disk / "ballast").write_bytes(bytes(free - room))
        try:
            fates = yard.crawl(required="ProductType", before=Unique())
        except hr.Unavailable as error:
            fates = {"": str(error)}
        troubles += "" in fates or any(fate.startswith("failed") for fate in fates.values())
        kept = [
            *tree(yard.staging).values(),
            *tree(yard.archive).values(),
            *tree(yard.failed).values(),
        ]
        assert all(content in kept for content in contents.values()), (room, fates)
        (disk / "ballast").unlink()
        fates = fates, yard.crawl(required="ProductType", before=Unique())
        assert os.listdir(yard.staging) == [], (room, fates)
        assert tree(yard.archive) == {"big/big": contents["big"], "small/small": b"small"}, room
        assert tree(yard.failed).keys() == {"bad", "bad.met"}, (room, fates)
        for folder in (yard.root, yard.archive, yard.failed):
            shutil.rmtree(folder)
    assert fates[1] == {}, "the last round should have had room enough"
    return troubles


if __name__ == "__main__":
    # The files are new, and waiting for the clock to tick past them would only slow the rounds.
    import time

    time.sleep = lambda seconds: None
    print({"crash": crash, "full": full}[sys.argv[1]](*map(Path, sys.argv[2:])))
