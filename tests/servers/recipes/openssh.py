"""OpenSSH's server, with SFTP only."""

from contextlib import contextmanager
from pathlib import Path

from servers.harness import Server, data_folder, debian, free_port, run
from servers.recipes.account import USER, make_account


@contextmanager
def serve():
    """The server also has the `files` that it starts in, its `host_key` and a `key_file`."""
    debian("openssh-server")
    make_account()
    Path("/run/sshd").mkdir(exist_ok=True)
    port = free_port()
    with data_folder() as data:
        (data / "files").mkdir()
        for key in "host", "client":
            run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", data / key)
        (data / "sshd_config").write_text(f"""
            ListenAddress 127.0.0.1:{port}
            HostKey {data}/host
            PidFile none
            AuthorizedKeysFile {data}/client.pub
            AllowUsers {USER}
            StrictModes no
            UsePAM no
            KbdInteractiveAuthentication no
            Subsystem sftp internal-sftp
            ForceCommand internal-sftp -d {data}/files
        """)
        command = ["/usr/sbin/sshd", "-D", "-e", "-f", data / "sshd_config"]
        with Server(command, data, port) as server:
            server.user = USER
            server.files, server.key_file = data / "files", data / "client"
            server.host_key = run("ssh-keygen", "-l", "-f", data / "host.pub").split()[1]
            yield server
