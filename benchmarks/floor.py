"""The least that any tool must do: read and insert the first time, and only stat after that."""

import os
import sqlite3
import sys

source, state = sys.argv[1:3]
files = (entry for folder in os.scandir(source) for entry in os.scandir(folder))


def row(entry: os.DirEntry[str]) -> tuple[str, str]:
    with open(entry, encoding="utf-8") as file:
        return entry.path[len(source) + 1 :], file.read()


if os.path.exists(f"{state}/out.db"):
    for entry in files:
        entry.stat()
else:
    os.makedirs(state, exist_ok=True)
    with sqlite3.connect(f"{state}/out.db") as database:
        database.execute("CREATE TABLE docs (path TEXT PRIMARY KEY, text TEXT)")
        database.executemany("INSERT INTO docs VALUES (?, ?)", map(row, files))
