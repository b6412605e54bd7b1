"""MediaWiki on SQLite, under PHP's own web server."""

import os
import sqlite3
from contextlib import closing, contextmanager

import httpx

from servers import harness

ADMIN, PASSWORD = "Admin", "test-password-123"
_HOME = "/usr/share/mediawiki"
_SETTINGS = """
$wgPingback = $wgUseInstantCommons = $wgEnableEmail = false;
$wgCapitalLinks = false;
$wgRateLimits = $wgPasswordAttemptThrottle = [];
$wgPasswordDefault = 'B';
$wgJobRunRate = 0;
$wgMainCacheType = CACHE_NONE;
$wgCacheDirectory = '{data}/cache';
$wgLocaltimezone = 'America/Los_Angeles';
$wgLocalTZoffset = -480;
date_default_timezone_set($wgLocaltimezone);
eval(file_get_contents('{data}/further.php'));
"""


class Wiki(harness.Server):
    """Its time zone is not UTC, and its jobs wait for `maintain("runJobs")`."""

    def __init__(self, data):
        port = harness.free_port()
        self.url = f"http://127.0.0.1:{port}/api.php"
        self._settings = {"MW_CONFIG_FILE": str(data / "LocalSettings.php")}
        self._admin = None
        command = ["php", "-d", "opcache.enable_cli=1", "-S", f"127.0.0.1:{port}", "-t", _HOME]
        super().__init__(command, data, port, env=self._settings)

    def maintain(self, script, *arguments, **options):
        script = f"{_HOME}/maintenance/{script}.php"
        return harness.run("php", script, *arguments, env=os.environ | self._settings, **options)

    def configure(self, php):
        """Further settings, in place of the last ones."""
        (self.data / "further.php").write_text(php)

    def sql(self, statement, *values):
        with closing(sqlite3.connect(self.data / "my_wiki.sqlite", 60)) as database, database:
            return database.execute(statement, values).fetchall()

    def act(self, action, **parameters):
        """As its administrator."""
        if not self._admin:
            self._admin = httpx.Client(timeout=120, verify=False)
            token = self._call("query", meta="tokens", type="login")["tokens"]["logintoken"]
            self._call("login", lgname=ADMIN, lgpassword=PASSWORD, lgtoken=token)
            self._token = self._call("query", meta="tokens")["tokens"]["csrftoken"]
        return self._call(action, token=self._token, **parameters)

    def edit(self, title, text):
        return self.act("edit", title=title, text=text)

    def _call(self, action, **parameters):
        form = {"action": action, "format": "json", **parameters}
        answer = self._admin.post(self.url, data=form).json()
        assert "error" not in answer, answer
        return answer[action]


@contextmanager
def serve():
    harness.debian("mediawiki", "php-cli", "php-sqlite3")
    with harness.data_folder() as data:
        wiki = Wiki(data)
        wiki.maintain(
            "install",
            *("--dbtype", "sqlite", "--dbpath", data, "--confpath", data, "--scriptpath", ""),
            *("--server", wiki.url.removesuffix("/api.php"), "--pass", PASSWORD, "Wiki", ADMIN),
        )
        with (data / "LocalSettings.php").open("a") as settings:
            settings.write(_SETTINGS.format(data=data))
        wiki.configure("")
        with wiki:
            yield wiki
