"""Records as points of a Qdrant collection."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from msgspec import json

from headrace.model import Record, Rejections, Retry, Tokens, Unavailable
from headrace.model.errors import suggest
from headrace.outputs.layout import Layout, Stored
from headrace.outputs.remote import Remote
from headrace.outputs.remote.service import NotFound
from headrace.outputs.seal import summary

_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_NUMBER = re.compile(r"0|[1-9][0-9]{0,19}")
_LONG_NUMBER = re.compile(r"[\[,:]-?\d([\d.]{15}|[\d.]*e)")
_PAGE = 250


class _Rounding(Layout):
    """Qdrant may change the last digit of a long number, so `exact` keeps such fields as text."""

    def write(self, r: Record) -> Stored:
        stored, fields = super().write(r), json.encode(r.fields).decode()
        return stored | {"exact": fields} if _LONG_NUMBER.search(fields) else stored

    def _read(self, key: str, stored: Stored) -> Record:
        if "exact" in stored:
            exact = json.decode(stored["exact"])
            if summary([exact]) == summary([stored.get("fields")]):
                stored = stored | {"fields": exact}
        return super()._read(key, stored)


class Qdrant(Remote):
    example_url = "http://localhost:6333"
    noun = "collection"
    api_key_header = ("api-key", "")
    undotted = ("vector",)

    def access_filter(self, tokens: Sequence[str]) -> object:
        return {"must": [{"key": self._names["access"], "match": {"any": list(tokens)}}]}

    def _own_layout(self) -> Layout:
        return _Rounding()

    def _takes(self, key: str) -> bool:
        return bool(_UUID.fullmatch(key) or (_NUMBER.fullmatch(key) and int(key) < 1 << 64))

    def _reason(self, refusal: Any) -> object:
        return refusal["status"]["error"]

    @property
    def _root(self) -> str:
        return f"/collections/{self._path}"

    def _described(self) -> Any:
        found = self._service.find(self._root)
        return found and found["result"]

    def _inspect(self) -> bool:
        self._indexed = {}
        if not (collection := self._described()):
            return False
        self._indexed = {n: index["data_type"] for n, index in collection["payload_schema"].items()}
        vectors = collection["config"]["params"].get("vectors") or {}
        name = self._names.get("vector")
        self._unnamed = isinstance(vectors.get("size"), int)
        self._size = (vectors if self._unnamed else vectors.get(name, {})).get("size")
        if self._layout.mapped and name and not self._size:
            raise Unavailable(
                f"map: {self._place} has no vector '{name}'; {suggest(name, vectors)}"
            )
        for field in self._names["job"], self._names["access"]:
            if self._indexed.get(field, "keyword") != "keyword":
                raise Unavailable(f"the field '{field}' of {self._place} needs a keyword index")
        return True

    def _complete(self) -> None:
        """In strict mode, it refuses to filter by a field that has no index."""
        if not self._exists:
            self._service.ask("PUT", self._root, {"vectors": {}})
        kinds = dict.fromkeys((self._names["job"], self._names["access"]), "keyword")
        kinds |= {} if self._layout.mapped else {"id": "keyword", "text": "text"}
        for name in sorted(kinds.keys() - self._indexed.keys()):
            index = {"field_name": name, "field_schema": kinds[name]}
            self._service.ask("PUT", f"{self._root}/index", index, wait=True)

    def _add_vectors(self, size: int) -> None:
        dense = {"size": size, "distance": "Cosine"}
        try:
            self._service.ask("PUT", f"{self._root}/vectors/vector", {"dense": dense}, wait=True)
        except NotFound as error:
            raise Unavailable(
                f"before version 1.18, Qdrant cannot add vectors to {self._place}; "
                f"delete it, and make it with vectors of {size} numbers"
            ) from error

    def _identity(self) -> Any:
        config = (self._described() or {}).get("config", {})
        return (config.get("metadata") or {}).get(f"headrace:{self._job}")

    def _set_identity(self, identity: str) -> None:
        self._service.ask("PATCH", self._root, {"metadata": {f"headrace:{self._job}": identity}})
        if self._identity() is None:
            raise Unavailable("Qdrant keeps no metadata before version 1.16; upgrade it")

    def _owners(self, ids: list[str]) -> dict[str, object]:
        request = {"ids": list(map(_point, ids)), "with_payload": [self._names["job"]]}
        points = self._service.send("POST", f"{self._root}/points", request)["result"]
        return {str(p["id"]): self._layout.get(p.get("payload") or {}, "job") for p in points}

    def _put(self, stored: dict[str, Stored]) -> Rejections:
        points = [
            {"id": _point(id), "vector": self._taken_vector(payload), "payload": payload}
            for id, payload in stored.items()
        ]
        return self._write("PUT", "", {"points": points})

    def _taken_vector(self, payload: Stored) -> object:
        name = self._names.get("vector", "")
        if name not in payload:
            return {}
        return payload.pop(name) if self._unnamed else {name: payload.pop(name)}

    def _delete(self, ids: list[str]) -> Rejections:
        return self._write("POST", "/delete", {"points": list(map(_point, ids))})

    def _set_access(self, access: dict[str, Tokens]) -> Rejections:
        points = defaultdict(list)
        for id, tokens in access.items():
            points[tokens].append(_point(id))
        holder, _, name = self._names["access"].rpartition(".")
        operations = [
            {"set_payload": {"payload": {name: tokens}, "points": ids, "key": holder or None}}
            for tokens, ids in points.items()
        ]
        return self._write("POST", "/batch", {"operations": operations})

    def _write(self, method: str, path: str, body: object) -> Rejections:
        """A write that is merely acknowledged may still fail."""
        result = self._service.send(method, f"{self._root}/points{path}", body, wait=True)["result"]
        for outcome in result if isinstance(result, list) else [result]:
            if outcome["status"] != "completed":
                raise Retry(f"Qdrant has not completed the write: {outcome['status']}")
        return None

    def _listing(self) -> Iterator[tuple[str, Stored]]:
        name = self._names.get("vector")
        for point in self._scroll(_PAGE, with_payload=True, with_vector=bool(name and self._size)):
            if type(vector := point.get("vector")) is dict:
                vector = vector.get("" if self._unnamed else name)
            yield str(point["id"]), point["payload"] | {name: vector}

    def _holds_records(self) -> bool:
        return any(self._scroll(1, with_payload=False))

    def _scroll(self, limit: int, **request: object) -> Iterator[Any]:
        """The job's points."""
        if (job := self._names["job"]) not in self._indexed:
            return
        ours = {"must": [{"key": job, "match": {"value": self._job}}]}
        request |= {"filter": ours, "limit": limit}
        while True:
            page = self._service.ask("POST", f"{self._root}/points/scroll", request)["result"]
            yield from page["points"]
            if page.get("next_page_offset") is None:
                return
            request["offset"] = page["next_page_offset"]


def _point(id: str) -> str | int:
    return int(id) if id.isdigit() else id
