"""Solr without ZooKeeper. Its cores are made with `add_core`."""

import shutil
from contextlib import contextmanager
from functools import partial

import httpx

from servers import harness


@contextmanager
def serve(*, memory="512m", java="-XX:TieredStopAtLevel=1"):
    prefix = harness.conda("apache-solr=10.0.0", "openjdk=21")
    home, port = prefix / "libexec" / "apache-solr", harness.free_port()
    with harness.data_folder() as data:
        (data / "home").mkdir()
        harness.run("chown", "-R", "nobody:nogroup", data)
        env = {
            "SOLR_JAVA_HOME": f"{prefix}/lib/jvm",
            "SOLR_HOST_BIND": "127.0.0.1",
            "SOLR_LOGS_DIR": f"{data}/logs",
            "SOLR_PID_DIR": str(data),
            "SOLR_OPTS": java,
            "STOP_PORT": str(harness.free_port()),
            "OTEL_SDK_DISABLED": "true",
        }
        command = [
            *(*harness.AS_NOBODY, home / "bin" / "solr", "start", "-f", "--user-managed"),
            *("-p", port, "-m", memory, "--solr-home", data / "home"),
        ]
        url = f"http://127.0.0.1:{port}/solr"

        def ready():
            cores = httpx.get(f"{url}/admin/cores").json()["status"]
            return not any(core.get("isLoading") for core in cores.values())

        with harness.Server(command, data, port, env=env, ready=ready) as server:
            server.url = url
            server.add_core = partial(_add_core, server, home / "server/solr/configsets/_default")
            server.drop_core = partial(_admin, server, "UNLOAD", deleteInstanceDir="true")
            yield server


def _add_core(server, config, name):
    """As `bin/solr create` does: with its own copy of the default configuration."""
    folder = shutil.copytree(config, server.data / "home" / name)
    harness.run("chown", "-R", "nobody:nogroup", folder)
    _admin(server, "CREATE", name, name=name)


def _admin(server, action, core, /, **parameters):
    parameters |= {"action": action, "core": core}
    answer = httpx.get(f"{server.url}/admin/cores", params=parameters, timeout=120)
    assert answer.is_success, answer.text
