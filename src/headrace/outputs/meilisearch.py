"""Records as documents of a Meilisearch index."""

import re
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any
from urllib.parse import unquote

from xxhash import xxh3_128_hexdigest

from headrace.model import ConfigError, HeadraceError, Rejections, Retry, Tokens, Unavailable
from headrace.model.errors import suggest
from headrace.model.record import default_key
from headrace.outputs.facets import Faceted
from headrace.outputs.layout import Layout, Stored
from headrace.outputs.remote import Remote
from headrace.outputs.remote.service import NotFound

_LONGEST_TERM = 200  # it cuts short the values that filters see, somewhat above this
_NAME = re.compile(rf"[A-Za-z0-9_-]{{1,{_LONGEST_TERM}}}")
_PAGE = 1000
_LONGEST_TASK_SECONDS = 3600


class Meilisearch(Remote):
    example_url = "http://localhost:7700"
    undotted = ("job", "access", "vector")
    connections = 1  # it works through one queue
    batch_records = 50_000  # each task rewrites much of the index
    batch_bytes = 64 << 20

    def access_filter(self, tokens: Sequence[str]) -> object:
        return _any_of(self._names["access"], [_terms(token)[0] for token in tokens])

    def optimise(self) -> None:
        with suppress(NotFound):  # earlier versions have no such task
            self._finish(self._service.ask("POST", f"{self._root}/compact"), Unavailable)

    def _located(self, url: str, index: str | None) -> tuple[str, str]:
        if index and not _NAME.fullmatch(index):
            raise ConfigError("index may hold only letters, digits, - and _")
        return super()._located(url, index)

    def _own_layout(self) -> Layout:
        return Faceted()

    def _takes(self, key: str) -> bool:
        return bool(_NAME.fullmatch(key))

    def _reason(self, refusal: Any) -> object:
        return refusal["message"]

    @property
    def _root(self) -> str:
        return f"/indexes/{self._path}"

    def _inspect(self) -> bool:
        index = self._service.find(self._root)
        self._key = (index and index["primaryKey"]) or "uid"
        self._settings_found = self._service.ask("GET", f"{self._root}/settings") if index else {}
        self._embedders = self._settings_found.get("embedders") or {}
        vector = self._names.get("vector")
        self._size = self._embedders.get(vector, {}).get("dimensions")
        if self._key in self._names.values():
            advice = (
                "set key, and do not map it" if self._layout.mapped else "use map, or start anew"
            )
            raise Unavailable(f"'{self._key}' is the primary key of {self._place}; {advice}")
        if index and self._layout.mapped and vector and not self._size:
            hint = suggest(vector, self._embedders)
            raise Unavailable(
                f"map: {self._place} has no embedder '{vector}' with dimensions; {hint}"
            )
        if index and self._searches_everything() and (self._layout.mapped or self._count()):
            raise Unavailable(
                f"{self._place} searches every attribute, so words such as 'public' would match "
                "Headrace's own; set its searchableAttributes to those that hold text"
            )
        return bool(index)

    def _searches_everything(self) -> bool:
        """Only until the first write. A later change is its owner's choice."""
        searched = self._settings_found.get("searchableAttributes", ["*"])
        return searched == ["*"] and bool(self._unfilterable())

    def _unfilterable(self) -> list[str]:
        needed = [self._key, self._names["job"], self._names["access"]]
        needed += [] if self._layout.mapped else ["id", "facets"]
        return [n for n in needed if n not in self._settings_found.get("filterableAttributes", ())]

    def _complete(self) -> None:
        found = self._settings_found
        if lacking := self._unfilterable():
            new = {"filterableAttributes": [*found.get("filterableAttributes", ()), *lacking]}
            if self._searches_everything():
                new["searchableAttributes"] = ["title", "text"]
            self._configure(new)  # which makes the index too

    def _add_vectors(self, size: int) -> None:
        if "embedders" not in self._settings_found:
            raise Unavailable("vectors need Meilisearch 1.13 or later")
        self._configure({"embedders": {"vector": {"source": "userProvided", "dimensions": size}}})

    def _configure(self, settings: object) -> None:
        self._finish(self._service.ask("PATCH", f"{self._root}/settings", settings), Unavailable)

    def _identity(self) -> Any:
        """An index has no room for notes, so they are in another, with the moment it was made."""
        note = self._service.find(f"{self._root}-headrace/documents/{self._note}")
        return note["identity"] if note and note["made"] == self._made() else None

    def _set_identity(self, identity: str) -> None:
        note = {"id": self._note, "job": self._job, "made": self._made(), "identity": identity}
        path = f"{self._root}-headrace/documents"
        self._finish(self._service.ask("POST", path, [note], primaryKey="id"), Unavailable)

    @property
    def _note(self) -> str:
        return default_key(self._job, "", "")

    def _made(self) -> object:
        return (self._service.find(self._root) or {}).get("createdAt")

    def _owners(self, ids: list[str]) -> dict[str, object]:
        job, wanted = self._names["job"], set(ids)
        filters = (_any_of(self._key, ids[n : n + _PAGE]) for n in range(0, len(ids), _PAGE))
        docs = (doc for one in filters for doc in self._fetch(filter=one, fields=[self._key, job]))
        return {id: doc.get(job) for doc in docs if (id := str(doc[self._key])) in wanted}

    def _put(self, stored: dict[str, Stored]) -> Rejections:
        access, vector = self._names["access"], self._names.get("vector", "")
        given = [
            n for n, embedder in self._embedders.items() if embedder["source"] == "userProvided"
        ]
        for id, one in stored.items():
            one[self._key], one[access] = id, _spelled(tuple(one[access]))
            if given or vector in one:  # a document without a vector has to say so
                own = {vector: one.pop(vector)} if vector in one else {}
                one["_vectors"] = dict.fromkeys(given) | own
        return self._write("POST", "", list(stored.values()), primaryKey=self._key)

    def _delete(self, ids: list[str]) -> Rejections:
        return self._write("POST", "/delete-batch", ids)

    def _set_access(self, access: dict[str, Tokens]) -> Rejections:
        name = self._names["access"]
        return self._write(
            "PUT", "", [{self._key: i, name: _spelled(t)} for i, t in access.items()]
        )

    def _write(self, method: str, path: str, body: object, **parameters: Any) -> Rejections:
        """A task takes all of its documents or none."""
        task = self._service.send(method, f"{self._root}/documents{path}", body, **parameters)
        self._finish(task, HeadraceError)
        return None

    def _finish(self, queued: Any, invalid: type[HeadraceError]) -> None:
        started, path = time.monotonic(), f"/tasks/{queued['taskUid']}"
        while (task := self._service.ask("GET", path))["status"] in ("enqueued", "processing"):
            if (waited := time.monotonic() - started) > _LONGEST_TASK_SECONDS:
                raise Unavailable(f"task {task['uid']} of Meilisearch is unfinished after an hour")
            time.sleep(min(0.005 + waited / 20, 0.5))
        if task["status"] == "canceled":
            raise Retry(f"task {task['uid']} of Meilisearch was cancelled")
        if error := task.get("error"):
            raise (invalid if error["type"] == "invalid_request" else Unavailable)(error["message"])

    def _holds_records(self) -> bool:
        job = self._names["job"]
        return job not in self._unfilterable() and self._count(filter=_any_of(job, [self._job])) > 0

    def _count(self, **request: object) -> int:
        path = f"{self._root}/documents/fetch"
        return int(self._service.ask("POST", path, request | {"limit": 0})["total"])

    def _listing(self) -> Iterator[tuple[str, Stored]]:
        job, access, vector = self._names["job"], self._names["access"], self._names.get("vector")
        if job in self._unfilterable():
            return
        vectors = {"retrieveVectors": True} if self._size else {}
        for doc in self._fetch(filter=_any_of(job, [self._job]), **vectors):
            if doc[job] == self._job:  # filters are blind to case
                doc[access] = _unspelled(doc.get(access))
                if vector and self._size:
                    embeddings = doc.get("_vectors", {}).get(vector, {}).get("embeddings")
                    doc[vector] = embeddings[0] if embeddings else None
                yield str(doc[self._key]), doc

    def _fetch(self, **request: object) -> Iterator[Stored]:
        path, offset, total = f"{self._root}/documents/fetch", 0, 1
        while offset < total:
            page = self._service.send("POST", path, request | {"offset": offset, "limit": _PAGE})
            yield from page["results"]
            offset, total = offset + _PAGE, page["total"]


def _any_of(name: str, values: Sequence[str]) -> str:
    quoted = ('"' + value.replace('"', r"\"") + '"' for value in values)
    return f"{name} IN [{', '.join(quoted)}]"


def _terms(token: str) -> list[str]:
    """Filters ignore case, accents' forms and outer spaces, so those are written as `%41`.

    The first term is the one for filters. For a long token it is a hash.
    """
    term = re.sub(r"[^a-z0-9_.:@/=,+-]+", lambda odd: "%" + odd[0].encode().hex("%"), token)
    if len(term) <= _LONGEST_TERM:
        return [term]
    return [f"#{xxh3_128_hexdigest(term.encode())}", term]


@lru_cache(1024)
def _spelled(tokens: Tokens) -> list[str]:
    return [term for token in tokens for term in _terms(token)]


def _unspelled(terms: object) -> Tokens:
    """Terms that no tokens would give are taken for a token that no record has."""
    if not (isinstance(terms, list) and all(isinstance(term, str) for term in terms)):
        return ("\0",)
    tokens = tuple(unquote(term) for term in terms if not term.startswith("#"))
    return tokens if _spelled(tokens) == terms else ("\0",)
