"""Vectors from a server that speaks OpenAI's embeddings API."""

import os
import re
from array import array
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from typing import TYPE_CHECKING, Any
from urllib.parse import SplitResult, urlsplit

from msgspec import DecodeError, Struct, json

from headrace.model import ConfigError, HeadraceError, Retry, Unavailable
from headrace.model.errors import keep_secret

if TYPE_CHECKING:
    import httpx

MOST_INPUTS = 2048
_MOST_BYTES = 300_000  # OpenAI takes this many tokens in a request, and a token is a byte or more
_LONGEST_REASON = 300


class _Embedding(Struct):
    index: int
    embedding: list[float]


class _Answer(Struct):
    data: list[_Embedding]


class Endpoint:
    """An endpoint's settings. A key in the environment is read only when it is needed."""

    needs = ("httpx",)
    usual_batch = 32  # self-hosted servers take far fewer texts at once than OpenAI

    def __init__(
        self,
        url: str,
        model: str | None,
        api_key: str | None = None,
        api_key_env: str | None = None,
        dimensions: int | None = None,
        timeout: float = 60,
    ) -> None:
        address = _address(url)
        if not model:
            raise ConfigError('url needs a model, such as model = "text-embedding-3-small"')
        if address[:2] == ("https", "api.openai.com"):  # no other host gets this key unasked
            api_key_env = api_key_env or "OPENAI_API_KEY"
        self.url, self.model, self.dimensions = address.geturl(), model, dimensions
        self.api_key_env, self.timeout = api_key_env, timeout
        self._api_key, self._host = api_key, address.netloc

    def recipe(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    def fingerprint(self) -> object:
        return self.url, self.model, self.dimensions

    def embed(self, texts: list[str]) -> list[Sequence[float]]:
        return [vector for some in _requests(texts) for vector in self._ask(some)]

    def _ask(self, texts: list[str]) -> list[Sequence[float]]:
        import httpx

        key = self._key()
        body: dict[str, object] = {"model": self.model, "input": texts}
        if self.dimensions:
            body["dimensions"] = self.dimensions
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        try:
            response = _client(os.getpid()).post(
                self.url, json=body, headers=headers, timeout=self.timeout
            )
        except httpx.RequestError as error:
            raise Retry(f"no answer from {self._host}: {error}") from error
        if not response.is_success:
            raise self._refusal(response, key)
        return self._vectors(response.content, len(texts))

    def _key(self) -> str:
        key = (self._api_key or os.environ.get(self.api_key_env or "", "")).strip()
        if self.api_key_env and not key:
            raise Unavailable(f"{self._host} needs an API key: set {self.api_key_env}")
        if not (key.isascii() and key.isprintable()):
            raise Unavailable("the API key holds a character that no key has; copy it again")
        keep_secret(key)
        return key

    def _vectors(self, content: bytes, count: int) -> list[Sequence[float]]:
        try:
            data = sorted(json.decode(content, type=_Answer).data, key=lambda item: item.index)
        except DecodeError as error:
            raise Unavailable(f"{self.url} did not answer with embeddings: {error}") from error
        if [item.index for item in data if item.embedding] != list(range(count)):
            raise HeadraceError(f"{self._host} did not give one vector for each of {count} texts")
        if self.dimensions and any(len(item.embedding) != self.dimensions for item in data):
            raise Unavailable(f"{self._host} ignores dimensions for {self.model}; remove it")
        return [array("f", item.embedding) for item in data]  # an eighth of the size of a list

    def _refusal(self, response: "httpx.Response", key: str) -> HeadraceError:
        status = response.status_code
        answered = f"{self._host} answered {status}"
        if status == 401:  # its own words may quote part of the key
            fix = "the API key is wrong" if key else "set api_key_env to a variable with an API key"
            return Unavailable(f"{answered}: {fix}")
        error = _error(response)
        reason = str(error.get("message") or response.reason_phrase)
        reason = " ".join((reason.replace(key, "***") if key else reason).split())
        message = f"{answered}: {reason[:_LONGEST_REASON]}"
        if error.get("code") == "insufficient_quota":  # a 429 that waiting will not cure
            return Unavailable(message)
        if status in (408, 429) or status >= 500:
            return Retry(message, after=_seconds(response.headers.get("Retry-After", "")))
        blames_settings = error.get("param") in ("model", "dimensions")
        if status in (400, 413, 422) and not blames_settings:
            return HeadraceError(message)  # one of the texts may be at fault
        return Unavailable(f"{message} (check url, model and the API key)")


@cache
def _client(process: int) -> "httpx.Client":
    """Connections are shared by threads, but must not be by forked processes."""
    import httpx

    return httpx.Client()


def _address(url: str) -> SplitResult:
    try:
        address = urlsplit(url)
        valid = address.scheme in ("http", "https") and address.hostname and address.port != 0
    except ValueError:
        valid = False
    if not valid:
        raise ConfigError('url must be an address such as "https://api.openai.com/v1"')
    if "@" in address.netloc or re.search(r"(?i)(key|token|secret|password)=", address.query):
        raise ConfigError("url is stored, so it must hold no secret; use api_key_env")
    path = address.path.rstrip("/").removesuffix("/embeddings")
    return address._replace(path=f"{path}/embeddings")


def _requests(texts: list[str]) -> Iterator[list[str]]:
    some: list[str] = []
    total = 0
    for text in texts:
        size = len(text.encode())
        if some and (total + size > _MOST_BYTES or len(some) == MOST_INPUTS):
            yield some
            some, total = [], 0
        some.append(text)
        total += size
    yield some


def _error(response: "httpx.Response") -> dict[str, Any]:
    """OpenAI's error object. Other servers put a message in its place, or send no JSON."""
    with suppress(DecodeError):
        body = json.decode(response.content, type=dict[str, Any])
        error = body.get("error") or body.get("detail") or body
        return error if isinstance(error, dict) else {"message": error}
    return {}


def _seconds(retry_after: str) -> float | None:
    from email.utils import parsedate_to_datetime

    if re.fullmatch(r"\d+(\.\d+)?", retry_after):
        return float(retry_after)
    try:
        moment = parsedate_to_datetime(retry_after)
    except ValueError:
        return None
    return max((moment.replace(tzinfo=moment.tzinfo or UTC) - datetime.now(UTC)).total_seconds(), 0)
