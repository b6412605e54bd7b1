"""The kernel is the oracle: a person finds exactly the files that their account can open."""

import os
import pwd
import random
import shutil
import time

import pytest
from project_helper import counts, desk  # noqa: F401

from servers import harness
from servers.recipes import accounts

OPENING = 'for file; do if (: <"$file") 2>/dev/null; then echo "$file"; fi; done'


@pytest.fixture(scope="module")
def people():
    with accounts.serve() as names:
        yield names


@pytest.fixture
def top():
    with harness.data_folder() as folder:
        yield folder


def openable(user, root):
    files = [path for path in root.rglob("*.txt") if not path.is_symlink()]
    become = ["setpriv", "--reuid", user, "--regid", pwd.getpwnam(user).pw_gid, "--init-groups"]
    opened = harness.run(*become, "sh", "-c", OPENING, "sh", *files, cwd="/")
    return sorted(os.path.relpath(path, root) for path in opened.splitlines())


def grow(rng, root):
    folders = [root]
    root.mkdir(parents=True)
    for n in range(12):
        folders.append(rng.choice(folders) / f"d{n}")
        folders[-1].mkdir()
    for n in range(60):
        (rng.choice(folders) / f"f{n}.txt").write_text(f"apple {n}")


def disturb(rng, path, users, groups):
    """Folders mostly stay searchable, or hardly any file would be within anyone's reach."""
    search = 0.85 if path.is_dir() else 0.5

    def bits():
        return 4 * (rng.random() < 0.6) + 2 * rng.randrange(2) + (rng.random() < search)

    match rng.choice(["chmod", "chown", "setfacl", "setfacl", "mask", "strip"]):
        case "chmod":
            path.chmod(rng.choice([0, 0, 0o1000, 0o2000]) | bits() << 6 | bits() << 3 | bits())
        case "chown":
            shutil.chown(path, rng.choice([*users, "root"]), rng.choice([*groups, "root"]))
        case "setfacl":
            names = [f"u:{user}" for user in users] + [f"g:{group}" for group in groups] + ["g:"]
            entries = [f"{name}:{bits()}" for name in rng.sample(names, rng.randint(1, 3))]
            harness.run("setfacl", "-m", ",".join(entries), path)
        case "mask":
            harness.run("setfacl", "-m", f"m::{rng.choice([0, bits(), bits()])}", path)
        case "strip":
            harness.run("setfacl", "-b", path)


@pytest.mark.parametrize("seed", range(8))
def test_search_as_a_user_finds_what_the_kernel_lets_them_open(desk, people, top, seed):  # noqa: F811
    rng, (users, groups), root = random.Random(seed), people, top / "above" / "root"
    grow(rng, root)
    (top / "link").symlink_to(root)
    desk.configure(source=f'path = "{top}/link"', outputs='["index", "table"]')
    paths, sizes = [root.parent, root, *sorted(root.rglob("*"))], set()
    for round in range(5):
        for path in rng.choices(paths, k=25 if round else 200):
            disturb(rng, path, users, groups)
        assert desk.sync()["steps"]["extract"]["ran"] == (0 if round else 60)
        for user in (*users, "root", "nobody"):
            expected = openable(user, root)
            assert desk.found("apple", "--as", user, "--limit", 100) == expected, (round, user)
            clause = desk.run("access", user, "--output", "table").out
            rows = desk.sql(f"SELECT id FROM documents WHERE {clause} ORDER BY id")
            assert [id for (id,) in rows] == expected
            sizes.add(len(expected))
    assert len(sizes) > 3, "this tree tells too little"
    desk.run("verify")


@pytest.fixture
def shared(desk, people, top):  # noqa: F811
    """A folder of three files, open to all, and the names of two users."""
    (top / "team").mkdir()
    for name in "abc":
        (top / "team" / f"{name}.txt").write_text("apple")
    desk.write("my_steps.py", "def fussy(doc):\n    assert 'pear' not in doc.text\n    return doc")
    desk.configure(source=f'path = "{top}"', outputs='["index"]')
    time.sleep(0.03)  # until the clock that stamps files has moved on
    desk.sync()
    return people[0][:2]


def test_a_reader_revoked_on_a_folder_costs_no_fetch(desk, top, shared):  # noqa: F811
    ann, bob = shared
    harness.run("setfacl", "-m", f"u:{bob}:---", top / "team")
    report = desk.sync()
    assert (counts(report), report["fetched"]) == ({"updated": 3}, 0)
    assert [len(desk.found("apple", "--as", user)) for user in (ann, bob)] == [3, 0]
    said = desk.run("explain", "team/a.txt", "--as", bob).out
    assert f"{bob} does not find it: deny system:uid:{pwd.getpwnam(bob).pw_uid}" in said


def test_an_outsider_who_may_only_write_finds_nothing(desk, top, shared):  # noqa: F811
    ann, bob = shared
    harness.run("setfacl", "-m", f"o::---,u:{ann}:r--,u:{bob}:-w-", top / "team" / "a.txt")
    desk.sync()
    assert ["a.txt" in str(desk.found("apple", "--as", user)) for user in (ann, bob)] == [
        True,
        False,
    ]


def test_a_member_who_leaves_a_group_needs_no_sync(desk, people, top, shared):  # noqa: F811
    bob, group = shared[1], people[1][0]
    shutil.chown(top / "team", group=group)
    (top / "team").chmod(0o750)
    desk.sync()
    assert len(desk.found("apple", "--as", bob)) == 3
    accounts.administer("gpasswd", "--delete", bob, group)
    try:
        assert desk.found("apple", "--as", bob) == []
    finally:
        accounts.administer("gpasswd", "--add", bob, group)


def test_an_edit_that_revokes_a_reader_and_then_fails(desk, top, shared):  # noqa: F811
    ann, bob = shared
    desk.configure(
        'steps = ["extract", "my_steps:fussy"]', source=f'path = "{top}"', outputs='["index"]'
    )
    desk.sync()
    file = top / "team" / "a.txt"
    file.write_text("pear")
    shutil.chown(file, ann)
    file.chmod(0o600)
    desk.sync(status=1)
    assert [len(desk.found("apple", "--as", user)) for user in (ann, bob)] == [3, 2]
