"""Why a product does not go on. Any other exception is an outage: it waits, and the sync fails."""

from headrace.model import HeadraceError


class Wait(HeadraceError):
    """The product is not ready. It stays in staging, and that is no failure."""


class Unclaimed(Wait):
    """Nothing says yet that this is a product. In a folder, products are looked for."""


class Changed(Wait):
    """The product is no longer what was read."""

    def __init__(self, reason: str = "it changed after it was read") -> None:
        super().__init__(reason)


class Reject(HeadraceError):
    """The product is at fault. Only this runs the failure actions."""
