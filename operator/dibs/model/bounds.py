"""The part of a stored spec that is within dibs's limits. An edit past one must not cost what is held."""

import orjson

from dibs.api import Json, limits, nulls


def size(value: object) -> int:
    return len(orjson.dumps(value))


def weight(value: object) -> int:
    """The size as JSON, with a surcharge for each value, which a comma or an opening bracket comes before."""
    text = orjson.dumps(value)
    return len(text) + limits.VALUE_BYTES * sum(map(text.count, b",[{"))


def read(stored: Json) -> tuple[Json, str]:
    """The spec without nulls and without what passes a limit, and which limit that is, if any."""
    shallow = limits.shallow(stored)
    spec_error = "" if shallow == stored else f"spec is nested more than {limits.DEPTH} levels deep"
    spec = nulls.dropped(shallow)
    if "expires" in spec and (cause := limits.bad_time("spec.expires", spec["expires"])):
        spec_error = cause
        del spec["expires"]
        spec.setdefault("ttl", 0)  # or else the default could end it on the spot
    for taint in spec.get("taints", ()):
        taint.pop("timeAdded", None)  # It has no effect, whatever it says.
    return spec, spec_error


def too_large(what: str, found: int, most: int = limits.SPEC_BYTES, form: str = " as JSON") -> str:
    if found <= most:
        return ""
    unit, scale = ("MiB", 2**20) if most >= 2**20 else ("KiB", 2**10)
    return f"{what} would take {-(-found // scale)} {unit}{form}, and the limit is {most // scale} {unit}"
