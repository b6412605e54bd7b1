"""What differs from one engine to the next."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any

from headrace.model import Rejections, Tokens
from headrace.outputs.layout import Layout, Stored


class Dialect(ABC):
    """Here an id is a key in a form that the engine takes. Rejections are by id."""

    example_url: str
    noun = "index"
    api_key_header = ("Authorization", "Bearer ")
    connections = 2
    """How many requests share a batch. The engine gives each one a thread."""
    nests = True
    """A dot in a field's name leads into an object."""
    undotted: Sequence[str] = ()
    """The attributes that cannot go into an object all the same."""

    def _located(self, url: str, index: str | None) -> tuple[str, str]:
        return url, index or "documents"

    def _own_layout(self) -> Layout:
        return Layout()

    @abstractmethod
    def _takes(self, key: str) -> bool:
        """Whether the key can be an id as it is."""

    @abstractmethod
    def _reason(self, refusal: Any) -> object: ...

    @abstractmethod
    def _inspect(self) -> bool:
        """Whether the index exists. Refuse an unfit one, and note the size of its vectors."""

    @abstractmethod
    def _complete(self) -> None:
        """Make the index, or whatever the last inspection found it to lack."""

    @abstractmethod
    def _add_vectors(self, size: int) -> None: ...

    @abstractmethod
    def _identity(self) -> str | None: ...

    @abstractmethod
    def _set_identity(self, identity: str) -> None: ...

    @abstractmethod
    def _owners(self, ids: list[str]) -> dict[str, object]:
        """The job, or None, of each of these that exists."""

    @abstractmethod
    def _put(self, stored: dict[str, Stored]) -> Rejections: ...

    @abstractmethod
    def _delete(self, ids: list[str]) -> Rejections: ...

    @abstractmethod
    def _set_access(self, access: dict[str, Tokens]) -> Rejections: ...

    @abstractmethod
    def _listing(self) -> Iterator[tuple[str, Stored]]: ...

    @abstractmethod
    def _holds_records(self) -> bool:
        """Whether searches see any of the job's."""

    def _flush(self) -> None:  # noqa: B027
        """Make durable what was written, if the answer to a write does not mean that."""

    def _tidy(self) -> None:  # noqa: B027
        """After the last write has been published."""

    def _publish(self) -> None:  # noqa: B027
        """Let searches see all that was written."""
