"""Runs an ONNX sentence encoder. Importing this module is slow."""

import mmap
from array import array
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime  # type: ignore[import-untyped]
from msgspec import json
from numpy.typing import NDArray
from tokenizers import Tokenizer, Truncation

from headrace.model import Unavailable

_BATCH_TOKENS = 512  # larger batches fall out of the processor's cache and run slower
_USUAL_MAX_TOKENS = 512
_CHARACTERS_PER_TOKEN = 100  # far above any real text's; spares tokenising what would be cut off
_INPUTS = {"input_ids", "attention_mask", "token_type_ids", "position_ids"}
_POOLED = "sentence_embedding"
_POOLINGS: dict[str, Callable[[NDArray[Any]], NDArray[Any]]] = {
    "mean": lambda tokens: tokens.mean(axis=0),
    "mean_sqrt_len": lambda tokens: tokens.mean(axis=0),  # the same, once normalised
    "cls": lambda tokens: tokens[0],
    "max": lambda tokens: tokens.max(axis=0),
    "lasttoken": lambda tokens: tokens[-1],
}


class Encoder:
    """Turns texts into vectors of length 1."""

    def __init__(
        self, folder: Path, graph: Path, pooling: str | None, max_tokens: int | None
    ) -> None:
        options = onnxruntime.SessionOptions()
        # The engine runs a process on each core. A single thread also has no pool to spin.
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 4  # errors are raised, and need not be printed too
        self._session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
        self._inputs = {input.name for input in self._session.get_inputs()}
        if unknown := self._inputs - _INPUTS:
            raise Unavailable(f"it is not a text encoder: it needs the input {min(unknown)}")

        outputs = [output.name for output in self._session.get_outputs()]
        self._output = _POOLED if _POOLED in outputs and not pooling else outputs[0]
        if self._output != _POOLED and _has_dense_layer(folder):
            raise Unavailable(f"its Dense layer is left out; use an export with a {_POOLED} output")
        self._pool = _POOLINGS[pooling or _own_pooling(folder)]
        self._batch_tokens = 0 if _quantises_by_batch(graph) else _BATCH_TOKENS

        self._max_tokens = _max_tokens(folder, max_tokens)
        tokenizer = Tokenizer.from_file(folder / "tokenizer.json")
        tokenizer.padding, tokenizer.truncation = None, Truncation(self._max_tokens)
        self._tokenizer = tokenizer.compile()

    def encode(self, texts: list[str]) -> list[Sequence[float]]:
        longest = self._max_tokens * _CHARACTERS_PER_TOKEN
        tokens = [self._tokenizer.encode(text.lstrip()[:longest]).ids for text in texts]
        vectors: dict[int, Sequence[float]] = {}
        for batch in self._batches([len(ids) for ids in tokens]):
            vectors.update(zip(batch, self._run([tokens[i] for i in batch]), strict=True))
        return [vectors[i] for i in range(len(texts))]

    def _batches(self, lengths: list[int]) -> Iterator[list[int]]:
        """Positions, grouped by length so that little time goes on padding."""
        batch: list[int] = []
        for position in sorted(range(len(lengths)), key=lengths.__getitem__):
            if batch and (len(batch) + 1) * lengths[position] > self._batch_tokens:
                yield batch
                batch = []
            batch.append(position)
        yield batch

    def _run(self, batch: list[list[int]]) -> Iterator[Sequence[float]]:
        ids = np.zeros((len(batch), max(map(len, batch))), np.int64)
        mask = np.zeros_like(ids)
        for row, tokens in enumerate(batch):
            ids[row, : len(tokens)], mask[row, : len(tokens)] = tokens, 1
        inputs = {
            "input_ids": ids,
            "attention_mask": mask,
            "token_type_ids": np.zeros_like(ids),
            "position_ids": mask.cumsum(axis=1) - 1,
        }
        (states,) = self._session.run([self._output], {name: inputs[name] for name in self._inputs})
        for tokens, state in zip(batch, states.astype(np.float32, copy=False), strict=True):
            vector = self._pool(state[: len(tokens)]) if state.ndim == 2 else state
            yield array("f", (vector / (np.linalg.norm(vector) or 1)).tolist())


def _config(folder: Path, name: str) -> Any:
    file = folder / name
    return json.decode(file.read_bytes()) if file.is_file() else {}


def _own_pooling(folder: Path) -> str:
    config = _config(folder, "1_Pooling/config.json")
    named = config.get("pooling_mode") or [
        name.removeprefix("pooling_mode_").removesuffix("_tokens").removesuffix("_token")
        for name, chosen in config.items()
        if name.startswith("pooling_mode_") and chosen
    ]
    mode = named if isinstance(named, str) else "+".join(named) or "mean"
    if mode not in _POOLINGS:
        raise Unavailable(f"its pooling, {mode}, is not supported; choose another with pooling")
    return mode


def _has_dense_layer(folder: Path) -> bool:
    return any(module["type"].endswith(".Dense") for module in _config(folder, "modules.json"))


def _max_tokens(folder: Path, chosen: int | None) -> int:
    """The user's limit, else the one it was trained with; never more than the model can take."""
    limits = (
        _config(folder, "tokenizer_config.json").get("model_max_length"),
        _config(folder, "config.json").get("max_position_embeddings"),
    )
    # A tokenizer that knows no limit says 1e30.
    possible = [int(limit) for limit in limits if limit and limit < 1e9]
    chosen = chosen or _config(folder, "sentence_bert_config.json").get("max_seq_length")
    return min([*possible, chosen] if chosen else possible, default=_USUAL_MAX_TOKENS)


def _quantises_by_batch(graph: Path) -> bool:
    """Such a model scales by the batch's largest value, so its texts must run one by one."""
    with graph.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return content.find(b"DynamicQuantize") >= 0
