"""Faults that can be planted in dibs, to show that the weeks find them. Each is a patch to enter."""

from unittest import mock

from dibs.control.bookings import dry_run, places, triggers
from dibs.model import queues
from dibs.model.accounting import history
from dibs.model.chains import links
from dibs.model.devices import cel, taints
from dibs.model.schedules import DAY
from dibs.scheduling.bookings import clearing, starting
from dibs.scheduling.calendar import back_to_back, firmness, free, holdable, limits, replan
from dibs.scheduling.capacity import outages
from dibs.scheduling.drain import blockers, eviction
from dibs.scheduling.fit import spread
from dibs.scheduling.lending import victims


def _nothing(*_):
    return None


async def _unvetted(_, yes, now):
    return yes


def _all_victims(cache, evictable, fits, *_):
    return evictable if fits([]) else None


def _victims_without_notice(cache, rsvset, node, ctx, going=()):
    rule = eviction.for_window(cache, rsvset, ctx.now)
    return [pod for pod in cache.pods.on_node[node.name].values() if rule.allows(pod) and not pod.deleting]


def _any_begun_window(cache, booking, now):
    window = starting.next_window(cache, booking, now)
    return window if window and window.start <= now else None


def _mark_only_while_it_runs(workload, on=starting.Mark.on):
    return starting.Mark(0, "") if workload["spec"]["suspend"] else on(workload)


def _whole_for_everyone(record, split=history.split_present):
    return dict.fromkeys(split(record), record)


FAULTS = {
    "standings-not-split": mock.patch.object(history, "split_present", _whole_for_everyone),
    "standings-stay": mock.patch.object(history.History, "agrees_with", lambda *_: True),
    "standings-always-written": mock.patch.object(history.History, "agrees_with", lambda *_: False),
    "borrowers-stay": mock.patch.object(victims, "choose", lambda *_: []),
    "spread-ignored": mock.patch.object(spread.Spread, "unfit_reason", _nothing),
    "no-dry-run": mock.patch.object(dry_run.DryRuns, "vet", _unvetted),
    "claims-unchecked": mock.patch.object(holdable, "objection", _nothing),
    "no-back-to-back": mock.patch.object(back_to_back, "join", _nothing),
    "windows-never-move": mock.patch.object(replan, "MOST_PLACEMENTS", 0),
    "cordon-counts-for-ever": mock.patch.object(outages, "NEAR_SECONDS", 1000 * DAY),
    "every-device-counts": mock.patch.object(cel, "selects", lambda *_: True),
    "taint-rules-ignored": mock.patch.object(taints.TaintRule, "reaches", lambda *_: False),
    "limits-unchecked": mock.patch.object(limits.Limits, "telling_excesses", lambda *_: iter(())),
    "maintenance-wakes-nobody": mock.patch.object(triggers.Triggers, "_maintenance_changed", _nothing),
    "places-forgotten": mock.patch.object(places, "IN_FORCE", "words that no policy has"),
    "notice-not-awaited": mock.patch.object(clearing, "_victims", _victims_without_notice),
    "first-pods-evicted": mock.patch.object(eviction.Rule, "_came_later", lambda *_: True),
    "bare-pods-evicted": mock.patch.object(eviction, "_unreplaced", lambda *_: ""),
    "least-notice-ignored": mock.patch.object(eviction.Rule, "notice", lambda *_: 0),
    "too-many-victims": mock.patch.object(eviction, "choose", _all_victims),
    "evicted-early": mock.patch.object(blockers, "MARGIN_SECONDS", 20),
    "chains-cut-short": mock.patch.object(links, "LONGEST", 1),
    "started-without-room": mock.patch.object(starting, "open_window", _any_begun_window),
    "started-again-and-again": mock.patch.object(starting.Mark, "on", _mark_only_while_it_runs),
    "new-jobs-run-at-once": mock.patch.object(starting, "awaited_by", _nothing),
    "holders-always-shown": mock.patch.object(queues.Ancestors, "shows_holders", True),
    "free-amount-not-renewed": mock.patch.object(free, "_holds", lambda *_: True),
    "never-tentative": mock.patch.object(firmness._Search, "waiting", _nothing),
}
