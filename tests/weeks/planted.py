"""Faults that can be planted in dibs, to show that the weeks find them. Each is a patch to enter."""

from unittest import mock

from dibs.control.bookings import dry_run, places, triggers
from dibs.model.devices import cel
from dibs.model.schedules import DAY
from dibs.scheduling.calendar import back_to_back, holdable, limits, replan
from dibs.scheduling.capacity import outages
from dibs.scheduling.fit import spread


def _nothing(*_):
    return None


async def _unvetted(_, yes, now):
    return yes


FAULTS = {
    "spread-ignored": mock.patch.object(spread.Spread, "unfit_reason", _nothing),
    "no-dry-run": mock.patch.object(dry_run.DryRuns, "vet", _unvetted),
    "claims-unchecked": mock.patch.object(holdable, "objection", _nothing),
    "no-back-to-back": mock.patch.object(back_to_back, "join", _nothing),
    "windows-never-move": mock.patch.object(replan, "MOST_PLACEMENTS", 0),
    "cordon-counts-for-ever": mock.patch.object(outages, "NEAR_SECONDS", 1000 * DAY),
    "every-device-counts": mock.patch.object(cel, "selects", lambda *_: True),
    "limits-unchecked": mock.patch.object(limits.Limits, "telling_excesses", lambda *_: iter(())),
    "maintenance-wakes-nobody": mock.patch.object(triggers.Triggers, "_maintenance_changed", _nothing),
    "places-forgotten": mock.patch.object(places, "IN_FORCE", "words that no policy has"),
}
