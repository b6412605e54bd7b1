"""A folder of text files, edits to it, and the check that a table equals it."""

import shutil
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

from harness import Prose

FOLDERS = 200


class Tree:
    def __init__(self, root: Path, files: int, seed: int, alphabet: str = "latin") -> None:
        self.root, self._prose, self._next = root, Prose(seed, alphabet), 0
        shutil.rmtree(root, ignore_errors=True)
        self.names = [self._add() for _ in range(files)]

    def change(self, share: float) -> None:
        """Of that share of the files, half are edited, a quarter deleted and a quarter added."""
        chosen = self._prose.random.sample(
            range(len(self.names)), int(len(self.names) * share * 0.75)
        )
        for turn, position in enumerate(chosen):
            if turn % 3:
                self._write(self.names[position])
            else:
                (self.root / self.names[position]).unlink()
                self.names[position] = self._add()

    def warm(self) -> None:
        """Bring the files into memory, so that no contender pays for the disk."""
        for name in self.names:
            (self.root / name).read_bytes()

    def check(self, who: str, database: Path, query: str) -> None:
        """Exit unless the query gives each file's name and text exactly once."""
        left = set(self.names)
        with closing(sqlite3.connect(database)) as connection:
            for name, text in connection.execute(query):
                if name not in left or text != (self.root / name).read_text("utf-8"):
                    sys.exit(f"{who} holds a wrong row for {name}")
                left.remove(name)
        if left:
            sys.exit(f"{who} lacks {len(left)} files")

    def _add(self) -> str:
        name = f"folder-{self._next % FOLDERS}/note-{self._next}.txt"
        self._next += 1
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        self._write(name)
        return name

    def _write(self, name: str) -> None:
        text = self._prose.text(self._prose.random.randint(1000, 8000))
        (self.root / name).write_text(text, "utf-8")


def configure(
    state: Path, root: Path, steps: str = '["extract"]', output: str = "table"
) -> list[str]:
    """Headrace's options for a job that keeps a table, or the index, in step with the folder."""
    state.mkdir(parents=True, exist_ok=True)
    (state / "headrace.toml").write_text(
        '[outputs.table]\ntype = "sqlite"\npath = "out.db"\n\n'
        f'[jobs.notes]\nsource = {{ type = "files", path = "{root}" }}\n'
        f'steps = {steps}\noutputs = ["{output}"]\n'
    )
    return ["--config", str(state / "headrace.toml"), "--state", str(state / "state")]
