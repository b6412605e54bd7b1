"""A staging folder with its archive, and small servers to stand in for other systems."""

import os
import re
import subprocess
import threading
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

import headrace as hr
from headrace.sources.staging import Delete, Move, write_met

SAMPLES = Path(__file__).parents[2] / "shared" / "oodt-samples"
needs_samples = pytest.mark.skipif(
    not SAMPLES.is_dir(), reason="OODT's sample files are not in ../shared/oodt-samples"
)


class Yard:
    def __init__(self, root):
        self.root = Path(root)
        self.staging, self.archive, self.failed = (
            self.root / name for name in ("staging", "archive", "failed")
        )
        self.staging.mkdir(parents=True, exist_ok=True)

    def put(self, name, content):
        path = self.staging / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def describe(self, name, **metadata):
        metadata = {"ProductType": "GenericFile"} | metadata
        self.put(f"{name}.met", write_met({key: [value] for key, value in metadata.items()}))

    def drop(self, name, content="content", **metadata):
        self.describe(name, **metadata)
        return self.put(name, content)

    def source(self, **settings):
        tidy = {"success": Delete(sidecars=".met"), "failure": Move(self.failed, sidecars=".met")}
        return hr.Staging(self.staging, self.archive, **tidy | settings)

    def crawl(self, repository=None, **settings):
        """Each product's last fate and its reason, without the engine. Trouble is under ""."""
        source, fates = self.source(**settings), {}
        source.repository = repository
        source.listener = lambda told: fates.update(
            {told.path: f"{told.fate} {told.reason}".strip()}
        )
        source.open(hr.Context("job", self.root / "state"))
        with closing(source):
            notices = source.crawl()
        trouble = "".join(n.message for n in notices if n.message.startswith("staging:"))
        return fates | ({"": trouble} if trouble else {})

    def products(self):
        with hr.Archive(self.archive) as archive:
            return {product.label: product for product in archive.products()}


@pytest.fixture
def yard(tmp_path):
    return Yard(tmp_path / "desk")


def tree(folder):
    """Every file's content by its path, without a catalogue or a job's note of its archive."""
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    found = {str(path.relative_to(folder)): path for path in files}
    own = re.compile(r"\.catalogue|known-archives").search
    return {name: path.read_bytes() for name, path in found.items() if not own(name)}


def on_own_disk(folder, size):
    """What to put before a command so that, for it alone, the folder is a small file system."""
    os.makedirs(folder, exist_ok=True)
    script = f'mount -t tmpfs -o size={size} tmpfs "$0" && exec "$@"'
    prefix = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, str(folder)]
    try:
        subprocess.run([*prefix, "true"], check=True, capture_output=True)
    except (OSError, subprocess.CalledProcessError):
        pytest.skip("this system lets no process mount a tmpfs of its own")
    return prefix


@contextmanager
def running(server):
    with server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_address[1]}/"
        finally:
            server.shutdown()
