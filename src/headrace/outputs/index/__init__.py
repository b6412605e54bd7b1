"""The embedded index, on Tantivy: an output, and search over it."""

from typing import TYPE_CHECKING, Any

from headrace.outputs.index.hit import Hit, Hits
from headrace.outputs.index.output import DEFAULT_FOLDER, Index

if TYPE_CHECKING:
    from headrace.outputs.index.searching import search
else:

    def __getattr__(name: str) -> Any:
        # A sync that changes nothing should not pay for loading Tantivy.
        if name != "search":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from headrace.outputs.index.searching import search

        return search


__all__ = ["DEFAULT_FOLDER", "Hit", "Hits", "Index", "search"]
