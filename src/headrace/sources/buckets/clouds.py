"""What differs between clouds: their settings, and where credentials are looked for.

The library's own search ends at the machine's metadata service, which takes long to fail and lends
an identity that nobody chose. So it is started only when it will find something sooner.
"""

import os
from collections.abc import Callable
from pathlib import Path

from msgspec import Struct

from headrace.model.errors import keep_secret

Options = dict[str, str | None]


class Cloud(Struct, frozen=True):
    service: str
    """The library's name for it."""
    variables: dict[str, tuple[str, ...]]
    """Its settings, each with the environment variables that stand in for it."""
    options: Callable[[str, Options, bool], Options]
    """The library's settings, from the bucket, ours, and whether the machine has an identity."""
    has_credentials: Callable[[Options], object]
    advice: str

    def completed(self, given: Options) -> Options:
        """Keys from the configuration are never mixed with keys from the environment."""
        own_keys = any(given.get(name) for name in _KEYS)
        settings = {
            name: given.get(name) or (None if own_keys and name in _KEYS else _variable(*names))
            for name, names in self.variables.items()
        }
        for name in _SECRETS:
            keep_secret(settings.get(name) or "")
        return settings


_SECRETS = ("secret_access_key", "session_token", "account_key", "sas_token")
_KEYS = ("access_key_id", *_SECRETS)


def _variable(*names: str) -> str | None:
    return next(filter(None, map(os.environ.get, names)), None)


def _has_file(variable: str, usual: str) -> bool:
    return Path(os.path.expanduser(_variable(variable) or usual)).is_file()


def _s3(bucket: str, settings: Options, machine: bool) -> Options:
    endpoint = settings["endpoint"]
    return settings | {
        "bucket": bucket,
        # The empty login keeps the library from asking example.com for docs at docs.example.com.
        "endpoint": endpoint and endpoint.replace("//", "//@", 1),
        "region": settings["region"] or "us-east-1",  # a bucket elsewhere says where it is
        "disable_ec2_metadata": str(not machine).lower(),
        "disable_config_load": "true" if settings["access_key_id"] else None,
    }


def _s3_credentials(settings: Options) -> object:
    return (
        (settings["access_key_id"] and settings["secret_access_key"])
        or _variable("AWS_WEB_IDENTITY_TOKEN_FILE")
        or _has_file("AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials")
        or _has_file("AWS_CONFIG_FILE", "~/.aws/config")
    )


def _google(bucket: str, settings: Options, machine: bool) -> Options:
    return {
        "bucket": bucket,
        "endpoint": settings["endpoint"],
        "credential_path": settings["key_file"],
        "scope": "https://www.googleapis.com/auth/devstorage.read_only",
        "disable_config_load": "true" if settings["key_file"] else None,
        "disable_vm_metadata": str(not machine).lower(),
    }


def _google_credentials(settings: Options) -> object:
    usual = "~/.config/gcloud/application_default_credentials.json"
    return settings["key_file"] or _has_file("GOOGLE_APPLICATION_CREDENTIALS", usual)


def _azure(container: str, settings: Options, machine: bool) -> Options:
    account, token = settings["account"], settings["sas_token"]
    return {
        "container": container,
        "endpoint": settings["endpoint"] or f"https://{account}.blob.core.windows.net",
        "account_name": account,
        "account_key": settings["account_key"],
        "sas_token": token and token.removeprefix("?"),
    }


CLOUDS = {
    "s3": Cloud(
        "s3",
        {
            "endpoint": ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT"),
            "region": ("AWS_REGION", "AWS_DEFAULT_REGION"),
            "access_key_id": ("AWS_ACCESS_KEY_ID",),
            "secret_access_key": ("AWS_SECRET_ACCESS_KEY",),
            "session_token": ("AWS_SESSION_TOKEN",),
        },
        _s3,
        _s3_credentials,
        "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY",
    ),
    "gs": Cloud(
        "gcs",
        {"endpoint": ("STORAGE_EMULATOR_HOST",), "key_file": ("GOOGLE_APPLICATION_CREDENTIALS",)},
        _google,
        _google_credentials,
        "GOOGLE_APPLICATION_CREDENTIALS",
    ),
    "az": Cloud(
        "azblob",
        {
            "endpoint": ("AZURE_STORAGE_ENDPOINT",),
            "account": ("AZURE_STORAGE_ACCOUNT", "AZURE_STORAGE_ACCOUNT_NAME"),
            "account_key": ("AZURE_STORAGE_KEY", "AZURE_STORAGE_ACCOUNT_KEY"),
            "sas_token": ("AZURE_STORAGE_SAS_TOKEN",),
        },
        _azure,
        lambda settings: settings["account_key"] or settings["sas_token"],
        "AZURE_STORAGE_KEY or AZURE_STORAGE_SAS_TOKEN",
    ),
}
