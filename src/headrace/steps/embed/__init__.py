"""The `embed` step: give each text a vector, from a local model or from an endpoint."""

from importlib.util import find_spec
from pathlib import Path
from typing import Any

from headrace.model import ConfigError, Document, Step
from headrace.model.text import storable
from headrace.steps.embed.endpoint import MOST_INPUTS, Endpoint
from headrace.steps.embed.local import LocalModel, Pooling


class Embed(Step):
    """Embeds with a Hugging Face `model`, a model in a folder (`path`) or a `model` at a `url`."""

    version = 1
    portable = True
    cache = True
    reads = ("text",)

    def __init__(
        self,
        model: str | None = None,
        *,
        document_prefix: str = "",
        query_prefix: str = "",
        batch: int | None = None,
        path: Path | None = None,
        revision: str | None = None,
        file: str | None = None,
        pooling: Pooling | None = None,
        max_tokens: int | None = None,
        url: str | None = None,
        api_key: str | None = None,
        api_key_env: str | None = None,
        dimensions: int | None = None,
        timeout: float | None = None,
        rate: float | None = None,
    ) -> None:
        local = _given(
            path=path, revision=revision, file=file, pooling=pooling, max_tokens=max_tokens
        )
        remote = _given(
            api_key=api_key, api_key_env=api_key_env, dimensions=dimensions, timeout=timeout
        )
        numbers = _given(max_tokens=max_tokens, dimensions=dimensions, timeout=timeout, rate=rate)
        for name, number in numbers.items():
            if number <= 0:
                raise ConfigError(f"{name} must be more than 0, not {number}")
        if batch is not None and not 1 <= batch <= MOST_INPUTS:
            raise ConfigError(f"batch must be from 1 to {MOST_INPUTS}, not {batch}")

        self._embedder: LocalModel | Endpoint
        if url is None:
            if remote:
                raise ConfigError(f"{min(remote)} is for an endpoint; add url or remove it")
            self._embedder = LocalModel(model, **local)
        else:
            if local:
                raise ConfigError(f"{min(local)} is for a local model; remove it or url")
            self._embedder = Endpoint(url, model, **remote)
        if not all(map(find_spec, self._embedder.needs)):
            raise ConfigError("the embed step needs more packages: pip install 'headrace[embed]'")

        self.batch = batch or self._embedder.usual_batch
        self.rate, self.isolated = rate, url is None
        self._document_prefix, self._query_prefix = document_prefix, query_prefix

    def fingerprint(self) -> object:
        """Only what shapes a document's vector, since any change embeds everything again."""
        return "embed", self.version, self._document_prefix, self._embedder.fingerprint()

    def recipe(self) -> dict[str, Any]:
        """Settings, fit for JSON and without secrets, that make this step again for a search."""
        prefixes = {"document_prefix": self._document_prefix, "query_prefix": self._query_prefix}
        return {
            name: value for name, value in (self._embedder.recipe() | prefixes).items() if value
        }

    def applies(self, doc: Document) -> bool:
        return bool(doc.text) and not doc.text.isspace()

    def __call__(self, doc: Document) -> Document:
        return self.many([doc])[0]

    def many(self, docs: list[Document]) -> list[Document]:
        if wanted := list(filter(self.applies, docs)):
            texts = [storable(self._document_prefix + doc.text) for doc in wanted]
            for doc, vector in zip(wanted, self._embedder.embed(texts), strict=True):
                doc.vector = vector
        return docs

    def embed_query(self, text: str) -> list[float]:
        """The vector to search with."""
        return list(self._embedder.embed([storable(self._query_prefix + text)])[0])


def _given(**settings: object) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if value is not None}
