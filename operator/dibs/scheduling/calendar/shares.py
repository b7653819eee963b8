"""The CPU and memory that come with the devices of a Booking that names none.

A member with half of a node's devices gets half of its CPU and memory. The share is fixed at the yes, and is
from then on held and booked like the devices. It counts against no limit, as the team did not ask for it.

An init container says nothing of what the work needs, and nor does a launcher. So neither cancels the share.

With several kinds of device the largest part counts, and all nvidia.com/ names are one kind. A tenth of the
node is left free, so that a small pod or a new DaemonSet is in nobody's way. What tasks without devices need,
such as a Ray head, comes off the other nine tenths first. An init container's requests are only the least
that the member holds, and `book` drafts the containers that KubeRay and Knative add in the same way.
"""

from fractions import Fraction

from dibs.api.booking import Confirmation
from dibs.model import Amounts, Cache, Reservation, ReservationSet, amounts, queues
from dibs.scheduling.calendar import holdable, sites
from dibs.scheduling.capacity import room

# Of what DaemonSets leave. The rest stays free, so that a small pod or one more DaemonSet is not in the way
# of the bookings that take all of a node's devices.
SHARED_PART = Fraction(9, 10)
# A share is rounded down to the first of these units that it has so many of.
UNITS = {"cpu": (1000, 100, 1), "memory": (2**30 * amounts.ONE, 2**20 * amounts.ONE)}
FEWEST_UNITS = 20
# NVIDIA's plugin lists each MIG profile under a name of its own, and all of them divide the same node.
ONE_FAMILY = "nvidia.com/"


def grant(cache: Cache, wanted: ReservationSet, old: ReservationSet | None = None) -> ReservationSet:
    """Return the set with its shares. An edit that changes no template keeps those of the `old` set."""
    if old and _templates(old) == _templates(wanted):
        return wanted.with_shares(old.shares)
    return wanted.with_shares(_by_task(cache, wanted))


def reduce(
    cache: Cache, rsvset: ReservationSet, stored: Confirmation
) -> tuple[ReservationSet, Confirmation] | None:
    """Return the set and its confirmation with smaller shares, if the nodes now have less to give."""
    if not stored.shares:
        return None
    present = _by_task(cache, rsvset)
    shares = {
        task: amounts.min_each(share, present.get(task, share)) for task, share in stored.shares.items()
    }
    if shares == stored.shares:
        return None
    reduced = rsvset.with_shares(shares)
    shapes = {task.name: dict(room.shape(cache, task.member)) for task in reduced.tasks}
    return reduced, stored.model_copy(update={"shapes": shapes, "shares": reduced.shares})


def _templates(rsvset: ReservationSet) -> dict[str, str]:
    return {task.name: task.member.digest for task in rsvset.tasks}


def _by_task(cache: Cache, rsvset: ReservationSet) -> dict[str, Amounts]:
    """An autoscaler has yet to choose its nodes, so a Booking in its queue gets no share."""
    if rsvset.spec_error or queues.ancestors(cache.queues, rsvset.queue).autoscaled:
        return {}
    tasks = rsvset.with_shares({}).tasks
    workers = {task.name: task.member for task in tasks if _devices(cache, task.member)}
    named = {name for each in workers.values() for name in each.template.requests if name not in each.floors}
    if not (unnamed := [name for name in UNITS if name not in named]):
        return {}
    beside = amounts.total(
        amounts.times(cache.amount(task.member), task.replicas) for task in tasks if task.name not in workers
    )
    return {name: share for name, each in workers.items() if (share := _share(cache, each, unnamed, beside))}


def _devices(cache: Cache, member: Reservation) -> Amounts:
    return {name: value for name, value in amounts.resources(cache.amount(member)).items() if "/" in name}


def _share(cache: Cache, member: Reservation, resources: list[str], beside: Amounts) -> Amounts:
    """What the member would get on the node that has least to give, so that every node still suits it.

    `beside` is what the Booking's tasks without devices need. They may have no other node to go to.
    """
    if holdable.lent_resource(cache, member):
        return {}
    devices = _devices(cache, member)
    # Nodes of one size share one object for their room.
    rooms = {id(site.room): site.room for site in sites.of(cache, member).values()}.values()
    parts = [(whole, _part(devices, whole)) for whole in rooms]

    def least(name: str) -> int:
        each = ((whole.get(name, 0) * SHARED_PART - beside.get(name, 0)) * part for whole, part in parts)
        return _rounded(name, max(int(min(each, default=0)), 0))

    # What init containers and a RuntimeClass's overhead need is a part of the share.
    return amounts.subtract({name: least(name) for name in resources}, cache.amount(member))


def _part(devices: Amounts, whole: Amounts) -> Fraction:
    """The largest part that the devices are of those of their kind on a node."""

    def of_kind(amount: Amounts, name: str) -> int:
        if name.startswith(ONE_FAMILY):
            return sum(value for other, value in amount.items() if other.startswith(ONE_FAMILY))
        return amount.get(name, 0)

    parts = (Fraction(of_kind(devices, name), total) for name in devices if (total := of_kind(whole, name)))
    return max(parts, default=Fraction())


def _rounded(resource: str, value: int) -> int:
    units = UNITS[resource]
    unit = next((unit for unit in units if value >= FEWEST_UNITS * unit), units[-1])
    return value // unit * unit
