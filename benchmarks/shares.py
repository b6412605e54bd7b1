"""Syncs over SFTP and SMB, near and 20 ms away, against the servers' own clients copying the files.

It needs root and the test extra.
"""

import argparse
import os
import shutil
import sys
from contextlib import nullcontext
from pathlib import Path

from harness import HEADRACE, WORK, Prose, table, timed, verdict

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from servers.recipes import openssh, samba
from servers.relay import Relay

FOLDER = WORK / "shares"


def fill(root: Path, files: int) -> None:
    prose = Prose(1)
    for n in range(files):
        file = root / f"team{n // 200}" / f"folder{n // 20}" / f"note{n}.txt"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(prose.text(4000))
        os.utime(file, (1e9, 1e9))


def sftp(server, port: int) -> tuple[str, list[object]]:
    """A source's settings, and a command that copies the same files."""
    url, known = f"sftp://{server.user}@127.0.0.1:{port}{server.files}", FOLDER / "known_hosts"
    known.write_text(f"* {(server.data / 'host.pub').read_text()}")
    copy = ["scp", "-r", "-F", "none", "-i", server.key_file, "-o", f"UserKnownHostsFile={known}"]
    copy += ["-P", port, f"{server.user}@127.0.0.1:{server.files}", FOLDER / "copy"]
    return f'url = "{url}", key_file = "{server.key_file}", known_hosts = "{known}"', copy


def smb(server, port: int) -> tuple[str, list[object]]:
    url = f"smb://root:{server.password}@127.0.0.1:{port}/docs"
    copy = ["smbclient", "//127.0.0.1/docs", "-p", port, "-U", f"{server.user}%{server.password}"]
    return f'url = "{url}"', [*copy, "-c", f"lcd {FOLDER}; recurse; prompt; mget *"]


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=400)
    files, rows, ratios = parser.parse_args().files, [], {}
    for kind, recipe in (sftp, openssh), (smb, samba):
        name, config = kind.__name__, FOLDER / "headrace.toml"
        with recipe.serve() as server:
            fill(server.files, files)
            for distance, delay in ("loopback", 0), ("20 ms", 0.02):
                shutil.rmtree(FOLDER, ignore_errors=True)
                FOLDER.mkdir(parents=True)
                with Relay(server.port, delay) if delay else nullcontext(server) as way:
                    settings, copy = kind(server, way.port)
                    config.write_text(f'[jobs.docs]\nsource = {{ type = "{name}", {settings} }}')
                    first, again = (timed(*HEADRACE, "sync", "--config", config) for _ in range(2))
                    copied = timed(*copy)
                rows.append([name, distance, first, again, copied])
            ratios[name] = copied.seconds / first.seconds
    print(f"{files:,} files; seconds / CPU seconds / MB\n")
    table(["Source", "Distance", "First sync", "No change", "scp or smbclient"], rows)
    met = [verdict(f"Copy / first sync, {n} at 20 ms", r, least=3) for n, r in ratios.items()]
    return all(met)


if __name__ == "__main__":
    sys.exit(not main())
