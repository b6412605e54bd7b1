"""A sync of an unchanged bucket, against a program that only lists it with the same library.

Both are whole processes, and MinIO runs on the same machine. It needs root and the test extra.
"""

import argparse
import os
import shutil
import sys
from contextlib import nullcontext
from pathlib import Path

import opendal
from harness import HEADRACE, WORK, Prose, table, timed, verdict

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from servers.recipes import minio
from servers.relay import Relay

BUCKET = "benchmark"
OPTIONS = {"bucket": BUCKET, "region": "us-east-1", "disable_ec2_metadata": "true", **minio.KEYS}
BARE = f"""
import opendal, sys
bucket = opendal.Operator("s3", endpoint=sys.argv[1], **{OPTIONS})
listed = sum(bool(entry.path and entry.metadata.etag) for entry in bucket.list("/", recursive=True))
assert listed == int(sys.argv[2])
"""


def fill(endpoint: str, objects: int) -> None:
    bucket, prose = opendal.Operator("s3", endpoint=endpoint, **OPTIONS), Prose(1)
    for n in range(objects):
        bucket.write(f"folder{n // 100}/note{n}.txt", prose.text(1000).encode())


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--objects", type=int, default=50_000)
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    WORK.mkdir(exist_ok=True)
    os.environ |= {f"AWS_{name.upper()}": value for name, value in minio.KEYS.items()}
    rows, ratios, state = [], {}, WORK / "buckets"
    with minio.serve() as server:
        server.client.create_bucket(Bucket=BUCKET)
        fill(server.endpoint, args.objects)
        for name, delay in ("loopback", 0), ("20 ms", 0.02):
            with Relay(server.port, delay) if delay else nullcontext(server) as way:
                os.environ["AWS_ENDPOINT_URL"] = endpoint = f"http://127.0.0.1:{way.port}"
                shutil.rmtree(state, ignore_errors=True)
                sync = (*HEADRACE, "sync", f"s3://{BUCKET}", "--state", state)
                first = timed(*sync)
                pairs = [
                    (timed(sys.executable, "-c", BARE, endpoint, args.objects), timed(*sync))
                    for _ in range(args.repeats)
                ]
            bare, again = map(min, zip(*pairs, strict=True))
            rows.append([name, first, again, bare])
            ratios[name] = again.seconds / bare.seconds
    print(f"{args.objects:,} objects; seconds / CPU seconds / MB\n")
    table(["Distance", "First sync", "No change", "Bare listing"], rows)
    met = [verdict(f"No change / bare listing, {n}", r, most=1.5) for n, r in ratios.items()]
    return all(met)


if __name__ == "__main__":
    sys.exit(not main())
