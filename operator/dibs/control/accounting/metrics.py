"""The metrics that have the labels queue and namespace."""

from collections import Counter
from collections.abc import AsyncIterator, Iterable

from prometheus_client.core import GaugeMetricFamily

from dibs.api import names
from dibs.cluster.pacing import paced
from dibs.model import Booking, Cache, ReservationSet
from dibs.model.accounting import records
from dibs.model.accounting.records import Account, Key, Usage
from dibs.scheduling.accounting import shares

OF_A_RATE = [*Account._fields, "resource"]
OF_A_SET = [*Account._fields, "kind", "name"]
MEANINGS = {
    "reserved": "What holds keep, and owners and borrowers use",
    "used": "What owners use of their reservations",
    "lent": "What borrowers use of the namespace's reservations",
    "idle": "What is reserved, and neither used nor lent",
    "borrowed": "What the namespace's pods use of any lent room",
}


async def of_rates(rates: Iterable[tuple[Key, Usage]]) -> AsyncIterator[GaugeMetricFamily]:
    families = {
        part: GaugeMetricFamily(
            f"dibs_namespace_{part}_resources", f"{meaning}, in cores, bytes or units.", labels=OF_A_RATE
        )
        for part, meaning in MEANINGS.items()
    }
    async for key, usage in paced(records.of_all_models(rates).items()):
        for part, family in families.items():
            family.add_metric(key[: len(OF_A_RATE)], getattr(usage, part))
    for family in families.values():
        yield family


async def of_bookings(bookings: Iterable[Booking]) -> GaugeMetricFamily:
    counts = Counter[tuple[str, ...]]()
    async for each in paced(bookings):
        if each.live:
            confirmed = each.condition("Confirmed")
            counts[each.status.queue or "", each.namespace, confirmed.status, confirmed.reason or ""] += 1
    labels = [*Account._fields, "confirmed", "reason"]
    family = GaugeMetricFamily("dibs_bookings", "Live bookings by their Confirmed condition.", labels=labels)
    for values, count in counts.items():
        family.add_metric(values, count)
    return family


async def of_lost(cache: Cache, confirmed: Iterable[str]) -> GaugeMetricFamily:
    meaning = "1 for each booking or scheduled set that was confirmed and no longer fits in some window."
    family = GaugeMetricFamily("dibs_capacity_lost", meaning, labels=OF_A_SET)
    lost = set()  # For a moment, a booking that was deleted and made again can have two sets.
    async for uid in paced(confirmed):
        if (uid in cache.calendar.lost or uid in cache.calendar.clashing) and (rsvset := cache.sets.get(uid)):
            lost.add(_labels(rsvset))
    for values in sorted(lost):
        family.add_metric(values, 1)
    return family


async def of_tentative(cache: Cache, tentative: Iterable[str]) -> GaugeMetricFamily:
    meaning = "For each booking or scheduled set that is tentative because of pods: how many they are."
    family, counts = GaugeMetricFamily("dibs_pods_in_the_way", meaning, labels=OF_A_SET), {}
    async for uid in paced(tentative):
        rsvset = cache.sets.get(uid)
        if rsvset and rsvset.live and (stored := rsvset.confirmation) and stored.waiting and not stored.lost:
            counts[_labels(rsvset)] = stored.waiting.count
    for values, count in sorted(counts.items()):
        if count:  # Under evict: Never, a window is tentative with nobody in its way.
            family.add_metric(values, count)
    return family


def _labels(rsvset: ReservationSet) -> tuple[str, ...]:
    booking = rsvset.labels.get(names.BOOKING) if rsvset.booking else None
    kind, name = (Booking.KIND, booking) if booking else (rsvset.KIND, rsvset.name)
    return *shares.account_of_set(rsvset), kind, name
