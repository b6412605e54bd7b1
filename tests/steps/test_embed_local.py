import json
import math
import os
import pickle
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from headrace.model import ConfigError, Document, Unavailable
from headrace.steps.embed import Embed

# Not `importorskip`: the step must be the first to import it, with telemetry off.
pytestmark = pytest.mark.skipif(not find_spec("onnxruntime"), reason="needs the embed extra")

MODEL = "Xenova/all-MiniLM-L6-v2"
TEXTS = ["How do I get my money back?", "Glaciers carve valleys. " * 9, "Our refund policy"]


def vectors(step, *texts):
    return [doc.vector for doc in step.many([Document("a", text=text) for text in texts])]


def dot(a, b):
    return sum(x * y for x, y in zip(a, b, strict=True))


def same(a, b):
    return a == pytest.approx(b, abs=1e-5)


def run(code, **environment):
    code = f"import sys\nfrom headrace.steps.embed import Embed\nstep = Embed({MODEL!r})\n{code}"
    return subprocess.run(
        [sys.executable, "-c", code], env=os.environ | environment, capture_output=True, text=True
    )


@pytest.fixture(scope="module")
def downloaded():
    Embed(MODEL).embed_query("download")
    from huggingface_hub import try_to_load_from_cache

    return Path(try_to_load_from_cache(MODEL, "tokenizer.json")).parent


@pytest.fixture
def folder(downloaded, tmp_path):
    for name in "onnx/model.onnx", "tokenizer.json", "tokenizer_config.json":
        (tmp_path / Path(name).name).symlink_to(downloaded / name)
    (tmp_path / "1_Pooling").mkdir()
    return tmp_path


def test_vectors_follow_meaning():
    step = Embed(MODEL)
    question, glaciers, refunds = vectors(step, *TEXTS)
    assert question.typecode == "f"
    assert [type(value) for value in question] == [float] * 384
    assert math.hypot(*glaciers) == pytest.approx(1)
    assert dot(question, refunds) > dot(question, glaciers) + 0.3
    assert step.isolated
    assert len(pickle.dumps(step)) < 2000


@pytest.mark.parametrize("file", [None, "onnx/model_quantized.onnx"])
def test_a_vector_does_not_depend_on_its_batch(file):
    step = Embed(MODEL, file=file)
    for text, vector in zip(TEXTS, vectors(step, *TEXTS), strict=True):
        assert same(vector, step(Document("a", text=text)).vector)


def test_prefixes_and_the_recipe(folder):
    step = Embed(path=folder, document_prefix="passage: ", query_prefix="query: ")
    rebuilt = Embed(**json.loads(json.dumps(step.recipe())))
    passage, query = vectors(Embed(MODEL), "passage: tea", "query: tea")
    assert same(vectors(step, "tea")[0], passage)
    assert same(rebuilt.embed_query("tea"), query)


def test_the_models_own_pooling_and_length_are_used(folder):
    step = Embed(path=folder)
    before, mean = step.fingerprint(), step.embed_query(TEXTS[1])
    (folder / "1_Pooling/config.json").write_text('{"pooling_mode_cls_token": true}')
    (folder / "sentence_bert_config.json").write_text('{"max_seq_length": 8}')
    own = step.embed_query(TEXTS[1])
    assert step.fingerprint() != before
    assert not same(own, mean)
    assert same(own, step.embed_query(TEXTS[1] + "This is cut off."))
    assert same(own, Embed(MODEL, pooling="cls", max_tokens=8).embed_query(TEXTS[1]))
    assert same(mean, Embed(path=folder, pooling="mean", max_tokens=99).embed_query(TEXTS[1]))


def test_text_is_cut_to_what_the_model_can_take():
    step = Embed(MODEL, max_tokens=9999)
    assert same(*vectors(step, "word " * 600, "word " * 100_000))


def test_other_files_in_the_folder_do_not_count(folder):
    before = Embed(path=folder).fingerprint()
    (folder / "README.md").write_text("notes")
    assert Embed(path=folder).fingerprint() == before


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("model.onnx", "not a model", "cannot load the model"),
        ("modules.json", '[{"type": "sentence_transformers.models.Dense"}]', "Dense layer"),
        ("1_Pooling/config.json", '{"pooling_mode": "weightedmean"}', "weightedmean"),
    ],
)
def test_a_model_that_cannot_be_run_says_why(folder, name, content, message):
    (folder / name).unlink(missing_ok=True)
    (folder / name).write_text(content)
    with pytest.raises(Unavailable, match=message):
        Embed(path=folder).embed_query("a")


def test_a_model_that_cannot_be_had_says_why(tmp_path):
    result = run("step.embed_query('a')", HF_HUB_CACHE=str(tmp_path), HF_HUB_OFFLINE="1")
    last = result.stderr.splitlines()[-1]
    assert f"Unavailable: cannot load the model {MODEL}: it is not downloaded" in last


def test_a_downloaded_model_needs_no_network(downloaded):
    result = run(
        "sys.addaudithook(lambda event, _: event in ('socket.connect', 'socket.getaddrinfo')"
        " and __import__('os')._exit(3))\nstep.embed_query('a')"
    )
    assert (result.returncode, result.stderr) == (0, "")


def test_an_idle_step_imports_nothing_heavy():
    result = run("step.fingerprint(), step.recipe()\nprint(*sys.modules)")
    assert "headrace.steps.embed" in (modules := set(result.stdout.split()))
    assert not modules & {"numpy", "onnxruntime", "tokenizers", "huggingface_hub", "httpx"}


def test_a_missing_extra_gives_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(ConfigError, match=r"pip install 'headrace\[embed\]'"):
        Embed(MODEL)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "either model"),
        ({"model": "./models/small"}, "for a folder use path"),
        ({"path": Path("absent")}, "has no onnx/model.onnx"),
        ({"model": MODEL, "dimensions": 8}, "dimensions is for an endpoint"),
        ({"model": MODEL, "pooling": "sum"}, "pooling must be"),
    ],
)
def test_a_bad_setting_is_named(options, message):
    with pytest.raises(ConfigError, match=message):
        Embed(**options)


def test_a_workers_time_limit_stops_during_a_download(downloaded):
    result = run(
        f"""
import signal, huggingface_hub

def download(*args, local_files_only, **options):
    if local_files_only:
        raise huggingface_hub.errors.LocalEntryNotFoundError("not here")
    print(signal.getitimer(signal.ITIMER_REAL)[0] > 0)
    return {str(downloaded)!r}

huggingface_hub.snapshot_download = download
signal.alarm(1000)
step.embed_query("a")
print(signal.alarm(0) > 0)
"""
    )
    assert result.stdout.split() == ["False", "True"], result.stderr
