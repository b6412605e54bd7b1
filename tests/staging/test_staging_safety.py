"""Nothing is lost, overwritten, or reached outside its folder."""

import os
import sqlite3
import stat
import subprocess
import sys
import tracemalloc
import zipfile
from contextlib import closing
from pathlib import Path

import pytest
from staging_helper import Yard, on_own_disk, tree

import headrace as hr
from headrace.sources.staging import Delete, Move, Unique, Unzip, When
from headrace.store import disk


def ordeal(*words, before=()):
    script = Path(__file__).with_name("ordeals.py")
    path = os.pathsep.join([str(script.parents[1]), *sys.path])
    done = subprocess.run(
        [*before, sys.executable, script, *words],
        capture_output=True, text=True, env=os.environ | {"PYTHONPATH": path},
    )  # fmt: skip
    assert done.returncode == 0, done.stderr
    return int(done.stdout)


def test_kill_at_every_step(tmp_path):
    assert ordeal("crash", tmp_path, tmp_path) > 50


def test_kill_at_every_step_of_a_move_to_another_disk(tmp_path):
    other = tmp_path / "other"
    assert ordeal("crash", tmp_path, other, before=on_own_disk(other, "1m")) > 70


def test_a_full_disk(tmp_path):
    small = tmp_path / "small"
    assert ordeal("full", tmp_path, small, before=on_own_disk(small, "1m")) > 20


def test_the_copy_is_flushed_before_the_original_goes(yard, monkeypatch):
    original, flushed, fsync = yard.drop("a.txt"), set(), os.fsync

    def noting(descriptor):
        fsync(descriptor)
        if original.exists():
            flushed.add(os.fstat(descriptor).st_ino)

    monkeypatch.setattr(os, "fsync", noting)
    yard.crawl()
    copy = yard.archive / "a.txt" / "a.txt"
    assert {copy.stat().st_ino, copy.parent.stat().st_ino} <= flushed
    assert not original.exists()


def test_a_copy_that_reads_back_wrong_keeps_the_original(yard, monkeypatch):
    flush = disk.flush

    def spoiling(paths):
        for path in filter(os.path.isfile, paths):
            Path(path).write_text("CONTENT")
        flush(paths)

    yard.drop("a.txt")
    monkeypatch.setattr(disk, "flush", spoiling)
    assert "reads back wrong" in yard.crawl()["a.txt"]
    assert (tree(yard.staging)["a.txt"], yard.products()) == (b"content", {})


def test_an_edit_before_the_copy_is_not_archived(yard):
    path = yard.drop("a.txt")
    fates = yard.crawl(before=lambda product: path.write_text("CONTENT"))
    assert (fates, yard.products()) == ({"a.txt": "waiting it changed after it was read"}, {})


def test_an_edit_after_the_copy_is_not_deleted(yard):
    path = yard.drop("a.txt")
    then = path.stat()

    def edit(product):  # keeping the size and the date
        path.write_text("CONTENT")
        os.utime(path, ns=(then.st_atime_ns, then.st_mtime_ns))

    yard.crawl(success=[edit, Delete(sidecars=".met")])
    assert tree(yard.staging).keys() == {"a.txt", "a.txt.met"}
    yard.crawl()
    assert tree(yard.archive) == {"a.txt/a.txt": b"content", "a.txt@2/a.txt": b"CONTENT"}


def test_a_newcomer_at_the_last_moment_is_not_deleted(yard, monkeypatch):
    path, rename = yard.drop("a.txt"), os.rename

    def overtaken(old, new):
        rename(yard.put(".new", "newcomer"), path)
        rename(old, new)

    monkeypatch.setattr(os, "rename", overtaken)
    yard.crawl()
    assert path.read_text() == "newcomer"


def test_a_file_added_to_a_folder_keeps_the_folder(yard):
    yard.put("set/x", "x")
    yard.describe("set")
    yard.crawl(products="folders", success=[lambda p: yard.put("set/y", "y"), Delete()])
    assert tree(yard.staging / "set") == {"x": b"x", "y": b"y"}


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells")
def test_a_file_that_is_open_for_writing_waits(yard):
    with yard.drop("a.txt").open("a"):
        assert yard.crawl() == {"a.txt": "waiting it is still open for writing"}
    assert yard.crawl() == {"a.txt": "ingested"}


def test_a_damaged_copy_is_not_trusted_for_a_later_deletion(yard):
    yard.drop("a.txt")
    yard.crawl(success=[])
    (yard.archive / "a.txt" / "a.txt").write_text("damaged")
    yard.crawl()
    assert (tree(yard.archive)["a.txt@2/a.txt"], tree(yard.staging)) == (b"content", {})


def test_moves_never_overwrite(yard):
    for number in range(3):
        yard.drop("a.txt", f"take {number}")
        yard.crawl(required="Site")
    moved = tree(yard.failed)
    data = {path: content for path, content in moved.items() if path.endswith(".txt")}
    assert sorted(data.values()) == [b"take 0", b"take 1", b"take 2"]
    assert all(f"{path}.met" in moved for path in data)


def test_files_that_were_in_the_archive_are_not_overwritten(yard):
    (yard.archive / "a.txt").mkdir(parents=True)
    (yard.archive / "a.txt" / "a.txt").write_text("older")
    yard.drop("a.txt")
    yard.crawl()
    assert sorted(tree(yard.archive).values()) == [b"content", b"older"]


@pytest.mark.parametrize(
    "settings",
    [{"before": Delete()}, {"preconditions": When(Move("x"))}, {"failure": When(Delete())}],
)
def test_rules_that_would_lose_a_product_are_refused(yard, settings):
    with pytest.raises(hr.ConfigError):
        yard.source(**settings)


@pytest.mark.parametrize(
    "name", ["../../out", "/etc/out", "..", ".", ".catalogue", "n" * 900, "a\0"]
)
def test_a_product_name_stays_in_the_archive(yard, name):
    yard.drop("a.txt", ProductName=name)
    assert yard.crawl() == {"a.txt": "ingested"}
    [(path, content)] = tree(yard.root).items()
    assert (Path(path).parts[::2], content) == (("archive", "a.txt"), b"content")
    assert [product.name for product in yard.products().values()] == [name]


@pytest.mark.parametrize("name", ["../secret", "/etc/passwd", "..", "a\0", "n" * 300])
def test_a_filename_that_is_a_path_is_rejected(yard, name):
    yard.drop("a.txt", Filename=name)
    assert yard.crawl()["a.txt"].startswith("rejected its Filename must be")
    assert tree(yard.archive) == {}


def test_a_sidecar_cannot_choose_the_file(yard):
    (yard.root / "secret").write_text("private")
    yard.drop("a.txt", Filename="secret", FileLocation=str(yard.root))
    yard.crawl()
    assert tree(yard.root) == {"secret": b"private", "archive/a.txt/secret": b"content"}


def test_links_and_pipes_are_left_alone(yard):
    (yard.root / "secret").write_text("private")
    (yard.staging / "link").symlink_to(yard.root / "secret")
    (yard.staging / "up").symlink_to(yard.root)
    (yard.put("set/x", "x").parent / "link").symlink_to(yard.root / "secret")
    (yard.put("b.txt", "b").parent / "b.txt.met").symlink_to(yard.root / "secret")
    os.mkfifo(yard.staging / "pipe")
    for name in ("link", "up", "set", "pipe"):
        yard.describe(name)
    fates = yard.crawl(products="both")
    assert len(fates) == 5
    assert all("is a link or a special file" in fate for fate in fates.values())


def zipped(yard, *entries):
    with zipfile.ZipFile(path := yard.drop("a.zip"), "w") as archive:
        for entry in entries:
            archive.writestr(entry, "" if str(entry).endswith("/") else "unpacked")
    return path


def test_unzip(yard):
    zipped(yard, "./", "one.txt", "deep\\two.txt", "empty/")
    assert yard.crawl(before=Unzip()) == {"a.zip": "ingested"}
    assert tree(yard.root / "archive/a.zip") == dict.fromkeys(
        ["one.txt", "deep/two.txt"], b"unpacked"
    )
    assert (yard.archive / "a.zip" / "empty").is_dir()
    assert os.listdir(yard.staging) == []


LINK = zipfile.ZipInfo("link")
LINK.external_attr = (stat.S_IFLNK | 0o777) << 16


@pytest.mark.parametrize(
    "entries",
    [
        ["../out"],
        ["/abs"],
        ["a/../../out"],
        ["..\\out"],
        [LINK],
        ["a", "./a"],
        ["a", "a/b"],
        ["n" * 300],
    ],
)
def test_an_unsafe_zip_is_rejected_whole(yard, entries):
    zipped(yard, "fine.txt", *entries)
    assert yard.crawl(before=Unzip())["a.zip"].startswith("rejected")
    assert tree(yard.root).keys() == {"failed/a.zip", "failed/a.zip.met"}


@pytest.mark.parametrize("limits", [{"max_size": 15}, {"max_files": 1}])
def test_unzip_has_limits(yard, limits):
    zipped(yard, "a", "b")
    assert next(iter(limits)) in yard.crawl(before=Unzip(**limits))["a.zip"]


def test_a_zip_that_is_damaged_inside_is_rejected(yard):
    path = zipped(yard, "a")
    path.write_bytes(path.read_bytes().replace(b"unpacked", b"UNPACKED"))
    assert "Bad CRC" in yard.crawl(before=Unzip())["a.zip"]
    assert tree(yard.root).keys() == {"failed/a.zip", "failed/a.zip.met"}


def test_own_folders_inside_staging_hold_no_products(yard):
    yard.archive, yard.failed = yard.staging / "out" / "archive", yard.staging / "out" / "failed"
    yard.put("a.txt", "a")
    yard.put("b.bad", "b")
    rules = {"metadata": [], "products": "both", "before": lambda p: p.filename != "b.bad"}
    assert len(yard.crawl(**rules)) == 2
    assert yard.crawl(**rules) == {}


def test_two_crawls_of_one_folder_do_not_overlap(yard):
    yard.drop("a.txt")
    inner = []
    yard.crawl(before=[lambda product: inner.append(yard.crawl()), Unique()])
    assert "another run is crawling" in inner[0][""]


def test_a_large_product_is_streamed(yard):
    os.truncate(yard.drop("large"), 48 << 20)
    tracemalloc.start()
    fates = yard.crawl()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert fates == {"large": "ingested"}
    assert peak < 8 << 20
    assert (yard.archive / "large" / "large").stat().st_size == 48 << 20


def test_a_newer_catalogue_is_refused(yard):
    yard.crawl()
    with closing(sqlite3.connect(yard.archive / ".catalogue" / "catalogue.db")) as database:
        database.execute("PRAGMA user_version = 99")
    with pytest.raises(hr.Unavailable, match="upgrade Headrace"):
        yard.crawl()


@pytest.mark.parametrize(
    ("before", "after"), [(b"outer", b""), (b"", b"more"), (b"outer", b"more")]
)
def test_a_zip_with_other_data_around_it_is_rejected(yard, before, after):
    path = zipped(yard, "inner.txt")
    path.write_bytes(before + path.read_bytes() + after)
    assert "cut short" in yard.crawl(before=Unzip())["a.zip"]


def test_a_zip_may_have_a_comment(yard):
    with zipfile.ZipFile(zipped(yard, "a"), "a") as archive:
        archive.comment = b"remark"
    assert yard.crawl(before=Unzip()) == {"a.zip": "ingested"}


@pytest.mark.parametrize("products", ["files", "folders", "both"])
@pytest.mark.parametrize("marks", [[".catalogue/catalogue.db"], ["ledger.db", "locks/job"]])
def test_other_archives_and_state_folders_are_left_alone(yard, products, marks):
    for name in [*marks, "a/a"]:
        yard.put(f"deep/other/{name}", "kept")
    before = sorted(yard.staging.rglob("*"))
    yard.crawl(metadata=[], products=products)
    assert (sorted(yard.staging.rglob("*")), yard.products()) == (before, {})
    yard.staging /= "deep/other/a"
    with pytest.raises(hr.ConfigError, match="keep the staging folder outside"):
        yard.crawl()


def test_a_rejected_sidecar_cannot_be_deleted(yard):
    with pytest.raises(hr.ConfigError, match="would lose it"):
        yard.source(failure=Delete(data=False, sidecars=".met"))


@pytest.mark.parametrize(
    "sidecar",
    [
        "<metadata><note>x</note></metadata>",
        "<metadata>x</metadata>",
        "<metadata><keyval><key>K</key><value>x</value></keyval></metadata>",
        "<metadata><keyval><key>K</key><key>L</key></keyval></metadata>",
        '{"a": 1, "a": 2}',
        '{"a/b": 1, "a": {"b": 2}}',
    ],
)
def test_a_sidecar_that_cannot_be_kept_whole_is_rejected(yard, sidecar):
    yard.put("a.txt", "content")
    yard.put("a.txt.met", sidecar)
    yard.crawl()
    assert tree(yard.root).keys() == {"failed/a.txt", "failed/a.txt.met"}


def test_crawls_into_different_archives_do_not_overlap(yard):
    other, inner = Yard(yard.root / "other"), []
    other.staging = yard.staging
    yard.drop("a.txt")
    yard.crawl(before=lambda product: inner.append(other.crawl()))
    assert "another run is crawling" in inner[0][""]
