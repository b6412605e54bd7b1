"""Samba, with a share `docs` that keeps Windows permissions, and `plain` that shows POSIX modes."""

import os
import signal
from contextlib import contextmanager, suppress

from servers.harness import Server, data_folder, debian, free_port, run
from servers.recipes.account import USER, make_account

PASSWORD = "test-password"


@contextmanager
def serve():
    """The server also has its `config`, and the folder `files` that both shares serve."""
    debian("samba", "samba-vfs-modules", "smbclient")
    make_account()
    port = free_port()
    with data_folder() as data:
        config, files = data / "smb.conf", data / "files"
        for folder in files, data / "run":
            folder.mkdir()
            os.chmod(folder, 0o755)
        places = ("private dir", *(f"{use} directory" for use in ("lock", "state", "cache", "pid")))
        own = "\n".join(f"{place} = {data}/run" for place in places)
        config.write_text(f"""
            [global]
            server role = standalone server
            netbios name = TESTSMB
            interfaces = 127.0.0.1
            bind interfaces only = yes
            smb ports = {port}
            disable netbios = yes
            load printers = no
            disable spoolss = yes
            multicast dns register = no
            {own}
            ncalrpc dir = {data}/run/ncalrpc
            log file = {data}/smbd.log
            [docs]
            path = {files}
            read only = no
            vfs objects = acl_xattr
            acl_xattr:ignore system acls = yes
            [plain]
            path = {files}
        """)
        for user in USER, "root":  # in this server's own database
            run("smbpasswd", "-c", config, "-s", "-a", user, input=f"{PASSWORD}\n" * 2)
        command = ["smbd", "-F", "--no-process-group", "--debug-stdout", "-s", config]
        with Server(command, data, port) as server:
            server.user, server.password = USER, PASSWORD
            server.config, server.files = config, files
            try:
                yield server
            finally:
                with suppress(FileNotFoundError, ProcessLookupError):  # it leaves smbd's session
                    helper = int((data / "run" / "samba-dcerpcd.pid").read_text().strip("\0\n"))
                    os.killpg(helper, signal.SIGKILL)
