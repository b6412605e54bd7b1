"""Products that change, come again or meet an outage between their ingest and their actions."""

import os
import shutil
from pathlib import Path

import pytest
from staging_helper import tree

import headrace as hr
from headrace.sources.staging import Delete, Move, Sidecar, Unique, When


def down(product):
    raise hr.Unavailable("down")


def test_outstanding_actions_never_meet_a_newcomer(yard):
    met, up = [], []

    def remove(product):
        if not up:
            down(product)
        met.append((product.id, product.path.read_text()))
        product.path.unlink()

    yard.drop("a.txt", "one")
    yard.crawl(success=remove)
    yard.drop("a.txt", "second")
    up.append(True)
    yard.crawl(success=remove)
    assert met == [(yard.products()["a.txt@2"].id, "second")]


@pytest.mark.parametrize("grouped", [list, When])
def test_each_action_is_checked_for(yard, grouped):
    path, met = yard.drop("a.txt"), []
    yard.crawl(success=grouped([lambda product: path.write_text("newcomer"), met.append]))
    assert met == []
    fates = yard.crawl(success=[met.append, down], include="other")
    assert "was replaced before" in fates["a.txt"]
    assert met == []


def test_an_action_that_edits_the_product_is_a_failure(yard):
    path = yard.drop("a.txt")
    fate = yard.crawl(success=[lambda product: path.write_text("edited"), Delete()])["a.txt"]
    assert fate.startswith("failed it or a sidecar changed while")


def test_a_stuck_action_does_not_block_a_newcomer(yard):
    for content in ("one", "second"):
        yard.drop("a.txt", content)
        yard.crawl(success=[Delete(), down])
    assert sorted(tree(yard.archive).values()) == [b"one", b"second"]


def test_hard_links_are_no_duplicates(yard):
    os.link(yard.drop("a.txt"), yard.staging / "b.txt")
    os.link(yard.staging / "a.txt.met", yard.staging / "b.txt.met")
    assert yard.crawl(before=Unique()) == {"a.txt": "ingested", "b.txt": "ingested"}
    assert os.listdir(yard.staging) == []


def test_chmod_makes_no_duplicate(yard):
    yard.drop("a.txt")
    yard.crawl(before=Unique(), success=[])
    for path in yard.staging.iterdir():
        path.chmod(0o400)
    assert yard.crawl(before=Unique()) == {}
    assert tree(yard.root).keys() == {"archive/a.txt/a.txt"}


def test_a_disguised_edit_of_a_sidecar_is_kept(yard):
    yard.drop("a.txt", Site="north")
    yard.crawl(success=[])
    then = (sidecar := yard.staging / "a.txt.met").stat()
    yard.describe("a.txt", Site="south")
    os.utime(sidecar, ns=(then.st_atime_ns, then.st_mtime_ns))
    yard.crawl()
    assert yard.products()["a.txt@2"].metadata["Site"] == ["south"]


def test_an_action_may_write_a_sidecar_and_change_the_mode(yard):
    def seal(product):
        Path(f"{product.path}.sum").write_text("sum")
        product.path.chmod(0o400)

    yard.drop("a.txt")
    done = yard.root / "done"
    assert yard.crawl(success=[seal, Move(done, sidecars=".sum")]) == {"a.txt": "ingested"}
    assert tree(done).keys() == {"a.txt", "a.txt.sum"}


def test_metadata_that_comes_late_is_not_deleted_unread(yard):
    yard.put("a.txt", "content")
    actions = [lambda product: yard.describe("a.txt"), Delete(sidecars=".met")]
    yard.crawl(metadata=Sidecar(optional=True), success=actions)
    assert tree(yard.staging).keys() == {"a.txt", "a.txt.met"}


def test_a_read_only_subfolder_is_deleted(yard, monkeypatch):
    unlink = os.unlink

    def as_a_user(path):  # root may write anywhere
        if not Path(path).parent.stat().st_mode & 0o200:
            raise PermissionError(path)
        unlink(path)

    yard.put("set/sub/x", "x").parent.chmod(0o555)
    monkeypatch.setattr(os, "unlink", as_a_user)
    assert yard.crawl(products="folders", metadata=[]) == {"set": "ingested"}
    assert os.listdir(yard.staging) == []


def test_what_an_outage_kept_out_meets_the_rules_of_today(yard, monkeypatch):
    yard.drop("a.txt")
    with monkeypatch.context() as patch:
        patch.setattr(hr.Archive, "store", lambda _, batch: [OSError("full")] * len(batch))
        assert yard.crawl()["a.txt"].startswith("failed")
    assert yard.crawl(required="Site") == {"a.txt": "rejected it has no Site in its metadata"}


def test_an_archive_that_is_away_is_not_made_anew(yard):
    yard.drop("a.txt")
    yard.crawl()
    shutil.move(yard.archive, yard.root / "away")
    original = yard.drop("b.txt")
    with pytest.raises(hr.Unavailable, match="is missing"):
        yard.crawl()
    assert not yard.archive.exists()
    hr.Archive(yard.archive, create=True).close()
    with pytest.raises(hr.Unavailable, match="is not the one") as refusal:
        yard.crawl()
    assert original.exists()
    os.unlink(str(refusal.value).rpartition("delete ")[2])
    assert yard.crawl() == {"b.txt": "ingested"}
