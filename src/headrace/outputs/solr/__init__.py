"""Records as documents of a Solr core or collection."""

import re
from collections.abc import Iterator, Sequence
from typing import Any
from urllib.parse import unquote

from headrace.model import HeadraceError, Rejections, Tokens, Unavailable
from headrace.model.record import default_key
from headrace.outputs.facets import Faceted
from headrace.outputs.layout import Layout, Mapped, Stored
from headrace.outputs.remote import Remote, vet
from headrace.outputs.remote.service import NotFound
from headrace.outputs.solr.schema import KINDS, as_field, converter, kind_of

_LONGEST_ID = 4096
_PAGE = 500
_ESCAPES = str.maketrans({"\\": r"\\", "'": r"\'", "$": r"\u0024"})
_VISIBLE_WITHIN_MS = 5000


class Solr(Remote):
    example_url = "http://localhost:8983/solr"
    noun = "collection"
    nests = False
    batch_records = 20_000  # each commit ends a segment
    batch_bytes = 24 << 20
    _uncommitted = False

    def access_filter(self, tokens: Sequence[str]) -> object:
        """Tokens may hold anything but NUL. A bare `$` could start one of Solr's macros."""
        listed = r"\u0000".join(token.translate(_ESCAPES) for token in tokens if "\0" not in token)
        return rf"{{!terms f={self._names['access']} separator='\u0000' v='{listed}'}}"

    def optimise(self) -> None:
        self._command({"optimize": {}})

    def _located(self, url: str, index: str | None) -> tuple[str, str]:
        """Solr's own clients name the collection in the URL."""
        if url.count("/") == 2:
            url += "/solr"
        if not index and (named := re.fullmatch(r"(.*/solr)/([^/]+)", url)):
            return named[1], unquote(named[2])
        return super()._located(url, index)

    def _own_layout(self) -> Layout:
        return Faceted(id="doc_id")  # `id` is Solr's

    def _takes(self, key: str) -> bool:
        return len(key) <= _LONGEST_ID

    def _reason(self, refusal: Any) -> object:
        error = refusal["error"]
        details = error.get("details") or ()
        return "; ".join(m for one in details for m in one["errorMessages"]) or error["msg"]

    def _inspect(self) -> bool:
        try:
            self._schema = schema = self._service.ask("GET", f"/{self._path}/schema")["schema"]
        except NotFound:
            raise Unavailable(
                f"{self._service.url} has no {self._place}; "
                f"correct url, or make it with `bin/solr create -c {self.index}`"
            ) from None
        if not (key := schema.get("uniqueKey")):
            raise Unavailable(f"the schema of {self._place} needs a uniqueKey")
        self._key: str = key
        wanted = {*self._names.values(), "facets", *(field["name"] for field in schema["fields"])}
        self._kinds = {name: kind for name in wanted if (kind := kind_of(schema, name))}
        fields = {name: as_field(schema, name, kind) for name, kind in self._kinds.items()}
        self._size = vet(self._layout, self._place, fields, in_place=self._in_place)
        if key in self._names.values():
            raise Unavailable(f"'{key}' holds the key in {self._place}; set key, and do not map it")
        if lacking := self._required().keys() - self._names.values():
            raise Unavailable(f"{self._place} requires '{min(lacking)}'; map something to it")
        if isinstance(self._layout, Mapped):
            self._layout.converters = {n: converter(kind) for n, kind in self._kinds.items()}
        return True

    def _required(self) -> Stored:
        """Each field that a document must be given, with a value that it takes."""
        return {
            name: "1970-01-01T00:00:00Z" if "Date" in kind["class"] else "0"
            for name, kind in self._kinds.items()
            if kind.get("required") and "default" not in kind and name != self._key
        }

    def _complete(self) -> None:
        own = {self._names[attribute]: attribute for attribute in self._layout.own}
        own |= {} if self._layout.mapped else {"facets": "facets"}
        if lacking := [{"name": n, **KINDS[a]} for n, a in own.items() if n not in self._kinds]:
            self._service.ask("POST", f"/{self._path}/schema", {"add-field": lacking})

    def _add_vectors(self, size: int) -> None:
        name = f"headrace_vector_{size}"
        kind = {"class": "solr.DenseVectorField", "vectorDimension": size}
        known = any(other["name"] == name for other in self._schema["fieldTypes"])
        types = [] if known else [kind | {"name": name, "similarityFunction": "cosine"}]
        field = {"name": "vector", "type": name, "indexed": True, "stored": True}
        self._service.ask(
            "POST", f"/{self._path}/schema", {"add-field-type": types, "add-field": field}
        )

    @property
    def _marker(self) -> str:
        """The id of a document that holds the identity, and so goes when all documents do."""
        return f"headrace-{default_key(self._job, '', '')}"

    def _identity(self) -> Any:
        found = self._get([self._marker], self._names["seal"])
        return found[0].get(self._names["seal"]) if found else None

    def _set_identity(self, identity: str) -> None:
        marker = self._required() | {self._names["seal"]: identity}
        for error in (self._put({self._marker: marker}) or {}).values():
            raise error
        self._flush()

    def _tidy(self) -> None:
        if self._filled and not self._holds_records():  # as after a purge
            self._command({"delete": [self._marker], "commit": {}})

    def _get(self, ids: list[str], name: str) -> list[Stored]:
        """Uncommitted documents are found too."""
        escaped = ",".join(re.sub(r"([\\,])", r"\\\1", id) for id in ids)
        request = {"params": {"ids": escaped, "fl": f"{self._key},{name}"}}
        answer = self._service.send("POST", f"/{self._path}/get", request, expandMacros=False)
        return [self._unwrapped(doc) for doc in answer["response"]["docs"]]

    def _owners(self, ids: list[str]) -> dict[str, object]:
        job = self._names["job"]
        return {str(doc[self._key]): doc.get(job) for doc in self._get(ids, job)}

    def _put(self, stored: dict[str, Stored]) -> Rejections:
        for id, one in stored.items():
            one[self._key] = id
        return self._update(list(stored.values()))

    def _delete(self, ids: list[str]) -> Rejections:
        return self._update({"delete": ids})

    def _set_access(self, access: dict[str, Tokens]) -> Rejections:
        name, must_exist = self._names["access"], {"_version_": 1}
        return self._put({id: {name: {"set": new}, **must_exist} for id, new in access.items()})

    def _update(self, body: object) -> Rejections:
        """The first bad document fails the request, unless the update chain is a tolerant one."""
        self._uncommitted = True
        path = f"/{self._path}/update"
        answer = self._service.send("POST", path, body, commitWithin=_VISIBLE_WITHIN_MS)
        errors = answer["responseHeader"].get("errors", ())
        return {str(error["id"]): HeadraceError(error["message"]) for error in errors}

    def _command(self, command: object) -> None:
        self._service.ask("POST", f"/{self._path}/update", command)

    def _flush(self) -> None:
        """Only a hard commit syncs the disk. Opening a searcher as well would empty the caches."""
        if self._uncommitted:
            self._command({"commit": {"openSearcher": False}})
            self._uncommitted = False

    def _publish(self) -> None:
        self._command({"commit": {"softCommit": True}})

    def _holds_records(self) -> bool:
        return (
            self._names["job"] in self._kinds and self._select(rows=0)["response"]["numFound"] > 0
        )

    def _listing(self) -> Iterator[tuple[str, Stored]]:
        if self._names["job"] not in self._kinds:
            return
        names = ",".join([self._key, *(n for n in self._names.values() if n in self._kinds)])
        mark, last = "*", None
        while mark != last:
            page = self._select(fl=names, sort=f"{self._key} asc", rows=_PAGE, cursorMark=mark)
            yield from ((str(d[self._key]), self._unwrapped(d)) for d in page["response"]["docs"])
            mark, last = page["nextCursorMark"], mark

    def _select(self, **parameters: Any) -> Any:
        """Among the job's records."""
        ours = f"{{!term f={self._names['job']}}}{self._job}"
        parameters |= {"q": ours, "defType": "lucene", "expandMacros": False}
        page = self._service.ask("GET", f"/{self._path}/select", **parameters)
        if page["responseHeader"].get("partialResults"):
            raise Unavailable(f"{self._place} gave only part of its documents")
        return page

    def _unwrapped(self, doc: Stored) -> Stored:
        """A field that was there already may take many values where one is written."""
        lists = self._names["access"], self._names.get("vector")
        return {
            name: value[0]
            if type(value) is list and len(value) == 1 and name not in lists
            else value
            for name, value in doc.items()
        }
