"""The API that Elasticsearch and OpenSearch have in common."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from typing import Any

from headrace.connections import network
from headrace.model import ConfigError, HeadraceError, Rejections, Retry, Tokens, Unavailable
from headrace.outputs.layout import Stored
from headrace.outputs.remote import Field, Remote, vet

_LONGEST_ID = 512
_MOST_TERMS = 65_536  # in one clause, by default
_PAGE = 500
_SCROLL = "5m"

KEYWORD = {"type": "keyword", "ignore_above": 8191}  # a term may have 32,766 bytes
UNSEARCHED = {"type": "keyword", "index": False, "doc_values": False}
_PROPERTIES: dict[str, Mapping[str, object]] = {
    **dict.fromkeys(("job", "access"), {"type": "keyword"}),  # noqa: RUF024
    **dict.fromkeys(("id", "part", "url"), KEYWORD),
    **dict.fromkeys(("title", "text"), {"type": "text"}),  # noqa: RUF024
    **dict.fromkeys(("key", "digest", "seal"), UNSEARCHED),
}


class BulkApi(Remote):
    example_url = "https://search.example.com:9200"
    api_key_header = ("Authorization", "ApiKey ")
    batch_records = 5000
    fields_properties: Mapping[str, Mapping[str, object]]
    """The mapping of `fields`, which holds any number of names, and of any field that helps it."""

    def access_filter(self, tokens: Sequence[str]) -> object:
        clauses = [
            {"terms": {self._names["access"]: list(tokens[start : start + _MOST_TERMS])}}
            for start in range(0, len(tokens) or 1, _MOST_TERMS)
        ]
        return clauses[0] if len(clauses) == 1 else {"bool": {"should": clauses}}

    def optimise(self) -> None:
        if self._exists:
            self._service.ask("POST", f"/{self._path}/_forcemerge", only_expunge_deletes=True)

    def _located(self, url: str, index: str | None) -> tuple[str, str]:
        url, index = super()._located(url, index)
        if index != index.lower() or index[0] in "-_+." or set(index) & set('\\/*?"<>| ,#:'):
            raise ConfigError('index must be one name in lower case, such as "handbook"')
        return url, index

    def _takes(self, key: str) -> bool:
        return len(key.encode()) <= _LONGEST_ID

    def _reason(self, refusal: Any) -> object:
        error = refusal["error"]
        if isinstance(error, str):
            return error
        cause = error.get("caused_by") or {}
        return ": ".join(filter(None, (error.get("reason") or error["type"], cause.get("reason"))))

    def _described(self, part: str = "") -> Any:
        found = self._service.find(f"/{self._path}{part}") or {}
        if len(found) > 1:
            raise Unavailable(f"'{self.index}' is an alias of several indexes; name one of them")
        return next(iter(found.values()), None)

    def _inspect(self) -> bool:
        index = self._described() or {}
        mappings, settings = index.get("mappings", {}), index.get("settings", {}).get("index", {})
        self._lazy_log = settings.get("translog", {}).get("durability", "").lower() == "async"
        self._fields = _fields(mappings)
        if index:
            self._size = vet(self._layout, self._place, self._fields, in_place=self._in_place)
        return bool(index)

    def _complete(self) -> None:
        if not self._exists:  # without fields at first, so that a template's prevail
            self._create()
            self._inspect()
        own = {self._names[a]: _PROPERTIES[a] for a in self._layout.own if a != "fields"}
        own |= {} if self._layout.mapped else self.fields_properties
        if lacking := {name: kind for name, kind in own.items() if name not in self._fields}:
            mappings = {"properties": lacking} | ({} if self._fields else {"dynamic": False})
            self._service.ask("PUT", f"/{self._path}/_mapping", mappings)

    def _create(self) -> None:
        self._service.ask("PUT", f"/{self._path}", {})

    def _add_property(self, name: str, kind: object) -> None:
        self._service.ask("PUT", f"/{self._path}/_mapping", {"properties": {name: kind}})

    def _meta(self) -> Any:
        return (self._described("/_mapping") or {}).get("mappings", {}).get("_meta", {})

    def _identity(self) -> Any:
        return self._meta().get(f"headrace:{self._job}")

    def _set_identity(self, identity: str) -> None:
        meta = self._meta() | {f"headrace:{self._job}": identity}  # it is replaced whole
        self._service.ask("PUT", f"/{self._path}/_mapping", {"_meta": meta})

    def _owners(self, ids: list[str]) -> dict[str, object]:
        path, job = f"/{self._path}/_mget", self._names["job"]
        docs = self._service.send("POST", path, {"ids": ids}, _source_includes=job)["docs"]
        if failed := next((doc for doc in docs if "error" in doc), None):
            raise Retry(f"{self._place}: {self._reason(failed)}")
        return {d["_id"]: self._layout.get(d.get("_source", {}), "job") for d in docs if d["found"]}

    def _put(self, stored: dict[str, Stored]) -> Rejections:
        lines = [line for id, one in stored.items() for line in ({"index": {"_id": id}}, one)]
        return self._bulk(list(stored), lines)

    def _delete(self, ids: list[str]) -> Rejections:
        return self._bulk(ids, [{"delete": {"_id": id}} for id in ids])

    def _set_access(self, access: dict[str, Tokens]) -> Rejections:
        lines: list[object] = []
        for id, tokens in access.items():
            lines += {"update": {"_id": id}}, {"doc": self._layout.only("access", tokens)}
        return self._bulk(list(access), lines)

    def _bulk(self, ids: list[str], lines: Sequence[object]) -> Rejections:
        """Items succeed or fail one by one, whatever the status of the whole."""
        path, wanted = f"/{self._path}/_bulk", "errors,items.*.status,items.*.error"
        answer = self._service.send("POST", path, lines, lines=True, filter_path=wanted)
        errors: dict[str, Exception] = {}
        for id, item in zip(ids, answer["items"], strict=True) if answer["errors"] else ():
            [outcome] = item.values()
            if "error" in outcome and outcome["error"]["type"] != "document_missing_exception":
                errors[id] = network.kind_of(outcome["status"], str(self._reason(outcome)))
                if isinstance(errors[id], Unavailable):  # such as an index that is read-only
                    raise errors[id]
        return errors

    def _flush(self) -> None:
        if self._lazy_log:
            self._whole(self._service.ask("POST", f"/{self._path}/_flush"))

    def _publish(self) -> None:
        self._whole(self._service.ask("POST", f"/{self._path}/_refresh"))

    def _whole(self, answer: Any) -> Any:
        if answer.get("timed_out") or answer["_shards"]["failed"]:
            raise Retry(f"some shards of {self._place} did not answer")
        return answer

    @property
    def _ours(self) -> dict[str, object]:
        return {"query": {"term": {self._names["job"]: self._job}}}

    def _holds_records(self) -> bool:
        answer = self._service.ask("POST", f"/{self._path}/_count", self._ours, terminate_after=1)
        return bool(self._whole(answer)["count"])

    def _listing(self) -> Iterator[tuple[str, Stored]]:
        page = self._first_page(self._ours | {"size": _PAGE, "sort": ["_doc"]})
        try:
            while hits := self._whole(page)["hits"]["hits"]:
                yield from ((hit["_id"], hit["_source"]) for hit in hits)
                onward = {"scroll": _SCROLL, "scroll_id": page["_scroll_id"]}
                page = self._service.ask("POST", "/_search/scroll", onward)
        finally:
            with suppress(HeadraceError):  # it expires anyway
                self._service.ask("DELETE", "/_search/scroll", {"scroll_id": page["_scroll_id"]})

    def _first_page(self, search: dict[str, object]) -> Any:
        path = f"/{self._path}/_search"
        return self._service.ask(
            "POST", path, search, scroll=_SCROLL, allow_partial_search_results=False
        )


def _fields(mappings: Any) -> dict[str, Field]:
    kinds, source = dict(_kinds(mappings)), mappings.get("_source", {})
    copies = {target for kind in kinds.values() for target in kind.get("copy_to", ())}
    return {
        path: Field(
            exact=kind.get("type") == "keyword"
            and (kind.get("index", True) or kind.get("doc_values", True))
            and "normalizer" not in kind,
            stored=source.get("enabled", True)
            and _covers(source.get("includes") or ["*"], path)
            and not _covers(source.get("excludes", ()), path),
            augmented=path in copies,
            size=kind.get("dims") or kind.get("dimension"),
        )
        for path, kind in kinds.items()
    }


def _kinds(holder: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, kind in holder.get("properties", {}).items():
        yield prefix + name, kind
        if kind.get("type") != "nested":
            yield from _kinds(kind, f"{prefix}{name}.")


def _covers(patterns: Sequence[str], path: str) -> bool:
    return any(fnmatchcase(path, p) or fnmatchcase(path, f"{p}.*") for p in patterns)
