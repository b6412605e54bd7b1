"""Where a local model's files are: in a folder, or in Hugging Face's cache."""

import os
import re
import signal
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, get_args

from headrace.model import ConfigError, Unavailable
from headrace.model.errors import describe

if TYPE_CHECKING:
    from headrace.steps.embed.encoder import Encoder

Pooling: TypeAlias = Literal["mean", "cls", "max", "lasttoken"]

_USUAL_FILES = ("onnx/model.onnx", "model.onnx")
_CONFIGS = (
    "tokenizer.json",
    "tokenizer_config.json",
    "config.json",
    "modules.json",
    "sentence_bert_config.json",
    "1_Pooling/config.json",
)
_loading = Lock()


class LocalModel:
    """A model's settings. The model itself is loaded on first use, once in each process."""

    needs = ("onnxruntime", "tokenizers", "numpy", "huggingface_hub")
    usual_batch = 128  # enough to find texts of like length

    def __init__(
        self,
        model: str | None,
        path: Path | str | None = None,
        revision: str | None = None,
        file: str | None = None,
        pooling: Pooling | None = None,
        max_tokens: int | None = None,
    ) -> None:
        if (model is None) == (path is None):
            raise ConfigError(
                'give either model, such as "Xenova/all-MiniLM-L6-v2", or path, a model\'s folder'
            )
        if model is not None and not re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", model):
            raise ConfigError(
                f"model must be a Hugging Face name, OWNER/NAME, not '{model}'; "
                "for a folder use path"
            )
        if path is not None and revision:
            raise ConfigError("revision is for a Hugging Face model; remove it or path")
        if pooling not in (None, *get_args(Pooling)):
            raise ConfigError(f"pooling must be one of {', '.join(get_args(Pooling))}")
        self.model, self.revision, self.file = model, revision, file
        self.pooling, self.max_tokens = pooling, max_tokens
        self.path = None if path is None else Path(path).absolute()
        if self.path and (lacking := _lacking(self.path, file)):
            raise ConfigError(f"path {self.path} {lacking}")

    def recipe(self) -> dict[str, Any]:
        return vars(self) | {"path": self.path and str(self.path)}

    def fingerprint(self) -> object:
        return self.model, self.revision, self.file, self.pooling, self.max_tokens, self._stamps()

    def embed(self, texts: list[str]) -> list[Sequence[float]]:
        with _loading:
            encoder = _load(self._stamps(), **vars(self))
        return encoder.encode(texts)

    def _stamps(self) -> tuple[tuple[str, int, int], ...]:
        """Stands for a folder's files, which are too large to read on every sync."""
        if self.path is None:
            return ()
        files = sorted(file for glob in _globs(self.file) for file in self.path.glob(glob))
        return tuple((file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in files)


@lru_cache(maxsize=4)
def _load(
    stamps: object,  # only a part of the cache's key
    model: str,
    path: Path | None,
    revision: str | None,
    file: str | None,
    pooling: str | None,
    max_tokens: int | None,
) -> "Encoder":
    # The libraries read these as they are imported.
    os.environ.update(ORT_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_TELEMETRY="1")
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    from headrace.steps.embed.encoder import Encoder

    try:
        folder = path or _download(model, revision, file)
        if lacking := _lacking(folder, file):
            raise Unavailable(f"it {lacking}")
        return Encoder(folder, _graphs(folder, file)[0], pooling, max_tokens)
    except Exception as error:  # onnxruntime's errors share no narrower base
        raise Unavailable(f"cannot load the model {path or model}: {describe(error)}") from error


@contextmanager
def _off_the_clock() -> Iterator[None]:
    """A worker's alarm limits the time for one document, which a download is no part of."""
    remaining = signal.setitimer(signal.ITIMER_REAL, 0)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, *remaining)


def _download(model: str, revision: str | None, file: str | None) -> Path:
    from huggingface_hub import errors, snapshot_download

    def snapshot(*, offline: bool) -> Path:
        return Path(
            snapshot_download(
                model, revision=revision, allow_patterns=_globs(file), local_files_only=offline
            )
        )

    # A model that is here is never updated: old and new vectors would be mixed in one index.
    with suppress(errors.LocalEntryNotFoundError):
        if not _lacking(folder := snapshot(offline=True), file):
            return folder
    try:
        with _off_the_clock():
            return snapshot(offline=False)
    except errors.RevisionNotFoundError as error:
        raise Unavailable(f"it has no revision '{revision}'") from error
    except errors.RepositoryNotFoundError as error:
        raise Unavailable(
            "Hugging Face does not offer it; check the name, or set HF_TOKEN for a private model"
        ) from error
    except errors.LocalEntryNotFoundError as error:
        raise Unavailable(
            f"it is not downloaded, and asking Hugging Face failed: {error.__cause__ or error}"
        ) from error


def _globs(file: str | None) -> list[str]:
    """All the files that matter. A large model keeps its weights in `model.onnx_data`."""
    return [*_CONFIGS, *(f"{name}*" for name in ([file] if file else _USUAL_FILES))]


def _graphs(folder: Path, file: str | None) -> list[Path]:
    names = [file] if file else _USUAL_FILES
    return [folder / name for name in names if (folder / name).is_file()]


def _lacking(folder: Path, file: str | None) -> str | None:
    if not _graphs(folder, file):
        wanted = file or " or ".join(_USUAL_FILES)
        return f"has no {wanted}; use an ONNX export of the model, or name its graph with file"
    return None if (folder / "tokenizer.json").is_file() else "has no tokenizer.json"
