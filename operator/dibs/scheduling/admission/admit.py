"""The admission cycle: who goes ahead, in order, within every limit up the tree. It takes nothing away."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from functools import lru_cache, partial
from operator import attrgetter
from typing import NamedTuple

from dibs.api import quantities
from dibs.api.names import COUNTS_AS, QUEUE
from dibs.api.reservation_queue import ReservationQueueStatus
from dibs.model import Amounts, Cache, Queue, amounts, queues
from dibs.model.custom_resource import LATEST
from dibs.model.devices import aliases
from dibs.model.queues import Admission, Ancestors, Shortfall
from dibs.scheduling import conditions
from dibs.scheduling.admission import demands, overstayers
from dibs.scheduling.admission.demands import Demand
from dibs.scheduling.capacity import excesses, guard, until
from dibs.scheduling.conditions import Reason
from dibs.scheduling.drain import eviction
from dibs.scheduling.queues import extensions

Wait = tuple[Reason, str]
# A limit on these is no mistake, even while the cluster has no nodes.
ON_EVERY_NODE = ("cpu", "memory", "pods")


class AdmissionCycle(NamedTuple):
    admissions: dict[str, Admission]  # by reservation or set, in the order in which they are served
    shares: dict[str, Admission]  # by member: its part of its set's admission
    waits: dict[str, Wait]
    admitted: dict[str, Counter[str]]  # by queue, with its descendants
    waiting: dict[str, int]
    to_free: dict[str, Shortfall]  # by confirmed set: what other teams' overstayers must give up for it


def broken(name: str, line: Ancestors) -> Wait | None:
    if not name:
        return Reason.QUEUE_REQUIRED, f"This cluster needs the label {QUEUE} on each reservation and set"
    if line.missing == name:
        return Reason.QUEUE_MISSING, f"ReservationQueue {name} does not exist"
    if line.missing:
        child = line.queues[-1].name
        return Reason.PARENT_MISSING, f"The parent of queue {child}, {line.missing}, does not exist"
    if invalid := next((each for each in line.queues if each.spec_error), None):
        return Reason.INVALID_SPEC, f"Queue {invalid.name} cannot be read: {invalid.spec_error}"
    if line.cyclic:
        path = " -> ".join([*(each.name for each in line.queues), line.queues[-1].parent])
        return Reason.CYCLE, f"The parents form a cycle: {path}"
    return None


def from_scratch(cache: Cache, now: float) -> AdmissionCycle:
    """From scratch, for a reader: each message has the figures of this moment."""
    found = (demands.of(cache, uid, now) for uid in demands.everyone(cache))
    return decide(cache, filter(None, found), now, exact=True)


def decide(cache: Cache, asked: Iterable[Demand], now: float, exact: bool = False) -> AdmissionCycle:
    """Unless `exact`, only the head of a line is told figures that change as others come and go."""
    found = AdmissionCycle({}, {}, {}, defaultdict(Counter), Counter(), {})
    ancestors = lru_cache(None)(partial(queues.ancestors, cache.queues))

    def count(demand: Demand, more: Amounts) -> None:
        line = ancestors(demand.queue).queues
        for queue in line[:1] if demand.running and demand.running.ordinary else line:
            found.admitted[queue.name].update(more)

    in_order = sorted(asked, key=attrgetter("rank"))
    before = cache.admissions.granted
    for demand in in_order:
        due = demand.may_be_provisional and demand.uid in before and before[demand.uid].until <= now
        found.admissions[demand.uid] = admission = _already_admitted({} if due else before, found, demand)
        if admission.amount:
            count(demand, admission.amount)
    _renew_loans(cache, found, in_order, now)
    lines, unplanned = _Lines(found.admitted, exact), queues.unplanned(found.admissions)

    def wait_of_confirmed(demand: Demand, more: Amounts) -> Wait | None:
        """The calendar has allowed for everything but unplanned pods."""
        if not (unplanned and (rsvset := cache.sets.get(demand.uid))):
            return None
        waits_for, to_free = overstayers.judge(cache, rsvset, more, found.admitted, unplanned)
        if to_free:
            found.to_free[demand.uid] = to_free
        if waits_for is None:
            return None
        return Reason.OVER_LIMIT, lines.figures(demand, more, cache.queues[waits_for[0]], waits_for[1])

    for demand in in_order:
        have, end, wait = found.admissions[demand.uid].amount, demand.until, None
        more = {} if have == demand.wants else amounts.subtract(demand.wants, have) if have else demand.wants
        if demand.confirmed:
            wait = wait_of_confirmed(demand, more)
        elif more:
            wait = lines.wait(demand, ancestors(demand.queue), more)
            if not wait and (clash := _clash(cache, found, demand, demand.wants, now)):
                # A loan is never made of what was granted for good.
                is_provisional = demand.may_be_provisional and (
                    not have or found.admissions[demand.uid].until < LATEST
                )
                if is_provisional and clash.time > now + guard.SHORTEST_LOAN_SECONDS:
                    end = clash.time - extensions.MARGIN_SECONDS
                else:
                    wait = Reason.OVER_LIMIT, clash.message
        if wait:
            found.waits[demand.uid] = wait
            found.waiting[demand.queue] += 1
        elif more:
            admitted = amounts.max_each(have, demand.wants)
            found.admissions[demand.uid] = Admission(demand.queue, admitted, end)
            count(demand, more)
        if demand.members:
            _share_out(found, demand, wait)
    return found


def _clash(
    cache: Cache, found: AdmissionCycle, demand: Demand, amount: Amounts, now: float
) -> guard.Clash | None:
    """When the queue's limit is needed for what is confirmed, if the demand would still be there."""
    if not cache.calendar.queues:
        return None
    end = demand.until or until.of_set(cache.sets[demand.uid], now)
    return guard.clash_with_booked_limit(cache, demand.uid, demand.queue, amount, end, found.admissions, now)


def _renew_loans(cache: Cache, found: AdmissionCycle, in_order: list[Demand], now: float) -> None:
    """End each provisional admission when the limit is needed. One that is not needed is for good."""
    before = cache.admissions.granted
    for demand in reversed(in_order):
        if demand.may_be_provisional and (admission := found.admissions[demand.uid]).amount:
            provisional = before[demand.uid].until < LATEST if demand.uid in before else demand.gives_way
            if provisional and (clash := _clash(cache, found, demand, admission.amount, now)):
                found.admissions[demand.uid] = admission._replace(
                    until=clash.time - extensions.MARGIN_SECONDS
                )


def _already_admitted(before: Mapping[str, Admission], found: AdmissionCycle, demand: Demand) -> Admission:
    """What it has, and what it was granted before and still wants."""

    def stands(uid: str, wants: Amounts) -> bool:
        return uid in before and before[uid].covers(demand.queue, wants)

    for member in demand.members:
        keeps = member.may_keep and stands(member.uid, member.wants)
        found.shares[member.uid] = Admission(demand.queue, member.wants if keeps else member.has)
    has = _shared(found, demand) if demand.members else demand.has
    if has != demand.wants and stands(demand.uid, demand.wants):
        has = amounts.max_each(has, demand.wants) if has else demand.wants
    return Admission(demand.queue, has, demand.until, demand.running)


def _shared(found: AdmissionCycle, demand: Demand) -> Amounts:
    return amounts.total(found.shares[member.uid].amount for member in demand.members)


def _share_out(found: AdmissionCycle, demand: Demand, wait: Wait | None) -> None:
    """After an edit, a new member gets its share only as the old ones give theirs up."""
    left = amounts.subtract(found.admissions[demand.uid].amount, _shared(found, demand))
    for member in demand.members:
        has = found.shares[member.uid].amount
        if member.wanted and has != member.wants and (more := amounts.subtract(member.wants, has)):
            if wait:
                found.waits[member.uid] = wait[0], f"Its set {demand.name} waits for its queue"
            elif not amounts.subtract(more, left):
                found.shares[member.uid] = Admission(demand.queue, member.wants)
                left = amounts.subtract(left, more)


class _Lines:
    """Those who wait, in a line for each resource of each queue."""

    def __init__(self, admitted: Mapping[str, Counter[str]], exact: bool) -> None:
        self._admitted = admitted
        self._exact = exact
        self._heads: dict[tuple[str, str], str] = {}
        self._answers: dict[tuple[object, ...], Wait] = {}  # for all that are alike, until one goes ahead
        self._show = lru_cache(None)(quantities.show)

    def wait(self, demand: Demand, line: Ancestors, more: Amounts) -> Wait | None:
        alike = demand.queue, demand.remark, *demand.wants.items(), None, *more.items()
        if wait := self._answers.get(alike):
            return wait
        heads = len(self._heads)
        wait = broken(demand.queue, line) or self._over(demand, line, more)
        if wait is None or len(self._heads) > heads:
            self._answers.clear()
        else:
            self._answers[alike] = wait
        return wait

    def _over(self, demand: Demand, line: Ancestors, more: Amounts) -> Wait | None:
        limits = [(queue, name) for queue in line.queues for name in sorted(more) if name in queue.limit]
        for queue, name in limits:
            if demand.wants[name] > queue.limit[name]:  # It would hold up the line for ever.
                needs, limit = self._show(name, demand.wants[name]), self._show(name, queue.limit[name])
                said = f"It needs {name} {needs}, and queue {queue.name} has a limit of {limit}"
                return Reason.OVER_LIMIT, f"{said}. {demand.remark or 'It can never fit'}"
        passed = {(e.queue.name, e.resource) for e in excesses.at_present(line.queues, self._admitted, more)}
        full = [(queue, name) for queue, name in limits if (queue.name, name) in passed]
        heads = [(queue, name) for queue, name in full if (queue.name, name) not in self._heads]
        self._heads.update({(queue.name, name): demand.name for queue, name in heads})
        if told := (full if self._exact else heads):
            return Reason.OVER_LIMIT, self.figures(demand, more, *told[0])
        for queue, name in limits:
            if ahead := self._heads.get((queue.name, name)):
                if self._exact:
                    figures = self.figures(demand, more, queue, name)
                    return Reason.OVER_LIMIT, f"{figures}, but {ahead} comes first"
                return Reason.OVER_LIMIT, self._behind(demand, limits)
        return None

    def figures(self, demand: Demand, more: Amounts, queue: Queue, name: str) -> str:
        figures = more[name], self._admitted[queue.name][name], queue.limit[name]
        needs, taken, limit = (self._show(name, each) for each in figures)
        said = f"It needs {name} {needs}, and queue {queue.name} has {taken} of its limit of {limit} taken"
        return f"{said}. {demand.remark}" if demand.remark else said

    def _behind(self, demand: Demand, limits: list[tuple[Queue, str]]) -> str:
        needs = ", ".join(
            f"{name} {self._show(name, demand.wants[name])} of the limit of "
            f"{self._show(name, queue.limit[name])} in queue {queue.name}"
            for queue, name in limits
        )
        return f"Others come first, as `kubectl dibs why rsvq/{demand.queue}` shows. It needs {needs}"


def queue_status(
    cache: Cache, queue: Queue, found: AdmissionCycle, on_nodes: Collection[str], now: float
) -> ReservationQueueStatus:
    """`on_nodes` has the names of the resources that some node has."""
    line = queues.ancestors(cache.queues, queue.name)
    reason, message = broken(queue.name, line) or (Reason.OPEN, "It admits reservations within its limits")
    admitted: Amounts = found.admitted.get(queue.name, {})
    max_priority = line.max_priority and line.max_priority.priority
    return ReservationQueueStatus.of(
        {"max_priority": max_priority, "waiting": found.waiting.get(queue.name, 0)},
        observed_generation=queue.generation,
        evict=eviction.evict_mode(cache, queue.name),
        conditions=[
            conditions.condition(queue, "Ready", reason is Reason.OPEN, reason, message, now),
            *conditions.warning(queue, _warnings(cache, queue, on_nodes), now),
        ],
        admitted=amounts.render(admitted),
        usage=amounts.usage(admitted, queue.limit),
    )


def _warnings(cache: Cache, queue: Queue, on_nodes: Collection[str]) -> dict[Reason, str]:
    def is_known(name: str) -> bool:
        return name in ON_EVERY_NODE or any(
            alias in on_nodes for alias in cache.device_aliases.get(name, [name])
        )

    unknown = ", ".join(name for name in sorted(queue.limit) if not is_known(name))
    unlimited = ", ".join(aliases.unlimited_gpus(cache.device_aliases, queue.limit, on_nodes))
    return {
        Reason.UNKNOWN_RESOURCE: unknown
        and f"Its limit names {unknown}, which no node has now: check the spelling",
        Reason.UNLIMITED_DEVICES: unlimited
        and (
            f"Its limit on GPUs does not cover {unlimited}. Limit that too, or for one limit on both "
            f"give the DeviceClass the annotation {COUNTS_AS} with the device plugin's resource name"
        ),
    }
