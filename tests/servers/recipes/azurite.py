"""Azurite, Microsoft's emulator of Azure Blob Storage."""

import os
from base64 import b64encode
from contextlib import contextmanager

from servers.harness import Server, conda, data_folder, free_port, run

ACCOUNT, KEY = "testaccount", b64encode(b"test-account-key").decode()
_PACKAGE = "azurite@3.37.0"


@contextmanager
def serve():
    """The server also has its `endpoint`."""
    prefix, port = conda("nodejs=22"), free_port()
    path = {"PATH": f"{prefix}/bin:{os.environ['PATH']}"}
    home = prefix / _PACKAGE
    if not (home / ".ready").exists():
        quietly = ("--ignore-scripts", "--no-audit", "--no-fund", "--no-update-notifier")
        run("npm", "install", "--prefix", home, *quietly, _PACKAGE, env=os.environ | path)
        (home / ".ready").touch()
    command = [home / "node_modules" / ".bin" / "azurite-blob", "--disableTelemetry", "--silent"]
    command += ["--blobHost", "127.0.0.1", "--blobPort", port]
    command += ["--inMemoryPersistence", "--skipApiVersionCheck"]
    env = path | {"AZURITE_ACCOUNTS": f"{ACCOUNT}:{KEY}"}
    with data_folder() as data, Server(command, data, port, env=env) as server:
        server.endpoint = f"http://127.0.0.1:{port}/{ACCOUNT}"
        yield server
