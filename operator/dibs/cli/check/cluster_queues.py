"""Whether Kueue's ClusterQueues ask dibs, and can send a Job to booked room. No I/O.

A flavor with a topology needs a twin without one: for the same nodes and resources, with quota, and in a
ClusterQueue that the same teams reach. A missing twin fails the check, or warns if the ClusterQueue does not
ask dibs. A ClusterQueue or flavor that does not ask dibs warns. So does a namespace that no ReservationQueue
lists, as only its Jobs that own a Reservation start.
"""

from collections import defaultdict
from collections.abc import Iterator

from dibs.api import Json
from dibs.api.kueue import CONTROLLER
from dibs.cli.check.findings import Finding, Result, counted
from dibs.model import amounts


def inactive(checks: list[Json]) -> list[Finding]:
    return [
        Finding(
            Result.FAILED,
            f"the AdmissionCheck {_name(check)} is not Active, so its ClusterQueues admit nothing",
            "See that a replica of dibs leads, and what its log says of Kueue",
        )
        for check in _ours(checks)
        if not any(
            (each["type"], each["status"]) == ("Active", "True")
            for each in check.get("status", {}).get("conditions", ())
        )
    ]


def judge(
    queues: list[Json], local_queues: list[Json], flavors: list[Json], checks: list[Json]
) -> list[Finding]:
    ours = set(map(_name, _ours(checks)))
    specs = {_name(each): each.get("spec", {}) for each in flavors}
    reached = defaultdict(set)
    for each in local_queues:
        reached[each["metadata"]["namespace"]].add(each["spec"].get("clusterQueue"))
    findings = []
    for queue in queues:
        name, offered = _name(queue), _offered(queue)
        checked = _checked(queue, ours)
        if offered - checked:
            findings.append(_unchecked(name, offered - checked if checked else set()))
        # A team can also book through another ClusterQueue in which it has a LocalQueue.
        teams = [names for names in reached.values() if name in names] or [{name}]
        choices = [[each for each in queues if _name(each) in names] for names in teams]
        for flavor in sorted(each for each in offered if specs.get(each, {}).get("topologyName")):
            if not all(any(_has_twin(each, flavor, queue, specs) for each in some) for some in choices):
                findings.append(_no_twin(name, flavor, Result.FAILED if checked else Result.WARNING))
    sound = f"{counted(len(queues), 'ClusterQueue')}, and none admits work without asking dibs"
    return findings or [Finding(Result.PASSED, sound)]


def unlisted(
    queues: list[Json], local_queues: list[Json], checks: list[Json], own: list[Json]
) -> list[Finding]:
    """`own` are the ReservationQueues. A Workload's set must count against one of them."""
    ours = set(map(_name, _ours(checks)))
    checked = {_name(each) for each in queues if _checked(each, ours)}
    asking = {
        each["metadata"]["namespace"] for each in local_queues if each["spec"].get("clusterQueue") in checked
    }
    listed = {namespace for each in own for namespace in each.get("spec", {}).get("namespaces") or ()}
    if not (missing := ", ".join(sorted(asking - listed))):
        return []
    message = f"no ReservationQueue lists {missing}, so Kueue admits only work that has a Reservation there"
    return [
        Finding(Result.WARNING, message, "Put each namespace into the spec.namespaces of a ReservationQueue")
    ]


def _unchecked(queue: str, flavors: set[str]) -> Finding:
    where = f" on the flavor {', '.join(sorted(flavors))}" if flavors else ""
    return Finding(
        Result.WARNING,
        f"ClusterQueue {queue} has no check of dibs{where}, so it gives quota to work that has no room",
        f"List an AdmissionCheck with controllerName {CONTROLLER} in its admissionChecksStrategy",
    )


def _no_twin(queue: str, flavor: str, result: Result) -> Finding:
    return Finding(
        result,
        f"no Job of ClusterQueue {queue} can use a booking on the nodes of the flavor {flavor}: "
        "topology-aware scheduling counts booked room as taken",
        "Add a flavor for the same nodes with no topologyName, and give it quota",
    )


def _offered(queue: Json) -> set[str]:
    return {each["name"] for each in _offers(queue)}


def _checked(queue: Json, checks: set[str]) -> set[str]:
    """The flavors to which one of these checks applies."""
    rules = queue["spec"].get("admissionChecksStrategy", {}).get("admissionChecks", ())
    return {
        name for rule in rules if rule["name"] in checks for name in rule.get("onFlavors") or _offered(queue)
    }


def _has_twin(queue: Json, flavor: str, its_queue: Json, specs: dict[str, Json]) -> bool:
    """Whether the queue can give what the flavor gives in its own queue, on its nodes, with no topology."""
    (original,) = (each for each in _offers(its_queue) if each["name"] == flavor)
    labels = specs[flavor].get("nodeLabels", {})
    return any(
        (spec := specs.get(offer["name"])) is not None
        and not spec.get("topologyName")
        and all(labels.get(key, value) == value for key, value in spec.get("nodeLabels", {}).items())
        and _obtainable(original, its_queue) <= _obtainable(offer, queue)
        for offer in _offers(queue)
    )


def _obtainable(offer: Json, queue: Json) -> set[str]:
    """The resources of which the queue has quota in this flavor, or may borrow some."""

    def some(quantity: str | int) -> bool:
        return any(amounts.parse({"quota": str(quantity)}).values())

    borrows = queue["spec"].get("cohortName")
    return {
        each["name"]
        for each in offer["resources"]
        if some(each["nominalQuota"]) or (borrows and some(each.get("borrowingLimit", 1)))
    }


def _offers(queue: Json) -> Iterator[Json]:
    for group in queue["spec"].get("resourceGroups", ()):
        yield from group["flavors"]


def _ours(checks: list[Json]) -> list[Json]:
    return [each for each in checks if each["spec"]["controllerName"] == CONTROLLER]


def _name(obj: Json) -> str:
    return str(obj["metadata"]["name"])
