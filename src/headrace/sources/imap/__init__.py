"""The messages of a mail account."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

from headrace.connections.endpoint import Endpoint
from headrace.model import (
    ConfigError,
    Context,
    Document,
    Forbidden,
    Gone,
    HeadraceError,
    Item,
    Ref,
    Source,
    Stream,
    Unlisted,
)
from headrace.model.extras import need_extra
from headrace.sources.imap.account import Account, HungUp, Refusal, Unopened
from headrace.sources.imap.folders import chosen
from headrace.sources.remote.downloads import Downloads

_MAIL = "message/rfc822"
_AT_ONCE = 500  # UIDs in a command, which should stay below 8,192 bytes (RFC 7162)
PIECE = 8 << 20
"""The most bytes that one command asks for."""


class _Place(NamedTuple):
    """What these three name never changes (RFC 9051, 2.3.1.1), so they are a message's id."""

    folder: str
    validity: int
    uid: int

    @classmethod
    def of(cls, ref: Ref) -> "_Place":
        folder, validity, uid = ref.id.rsplit("/", 2)
        return cls(folder, int(validity), int(uid))


class Imap(Source):
    """Each message is a document, as it was received. Nothing is marked as read."""

    batch = _AT_ONCE

    def __init__(
        self,
        url: str,
        user: str,
        *,
        password: str | None = None,
        token: str | None = None,
        folders: Sequence[str] | str = (),
        exclude: Sequence[str] | str = (),
        starttls: bool = True,
        ca: Path | None = None,
        timeout: float = 60,
    ) -> None:
        need_extra("imap", "the imap source", "imapclient")
        endpoint = Endpoint("imap", url, starttls=starttls, ca=ca, timeout=timeout)
        if endpoint.path:
            raise ConfigError(f'url names only the server; write folders = ["{endpoint.path}"]')
        if not (secret := password or token) or (password and token):
            raise ConfigError("give password, or token for OAuth 2, but not both")
        if not (user and (user + secret).isprintable()):
            raise ConfigError("user is empty, or the login holds a line break; copy it again")
        self._account = Account(endpoint, user, secret, oauth=bool(token))
        self._url = f"imap://{quote(user, safe='')}@{endpoint}/"
        self._wanted, self._excluded = (
            [names] if isinstance(names, str) else names for names in (folders, exclude)
        )

    def fingerprint(self) -> object:
        return "imap", self._url  # folders choose messages, but change none

    def open(self, context: Context) -> None:
        self._downloads = Downloads(context)
        self._described: dict[_Place, dict[bytes, Any]] = {}
        self._account.connect()

    def close(self) -> None:
        self._account.close()

    def scan(self, checkpoint: None) -> Iterator[Item]:
        for folder in chosen(self._account.folders(), self._wanted, self._excluded):
            if not isinstance(folder, str):
                yield folder
                continue
            try:
                validity, uids = self._account.messages(folder)
            except (Refusal, Forbidden) as error:
                yield Unlisted(f"{folder}/", str(error), forbidden=isinstance(error, Forbidden))
            else:
                yield from (Ref(f"{folder}/{validity}/{uid}", validity) for uid in uids)

    def describe(self, ref: Ref) -> Ref:
        place = _Place.of(ref)
        facts = self._facts(place)
        size, url = facts.get(b"RFC822.SIZE"), self._url_of(place)
        return Ref(ref.id, ref.version, size, _MAIL, _received(facts), url)

    def fetch(self, ref: Ref) -> Document:
        [found] = self.fetch_many([ref])
        if isinstance(found, Exception):
            raise found
        return found

    def fetch_many(self, refs: Sequence[Ref]) -> Sequence[Document | Exception]:
        places = self._fitting(list(map(_Place.of, refs)))
        folder, validity, _ = places[0]
        uids = [place.uid for place in places]
        try:
            found = self._account.fetch(folder, validity, uids, "INTERNALDATE", _piece(0))
            return [self._document(r, found.get(uid)) for r, uid in zip(refs, uids, strict=False)]
        except Unopened as error:
            return [error] * len(places)
        except (Refusal, HungUp) as error:  # one damaged message spoils the whole command
            return self.fetch_many(refs[: len(places) // 2]) if len(places) > 1 else [error]

    def _fitting(self, places: list[_Place]) -> list[_Place]:
        """The first, and as many more of its folder as make one piece."""
        size, fitting = 0, list[_Place]()
        for place in takewhile(lambda place: place[:2] == places[0][:2], places[:_AT_ONCE]):
            size += self._facts(place).get(b"RFC822.SIZE", PIECE // 20)
            if fitting and size > PIECE:
                break
            fitting.append(place)
        return fitting

    def _facts(self, place: _Place) -> dict[bytes, Any]:
        """New mail has consecutive UIDs, so one question serves those that follow too."""
        if place not in self._described:
            folder, validity, first = place
            uids, found = range(first, min(first + _AT_ONCE, 1 << 32)), {}
            with suppress(Refusal, HungUp):  # the fetch will say what is wrong
                found = self._account.fetch(folder, validity, uids, "RFC822.SIZE", "INTERNALDATE")
            if len(self._described) > 20 * _AT_ONCE:
                self._described.clear()
            self._described |= {_Place(folder, validity, uid): found.get(uid, {}) for uid in uids}
        return self._described.get(place, {})

    def _document(self, ref: Ref, found: dict[bytes, Any] | None) -> Document | Exception:
        if found is None:
            return Gone()
        place = _Place.of(ref)
        content: bytes | Stream | None = found.get(b"BODY[]<0>")
        if isinstance(content, bytes) and len(content) >= PIECE:
            content = self._download(place, content)
        if content is None:
            return HeadraceError(
                "the server gave no content; the message may just have been deleted"
            )
        doc = Document(ref.id, url=self._url_of(place), type=_MAIL, content=content)
        doc.version, doc.fields = place.validity, {"folder": place.folder, "size": doc.size}
        if received := _received(found):
            doc.fields["modified"] = received
        return doc

    def _download(self, place: _Place, piece: bytes | None) -> Stream | None:
        """Until a short piece, since the size that Exchange reports is only an estimate."""
        folder, validity, uid = place
        download = self._downloads.new()
        with download.filling() as file:
            while piece is not None and file.write(piece) >= PIECE:
                found = self._account.fetch(folder, validity, [uid], _piece(file.tell()))
                piece = found.get(uid, {}).get(b"BODY[]<%d>" % file.tell())
        return None if piece is None else download

    def _url_of(self, place: _Place) -> str:
        """By RFC 5092."""
        return f"{self._url}{quote(place.folder)};UIDVALIDITY={place.validity}/;UID={place.uid}"


def _piece(start: int) -> str:
    return f"BODY.PEEK[]<{start}.{PIECE}>"


def _received(facts: dict[bytes, Any]) -> datetime | None:
    received: datetime | None = facts.get(b"INTERNALDATE")
    return received.astimezone(UTC) if received and received.tzinfo else None
