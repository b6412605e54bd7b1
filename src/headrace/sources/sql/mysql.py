"""The dialect of MariaDB and MySQL."""

import re
from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from headrace.model import Forbidden, HeadraceError, Retry, Unavailable
from headrace.sources.sql.dialects import AUTOCOMMIT, POOL, Column, Dialect

_CONNECT_SECONDS = 10
_THIS_MACHINE = r"localhost|127(\.\d+){3}|::1|"


class MySQL(Dialect):
    streaming = {"yield_per": 10_000}
    in_pieces = True

    def _prepare(self) -> None:
        self.url = self.url.set(drivername="mysql+pymysql")  # it recognises MariaDB by itself

    def engine(self) -> sa.Engine:
        import ssl

        waits = {"read_timeout": self.timeout, "write_timeout": self.timeout}
        options: dict[str, Any] = {"connect_timeout": min(self.timeout, _CONNECT_SECONDS), **waits}
        local = re.fullmatch(_THIS_MACHINE, self.url.host or "")
        if self.ca or not (local or any(name.startswith("ssl") for name in self.url.query)):
            try:
                options["ssl"] = ssl.create_default_context(cafile=self.ca)
            except OSError as error:
                raise Unavailable(f"ca: cannot use {self.ca} ({error.strerror})") from error
        engine = sa.create_engine(self.url, connect_args=options, **POOL, **AUTOCOMMIT)
        sa.event.listen(engine, "invalidate", self._abandon_result)
        sa.event.listen(engine, "connect", self._lengthen_lists)
        return engine

    @staticmethod
    def _lengthen_lists(connection: Any, *_: object) -> None:
        """MySQL cuts GROUP_CONCAT at 1,024 bytes, which could turn one reader into another."""
        connection.query("SET SESSION group_concat_max_len = 1073741824")

    @staticmethod
    def _abandon_result(connection: Any, *_: object) -> None:
        """PyMySQL's finalisers would read on from the lost connection, and print tracebacks."""
        if result := getattr(connection, "_result", None):
            result.unbuffered_active = False

    def witnesses(self, columns: Sequence[Column], large: Sequence[Column]) -> list[Column]:
        """Column by column, since a concatenation beyond `max_allowed_packet` is NULL."""
        digests = [sa.func.ifnull(sa.func.md5(column), "") for column in (*columns, *large)]
        return [sa.func.md5(sa.func.concat_ws(",", *digests))]

    def size(self, content: Column) -> Column:
        return sa.func.length(content)

    def kinds(self, key: object) -> Sequence[type]:
        if isinstance(key, float):  # a FLOAT does not equal the number that it is shown as
            raise Unavailable("id: a floating-point column cannot be the id; cast it in a query")
        return super().kinds(key)

    def trouble(self, error: sa.exc.DBAPIError) -> HeadraceError:
        code, words = (None, "the connection was lost", *getattr(error.orig, "args", ()))[-2:]
        message = f"{self.name}: {words}"
        if code in (1142, 1143):  # no right to the table, or to a column
            return Forbidden(message)
        if code in (1045, 1698):
            return Unavailable(f"{message}; check the user and the password")
        if "CERTIFICATE_VERIFY_FAILED" in message:
            return Unavailable(f"{message}; set ca to the certificate of the server's issuer")
        if code == 2013 and "timed out" in message:
            return Unavailable(f"{message}; if it needs longer, raise timeout")
        if code == 2026:
            return Unavailable(f"{message}; turn TLS on, or add ?ssl_disabled=true to url")
        passing = error.connection_invalidated or code in (1040, 1053, 1205, 1213, 2003, 2013)
        return (Retry if passing else Unavailable)(message)
