"""Which files the source chooses, and what it does when they change under it."""

import os
from types import SimpleNamespace

import pytest

import headrace as hr
from headrace.sources.files.reading import version_of

NAMES = ["a.txt", "B.PDF", ".env", ".git/c.txt", "drafts/d.txt", "x/drafts/e.md", "x/f.txt"]


def opened(desk, **settings):
    source = hr.Files("docs", **settings)
    source.open(hr.Context("docs", desk / "state"))
    return source


@pytest.mark.parametrize(
    ("settings", "chosen"),
    [
        ({}, "a B d e f"),
        ({"hidden": True}, "a B .env c d e f"),
        ({"include": "*.txt"}, "a d f"),
        ({"include": "*.txt", "hidden": True}, "a c d f"),
        ({"include": ["*.{pdf,md}"]}, "B e"),
        ({"include": "/*.txt"}, "a"),
        ({"include": "**/*.txt"}, "a d f"),
        ({"include": "x"}, "e f"),
        ({"include": "x/*.txt"}, "f"),
        ({"exclude": "drafts"}, "a B f"),
        ({"exclude": "drafts/"}, "a B f"),
        ({"exclude": "drafts/**"}, "a B e f"),
        ({"exclude": "./drafts"}, "a B e f"),
        ({"exclude": "**/drafts/**"}, "a B f"),
        ({"include": "*.txt", "exclude": "x"}, "a d"),
    ],
)
def test_the_listing_and_exists_choose_alike(desk, settings, chosen):
    for name in NAMES:
        desk.write(f"docs/{name}", "")
    source = opened(desk, **settings)
    expected = {name for name in NAMES if (desk / name).stem in chosen.split()}
    assert {ref.id for ref in source.scan(None)} == expected
    assert {name for name in NAMES if source.exists(hr.Ref(name))} == expected


@pytest.mark.parametrize(
    "make", [os.mkfifo, os.mkdir, lambda path: os.symlink("../../a.txt", path)]
)
def test_a_listed_file_that_has_become_something_else_is_gone(desk, make):
    desk.write("a.txt", "outside")
    file = desk.write("docs/sub/a.txt", "inside")
    [ref] = (source := opened(desk)).scan(None)
    file.unlink()
    make(file)
    with pytest.raises(hr.Gone):
        source.fetch(ref)


def test_a_fetch_follows_no_link_that_replaced_a_folder(desk):
    desk.write("outside/a.txt", "outside")
    desk.write("docs/sub/a.txt", "inside")
    [ref] = (source := opened(desk)).scan(None)
    os.rename("docs/sub", "away")
    os.symlink("../outside", "docs/sub")
    for wanted in ref, hr.Ref("../outside/a.txt"):
        with pytest.raises(hr.Gone):
            source.fetch(wanted)


def test_a_listing_follows_no_link_that_replaced_a_folder(desk):
    desk.write("outside/secret.txt", "outside")
    for name in "x", "y":
        desk.write(f"docs/{name}/a.txt", "inside")
    listing = opened(desk).scan(None)
    other = "y" if next(listing).id == "x/a.txt" else "x"
    os.rename(f"docs/{other}", "away")
    os.symlink("../outside", f"docs/{other}")
    assert list(listing) == [hr.Unlisted(f"{other}/", "it was replaced during the listing")]


def test_a_large_file_that_changes_during_a_read_is_read_again(desk):
    file = desk.write("docs/big", "")
    os.truncate(file, 9 << 20)
    doc = opened(desk).fetch(hr.Ref("big"))
    assert isinstance(doc.content, hr.Stream)
    with pytest.raises(hr.Retry), doc.open():
        file.write_text("shorter")
    with pytest.raises(hr.Retry):
        doc.read()


@pytest.mark.parametrize(
    ("changed", "age", "trusted"),
    [(5.25, 0.001, False), (5.25, 0.1, True), (5.25, -9, False), (5, 1, False), (5, 3, True)],
)
def test_a_version_is_trusted_once_the_clock_has_moved_on(changed, age, trusted):
    status = SimpleNamespace(st_size=1, st_ino=1, st_mtime_ns=0, st_ctime_ns=int(changed * 1e9))
    assert (version_of(status, int((changed + age) * 1e9)) is not None) == trusted


def test_a_file_written_behind_a_folder_closed_in_mid_sync_is_closed(tmp_path):
    root = tmp_path / "docs"
    root.mkdir()
    (root / "a.txt").write_text("old")
    (root / "a.txt").chmod(0o644)
    source = hr.Files(root)
    source.open(hr.Context("job", tmp_path / "state"))
    [ref] = source.scan(None)
    ref.access_version = ""  # as if every folder had been open when it was listed
    root.chmod(0o700)
    (root / "a.txt").write_text("secret")
    doc = source.fetch(ref)
    assert (doc.read(), "everyone" in doc.access, doc.version) == (b"secret", False, "")
