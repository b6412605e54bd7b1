"""OpenSearch, without plug-ins: no vectors, no login and no TLS."""

import shutil
from contextlib import contextmanager

import httpx

from servers import harness


@contextmanager
def serve(*, most_bytes="100mb", java="-Xms512m -Xmx512m -XX:TieredStopAtLevel=1"):
    prefix = harness.conda("opensearch=3.5.0", "openjdk=21")
    home, port = prefix / "libexec" / "opensearch", harness.free_port()
    (home / "plugins").mkdir(exist_ok=True)
    with harness.data_folder() as data:
        config = shutil.copytree(home / "config", data / "config")
        options = (config / "jvm.options").read_text().replace("logs/", f"{data}/")
        (config / "jvm.options").write_text(options)
        (config / "opensearch.yml").write_text(
            "discovery.type: single-node\n"
            "network.host: 127.0.0.1\n"
            f"http.port: {port}\n"
            f"http.max_content_length: {most_bytes}\n"
            f"transport.port: {harness.free_port()}\n"
            f"path.data: {data}/data\n"
            f"path.logs: {data}/logs\n"
            "cluster.routing.allocation.disk.threshold_enabled: false\n"
        )
        harness.run("chown", "-R", "nobody:nogroup", data)
        env = {
            "OPENSEARCH_JAVA_HOME": f"{prefix}/lib/jvm",
            "OPENSEARCH_PATH_CONF": str(config),
            "OPENSEARCH_TMPDIR": str(data),
            "OPENSEARCH_JAVA_OPTS": java,
        }
        url = f"http://127.0.0.1:{port}"

        def ready():
            return httpx.get(f"{url}/_cluster/health?wait_for_status=yellow").is_success

        command = [*harness.AS_NOBODY, home / "bin" / "opensearch"]
        with harness.Server(command, data, port, env=env, ready=ready) as server:
            server.url = url
            yield server
