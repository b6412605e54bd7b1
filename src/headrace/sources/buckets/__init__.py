"""The objects in a bucket of S3, Google Cloud Storage or Azure Blob Storage."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import IO

from headrace.model import (
    ConfigError,
    Context,
    Document,
    Gone,
    HeadraceError,
    Item,
    Notice,
    Ref,
    Skip,
    Unavailable,
)
from headrace.model.errors import suggest
from headrace.model.extras import need_extra
from headrace.sources.buckets.clouds import CLOUDS
from headrace.sources.remote.source import RemoteFiles, quoted

_URL = r"(?s)(s3|gs|az)://([\w.-]+)(?:/(.*?))?/?"
_ENDPOINT = r"https?://[^/\s@]+(/[^\s?#]*)?"
_DOTS = r"(^|/)\.\.?(/|\Z)"
"""These parts are resolved on their way into a URL, which would then name another object."""
_UNTIDY = rf"{_DOTS}|(^|/)/|\s\Z"


class Bucket(RemoteFiles):
    """The url's path is a folder: `s3://b/docs` holds `docs/a.txt`, but not `docs.txt`."""

    concurrency = 32

    def __init__(
        self,
        url: str,
        endpoint: str | None = None,
        region: str | None = None,
        access_key_id: str | None = None,
        secret_access_key: str | None = None,
        session_token: str | None = None,
        key_file: Path | None = None,
        account: str | None = None,
        account_key: str | None = None,
        sas_token: str | None = None,
        anonymous: bool = False,
        machine_identity: bool = False,
        include: Sequence[str] | str = (),
        exclude: Sequence[str] | str = (),
        hidden: bool = False,
        timeout: float = 30,
    ) -> None:
        need_extra("s3", "the s3 source", "opendal")
        if not (match := re.fullmatch(_URL, url)) or re.search(_UNTIDY, match[3] or ""):
            raise ConfigError("the url must look like s3://bucket/folder, or begin gs:// or az://")
        scheme, self._bucket, folder = match.groups()
        self._cloud, self._prefix = CLOUDS[scheme], f"{folder}/" if folder else ""
        root = f"{scheme}://{self._bucket}/{quoted(self._prefix)}"
        super().__init__(root, include, exclude, hidden, timeout)
        given = {
            "endpoint": endpoint,
            "region": region,
            "access_key_id": access_key_id,
            "secret_access_key": secret_access_key,
            "session_token": session_token,
            "key_file": key_file,
            "account": account,
            "account_key": account_key,
            "sas_token": sas_token,
        }
        for name, value in given.items():
            if value and name not in self._cloud.variables:
                hint = suggest(name, self._cloud.variables)
                raise ConfigError(f"{scheme}:// has no setting '{name}'; {hint}")
        self._given = self._cloud.completed({name: str(v) for name, v in given.items() if v})
        self._anonymous, self._machine = anonymous, machine_identity
        self.endpoint = self._given["endpoint"]
        """The server, unless it is the cloud's own."""
        if self.endpoint and not re.fullmatch(_ENDPOINT, self.endpoint):
            raise ConfigError("the endpoint must look like https://host:port, with no password")

    def open(self, context: Context) -> None:
        from headrace.sources.buckets.client import Client

        if self._cloud is CLOUDS["az"] and not self._given["account"]:
            raise Unavailable("az:// needs a storage account: set account or AZURE_STORAGE_ACCOUNT")
        if not (self._anonymous or self._machine or self._cloud.has_credentials(self._given)):
            raise Unavailable(
                f"no credentials for {self.url}: set {self._cloud.advice}, or in a configuration "
                "machine_identity = true or anonymous = true"
            )
        super().open(context)
        options = self._cloud.options(self._bucket, self._given, self._machine)
        options["skip_signature"] = "true" if self._anonymous else None
        self._client = Client(self._cloud.service, options, self._prefix, self._timeout)
        self._last, self._beyond = "", cache(self._client.after)

    def scan(self, checkpoint: None) -> Iterator[Item]:
        wants = self._selection.wants
        for page in self._client.pages():
            self._last = page[-1].id
            yield from [ref for ref in page if wants(ref.id)]
        if self._prefix and not self._last:
            yield Notice(f"no key in the bucket begins with '{self._prefix}'")

    def exists(self, ref: Ref) -> bool:
        """Keys come in order. But the library takes a page that makes no sense for the last."""
        unreached = ref.id > self._last and self._selection.wants(ref.id)
        return unreached and ref.id in self._beyond(self._last)

    def fetch(self, ref: Ref) -> Document:
        """The library lists `/a` as `a`, so at the bucket's top an id can stand for either."""
        if self._prefix:
            return self._fetch(ref)
        slashed = Ref(f"/{ref.id}", ref.version)
        try:
            document = self._fetch(ref)
        except Gone:
            return self._fetch(slashed).replace(id=ref.id)
        with suppress(Gone):
            if document.version != ref.version and self._version(slashed.id) == ref.version:
                raise HeadraceError("the bucket has this key with a leading slash too; rename one")
        return document

    def _fetch(self, ref: Ref) -> Document:
        if re.search(_DOTS, ref.id):
            raise Skip("its key has a part that is '.' or '..'")
        if self._cloud is CLOUDS["gs"] and re.search(_UNTIDY, ref.id):
            raise Skip("its key has an empty part, or ends in a space")
        return super().fetch(ref)

    def _version(self, id: str) -> str:
        return self._client.version(id)

    def _download(self, id: str, expected: str, sink: IO[bytes]) -> str:
        return self._client.download(id, expected, sink)
