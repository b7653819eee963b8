"""The webhook's answer for a new workload: one that a Booking will start comes suspended.

This reads the AdmissionReview itself, as Kopf serves only the kinds that existed when it started.
"""

import base64
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import orjson

from dibs.api import Json, suspension
from dibs.model import Cache
from dibs.model.custom_resource import instant
from dibs.scheduling.bookings import starting


@dataclass
class Suspender:
    cache: Cache
    out_of_step: Callable[[], str]

    async def review(self, review: Any, **_: Any) -> Any:
        request = review["request"]
        response = {"uid": request["uid"], "allowed": True, **self._changes(request["object"])}
        return {"apiVersion": review["apiVersion"], "kind": review["kind"], "response": response}

    def _changes(self, workload: Json) -> Json:
        if self.out_of_step() or not (awaited := starting.awaited_by(self.cache, workload, time.time())):
            return {}
        booking, window = awaited
        return {
            "patchType": "JSONPatch",
            "patch": base64.b64encode(orjson.dumps([_suspending(workload)])).decode(),
            "warnings": [
                f"dibs has suspended {booking.workload_title}, which booking {booking.name} starts at"
                f" {instant(window.start)}. To run it now, set {'.'.join(suspension.path(workload))} to false"
                ", but its pods may then be unprotected, in the window too"
            ],
        }


def _suspending(workload: Json) -> Json:
    """The JSON patch's one operation. It adds the first part of the field's path that is absent."""
    path, present, added = "", workload, suspension.patch(workload, True)
    for key in suspension.path(workload):
        path, present, added = f"{path}/{key}", present.get(key) or {}, added[key]
        if not present:
            break
    return {"op": "add", "path": path, "value": added}
