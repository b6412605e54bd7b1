"""What a listing or a change feed may yield beside refs and documents."""

from typing import Any, TypeAlias

from msgspec import Struct

from headrace.model.document import Document, Ref


class Deletion(Struct, frozen=True):
    """The source's word that a document is gone, and with it all that it contains."""

    id: str


class Checkpoint(Struct, frozen=True):
    """A place to go on from. It is saved once all that came before it is settled."""

    value: Any
    """Text, bytes, a number, a date, or lists and dicts of them."""


class Unlisted(Struct, frozen=True):
    """A part of the source that could not be listed. Documents whose ids start so stay."""

    prefix: str
    reason: str
    forbidden: bool = False
    """The source refused to show it, so the records under it are closed to everybody."""


class Notice(Struct, frozen=True):
    """A line for the sync's report, about something that is no document."""

    message: str
    problem: bool = False
    """The job is not in step."""


Item: TypeAlias = Ref | Document | list[Document] | Deletion | Checkpoint | Unlisted | Notice
"""A list holds the parts of one document."""
