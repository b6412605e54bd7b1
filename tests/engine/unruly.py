"""Plug-ins for tests with real processes. As a program, it syncs a folder of notes."""

import ctypes
import json
import os
import resource
import signal
import subprocess
import sys
import time
from itertools import count
from pathlib import Path

import headrace as hr


@hr.step(isolated=True, reads=["text"])
def obey(doc):
    """Does what the text says, having left the ids of its processes in a folder."""
    order, folder = doc.text.split(" ", 1)
    Path(folder, str(os.getpid())).touch()
    if order == "spawn":
        Path(folder, str(subprocess.Popen(["sleep", "600"]).pid)).touch()
    if order == "fork" and os.fork() == 0:
        Path(folder, str(os.getpid())).touch()
        time.sleep(600)
    if order in ("hang", "spawn", "fork"):
        time.sleep(600)
    elif order == "allocate":
        hoard = []
        while True:
            hoard.append(bytearray(16 << 20))
    elif order == "segfault":
        ctypes.string_at(0)
    elif order == "exit":
        os._exit(3)
    return doc


class Texts(hr.Source):
    def __init__(self, texts):
        self.texts = texts

    def scan(self, checkpoint):
        return [hr.Ref(id, text[:200]) for id, text in self.texts.items()]

    def fetch(self, ref):
        return hr.Document(ref.id, self.texts[ref.id])


class PortableTexts(Texts):
    portable = True


def outputs(folder):
    return [hr.SQLite(folder / "out.db"), hr.Index(folder / "index")]


def job(texts, outputs):
    return hr.Job("job", Texts(texts), [], outputs, access="public")


def _die_after_commit(outputs, last):
    commits = count(1)
    for output in outputs:
        output.batch_records = 10

        def commit(real=output.commit):
            real()
            if next(commits) == last:
                os.kill(os.getpid(), signal.SIGKILL)

        output.commit = commit


def main(folder, state, how, number):
    folder, texts = Path(folder), json.load(sys.stdin)
    chosen = outputs(folder)
    if how == "die":
        _die_after_commit(chosen, int(number))
    elif how == "dawdle":
        for output in chosen:
            output.batch_records = 10
    else:  # as good as a full disk, where none can be mounted
        chosen = chosen[:1]
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (int(number), int(number)))
    try:
        print(job(texts, chosen).sync(state).problems)
    except hr.Unavailable as error:
        print(error)


if __name__ == "__main__":
    main(*sys.argv[1:])
