"""Amounts of resources, in exact thousandths, and what a pod requests.

A host port is an amount too, under a name of its own, so that holds and bridges carry it like any
other. Amounts never hold a zero and are never changed in place.

During a pod-level resize, a pod counts at the largest of the spec, the enacted and the allocated figure.
"""

import re
from collections.abc import Collection, Iterable, Mapping
from typing import TYPE_CHECKING

from dibs.api import Json, quantities

if TYPE_CHECKING:
    from dibs.model.pods import Pod

Amounts = Mapping[str, int]
ONE = 1000
PORT = "host port "
ANY_ADDRESS = "0.0.0.0"
STATUSES = ("containerStatuses", "initContainerStatuses")


def total(parts: Iterable[Amounts]) -> Amounts:
    result: dict[str, int] = {}
    for part in parts:
        for name, value in part.items():
            result[name] = result.get(name, 0) + value
    return result


def times(amount: Amounts, count: int) -> Amounts:
    return {name: value * count for name, value in amount.items() if count}


def subtract(have: Amounts, taken: Amounts) -> Amounts:
    """What is left of each resource, where anything is."""
    return {name: left for name, value in have.items() if (left := value - taken.get(name, 0)) > 0}


def min_each(one: Amounts, other: Amounts) -> Amounts:
    return {name: min(value, other[name]) for name, value in one.items() if name in other}


def max_each(one: Amounts, other: Amounts) -> Amounts:
    return {**one, **{name: max(value, one.get(name, 0)) for name, value in other.items()}}


def resources(amounts: Amounts) -> Amounts:
    return {name: value for name, value in amounts.items() if not name.startswith(PORT)}


def ports(amounts: Amounts) -> list[str]:
    return [name for name in amounts if name.startswith(PORT)]


def ports_in(text: str) -> list[str]:
    """Those of a list with commas. An address can be any text, as the API server does not check it."""
    return re.findall(rf"(?s)(?:^|,)({PORT}(?:(?!{PORT}).)*?:[0-9]{{1,5}}/(?:TCP|UDP|SCTP))(?=,|$)", text)


def split_port(name: str) -> tuple[str, int, str]:
    """Address, number and protocol."""
    address, _, rest = name.removeprefix(PORT).rpartition(":")
    number, _, protocol = rest.partition("/")
    return address, int(number), protocol


def clashes(port: str, used: Amounts) -> bool:
    address, *rest = split_port(port)
    return any(
        other_rest == rest and (address == other or ANY_ADDRESS in (address, other))
        for other, *other_rest in map(split_port, ports(used))
    )


def parse(raw: Mapping[str, str | float] | None) -> dict[str, int]:
    """A status may hold any name, so one that looks like a host port's is put in quotes."""
    return {
        f'"{name}"' if name.startswith(PORT) else name: quantities.parse(value)
        for name, value in (raw or {}).items()
    }


def render(amounts: Amounts) -> dict[str, str]:
    return {name: quantities.show(name, value) for name, value in sorted(resources(amounts).items())}


def describe(amounts: Amounts) -> str:
    return ", ".join([*(f"{name} {value}" for name, value in render(amounts).items()), *ports(amounts)])


def _infeasible(status: Json) -> bool:
    """Whether the kubelet has turned a resize down for good. Before 1.33 that is a field of its own."""
    return status.get("resize") == "Infeasible" or any(
        (each["type"], each.get("reason")) == ("PodResizePending", "Infeasible")
        for each in status.get("conditions") or ()
    )


def _granted(status: Json, requests: Json | None) -> Amounts:
    """The larger of what a container or a whole pod runs with, and what the kubelet has set aside for it.

    Both lag behind a resize. Empty if they only repeat the `requests`.
    """
    figures = (status.get("resources") or {}).get("requests"), status.get("allocatedResources")
    if all(not figure or figure == requests for figure in figures):
        return {}
    return max_each(*map(parse, figures))


def only_at_start(spec: Json) -> tuple[str, ...]:
    """The resources that a pod requests only for init containers, apart from sidecars."""
    if not (first := spec.get("initContainers")):
        return ()
    sidecars = [each for each in first if each.get("restartPolicy") == "Always"]
    lasting = requested({**spec, "initContainers": sidecars})
    return tuple(name for name in requested(spec) if name not in lasting)


def requested(spec: Json, status: Json | None = None) -> Amounts:
    """What a pod counts for on a node, by the formula of Kubernetes."""
    statuses = {each["name"]: each for key in STATUSES for each in status.get(key) or ()} if status else {}

    def of(container: Json) -> Amounts:
        stated = container.get("resources") or {}
        # Limits stand in for missing requests. While a resize is under way, the larger figure counts.
        asked = parse({**(stated.get("limits") or {}), **(stated.get("requests") or {})})
        if not (
            status and (granted := _granted(statuses.get(container.get("name"), {}), stated.get("requests")))
        ):
            return asked
        return granted if _infeasible(status) else max_each(asked, granted)

    sidecars: Amounts = {}
    peak: Amounts = {}
    lasting = list(spec.get("containers") or ())
    for container in spec.get("initContainers") or ():
        with_sidecars = total([sidecars, of(container)])
        peak = max_each(peak, with_sidecars)
        if container.get("restartPolicy") == "Always":
            sidecars = with_sidecars
            lasting.append(container)
    amounts = of(lasting[0]) if len(lasting) == 1 else total(map(of, lasting))
    if peak:
        amounts = max_each(amounts, peak)
    if whole := spec.get("resources"):
        asked = parse(whole.get("requests"))
        if status and (granted := _granted(status, whole.get("requests"))):
            # The status of the whole pod includes its overhead.
            granted = subtract({k: v for k, v in granted.items() if k in asked}, parse(spec.get("overhead")))
            asked = {**asked, **granted} if _infeasible(status) else {**max_each(asked, granted)}
        amounts = {**parse(whole.get("limits")), **amounts, **asked}
    if overhead := spec.get("overhead"):
        amounts = total([amounts, parse(overhead)])
    # Only CPU is counted in fractions.
    result = {name: v if name == "cpu" else -(-v // ONE) * ONE for name, v in amounts.items() if v}
    for container in lasting:
        for port in container.get("ports") or ():
            if number := port.get("hostPort") or (spec.get("hostNetwork") and port.get("containerPort")):
                address, protocol = port.get("hostIP") or ANY_ADDRESS, port.get("protocol") or "TCP"
                result[f"{PORT}{address}:{number}/{protocol}"] = ONE
    return result


def of(pods: Iterable["Pod"]) -> Amounts:
    return total(pod.requests for pod in pods)


def load(pods: Collection["Pod"]) -> Amounts:
    """What the pods take of a node, their pod slots included."""
    return {**of(pods), "pods": len(pods) * ONE}


def left_of(amount: Amounts, taken: Amounts) -> Amounts:
    """The part of a reservation that owners do not use."""
    left = subtract(amount, taken)
    gone = [port for port in ports(left) if clashes(port, taken)]
    return {name: value for name, value in left.items() if name not in gone}


def usage(used: Amounts, whole: Amounts, lent: Amounts | None = None) -> str:
    """Such as "cpu 1/4 (2 lent), memory 0/8Gi"."""
    notes = {name: f" ({value} lent)" for name, value in render(lent or {}).items()}
    shown = render({name: used.get(name, 0) for name in whole})
    return ", ".join(
        f"{name} {shown[name]}/{value}{notes.get(name, '')}" for name, value in render(whole).items()
    )
