"""MediaWiki's Action API: logging in, errors and continuation."""

from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any, TypeAlias

from msgspec import DecodeError, json

from headrace.connections import network
from headrace.model import ConfigError, Forbidden, Gone, HeadraceError, Retry, Unavailable

Answer: TypeAlias = dict[str, Any]

TITLES_AT_ONCE = 50
_EXAMPLE = "https://wiki.example.com/w/api.php"
_ALWAYS = {"format": "json", "formatversion": 2, "curtimestamp": 1, "maxlag": 5}
_HEADERS = {"User-Agent": "Headrace (search indexer)"}
_PASSING = ("maxlag", "ratelimited", "readonly", "concurrency-limit", "internal_api_error_DB")


class Api:
    """Threads may share it."""

    def __init__(
        self, url: str, user: str | None, password: str | None, ca: Path | None, timeout: float
    ) -> None:
        parts = network.address(url, _EXAMPLE)
        if not parts.path.endswith("/api.php") or parts.query:
            raise ConfigError(
                f'url must be the wiki\'s API, such as "{_EXAMPLE}"; Special:Version shows it'
            )
        if bool(user) != bool(password):
            raise ConfigError("user and password go together; give both")
        self.url, self._host, self._user, self._password = url, parts.netloc, user, password
        self._client = network.Client(url, headers=_HEADERS, ca=ca, timeout=timeout)

    def log_in(self) -> None:
        if self._user:
            tokens = self._post({"action": "query", "meta": "tokens", "type": "login"})
            login = self._post(
                {
                    "action": "login",
                    "lgname": self._user,
                    "lgpassword": self._password,
                    "lgtoken": tokens["query"]["tokens"]["logintoken"],
                }
            )["login"]
            if login["result"] != "Success":
                raise Unavailable(
                    f"{self._host} refused the login of '{self._user}' "
                    f"({login.get('reason') or login['result']}); "
                    "give the user and password that Special:BotPasswords makes"
                )

    def close(self) -> None:
        self._client.close()

    def call(self, action: str, **parameters: object) -> Answer:
        # Or a lost session would go on as a stranger, who may be shown less.
        logged_in = {"assert": "user"} if self._user else {}
        return self._post({"action": action, **parameters, **logged_in})

    def query(self, **parameters: object) -> Iterator[Answer]:
        """Each part of the answer. A short or empty one is not the end."""
        continuation: Answer | None = {}
        while continuation is not None:
            answer = self.call("query", **parameters | continuation)
            if answer.get("continue") == continuation or not (
                "continue" in answer or "batchcomplete" in answer
            ):
                raise HeadraceError(f"{self._host} gave part of an answer, and no way to the rest")
            continuation = answer.get("continue")
            yield answer

    def _post(self, form: dict[str, object]) -> Answer:
        """No cache answers a POST, and it has room for many titles."""
        response = self._client.request("POST", self.url, data=_ALWAYS | form)
        if response.status_code != 200:
            raise network.refusal(response)
        try:
            answer = json.decode(response.content.removeprefix(b"\xef\xbb\xbf"), type=Answer)
        except DecodeError:
            if response.content[:1] in b"{":  # PHP's answers need not state their length
                raise Retry(f"no answer from {self._host}: it broke off") from None
            answer = {}
        if isinstance(error := answer.get("error"), dict):
            raise self._error(error, network.retry_after(response))
        if "curtimestamp" not in answer:
            raise HeadraceError(f"{self.url} did not answer as MediaWiki's API does; check url")
        return answer

    def _error(self, error: Answer, after: float | None) -> HeadraceError:
        code = str(error.get("code"))
        message = f"{self._host} answered {code}: {error.get('info')}"
        if code.startswith(_PASSING):
            return Retry(message, after)
        if code == "readapidenied":
            return Forbidden(f"{message} Give the user and password of an account that may read.")
        kinds = {
            "missingtitle": Gone,
            "permissiondenied": Forbidden,
            "assertuserfailed": Unavailable,
        }
        return kinds.get(code, HeadraceError)(message)


def time_of(answer: Answer) -> datetime:
    """By the wiki's clock, which stamps its changes. The API speaks UTC in any time zone."""
    return datetime.fromisoformat(answer["curtimestamp"])
