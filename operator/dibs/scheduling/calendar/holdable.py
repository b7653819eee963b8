"""What keeps a set's templates from being held, however much room there is."""

from dibs.model import Cache, Reservation, ReservationSet, pods, queues
from dibs.model.devices import cel
from dibs.model.devices.requests import Group
from dibs.model.devices.slices import IMPLICIT_RESOURCE
from dibs.scheduling.calendar.limits import No
from dibs.scheduling.capacity import room
from dibs.scheduling.conditions import Reason
from dibs.scheduling.fit import filters


def objection(cache: Cache, rsvset: ReservationSet, now: float) -> No | None:
    """Return why the members of one task could not be held, or why dibs cannot tell whether they could."""
    counts_devices = not queues.ancestors(cache.queues, rsvset.queue).autoscaled
    for task in rsvset.tasks:
        member = task.member
        missing = _missing_claim(cache, member) or _missing_device_class(cache, member)
        if cause := filters.declined(cache, member.template) or missing:
            return No(Reason.INVALID_SPEC, f"No pod of task {task.name} could join: {cause}")
        if counts_devices and (cause := _uncountable(cache, member)):
            return No(Reason.NOT_CONFIRMABLE, f"dibs cannot count the devices of task {task.name}: {cause}")
        if (lent := lent_resource(cache, member)) and (times := rsvset.times):
            cause = f"Task {task.name} asks for {lent}, which nodes lend only while their pods leave it idle"
            if times.recurs:
                return No(Reason.NOT_CONFIRMABLE, f"{cause}. Book cpu and memory instead")
            if times.only and now < times.only[0]:
                advice = "Book cpu and memory instead, or wait until the lead time begins"
                return No(Reason.NOT_CONFIRMABLE, f"{cause}. {advice}", retry_at=times.only[0])
    return None


def has_changed(cache: Cache, rsvset: ReservationSet) -> bool:
    """Return whether a claim, a claim template or a RuntimeClass is no longer as it was at the set's yes.

    A set that is assembled keeps what it holds, whatever becomes of those.
    """
    shapes = rsvset.confirmation.shapes if rsvset.confirmation else {}
    return not rsvset.ready and any(
        shapes.get(task.name) != room.shape(cache, task.member) or _missing_claim(cache, task.member)
        for task in rsvset.tasks
    )


def _missing_claim(cache: Cache, member: Reservation) -> str:
    """An ephemeral volume's claim is made with its pod, so only the others must exist."""
    template = member.template
    for volume in template.spec.get("volumes") or ():
        if "persistentVolumeClaim" in volume:
            claim = cache.volume_claims.get(key := pods.claim_of(volume, template.namespace, template.name))
            if claim is None or claim.deleting:
                return f"PersistentVolumeClaim {key} {'is being deleted' if claim else 'does not exist'}"
    return ""


def _missing_device_class(cache: Cache, member: Reservation) -> str:
    wanted = {request.device_class for group in _groups(cache, member) for request in group.requests}
    missing = wanted - cache.devices.classes.keys()
    return f"DeviceClass {min(missing)} does not exist" if missing else ""


def _groups(cache: Cache, member: Reservation) -> tuple[Group, ...]:
    return cache.devices.wanted(member).groups if member.template.pending.resource_claims else ()


def lent_resource(cache: Cache, member: Reservation) -> str:
    if not (extended := [name for name in member.template.requests if "/" in name]):
        return ""
    offers = cache.scans.of("lent", lambda node: node.offer and tuple(node.offer.names.values()), True)
    lent = {name for names in set(offers.values()) for name in names}
    return next((name for name in extended if name in lent), "")


def _uncountable(cache: Cache, member: Reservation) -> str:
    classes = cache.devices.classes.values()
    for name in member.template.requests:
        # The API server drops extendedResourceName unless it serves extended resources by DRA.
        if name.startswith(IMPLICIT_RESOURCE) and not any(known.extended[1:] for known in classes):
            return (
                f"no DeviceClass has an extendedResourceName, so the cluster may not serve {name}. "
                "Put a ResourceClaimTemplate for that class under resourceClaims"
            )
    causes = (_uncountable_group(cache, group) for group in _groups(cache, member))
    return next(filter(None, causes), "")


def _uncountable_group(cache: Cache, group: Group) -> str:
    for field, attribute, places in group.constraints:
        if field != "matchAttribute" or len(places) < len(group.requests):
            return f"its claim has {field} {attribute}, and only a matchAttribute on all requests is counted"
    for request in group.requests:
        device_class = cache.devices.classes[request.device_class]
        if error := next(filter(None, map(cel.error, device_class.selectors)), ""):
            return f"a selector of DeviceClass {device_class.name} cannot be evaluated: {error}"
        if error := next(filter(None, map(cel.error, request.selectors)), ""):
            return f"a selector of its claim cannot be evaluated: {error}"
        if any(map(cel.loops, request.selectors)):
            return "a selector of its claim has a loop, which dibs evaluates only in a DeviceClass"
    return ""
