"""What the status of a Booking says, and what dibs's marks on a pod say."""

import json
import math

from tests.weeks.room import ENDED
from tests.weeks.rules import annotations_of, labels_of
from tests.weeks.windows import moment


def condition(raw, kind="Confirmed"):
    conditions = (raw or {}).get("status", {}).get("conditions", ())
    return next((said for said in conditions if said["type"] == kind), {})


def is_confirmed(booking):
    return condition(booking).get("status") == "True" and booking["status"].get("phase") not in ENDED


def is_tentative(booking):
    return condition(booking).get("status") == "Unknown" and booking["status"].get("phase") not in ENDED


def has_place(booking):
    return is_confirmed(booking) or is_tentative(booking)


def is_lost(booking):
    return condition(booking).get("reason") == "CapacityLost" and booking["status"].get("phase") not in ENDED


def confirmed_until(booking):
    return moment(booking.get("status", {}).get("confirmedUntil"), math.inf)


def allocation_of(pod):
    """What an owner's annotation says of the reservation, the set and the window that it joined."""
    return json.loads(annotations_of(pod).get("scheduling.koordinator.sh/reservation-allocated", "{}"))


def holder_of(pod):
    """The uid of the reservation whose room this pod keeps or uses."""
    if labels_of(pod).get("dibs.dev/role") in ("ask", "hold"):
        return labels_of(pod)["dibs.dev/holder-uid"]
    return allocation_of(pod).get("uid")
