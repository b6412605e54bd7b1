"""Calls to a server that takes and gives JSON."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from msgspec import DecodeError, json

from headrace.connections import network
from headrace.model import HeadraceError, Unavailable

_SHORTEST_LIMIT = 256 << 10


class Service:
    def __init__(self, url: str, client: network.Client, reason: Callable[[Any], object]) -> None:
        """`reason` finds the server's own words in the JSON of a refusal."""
        self.url, self._client, self._reason = url, client, reason
        self.most_bytes: int | None = None
        """Well below the size of any request that was too large for it."""

    def ask(self, method: str, path: str, body: object = None, **parameters: Any) -> Any:
        """The answer to a request that holds no records, so that a smaller one would not help."""
        try:
            return self.send(method, path, body, **parameters)
        except HeadraceError as error:
            raise Unavailable(str(error)) if type(error) is HeadraceError else error from None

    def find(self, path: str, **parameters: Any) -> Any:
        """None if the engine says that there is no such thing. Any web server can answer 404."""
        try:
            return self.ask("GET", path, **parameters)
        except NotFound as error:
            if error.explained:
                return None
            raise

    def send(
        self, method: str, path: str, body: object = None, *, lines: bool = False, **parameters: Any
    ) -> Any:
        """With `lines`, the body is a list that goes as JSON Lines."""
        encoder = json.Encoder()
        content = encoder.encode_lines(body) if lines else encoder.encode(body)  # type: ignore[arg-type]
        response = self._client.request(
            method,
            self.url + path,
            params=parameters,
            content=None if body is None else content,
            headers={"Content-Type": "application/x-ndjson" if lines else "application/json"},
        )
        if response.is_success:
            try:
                return json.decode(response.content)
            except DecodeError:
                raise Unavailable(f"{self.url} does not answer in JSON; correct url") from None
        reason = ""
        with suppress(DecodeError, LookupError, TypeError, AttributeError):
            reason = str(self._reason(json.decode(response.content)))
        if response.status_code == 413:
            self.most_bytes = max(len(content) // 2, _SHORTEST_LIMIT)
            reason = f"a request of {len(content):,} bytes is too large for it"
        if response.status_code == 404:
            raise NotFound(network.answered(response, reason), explained=bool(reason))
        raise network.refusal(response, reason)

    def close(self) -> None:
        self._client.close()


class NotFound(Unavailable):
    """The server has nothing at that path."""

    def __init__(self, message: str, *, explained: bool) -> None:
        super().__init__(message if explained else f"{message}; correct url")
        self.explained = explained
