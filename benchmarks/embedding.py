"""A whole sync that chunks and embeds, against fastembed alone on the same model and chunks.

The text is the manual that comes with Python, since a tokenizer treats made-up words unfairly.
"""

import json
import shutil
import sqlite3
import sys
from contextlib import closing
from pydoc_data.topics import topics
from statistics import median_low

from harness import HEADRACE, WORK, environment, table, timed, verdict
from tree import configure

MODEL = "Xenova/all-MiniLM-L6-v2"
STEPS = f'["extract", {{ type = "chunk", size = 1000 }}, {{ type = "embed", model = "{MODEL}" }}]'
FASTEMBED = f"""
import json, sys
from fastembed import TextEmbedding
from fastembed.common.model_description import ModelSource, PoolingType
TextEmbedding.add_custom_model(
    "{MODEL}", PoolingType.MEAN, True, ModelSource(hf="{MODEL}"), 384, "onnx/model.onnx"
)
chunks = json.load(open(sys.argv[1]))
vectors = TextEmbedding("{MODEL}", cache_dir=sys.argv[3]).embed(chunks, int(sys.argv[4]))
json.dump([vector.tolist() for vector in vectors], open(sys.argv[2], "w"))
"""
BATCHES = (256, 32)  # its default, and a size that pads less


def main() -> None:
    root, state = WORK / "manual", WORK / "states" / "embedding"
    root.mkdir(parents=True, exist_ok=True)
    for name, text in topics.items():
        (root / f"{name}.txt").write_text(text, "utf-8")
    python = environment(["fastembed==0.10.1"])
    chunks, theirs = WORK / "chunks.json", WORK / "vectors.json"
    rounds = []
    for _ in range(4):
        shutil.rmtree(state, ignore_errors=True)
        costs = {"headrace, whole sync": timed(*HEADRACE, "sync", *configure(state, root, STEPS))}
        with closing(sqlite3.connect(state / "out.db")) as database:
            vectors = dict(database.execute("SELECT text, vector FROM documents"))
        chunks.write_text(json.dumps(list(vectors)))  # each distinct text once, as the cache has it
        for batch in BATCHES:
            command = python, "-c", FASTEMBED, chunks, theirs, WORK / "models", batch
            costs[f"fastembed, batches of {batch}"] = timed(*command)
        for our, their in zip(vectors.values(), json.loads(theirs.read_text()), strict=True):
            if sum(a * b for a, b in zip(json.loads(our), their, strict=True)) < 0.999:
                sys.exit("the vectors differ")
        rounds.append(costs)
    # The first round may have downloaded the model.
    medians = {name: median_low([each[name] for each in rounds[1:]]) for name in rounds[0]}
    table(
        [f"{len(vectors):,} chunks", "Seconds / CPU seconds / peak MB"],
        [list(m) for m in medians.items()],
    )
    ours, *others = medians.values()
    sys.exit(
        not verdict("times faster than fastembed", min(others).seconds / ours.seconds, least=1)
    )


if __name__ == "__main__":
    main()
