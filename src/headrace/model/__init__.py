"""The words that every other layer shares: documents, records, errors and plug-in contracts."""

from headrace.model.access import EVERYONE, NOBODY, PUBLIC, Access, Acl, Tokens
from headrace.model.document import Document, Fragment, Ref, Stream
from headrace.model.errors import (
    ConfigError,
    CursorExpired,
    Forbidden,
    Gone,
    HeadraceError,
    Retry,
    Skip,
    Unavailable,
)
from headrace.model.functions import step
from headrace.model.hints import Hint
from headrace.model.listing import Checkpoint, Deletion, Item, Notice, Unlisted
from headrace.model.plugins import Authority, Context, Output, Produced, Rejections, Source, Step
from headrace.model.record import Record
from headrace.model.verdict import Person

__all__ = [
    "EVERYONE",
    "NOBODY",
    "PUBLIC",
    "Access",
    "Acl",
    "Authority",
    "Checkpoint",
    "ConfigError",
    "Context",
    "CursorExpired",
    "Deletion",
    "Document",
    "Forbidden",
    "Fragment",
    "Gone",
    "HeadraceError",
    "Hint",
    "Item",
    "Notice",
    "Output",
    "Person",
    "Produced",
    "Record",
    "Ref",
    "Rejections",
    "Retry",
    "Skip",
    "Source",
    "Step",
    "Stream",
    "Tokens",
    "Unavailable",
    "Unlisted",
    "step",
]
