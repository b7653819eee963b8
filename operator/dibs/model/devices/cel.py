"""Evaluates the CEL selectors of DeviceClasses and claims, in the environment that kube-scheduler gives them.

A verdict is cached by the selector and by the traits that the selector reads. So a fleet of like devices
costs one evaluation, though each device has a UUID of its own.
"""

import re
from collections.abc import Iterable, Mapping
from functools import cache, lru_cache
from typing import Any

from dibs.api import Json, quantities

Key = tuple[str, str, str]  # "attributes" or "capacity", the domain, and the name
Value = tuple[str, Any]  # the field that the ResourceSlice states, such as "int", and its content
Traits = Mapping[Key, Value]

SECTIONS = ("attributes", "capacity")
_INDEX = r"""\s*\[\s*['"]([\w./-]+)['"]\s*\]"""
_DOMAIN = re.compile(_INDEX)
# Such as device.attributes['gpu.nvidia.com'].type, but not a call such as device.attributes['a'].size().
_LOOKUP = re.compile(rf"\bdevice\s*\.(attributes|capacity){_INDEX}(?:\s*\.(\w+)\b(?!\s*[(/])|{_INDEX})")
_WHOLE_DEVICE = re.compile(r"\bdevice\b(?!\s*\.driver\b)")
_LOOP = re.compile(r"\b(all|exists|exists_one|existsOne|filter|map)\s*(\(|//)")
_SEMVER = re.compile(r"([0-9]+)\.([0-9]+)\.([0-9]+)(?:-([\w.-]+))?(?:\+[\w.-]+)?")


def traits_of(device: Json, driver: str) -> Traits:
    """Return the attributes and capacities of one device in a ResourceSlice."""
    return dict(
        _trait(section, driver, name, field, tuple(content) if isinstance(content, list) else content)
        for section in SECTIONS
        for name, stated in (device.get(section) or {}).items()
        for field, content in stated.items()
        if not isinstance(content, dict)
    )


@lru_cache(maxsize=4096)
def _trait(section: str, driver: str, name: str, field: str, content: object) -> tuple[Key, Value]:
    """Return objects that like devices share."""
    domain, _, bare = name.rpartition("/")
    return (section, domain or driver, bare), (field, content)


def selects(expressions: Iterable[str], driver: str, traits: Traits) -> bool | None:
    """Return whether all of the selectors match a device, or None if one cannot be evaluated on it."""
    for expression in expressions:
        keys = _keys_read(expression)
        read = tuple(traits.items() if keys is None else [(key, traits.get(key)) for key in keys])
        if not (verdict := _verdict(expression, driver, read)):
            return verdict
    return True


def error(expression: str) -> str:
    """Return why the selector cannot be evaluated on any device, or an empty string."""
    program = _compile(expression)
    return program if isinstance(program, str) else ""


def loops(expression: str) -> bool:
    """Return whether the selector has a loop, whose cost is not bounded by its length."""
    return _LOOP.search(expression) is not None


@lru_cache(maxsize=1024)
def _keys_read(expression: str) -> tuple[Key, ...] | None:
    """Return the traits that the selector looks up, or None if it may read any."""
    if _WHOLE_DEVICE.search(_LOOKUP.sub("", expression)):
        return None
    lookups = _LOOKUP.findall(expression)
    return tuple({(section, domain, field or index) for section, domain, field, index in lookups})


@lru_cache(maxsize=16384)
def _verdict(expression: str, driver: str, traits: tuple[tuple[Key, Value | None], ...]) -> bool | None:
    if isinstance(program := _compile(expression), str):
        return None
    device: Json = {"driver": driver, "allowMultipleAllocations": False, "attributes": {}, "capacity": {}}
    try:
        for (section, domain, name), value in traits:
            if value:
                device[section].setdefault(domain, {})[name] = _in_cel(*value)
        verdict = program.eval(data={"device": device}).plain_value()
        if not isinstance(verdict, bool):
            # To kube-scheduler, a domain that the device lacks is an empty map, though it is not `in` there.
            for section in SECTIONS:
                device[section] = {domain: {} for domain in _DOMAIN.findall(expression)} | device[section]
            verdict = program.eval(data={"device": device}).plain_value()
    except (RuntimeError, ValueError):
        return None
    return verdict if isinstance(verdict, bool) else None


def _in_cel(field: str, content: Any) -> object:
    if isinstance(content, tuple):
        return [_in_cel(field.removesuffix("s"), item) for item in content]
    return _quantity(content) if field == "value" else _semver(content) if field == "version" else content


@lru_cache(maxsize=256)
def _compile(expression: str) -> Any:
    """Return the program, or the first line of the compiler's complaint."""
    try:
        return _environment().compile(expression)
    except RuntimeError as complaint:
        return re.sub(r".*?<input>:\d+:\d+: | \(in container ''\)", "", str(complaint).partition("\n")[0])


@cache
def _environment() -> Any:
    """Load the runtime, which a cluster without DRA never needs."""
    from cel_expr_python import cel
    from cel_expr_python.ext import ext_bindings, ext_optional, ext_strings

    text, opaque, number, truth = cel.Type.STRING, cel.Type.BYTES, cel.Type.INT, cel.Type.BOOL
    functions: list[tuple[str, Any, list[Any], Any]] = [
        ("quantity", opaque, [text], _quantity),
        ("semver", opaque, [text], _semver),
        ("compareTo", number, [opaque, opaque], _compare),
        ("isGreaterThan", truth, [opaque, opaque], lambda one, other: _compare(one, other) > 0),
        ("isLessThan", truth, [opaque, opaque], lambda one, other: _compare(one, other) < 0),
        ("major", number, [opaque], lambda version: _rank(version)[0]),
        ("minor", number, [opaque], lambda version: _rank(version)[1]),
        ("patch", number, [opaque], lambda version: _rank(version)[2]),
    ]
    return cel.NewEnv(
        variables={"device": cel.Type.Map(text, cel.Type.DYN)},
        extensions=[ext_bindings.ExtBindings(), ext_optional.ExtOptional(), ext_strings.ExtStrings()],
        functions=[
            cel.FunctionDecl(name, [cel.Overload(name, result, takes, takes[0] is opaque, body)])
            for name, result, takes, body in functions
        ],
    )


# The runtime takes no types from Python. So quantities and versions are bytes, which no attribute can be,
# in a spelling that makes equal values equal.
def _quantity(text: str) -> bytes:
    return b"q%d" % quantities.parse(text)


def _semver(text: str) -> bytes:
    if not _SEMVER.fullmatch(text):
        raise ValueError(f"{text!r} is not a semantic version")
    return b"v" + text.partition("+")[0].encode()


def _compare(one: bytes, other: bytes) -> int:
    if one[0] != other[0]:
        raise ValueError("a quantity cannot be compared with a version")
    return (_rank(one) > _rank(other)) - (_rank(one) < _rank(other))


def _rank(value: bytes) -> tuple[Any, ...]:
    """Return what sorts a quantity or a version. A prerelease comes before its release."""
    numbers, _, prerelease = value[1:].decode().partition("-")
    if value.startswith(b"q"):
        return (int(value[1:]),)
    parts = [(0, int(part)) if part.isdigit() else (1, part) for part in prerelease.split(".")]
    return *map(int, numbers.split(".")), not prerelease, parts
