"""What the outputs that reach a search engine over HTTP share."""

from headrace.outputs.remote.output import Remote
from headrace.outputs.remote.schema import Field, vet
from headrace.outputs.remote.service import Service

__all__ = ["Field", "Remote", "Service", "vet"]
