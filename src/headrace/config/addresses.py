"""A URL on the command line, which stands for a source as a folder does."""

import re
from urllib.parse import unquote

from msgspec import Struct

from headrace.config.plugins import make_source
from headrace.model import ConfigError, Source
from headrace.model.errors import keep_secret, redact, suggest

_TYPES = {
    "http": "web",
    "https": "web",
    "s3": "s3",
    "gs": "s3",
    "az": "s3",
    "sftp": "sftp",
    "smb": "smb",
}
_URL = r"(?s)(\w[\w+.-]+)://(?:([^/]*)@)?([^/?#]*)(.*)"


class Address(Struct, frozen=True):
    """What the ledger remembers of such a job. It holds no secret."""

    url: str
    endpoint: str | None = None
    """The server of a bucket, lest a later sync in another shell ask the cloud for it."""

    def __str__(self) -> str:
        return f"{self.url} at {self.endpoint}" if self.endpoint else self.url

    @classmethod
    def remembered(cls, text: str) -> "Address":
        match = re.fullmatch(r"(?s)(.*) at (https?://\S+)", text)
        return cls(match[1], match[2]) if match else cls(text)

    @property
    def name(self) -> str:
        """For its job: the host or the bucket, but for a share or a server's folder, that."""
        scheme, _, host, path = _parts(self.url)
        folder = path.rpartition("/")[2] if scheme in ("sftp", "smb") else ""
        return unquote(folder).strip("~") or re.sub(r":\d+$", "", host)

    def source(self, password: str | None = None) -> Source:
        scheme, user, host, path = _parts(self.url)
        settings = {"url": self.url, "endpoint": self.endpoint, "password": password}
        if _TYPES[scheme] == "web":
            settings |= {"url": f"{scheme}://{host}{path}", "user": password and unquote(user)}
        texts = {name: text.replace("${", "$${") for name, text in settings.items() if text}
        # Without an authority, a share's permissions would let nobody in anyway.
        more = {"permissions": False} if scheme == "smb" else {}
        return make_source({"type": _TYPES[scheme], **texts, **more})


def is_address(text: str) -> bool:
    return re.fullmatch(_URL, text) is not None


def typed_address(text: str) -> tuple[Address, str | None]:
    """The address in one spelling, and the password that was in it."""
    scheme, login, host, path = _parts(text)
    if scheme not in _TYPES:
        raise ConfigError(f"cannot sync {scheme}:// by its URL; {suggest(scheme, _TYPES)}")
    user, _, password = login.partition(":")
    for spelling in password, unquote(password):
        keep_secret(spelling)
    cut_short = ":" in host and "@" in path and not re.fullmatch(r".*(:\d+|\])", host)  # by a slash
    if redact(path) != path or cut_short or (login and _TYPES[scheme] == "s3"):
        raise ConfigError(
            "this URL seems to hold a key, which would be remembered and shown; "
            "give it through the environment or a configuration"
        )
    if _TYPES[scheme] == "web":
        path = path or "/"
    elif scheme != "sftp" or path != "/":  # there, no path at all is the home folder
        path = path.rstrip("/")
    endpoint = None
    if _TYPES[scheme] == "s3":
        from headrace.sources.buckets.clouds import CLOUDS

        endpoint = CLOUDS[scheme].completed({})["endpoint"]
    url = f"{scheme}://{f'{user}@' if user else ''}{host}{path}"
    return Address(url, endpoint), unquote(password) or None


def _parts(url: str) -> tuple[str, ...]:
    match = re.fullmatch(_URL, url)
    assert match
    scheme, *rest = match.groups("")
    return scheme.lower(), *rest
