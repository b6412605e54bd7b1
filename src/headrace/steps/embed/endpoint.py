"""Vectors from a server that speaks OpenAI's embeddings API."""

import os
from array import array
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING, Any

from msgspec import DecodeError, Struct, json

from headrace.connections import network
from headrace.model import ConfigError, HeadraceError, Retry, Unavailable
from headrace.model.errors import keep_secret

if TYPE_CHECKING:
    import httpx

MOST_INPUTS = 2048
_MOST_BYTES = 300_000  # OpenAI takes this many tokens in a request, and a token is a byte or more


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
        address = network.address(url, "https://api.openai.com/v1", secret="api_key_env")
        path = address.path.rstrip("/").removesuffix("/embeddings")
        address = address._replace(path=f"{path}/embeddings")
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
        key = self._key()
        body: dict[str, object] = {"model": self.model, "input": texts}
        if self.dimensions:
            body["dimensions"] = self.dimensions
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        client = _client(os.getpid(), self.timeout)
        response = client.request("POST", self.url, json=body, headers=headers)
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
        if response.status_code == 401:  # its own words may quote part of the key
            fix = "the API key is wrong" if key else "set api_key_env to a variable with an API key"
            return Unavailable(network.answered(response, fix))
        error = _error(response)
        reason = str(error.get("message") or "")
        refusal = network.refusal(response, reason.replace(key, "***") if key else reason)
        if error.get("code") == "insufficient_quota":  # a 429 that waiting will not cure
            return Unavailable(str(refusal))
        blames_settings = error.get("param") in ("model", "dimensions")
        if isinstance(refusal, Unavailable) or (blames_settings and not isinstance(refusal, Retry)):
            return Unavailable(f"{refusal} (check url, model and the API key)")
        return refusal


@cache
def _client(process: int, timeout: float) -> network.Client:
    """Connections are shared by threads, but must not be by forked processes."""
    return network.Client(timeout=timeout)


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
