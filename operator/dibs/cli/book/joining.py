"""Which pods may join a booking, and the CPU and memory that they get there."""

from dibs.api import Json, names
from dibs.cli import bookings
from dibs.cli.errors import Failure
from dibs.cli.why import owner_rules
from dibs.model import Booking, amounts


class NamedByLabel(Failure):
    def __init__(self, name: str) -> None:
        self.cause = f"its pods have the label {names.BOOKING}={name}, and join no other"
        super().__init__(f"{self.cause}: leave out --name")


def private(booking: Json, name: str) -> Json:
    """Return the Booking with owners that must also have its label."""

    def narrowed(owner: Json) -> Json:
        selector = owner.get("labelSelector", {})
        labels = {**selector.get("matchLabels", {}), names.BOOKING: name}
        return {**owner, "labelSelector": {**selector, "matchLabels": labels}}

    def with_owners(part: Json) -> Json:
        return {**part, "owners": [narrowed(owner) for owner in part.get("owners") or [{}]]}

    tasks = [with_owners(task) if "owners" in task else task for task in booking["spec"]["tasks"]]
    return {**booking, "spec": {**with_owners(booking["spec"]), "tasks": tasks}}


def name_in_label(booking: Json, given: str | None) -> str:
    """The only name under which a workload's pods could join the Booking, if their label says one."""
    labels = (task["template"].get("metadata", {}).get("labels", {}) for task in booking["spec"]["tasks"])
    wanted = {each[names.BOOKING] for each in labels if each.get(names.BOOKING)}
    if len(wanted) > 1:
        raise Failure(f"its pods name several bookings in the label {names.BOOKING}: book each by amount")
    name: str = min(wanted, default="")
    if name and given not in (None, name):
        raise NamedByLabel(name)
    return name


def describe(booking: Booking) -> list[str]:
    """Return the lines that follow a yes."""
    return [*filter(None, [_share(booking)]), *owners(booking)]


def _share(booking: Booking) -> str:
    if not (share := amounts.parse(booking.status.share)):
        return ""
    said = f"Its share of the nodes: {amounts.describe(share)}"
    if booking.replicas == 1 or len(bookings.tasks(booking)) > 1:
        return said
    part = {name: value // booking.replicas for name, value in share.items()}
    return f"{said}, in {booking.replicas} parts of {amounts.describe(part)}"


def owners(booking: Booking) -> list[str]:
    rules = [rule._replace(namespaces=()) for task in bookings.tasks(booking) for rule in task.member.rules]
    if all(rule.narrows_namespace for rule in rules):
        traits = " or ".join(dict.fromkeys(map(owner_rules.describe, rules)))
        who = f"only pods of namespace {booking.namespace} with {traits}"
    else:
        devices = " or ".join(sorted(name for name in bookings.total(booking) if "/" in name))
        who = f"any pod of namespace {booking.namespace}" + (devices and f" that requests {devices}")
    label = f"{names.BOOKING}={booking.name}"
    return [f"Who may join: {who}", f"Pods with the label {label} wait for it, and join no other"]
