"""Optional packages, which plug-ins import only when they are used."""

from importlib.util import find_spec

from headrace.model.errors import ConfigError


def need_extra(extra: str, what: str, *modules: str) -> None:
    """Say how to install the modules if one is missing, without paying for their import."""
    if not all(map(find_spec, modules)):
        raise ConfigError(f"{what} needs more packages: pip install 'headrace[{extra}]'")
