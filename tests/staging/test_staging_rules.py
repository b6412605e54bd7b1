"""Extractors, preconditions and actions."""

import hashlib
import json
import os
import socketserver
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from staging_helper import running, tree

from headrace.sources import staging
from headrace.sources.staging import Checksum, Command, Delete, Move, Unique, When, crawl


def test_a_product_is_archived_in_the_basic_layout(yard):
    path = yard.drop("my file.txt", Site="north")
    path.chmod(0o640)
    modified = path.stat().st_mtime_ns
    assert yard.crawl() == {"my file.txt": "ingested"}
    copy = (yard.archive / "my+file.txt" / "my file.txt").stat()
    assert (copy.st_mtime_ns, copy.st_mode & 0o077) == (modified, 0o040)
    product = yard.products()["my file.txt"]
    assert product.files[0].sha256 == hashlib.sha256(b"content").hexdigest()
    assert product.metadata == {
        "ProductType": ["GenericFile"], "Site": ["north"], "Filename": ["my file.txt"],
        "ProductName": ["my file.txt"], "FileLocation": [str(yard.staging)], "FileSize": ["7"],
        "ProductStructure": ["Flat"],
    }  # fmt: skip
    assert os.listdir(yard.staging) == []


def test_other_content_or_metadata_is_a_new_version(yard):
    for content, site in [("one", "a"), ("one", "a"), ("two", "a"), ("two", "b")]:
        yard.drop("a.txt", content, Site=site)
        assert yard.crawl() == {"a.txt": "ingested"}
    assert tree(yard.archive) == {
        "a.txt/a.txt": b"one", "a.txt@2/a.txt": b"two", "a.txt@3/a.txt": b"two",
    }  # fmt: skip


def test_a_name_cannot_pass_for_a_version(yard):
    for path in ("x/a", "y/a", "a@2"):
        yard.drop(path, path)
    yard.crawl()
    assert yard.products().keys() == {"a", "a@2", "a@@2"}


def test_several_batches(yard, monkeypatch):
    monkeypatch.setattr(crawl, "_BATCH_PRODUCTS", 40)
    for number in range(90):
        yard.drop(f"n{number}", str(number))
    yard.crawl(before=Unique())
    assert tree(yard.root / "archive") == {f"n{n}/n{n}": b"%d" % n for n in range(90)}
    assert os.listdir(yard.staging) == []


def test_unique_sees_the_same_pass(yard):
    yard.drop("x/a.txt", "one")
    yard.drop("y/a.txt", "two")
    fates = sorted(fate.split()[0] for fate in yard.crawl(before=Unique()).values())
    assert (fates, len(yard.products())) == (["ingested", "rejected"], 1)


def test_a_product_that_is_left_in_staging_is_no_duplicate(yard):
    yard.drop("a.txt")
    told = []
    rules = {"before": Unique(), "success": [told.append, Delete(data=False, sidecars="met")]}
    assert [yard.crawl(**rules), yard.crawl(**rules)] == [{"a.txt": "ingested"}, {}]
    assert (len(told), os.listdir(yard.staging)) == (1, ["a.txt"])


def test_a_rejection_is_reported_each_time_but_acted_on_once(yard):
    yard.drop("a.txt")
    told = []
    for _ in range(2):
        assert "no Site" in yard.crawl(required="Site", failure=told.append)["a.txt"]
    assert len(told) == 1
    assert yard.crawl() == {"a.txt": "ingested"}


def test_sidecars_and_hidden_files_are_no_products(yard):
    for name in ("orphan.met", "orphan.met.met", "a.done", ".partial", "a"):
        yard.put(name, "x")
    assert yard.crawl(metadata=[], preconditions=staging.HasSidecar("done")) == {"a": "ingested"}


def test_folders_without_a_sidecar_are_searched(yard):
    yard.put("2031/set/x", "x")
    yard.put("2031/set/inner/y", "y")
    yard.describe("2031/set")
    assert yard.crawl(products="folders", recursive=False).keys() == {"2031"}
    assert yard.crawl(products="folders")["2031/set"] == "ingested"
    assert tree(yard.root) == {"archive/set/x": b"x", "archive/set/inner/y": b"y"}


def python(code, *arguments, **settings):
    return Command([sys.executable, "-S", "-c", code, *arguments], **settings)


NO = {
    "it is under 8 bytes": staging.Size(least=8),
    "it is over 6 bytes": staging.Size(most=6),
    "it has no .done file": staging.HasSidecar(".done"),
    "it did not pass <lambda>": lambda product: False,
    "status 1: no good": python("import sys; sys.exit('no good')"),
}


@pytest.mark.parametrize("reason", NO)
def test_no_means_wait_as_a_precondition_and_reject_as_an_action(yard, reason):
    yard.drop("a.txt")
    waiting = yard.crawl(preconditions=NO[reason])["a.txt"]
    assert waiting.startswith("waiting") and waiting.endswith(reason)
    assert yard.crawl(before=NO[reason])["a.txt"] == waiting.replace("waiting", "rejected")
    assert tree(yard.root).keys() == {"failed/a.txt", "failed/a.txt.met"}


@pytest.mark.parametrize(
    ("rule", "fate"),
    [
        (staging.Quiet(3600), "waiting it changed less than 3600 s ago"),
        (Checksum("md5"), "waiting it has no .md5 file"),
        (python("raise SystemExit(75)"), "waiting"),
        (python("import os; os.kill(os.getpid(), 9)"), "failed"),
        (python("import time; time.sleep(60)", timeout=0.05), "failed"),
        (Command(["./no-such-program"]), "failed cannot run"),
        (lambda product: 1 / 0, "failed ZeroDivisionError"),
    ],
)
def test_waits_and_outages_run_no_failure_action(yard, rule, fate):
    yard.drop("a.txt")
    assert yard.crawl(before=rule)["a.txt"].startswith(fate)
    assert tree(yard.root).keys() == {"staging/a.txt", "staging/a.txt.met"}


def test_checksums(yard):
    right = hashlib.md5(b"content").hexdigest()
    stated = {"a": f"{right}  a\n", "b": right.upper().encode("utf-16"), "c": "0" * 32}
    for name, text in stated.items():
        yard.drop(name, Sum=right)
        yard.put(f"{name}.md5", text)
    assert yard.crawl(before=[Checksum("md5", key="Sum"), Checksum("md5")]) == {
        "a": "ingested", "b": "ingested", "c": "rejected it does not match its md5 checksum",
    }  # fmt: skip


def test_extractors_by_type_and_name_and_a_naming_convention(yard):
    yard.put("north_07.csv", "1,2")
    yard.put("photo.png", "png")
    yard.put("photo.png.json", '{"Camera": {"Lens": [35, 1.10], "Flash": false, "Note": null}}')
    by_name = [staging.Pattern(r"(?P<Site>\w+)_(?P<Day>\d+)\.csv"), staging.Rename("{Day}-{Site}")]
    yard.crawl(
        metadata=[
            staging.FileFacts(),
            When(staging.Sidecar(".json"), mime="image/*", otherwise=When(by_name, name="*.CSV")),
            staging.Set(Kind="{MimeType} {{x}"),
        ]
    )
    assert tree(yard.archive).keys() == {"07-north/07-north", "photo.png/photo.png"}
    photo = yard.products()["photo.png"].metadata
    assert [photo[key] for key in ("Camera/Lens", "Camera/Flash", "Camera/Note", "Kind")] == [
        ["35", "1.10"], ["false"], [], ["image/png {x}"],
    ]  # fmt: skip


def test_a_command_gets_its_arguments_as_they_are(yard):
    name = "a $(touch x); 'b'.txt"
    yard.put(name, "content")
    code = "import json, sys; print(json.dumps({{'Given': sys.argv[1:]}))"
    yard.crawl(metadata=python(code, "{path}", "{Filename}", metadata=True))
    assert yard.products()[name].metadata["Given"] == [str(yard.staging / name), name]


def test_metadata_cannot_become_an_option(yard):
    yard.drop("a.txt", Site="--force")
    assert "not safe to pass" in yard.crawl(before=python("", "{Site}"))["a.txt"]


def test_a_command_may_write_the_sidecar(yard):
    yard.put("a.txt", "content")
    write = python("import sys; open(sys.argv[1], 'w').write('{{\"Site\": 1}')", "{path}.met")
    assert yard.crawl(metadata=[write, staging.Sidecar()]) == {"a.txt": "ingested"}
    assert os.listdir(yard.staging) == []


def test_moving_and_writing_metadata(yard):
    yard.drop("a.txt", Site="north & south")
    yard.crawl(success=[Move(yard.root / "done"), staging.WriteMetadata(yard.root / "done")])
    done = tree(yard.root / "done")
    assert done["a.txt"] == b"content"
    assert staging.read_met(done["a.txt.met"], "") == yard.products()["a.txt"].metadata


def test_a_webhook_that_is_down_holds_back_later_actions_only(yard):
    statuses, posts, earlier = [503, 200], [], []

    class Hook(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            posts.append((self.headers["Authorization"], json.loads(body)["id"]))
            self.send_response(statuses.pop(0))
            self.end_headers()

    yard.drop("a.txt")
    with running(HTTPServer(("127.0.0.1", 0), Hook)) as url:
        hook = staging.Webhook(url + "hidden-path", token="hidden-token")
        rules = {"before": Unique(), "success": [earlier.append, hook, Delete()]}
        fate = yard.crawl(**rules)["a.txt"]
        assert "Webhook is outstanding" in fate and "503" in fate and "hidden" not in fate
        assert (yard.staging / "a.txt").exists()
        assert yard.crawl(**rules) == {}
    assert posts == [("Bearer hidden-token", yard.products()["a.txt"].id)] * 2
    assert (len(earlier), os.listdir(yard.staging)) == (1, ["a.txt.met"])


def test_mail(yard):
    lines = []

    class Smtp(socketserver.StreamRequestHandler):
        def handle(self):
            self.wfile.write(b"220 ready\r\n")
            answers, in_body = {b"data": b"354", b"quit": b"221"}, False
            for line in (line.rstrip(b"\r\n") for line in self.rfile):
                lines.append(line.decode())
                if not in_body or line == b".":
                    self.wfile.write(answers.get(line.lower(), b"250") + b" ok\r\n")
                    in_body = line.lower() == b"data"

    yard.drop("a.txt", ProductName="a\nBcc: other@example.org")
    with running(socketserver.TCPServer(("127.0.0.1", 0), Smtp)) as url:
        mail = staging.Mail(url.split("/")[2], "crawler@example.org", "ops@example.org")
        yard.crawl(required="Site", failure=mail)
    assert "Subject: a Bcc: other@example.org" in lines
    assert [line[8:] for line in lines if line.lower().startswith("rcpt")] == ["<ops@example.org>"]
    assert "it has no Site" in "".join(line.removesuffix("=") for line in lines)
