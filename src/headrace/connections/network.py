"""HTTP for plug-ins: verified TLS, credentials that stay with their server, one-line errors."""

import re
from base64 import b64encode
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING, Any
from urllib.parse import SplitResult, urlsplit

from headrace.model import ConfigError, HeadraceError, Retry, Unavailable
from headrace.model.errors import keep_secret
from headrace.model.extras import need_extra

if TYPE_CHECKING:
    import ssl

    import httpx

_CONNECT_SECONDS = 10
_LONGEST_REASON = 300
_FAULTS_OF_THE_CONTENT = (400, 409, 413, 422)


def address(
    url: str, example: str = "https://example.com", secret: str = "password"
) -> SplitResult:
    """Check a `url` setting. `secret` names the setting to which any secret in it belongs."""
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid or not url.isprintable():
        raise ConfigError(f'url must be an address such as "{example}"')
    if "@" in parts.netloc or re.search(r"(?i)(key|token|secret|password)=", parts.query):
        raise ConfigError(f"url is stored, so it must hold no secret; use {secret}")
    return parts


def authorization(
    user: str | None = None, password: str | None = None, token: str | None = None
) -> dict[str, str]:
    """The header for a user and a password, or for a bearer token, or none."""
    if (user is None) != (password is None):
        raise ConfigError("user and password go together; give both")
    if user is None:
        return key_header("Authorization", token, "Bearer ")
    if token:
        raise ConfigError("give user and password, or token, but not both")
    keep_secret(password or "")
    return key_header("Authorization", b64encode(f"{user}:{password}".encode()).decode(), "Basic ")


def key_header(name: str, key: str | None, scheme: str = "") -> dict[str, str]:
    """The header that carries an API key, if there is one."""
    if not (key := (key or "").strip()):
        return {}
    keep_secret(key)
    if not (key.isascii() and key.isprintable()):
        raise ConfigError("the key or token holds a character that none has; copy it again")
    return {name: scheme + key}


class Client:
    """Connects on first use, and again after `close`. Threads may share it.

    The credentials, which are headers, and the client certificate go only to the scheme, host and
    port of the given URLs. Other headers go everywhere. `ca` is trusted besides the usual ones.
    """

    def __init__(
        self,
        *urls: str,
        credentials: Mapping[str, str] | None = None,
        headers: Mapping[str, str] | None = None,
        ca: Path | None = None,
        cert: Path | None = None,
        cert_key: Path | None = None,
        timeout: float = 60,
    ) -> None:
        need_extra("http", "HTTP", "httpx")
        if not timeout > 0:
            raise ConfigError("timeout must be more than 0")
        if cert_key and not cert:
            raise ConfigError("cert_key needs cert, the client certificate")
        self._urls, self._credentials, self._headers = urls, credentials or {}, headers or {}
        self._ca, self._cert, self._cert_key, self._timeout = ca, cert, cert_key, timeout
        self._pools: dict[tuple[bool, bool], httpx.Client] = {}
        self._lock = Lock()

    def request(self, method: str, url: str, **options: Any) -> "httpx.Response":
        """The whole answer, whatever its status. See `stream`."""
        with self.stream(method, url, **options) as response:
            response.read()
        return response

    @contextmanager
    def stream(self, method: str, url: str, **options: Any) -> Iterator["httpx.Response"]:
        """An answer whose body is yet to be read. The options are those of httpx.

        Trouble with the connection, also while reading, is `Retry`, or `Unavailable` if it is about
        trust. A redirect is not followed: `response.next_request` says where it leads.
        """
        import httpx

        try:
            target = httpx.URL(url)
        except (httpx.InvalidURL, ValueError) as error:
            raise HeadraceError(f"not a valid address: {error}") from error
        try:
            pool = self._pool(target)
            with closing(
                pool.send(pool.build_request(method, target, **options), stream=True)
            ) as r:
                yield r
        except (httpx.UnsupportedProtocol, httpx.DecodingError, httpx.InvalidURL) as error:
            raise HeadraceError(f"{_host(target)}: {error}") from error
        except httpx.RequestError as error:
            raise no_answer(_host(target), error) from error

    def close(self) -> None:
        with self._lock:
            while self._pools:
                self._pools.popitem()[1].close()

    def _pool(self, url: "httpx.URL") -> "httpx.Client":
        import httpx

        origins = ((own.scheme, own.netloc) for own in map(httpx.URL, self._urls))
        kind = own, secure = (url.scheme, url.netloc) in origins, url.scheme == "https"
        with self._lock:
            if kind not in self._pools:
                self._pools[kind] = httpx.Client(
                    headers={**self._headers, **(self._credentials if own else {})},
                    verify=self._tls(own, secure),
                    timeout=httpx.Timeout(
                        self._timeout, connect=min(self._timeout, _CONNECT_SECONDS), pool=None
                    ),
                    limits=httpx.Limits(),  # the callers' threads bound the connections
                )
            return self._pools[kind]

    def _tls(self, own: bool, secure: bool) -> "ssl.SSLContext":
        import ssl

        import httpx

        if not secure:  # loading the usual authorities takes time
            return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context = httpx.create_ssl_context()
        if self._ca:
            with reading("ca", self._ca, "certificates"):
                context.load_verify_locations(self._ca)
        if self._cert and own:
            with reading("cert", self._cert, "a certificate and, there or in cert_key, its key"):
                context.load_cert_chain(self._cert, self._cert_key, password="")  # never a prompt
        return context


def refusal(response: "httpx.Response", reason: str = "") -> HeadraceError:
    """The error for an unwanted answer, with the server's own words if they are known.

    It is `Retry` if that may pass, plain if the content sent may be at fault, else `Unavailable`.
    """
    status = response.status_code
    message = answered(response, reason)
    if status == 401:  # its own words may quote part of a key
        return Unavailable(
            f"{_host(response.url)} answered 401: the credentials are wrong or missing"
        )
    if response.next_request:
        return Unavailable(
            f"{message}; it redirects to {response.next_request.url}, so correct url"
        )
    return kind_of(status, message, retry_after(response))


def kind_of(status: int, message: str, after: float | None = None) -> HeadraceError:
    """As `refusal`, for a status that concerns one item of a request."""
    if status in (408, 429) or (status >= 500 and status not in (501, 505)):
        return Retry(message, after)
    return HeadraceError(message) if status in _FAULTS_OF_THE_CONTENT else Unavailable(message)


def answered(response: "httpx.Response", reason: str = "") -> str:
    reason = " ".join((reason or response.reason_phrase).split())[:_LONGEST_REASON]
    return f"{_host(response.url)} answered {response.status_code}: {reason}".removesuffix(": ")


def retry_after(response: "httpx.Response") -> float | None:
    """The seconds that the header asks for, as a number or as a date."""
    from email.utils import parsedate_to_datetime

    asked = response.headers.get("Retry-After", "").strip()
    if re.fullmatch(r"\d+(\.\d+)?", asked):
        return float(asked)
    try:
        moment = parsedate_to_datetime(asked)
    except (ValueError, OverflowError):
        return None
    return max((moment.replace(tzinfo=moment.tzinfo or UTC) - datetime.now(UTC)).total_seconds(), 0)


def _host(url: "httpx.URL") -> str:
    return url.netloc.decode()


def no_answer(host: str, error: Exception) -> HeadraceError:
    words = str(error) or type(error).__name__
    for sign, advice in (
        ("mismatch", "has a certificate for another name; correct url"),
        ("certificate has expired", "has a certificate that has expired"),
        (
            "CERTIFICATE_VERIFY_FAILED",
            "has a certificate that is not trusted; set ca to its issuer's",
        ),
        ("WRONG_VERSION_NUMBER", "does not speak TLS; try http:// in url"),
        ("CERTIFICATE_REQUIRED", "wants a client certificate; set cert and cert_key"),
        ("ALERT_UNKNOWN_CA", "does not trust the client certificate in cert"),
    ):
        if sign in words:
            return Unavailable(f"{host} {advice}")
    return Retry(f"no answer from {host}: {words}")


@contextmanager
def reading(setting: str, path: Path, content: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        problem = f"{setting}: cannot use {path} ({error.strerror})"
        raise Unavailable(f"{problem}; it needs {content}, as unencrypted PEM") from error
