"""PostgreSQL for plug-ins: verified TLS, time-outs, one-line errors. It imports psycopg."""

import os
import re
import ssl
from pathlib import Path
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from headrace.model import ConfigError, HeadraceError, Retry, Unavailable
from headrace.model.errors import keep_secret

_CONNECT_SECONDS = 10
_THIS_MACHINE = r"localhost|127(\.\d+){3}|::1|[/@].*|"
_REFUSALS = (
    ("password|authentication|pg_hba", "check the user and the password"),
    ("(database|role) .* does not exist|permission denied", "correct url"),
    ("does not match host name", "correct the host in url"),
    ("certificate", "set ca to the certificate of the server's issuer"),
    ("does not support SSL", "turn TLS on, or add ?sslmode=disable to url"),
    ("invalid .*value", "correct url"),
)
# By the class of the SQLSTATE: https://www.postgresql.org/docs/current/errcodes-appendix.html
_PASSING = ("08", "40", "53200", "53300", "55P03", "57P", "25006")
_FAULTS_OF_A_ROW = ("21", "22", "23", "44", "54", "P0", "XX000")


class Connection(psycopg.Connection[Any]):
    """libpq itself would wait for ever for a server that hangs."""

    timeout: float | None = None

    def wait(self, gen: Any, interval: float = 0.1, timeout: float | None = None) -> Any:
        try:
            return super().wait(gen, interval, timeout or self.timeout)
        except psycopg.errors._WaitTimeout:
            self.pgconn.finish()
            raise psycopg.errors.QueryCanceled(
                f"no answer within {self.timeout:g} seconds; if it needs longer, raise timeout"
            ) from None


class Server:
    """TLS is required and verified beyond this machine, unless the URL has its own `sslmode`."""

    def __init__(self, url: str, password: str | None, ca: Path | None, timeout: float) -> None:
        self._timeout = timeout
        self._options = options = _parsed(url)
        if password:
            options["password"] = password
        for name in ("password", "sslpassword"):
            keep_secret(options.get(name, ""))
        hosts = self._option("hostaddr") or self._option("host")
        local = all(re.fullmatch(_THIS_MACHINE, host) for host in hosts.split(","))
        if ca:
            options["sslrootcert"] = str(ca)
        if not self._option("sslmode") and (self._option("sslrootcert") or not local):
            options["sslmode"] = "verify-full"
            if not self._option("sslrootcert"):  # the OpenSSL in psycopg's wheel may look elsewhere
                options["sslrootcert"] = ssl.get_default_verify_paths().cafile or "system"
        port, database = self._option("port") or 5432, options.get("dbname", "")
        self.name = f"{hosts or 'localhost'}:{port}/{database}"

    def connect(self) -> Connection:
        """Each statement is committed, and none is prepared, which some poolers cannot take."""
        defaults: dict[str, Any] = {
            "connect_timeout": int(min(self._timeout, _CONNECT_SECONDS)) or 1,
            "fallback_application_name": "headrace",
            "client_encoding": "utf8",
            "keepalives_idle": 60,  # or a firewall may forget it while the steps are busy
        }
        try:
            address = make_conninfo("", **defaults | self._options)
            connection = Connection.connect(address, autocommit=True, prepare_threshold=None)
        except psycopg.Error as error:  # libpq gives no SQLSTATE here
            words = str(error).strip().splitlines()[0].rpartition("failed: ")[2]
            message = f"cannot connect to {self.name}: {words.removeprefix('FATAL:').strip()}"
            for sign, advice in _REFUSALS:
                if re.search(sign, words):
                    raise Unavailable(f"{message}; {advice}") from error
            raise Retry(message) from error
        connection.timeout = self._timeout
        return connection

    def trouble(self, error: psycopg.Error) -> HeadraceError:
        """`Retry` if it may pass, plain if a row may be at fault, else `Unavailable`."""
        words = error.diag.message_primary or str(error).strip().partition("\n")[0]
        state = error.sqlstate or ("22" if isinstance(error, psycopg.DataError) else "08")
        if state.startswith(_FAULTS_OF_A_ROW):
            return HeadraceError(words)
        return (Retry if state.startswith(_PASSING) else Unavailable)(f"{self.name}: {words}")

    def _option(self, name: str) -> str:
        return self._options.get(name) or os.environ.get(f"PG{name.upper()}", "")


def _parsed(url: str) -> dict[str, str]:
    """No complaint quotes the URL: if it is malformed, any part of it may be the password."""
    try:
        options = conninfo_to_dict(re.sub(r"^(postgres(ql)?)\+\w+:", r"\1:", url))
    except (psycopg.Error, ValueError):
        options = {}
    given = {name: str(value) for name, value in options.items()}
    place = given.get("host", "")[1:] + given.get("dbname", "")
    if not given or "@" in place or not re.fullmatch(r"[\d,]*", given.get("port", "")):
        raise ConfigError(
            'url must be like "postgresql://user@host:5432/database", with any @ / ? # or % '
            "in the user or the password percent-encoded"
        )
    return given
