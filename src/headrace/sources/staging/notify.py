"""Webhooks and mail, and rules that tell of a product. After a crash, they may tell twice."""

import json
import smtplib
import ssl
from collections.abc import Mapping, Sequence
from email.message import EmailMessage
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from urllib.parse import urlsplit

from headrace.model import ConfigError, Unavailable
from headrace.model.errors import keep_secret
from headrace.model.text import storable
from headrace.sources.staging.product import Product
from headrace.sources.staging.rule import Rule, filled, texts

LARGEST_MESSAGE = 32 << 20


class Endpoint:
    """A URL to post to. Messages name only its host, since a webhook's path is often a secret."""

    def __init__(self, url: str, timeout: float) -> None:
        self._url, self._timeout = urlsplit(url), timeout
        try:
            sound = self._url.scheme in ("http", "https") and self._url.port != 0
        except ValueError:
            sound = False
        if not (sound and self._url.hostname) or self._url.username:
            raise ConfigError("expected a URL such as http://localhost:9000, with no user name")

    def __str__(self) -> str:
        return self._url.netloc

    def post(self, body: bytes, headers: dict[str, str]) -> bytes:
        url = self._url
        kind = HTTPSConnection if url.scheme == "https" else HTTPConnection
        connection = kind(url.netloc, timeout=self._timeout)
        try:
            target = (url.path or "/") + f"?{url.query}" * bool(url.query)
            connection.request("POST", target, body, headers)
            response = connection.getresponse()
            if response.status // 100 != 2:
                raise Unavailable(f"{self} answered {response.status} {response.reason}")
            return response.read(LARGEST_MESSAGE)
        except OSError as error:
            raise Unavailable(f"cannot reach {self}: {error.strerror or error}") from error
        except HTTPException as error:
            raise Unavailable(f"cannot talk to {self}: {type(error).__name__}") from error
        finally:
            connection.close()


class Webhook(Rule):
    """Posts the product as JSON."""

    def __init__(self, url: str, *, token: str | None = None, timeout: float = 30) -> None:
        self._endpoint, self._headers = Endpoint(url, timeout), {"Content-Type": "application/json"}
        if token := (token or "").strip():  # one that came from a file may end in a line break
            keep_secret(token)
            self._headers["Authorization"] = f"Bearer {token}"

    def __call__(self, product: Product) -> None:
        facts = ("id", "name", "stage", "reason", "metadata")
        self.send({name: getattr(product, name) for name in facts} | {"path": product.location})

    def send(self, facts: Mapping[str, object]) -> None:
        self._endpoint.post(json.dumps(facts).encode(), self._headers)


class Mailer:
    """Sends messages through `host`, which may end in `:port`. A log-in demands STARTTLS."""

    def __init__(
        self,
        host: str,
        sender: str,
        to: Sequence[str] | str,
        user: str | None = None,
        password: str = "",
    ) -> None:
        keep_secret(password)
        self._host, self._sender, self._to = host, sender, texts(to)
        self._user, self._password = user, password
        if not self._to:
            raise ConfigError("a mail needs at least one recipient")

    def send(self, subject: str, message: str) -> None:
        mail = EmailMessage()
        mail["From"], mail["To"] = self._sender, ", ".join(self._to)
        mail["Subject"] = " ".join(storable(subject).split())
        mail.set_content(storable(message))
        try:
            with smtplib.SMTP(self._host, timeout=30, local_hostname="localhost") as server:
                if self._user:
                    server.starttls(context=ssl.create_default_context())
                    server.login(self._user, self._password)
                server.send_message(mail)
        except OSError as error:
            raise Unavailable(f"cannot send mail through {self._host}: {error}") from error


class Mail(Rule):
    """Mails a message about the product."""

    def __init__(
        self,
        host: str,
        sender: str,
        to: Sequence[str] | str,
        *,
        subject: str = "{ProductName}",
        message: str = "{path} {reason}",
        user: str | None = None,
        password: str = "",
    ) -> None:
        self._mailer = Mailer(host, sender, to, user, password)
        self._subject, self._message = subject, message

    def __call__(self, product: Product) -> None:
        self._mailer.send(filled(self._subject, product), filled(self._message, product))
