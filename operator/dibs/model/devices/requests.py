"""What a ResourceClaim asks for, and the names under which that is counted.

CLASS.deviceclass.resource.k8s.io/devices#DIGEST, as messages show it, stands for the devices that a claim's
selectors, tolerations and constraints leave of that class. Limits and quotas count them as the class.
"""

import hashlib
from collections.abc import Container, Iterable
from functools import lru_cache
from typing import NamedTuple

import orjson

from dibs.api import Json
from dibs.model import amounts
from dibs.model.amounts import Amounts

# After a class's name, this makes the name under which a ResourceQuota counts its devices. dibs does too.
OF_CLASS = ".deviceclass.resource.k8s.io/devices"
# On a node's timeline, this and a digest follow that name if a request takes only some devices of the class.
SELECTION = "#"
# This and a device's name follow it for one that is allocated to a pod.
ALLOCATED = f"{SELECTION}="
MOST_DEVICES = 32  # in one claim
EXACT_FIELDS = {"deviceClassName", "selectors", "allocationMode", "count", "tolerations"}
CONSTRAINTS = ("matchAttribute", "distinctAttribute")
FEATURES = {
    "adminAccess": "admin access",
    "capacity": "consumable capacity",
    "shareID": "consumable capacity",
    "consumedCapacity": "consumable capacity",
    "bindingConditions": "binding conditions",
    "bindingFailureConditions": "binding conditions",
}


class Request(NamedTuple):
    name: str
    device_class: str
    selectors: tuple[str, ...]
    tolerations: str  # as JSON
    number: int


class Constraint(NamedTuple):
    field: str
    attribute: str
    places: tuple[int, ...]  # of its requests, in their group


class Group(NamedTuple):
    """Requests that are allocated together: all of a claim that has constraints, or else a single one."""

    requests: tuple[Request, ...]
    constraints: tuple[Constraint, ...] = ()


class Need(NamedTuple):
    """So many devices for one request. Any that was allocated for a request of the same kind will do."""

    request: str
    kind: str
    resource: str  # the name under which they are counted
    number: int


class Spec(NamedTuple):
    groups: tuple[Group, ...] = ()
    unsupported: str = ""
    has_alternatives: bool = False  # whether other devices than those of `groups` would do too


def parse(devices: Json, allocated: Container[str] = ()) -> Spec:
    """Of a claim's `spec.devices`, without its driver configuration.

    Of a request's alternatives, the one counts whose name is among `allocated`, or else the first.
    """
    stated = devices.get("requests") or []
    spec = _parse(
        orjson.dumps([[_exact(each, allocated) for each in stated], devices.get("constraints") or []])
    )
    has_alternatives = any(len(each.get("firstAvailable") or ()) > 1 for each in stated)
    return spec._replace(has_alternatives=True) if has_alternatives else spec


def _exact(request: Json, allocated: Container[str]) -> Json:
    """An alternative goes by the name REQUEST/ALTERNATIVE, as in an allocation."""
    named = {f"{request['name']}/{each['name']}": each for each in request.get("firstAvailable") or ()}
    if not named:
        return request
    name = next((each for each in named if each in allocated), next(iter(named)))
    return {"name": name, "exactly": {key: value for key, value in named[name].items() if key != "name"}}


@lru_cache(maxsize=1024)
def _parse(text: bytes) -> Spec:
    stated, tied = orjson.loads(text)
    if cause := next(filter(None, map(_unsupported, stated)), ""):
        return Spec(unsupported=cause)
    if others := sorted({key for each in tied for key in each} - {"requests", *CONSTRAINTS}):
        return Spec(unsupported=f"the constraint {others[0]}")
    requests = sorted(map(_request, stated), key=lambda each: each[1:])
    tied = [each for each in tied if any(covers(each, request) for request in requests)]
    constraints = (
        Constraint(field, each[field], tuple(n for n, r in enumerate(requests) if covers(each, r)))
        for each in tied
        for field in CONSTRAINTS
        if field in each
    )
    if tied:
        return Spec((Group(tuple(requests), tuple(sorted(constraints))),))
    return Spec(tuple(Group((each,)) for each in requests))


def covers(entry: Json, request: Request) -> bool:
    """Whether a claim's constraint or configuration is for this request."""
    named = entry.get("requests")
    return not named or request.name in named or request.name.partition("/")[0] in named


def _unsupported(request: Json) -> str:
    if not (exact := request.get("exactly")):
        return "a kind of request that is neither exactly nor firstAvailable"
    if (mode := exact.get("allocationMode", "ExactCount")) != "ExactCount":
        return f"allocationMode: {mode}"
    return feature_beyond(exact, EXACT_FIELDS)


def feature_beyond(stated: Json, known: set[str]) -> str:
    """The feature behind the first field of a request or a result that dibs does not know."""
    return next((FEATURES.get(key, key) for key, value in stated.items() if value and key not in known), "")


def _request(raw: Json) -> Request:
    exact = raw["exactly"]
    selectors = sorted(each["cel"]["expression"].strip() for each in exact.get("selectors") or ())
    tolerations = orjson.dumps(exact.get("tolerations") or []).decode()
    return Request(raw["name"], exact["deviceClassName"], (*selectors,), tolerations, exact.get("count", 1))


def render(groups: Iterable[Group]) -> Json:
    """The `spec.devices` of a claim for these."""
    found: Json = {"requests": [], "constraints": []}
    for group in groups:
        for each in group.requests:
            exact = {
                "deviceClassName": each.device_class,
                "count": each.number,
                "selectors": [{"cel": {"expression": text}} for text in each.selectors],
                "tolerations": orjson.loads(each.tolerations),
            }
            found["requests"].append({"name": each.name, "exactly": exact})
        for field, attribute, places in group.constraints:
            found["constraints"].append(
                {field: attribute, "requests": [group.requests[place].name for place in places]}
            )
    return found


@lru_cache(maxsize=1024)
def needs(group: Group) -> tuple[Need, ...]:
    """Two requests are of one kind if they and their groups differ only in names and counts."""
    shape = [[(r.device_class, r.selectors, r.tolerations) for r in group.requests], *group.constraints]
    digest = hashlib.sha256(repr(shape).encode()).hexdigest()[:12]
    return tuple(
        Need(each.name, f"{digest}-{place}", each.device_class + OF_CLASS, each.number)
        for place, each in enumerate(group.requests)
    )


def merged(groups: Iterable[Group]) -> tuple[Group, ...]:
    """For one claim of dibs's own. Each request is named after its kind and the number of its group."""
    return tuple(
        group._replace(
            requests=tuple(
                each._replace(name=f"{need.kind}-{number}")
                for each, need in zip(group.requests, needs(group), strict=True)
            )
        )
        for number, group in enumerate(groups)
    )


def amount(groups: Iterable[Group]) -> Amounts:
    return amounts.total({n.resource: n.number * amounts.ONE} for group in groups for n in needs(group))


@lru_cache(maxsize=1024)
def selection_names(group: Group) -> tuple[str, ...]:
    """Return the name of each request on a node's timeline, which says what devices it can be given."""
    if group.constraints:  # Which devices go together depends on how many are asked for.
        digest = hashlib.sha256(repr([[r[1:] for r in group.requests], group.constraints]).encode())
        return tuple(
            f"{request.device_class}{OF_CLASS}{SELECTION}{digest.hexdigest()[:12]}-{place}"
            for place, request in enumerate(group.requests)
        )
    return tuple(
        f"{need.resource}{SELECTION}{need.kind}"
        if request.selectors or request.tolerations != "[]"
        else need.resource
        for request, need in zip(group.requests, needs(group), strict=True)
    )


def by_selection(groups: Iterable[Group]) -> Amounts:
    """Return the same devices as `amount`, under their names on a node's timeline."""
    return amounts.total(
        {name: request.number * amounts.ONE}
        for group in groups
        for name, request in zip(selection_names(group), group.requests, strict=True)
    )


def class_resource(name: str) -> str:
    """Return the name of a selection's whole class. Any other name stays as it is."""
    return name.partition(SELECTION)[0] if OF_CLASS in name else name


def by_class(amount: Amounts) -> Amounts:
    """Return the amount with each selection counted as its class, as limits and quotas count it."""
    if not any(SELECTION in name for name in amount):
        return amount
    return amounts.total({class_resource(name): value} for name, value in amount.items())


def without_classes(requests: Amounts) -> Amounts:
    return {name: value for name, value in requests.items() if not name.endswith(OF_CLASS)}


def too_many(groups: Iterable[Group]) -> str:
    number = sum(each.number for group in groups for each in group.requests)
    return f"{number} devices, and dibs can hold {MOST_DEVICES} at once" if number > MOST_DEVICES else ""
