"""MinIO, which speaks S3."""

from contextlib import contextmanager

import boto3
from botocore.config import Config

from servers.harness import Server, conda, data_folder, free_port

KEYS = {"access_key_id": "test-access-key", "secret_access_key": "test-secret-key"}


@contextmanager
def serve():
    """The server also has its `endpoint`, and a boto3 `client` to fill it with."""
    program, port = conda("minio-server") / "bin" / "minio", free_port()
    env = {
        "MINIO_ROOT_USER": KEYS["access_key_id"],
        "MINIO_ROOT_PASSWORD": KEYS["secret_access_key"],
        "MINIO_UPDATE": "off",
        "MINIO_CALLHOME_ENABLE": "off",
        "MINIO_BROWSER": "off",
    }
    endpoint = f"http://127.0.0.1:{port}"
    client = boto3.client(
        "s3",
        endpoint_url=endpoint,
        region_name="us-east-1",
        aws_access_key_id=KEYS["access_key_id"],
        aws_secret_access_key=KEYS["secret_access_key"],
        config=Config(s3={"addressing_style": "path"}, defaults_mode="legacy"),
    )
    with data_folder() as data:
        command = [program, "server", data / "store", "--address", f"127.0.0.1:{port}"]
        command += ["--certs-dir", data / "certs"]
        with Server(command, data, port, env=env, ready=client.list_buckets) as server:
            server.endpoint, server.client = endpoint, client
            yield server
