"""A place on Earth, as the value of a field."""

from msgspec import Struct


class Coordinates(Struct, frozen=True, gc=False):
    """Latitude and longitude in degrees. Outputs get them as `{"lat": ..., "lon": ...}`."""

    lat: float
    lon: float

    def __post_init__(self) -> None:
        if not (-90 <= self.lat <= 90 and -180 <= self.lon <= 180):
            raise ValueError(
                f"({self.lat}, {self.lon}) is no place: latitude comes first, from -90 to 90, "
                "and then longitude, from -180 to 180"
            )
