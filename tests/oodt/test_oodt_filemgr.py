"""The File Manager's calls, from both ends."""

import os
from contextlib import closing, suppress
from http.client import HTTPConnection
from pathlib import Path
from xmlrpc.client import Fault, ServerProxy, dumps
from xmlrpc.server import SimpleXMLRPCServer

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from staging_helper import Yard, running, tree

from headrace.oodt import rpc
from headrace.oodt.filemgr import serving
from headrace.oodt.remote import RemoteFileManager
from headrace.oodt.wire import BASIC_VERSIONER, file_path
from headrace.sources.staging import Unique
from headrace.sources.staging.xml import Malformed

quick = settings(derandomize=True, max_examples=100, deadline=None, database=None)
either_transfer = pytest.mark.parametrize("shared", [False, True])


@pytest.fixture
def far(tmp_path):
    """The server's side."""
    far = Yard(tmp_path / "far")
    with serving(far.archive, rpc.LOOPBACK, 0) as server, running(server) as url:
        far.url, far.port, far.calls = url, server.server_address[1], ServerProxy(url).filemgr
        yield far


@either_transfer
def test_files_folders_and_versions(yard, far, shared):
    large = os.urandom(1_200_000)
    yard.drop("a b+é.bin", large, Note="one\r\ntwo")
    yard.drop("empty", "")
    yard.put("set/deep/x", "x")
    yard.describe("set")
    manager = RemoteFileManager(far.url, shared_disk=shared)
    assert set(yard.crawl(manager, products="both").values()) == {"ingested"}
    for _ in range(2):
        yard.drop("empty", "no longer")
        assert yard.crawl(manager) == {"empty": "ingested"}
    assert tree(far.archive) == {
        "a+b%2B%C3%A9.bin/a b+é.bin": large, "empty/empty": b"", "empty@2/empty": b"no longer",
        "set/deep/x": b"x",
    }  # fmt: skip
    assert far.products()["a b+é.bin"].metadata["Note"] == ["one\r\ntwo"]
    assert os.listdir(yard.staging) == os.listdir(far.archive / ".catalogue/uploads") == []


class Crash(BaseException):
    pass


class Mortal(RemoteFileManager):
    """Dies just after the given call has taken effect."""

    def __init__(self, url, calls):
        super().__init__(url, shared_disk=False)
        client, self.left = self._client, calls

        def dying(*call):
            answer = client(*call)
            self.left -= 1
            if not self.left:
                raise Crash
            return answer

        self._client = dying


def test_a_crash_after_any_call(yard, far):
    for calls in range(1, 14):
        yard.drop(name := f"n{calls}")
        with suppress(Crash):
            yard.crawl(mortal := Mortal(far.url, calls), before=Unique())
        assert (yard.staging / name).exists() or name in far.products()
        yard.crawl(RemoteFileManager(far.url, shared_disk=False), before=Unique())
    assert mortal.left > 0, "the last round should outlast every call"
    assert far.products().keys() == {f"n{calls}" for calls in range(1, 14)}
    assert tree(yard.root) == {}


class PlainManager:
    """Behaves as OODT's does: no checksums, appends wherever it is told, any half counts."""

    def __init__(self, folder):
        self.folder, self.products, self.garble, self.versioner = folder, {}, False, BASIC_VERSIONER

    def _dispatch(self, method, parameters):
        first = parameters[0] if parameters else None
        match method.removeprefix("filemgr."):
            case "hasProduct":
                return any(product["name"] == first for product in self.products.values())
            case "getProductTypeByName":
                where = f"file://{self.folder}"
                return {"id": "1", "repositoryPath": where, "versionerClass": self.versioner}
            case "ingestProduct":
                id = str(len(self.products))
                self.products[id] = first | {"id": id}
                return id
            case "addProductReferences" | "setProductTransferStatus":
                self.products[first["id"]] = first
            case "getProductById":
                return self.products[first]
            case "getProductByName":
                return next(each for each in self.products.values() if each["name"] == first)
            case "getProductReferences":
                return self.products[first["id"]]["references"]
            case "getMetadata":
                return {}
            case "removeProduct":
                del self.products[first["id"]]
            case "transferFile":
                Path(first).parent.mkdir(parents=True, exist_ok=True)
                with open(first, "ab") as file:
                    file.write(parameters[1].data.upper() if self.garble else parameters[1].data)
            case "retrieveFile":
                return Path(first).read_bytes()[parameters[1] :][: parameters[2]]
        return True


@pytest.fixture
def plain(tmp_path):
    server = SimpleXMLRPCServer(("127.0.0.1", 0), logRequests=False)
    server.register_instance(manager := PlainManager(tmp_path / "repository"))
    with running(server) as manager.url:
        yield manager


@either_transfer
def test_another_server_has_nothing_overwritten(yard, plain, shared):
    for content in ("one", "two"):
        yard.drop("a.txt", content)
        assert yard.crawl(RemoteFileManager(plain.url, shared_disk=shared)) == {"a.txt": "ingested"}
    assert tree(plain.folder)["a.txt/a.txt"] == b"one"
    assert sorted(tree(plain.folder).values()) == [b"one", b"two"]


def test_a_crash_leaves_no_half_in_another_server(yard, plain):
    for calls in range(1, 15):
        yard.drop(f"n{calls}")
        with suppress(Crash):
            yard.crawl(Mortal(plain.url, calls), before=Unique())
        yard.crawl(RemoteFileManager(plain.url, shared_disk=False), before=Unique())
    assert [each["transferStatus"] for each in plain.products.values()] == ["RECEIVED"] * 14
    assert tree(yard.root) == {}


@pytest.mark.parametrize(
    ("fault", "reason"),
    [({"garble": True}, "reads back wrong"), ({"versioner": "a.Other"}, "BasicVersioner")],
)
def test_a_server_at_fault_leaves_the_product_in_staging(yard, plain, fault, reason):
    vars(plain).update(fault)
    yard.drop("a.txt")
    assert reason in yard.crawl(RemoteFileManager(plain.url, shared_disk=False))["a.txt"]
    assert (tree(yard.root).keys(), plain.products) == ({"staging/a.txt", "staging/a.txt.met"}, {})


def test_an_outage_is_no_rejection(yard):
    yard.drop("a.txt")
    with rpc.Server(rpc.LOOPBACK, 0, {}) as server:
        manager = RemoteFileManager(server.url, shared_disk=False)
    for before in ([Unique()], []):
        assert yard.crawl(manager, before=before)["a.txt"].startswith("failed cannot reach")
    assert tree(yard.root).keys() == {"staging/a.txt", "staging/a.txt.met"}


def begin(far, place="{repository}/a/a.txt", size="5"):
    kind = far.calls.getProductTypeByName("GenericFile")
    product = {"name": "a", "type": kind, "structure": "Flat", "transferStatus": "RECEIVED"}
    product["id"] = far.calls.ingestProduct(product, {"Site": "north"}, True)
    url = place.format(repository=kind["repositoryPath"], far=far.root)
    product["references"] = [{"dataStoreReference": url, "fileSize": size}]
    far.calls.addProductReferences(product)
    return product, file_path(url)


def test_oodts_own_order_of_calls(far):
    product, path = begin(far)
    assert far.calls.transferringProduct(product) and far.calls.removeFile(path)
    far.calls.transferFile(path, b"hel#", 0, 3)
    with pytest.raises(Fault, match="not arrived whole"):
        far.calls.setProductTransferStatus(product)
    assert not far.calls.hasProduct("a")
    far.calls.transferFile(path, b"lo##", 0, 2)
    assert far.calls.removeProductTransferStatus(product)
    assert far.calls.setProductTransferStatus(product)
    assert far.calls.getMetadata(product)["Site"] == ["north"]
    assert far.calls.retrieveFile(f"{far.archive}/a/a.txt", 1, 3).data == b"ell"
    with pytest.raises(Fault, match="cannot be changed"):
        far.calls.removeProduct(product)
    assert tree(far.archive) == {"a/a.txt": b"hello"}


@pytest.mark.parametrize(
    "place",
    ["file:{far}/out", "file:{far}/archive/a/a.txt", "{repository}/../../../a/a", "{repository}",
     "{repository}/%2E%2E/%2E%2E/catalogue.db", "other:/a"],
)  # fmt: skip
def test_references_stay_among_the_uploads(far, place):
    with pytest.raises(Fault):
        begin(far, place)


def test_the_server_touches_no_other_file(far):
    secret = far.put("secret", "12345")
    product, path = begin(far)
    Path(path).parent.mkdir(parents=True)
    Path(path).symlink_to(secret)
    for method, *parameters in [
        ("ingestProduct", product, {}, False),
        ("setProductTransferStatus", product),
        ("transferFile", path, b"x", 0, 1),
        ("transferFile", str(secret), b"x", 0, 1),
        ("removeFile", str(secret)),
        ("retrieveFile", str(secret), 0, 9),
        ("retrieveFile", f"{far.archive}/../staging/secret", 0, 9),
        ("retrieveFile", f"{far.archive}/.catalogue/catalogue.db", 0, 9),
        ("_drop", product["id"]),
    ]:
        with pytest.raises(Fault):
            getattr(far.calls, method)(*parameters)
    assert tree(far.root) == {"staging/secret": b"12345"}


def post(far, body, **headers):
    with closing(HTTPConnection("127.0.0.1", far.port)) as connection:
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        connection.request("POST", "/", body, {"Content-Type": "text/xml"} | headers)
        response = connection.getresponse()
        return response.status, response.read().decode()


def test_requests_that_are_refused(far):
    call = dumps((), "filemgr.isAlive").partition("\n")[2]
    assert "<boolean>1" in post(far, call)[1]
    assert post(far, "", Origin="https://example.org")[0] == 403
    assert post(far, "", Content_Type="text/plain")[0] == 415
    assert post(far, "", Content_Length=str(33 << 20))[0] == 413
    assert post(far, "", Content_Length="-1")[0] == 411
    assert "entities are not allowed" in post(far, '<!DOCTYPE a [<!ENTITY b "c">]>' + call)[1]
    assert "deeper than 64" in post(far, "<methodCall>" + "<array>" * 99)[1]


TEXT = st.text(st.characters(exclude_categories=["Cc", "Cs", "Cn"], include_characters="\r\n\t"))
VALUES = st.recursive(
    TEXT | st.booleans() | st.integers(-(2**31), 2**31 - 1) | st.binary(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=6,
)


@quick
@given(VALUES)
def test_round_trips(value):
    assert rpc.decode(rpc.encode((value,), "a.b"), "") == ("a.b", (value,))


@quick
@given(st.lists(st.sampled_from(
    ["<value/>", "<int>x</int>", "<struct><name>a</name></struct>", "<fault/>", "<params/>",
     "<base64>é</base64>", "<boolean>2</boolean>", "<bigdecimal>x</bigdecimal>", "<array/>",
     "<value><odd/></value>", "<dateTime.iso8601>1</dateTime.iso8601>", "<methodName/>", "<"]
), max_size=5))  # fmt: skip
def test_nonsense_is_malformed(pieces):
    with suppress(Malformed, Fault):
        name, values = rpc.decode(f"<methodCall>{''.join(pieces)}</methodCall>".encode(), "")
        assert (type(name), type(values)) == (str, tuple)
