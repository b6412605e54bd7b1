"""Whether the fields that an engine already has can take the records."""

from collections.abc import Mapping

from msgspec import Struct

from headrace.model import Unavailable
from headrace.outputs.layout import Layout, Mapped


class Field(Struct):
    exact: bool = False
    """A filter matches each of its values whole, exactly as it is spelled."""
    many: bool = True
    stored: bool = True
    augmented: bool = False
    """The engine adds values of its own: a default, or copies of other fields."""
    required: bool = False
    size: int | None = None
    """For a field of vectors, how many numbers each has."""


def vet(layout: Layout, place: str, fields: Mapping[str, Field], *, in_place: bool) -> int | None:
    """Refuse fields that would leak or lose something. Returns the size of the vectors."""
    if isinstance(layout, Mapped):
        layout.check(place, fields)
        layout.unread = {name for name, f in fields.items() if f.augmented or not f.stored}
    for attribute, name in layout.names.items():
        if (field := fields.get(name)) and (flaw := _flaw(attribute, field, layout, in_place)):
            other = (
                f"map {attribute} to another field" if layout.mapped else "use map, or start anew"
            )
            raise Unavailable(f"the field '{name}' of {place} {flaw}; {other}")
    return fields.get(layout.names.get("vector", ""), Field()).size


def _flaw(attribute: str, field: Field, layout: Layout, in_place: bool) -> str | None:
    if attribute in ("job", "access") and not field.exact:
        return "does not match whole values exactly, so a filter would admit too much"
    if attribute in ("job", "access") and field.augmented:
        return "gets a default or copies of other fields, so a filter would admit too much"
    if attribute == "access" and not field.many:
        return "takes only one value"
    if attribute == "access" and field.required:
        return "is required, so a record could not be closed to everybody"
    if attribute == "vector" and not field.size:
        return "is not for vectors of a known size"
    if field.stored:
        return None
    flaw = "is for copies of other fields" if field.augmented else "is not stored"
    if not layout.mapped or attribute in ("job", "access", "seal"):
        return flaw
    if in_place:
        return f"{flaw}, so a change of access would erase it unless access_in_place = false"
    return None
