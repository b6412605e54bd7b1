"""Staging areas: check what is dropped there, archive it, catalogue it, and tidy up."""

from headrace.sources.staging.checks import Checksum, HasSidecar, Quiet, Size, Unique
from headrace.sources.staging.command import Command
from headrace.sources.staging.crawl import Outcome
from headrace.sources.staging.errors import Reject, Wait
from headrace.sources.staging.extractors import FileFacts, Pattern, Rename, Set, Sidecar
from headrace.sources.staging.met import read_met, write_met
from headrace.sources.staging.notify import Mail, Webhook
from headrace.sources.staging.product import Product
from headrace.sources.staging.rule import Rule, When
from headrace.sources.staging.source import Staging
from headrace.sources.staging.tidying import Delete, Move, WriteMetadata
from headrace.sources.staging.unzip import Unzip

__all__ = [
    "Checksum",
    "Command",
    "Delete",
    "FileFacts",
    "HasSidecar",
    "Mail",
    "Move",
    "Outcome",
    "Pattern",
    "Product",
    "Quiet",
    "Reject",
    "Rename",
    "Rule",
    "Set",
    "Sidecar",
    "Size",
    "Staging",
    "Unique",
    "Unzip",
    "Wait",
    "Webhook",
    "When",
    "WriteMetadata",
    "read_met",
    "write_met",
]
