"""The bookings that a Workload waits for, rather than run wherever there is room.

A Workload is booked if its pods ask for a booking, by label or reservation affinity, or if a Booking's owners
name its Job as their controller. If the Booking is made, moved or deleted later, the time of the retry
follows. When room comes free in a booking, all that wait for it try.
"""

from dibs.model import Cache, ReservationSet
from dibs.model.kueue.records import Workload
from dibs.scheduling.fit import booked_devices
from dibs.scheduling.kueue import expected
from dibs.scheduling.kueue.expected import Expected
from dibs.scheduling.pod import schedule


def sets_for(cache: Cache, workload: Workload, each: Expected) -> list[ReservationSet]:
    """The scheduled sets that these pods ask for, or that name their Job."""
    found = {}
    for pod in each.variants:
        for rsvset in map(cache.sets.__getitem__, cache.sets.scheduled.reservations_of(pod)):
            for member in (task.member for task in rsvset.tasks):
                rules = [rule for rule in member.rules if rule.matches(pod)]
                is_named = not workload.plain_pods and any(expected.names_owner(r, workload) for r in rules)
                is_for_it = is_named and not booked_devices.unfit_reason(cache, member, pod)
                is_asked_for = pod.requires_reservation and schedule.named(pod) in ("", member.booking_name)
                if rules and (is_asked_for if pod.requires_reservation else is_for_it):
                    found[rsvset.uid] = rsvset
    return [*found.values()]


def insists(cache: Cache, workload: Workload, each: Expected) -> bool:
    """Whether these pods get no set of their own."""
    return each.pod.requires_reservation or bool(sets_for(cache, workload, each))


def next_start(
    cache: Cache, workload: Workload, pod_sets: list[Expected], now: float
) -> tuple[float, str] | None:
    """When the window starts that the Workload has to wait for, and whose it is. None if that has begun."""
    waits = []
    for each in pod_sets:
        windows = (
            (window.start, rsvset.title)
            for rsvset in sets_for(cache, workload, each)
            if rsvset.times and (window := rsvset.times.window(now))
        )
        if (first := min(windows, default=None)) and first[0] > now:
            waits.append(first)
    return max(waits, default=None)
