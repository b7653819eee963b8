"""The class that keeps strangers from preempting an owner, and the pod's own priority behind it."""

from enum import StrEnum
from typing import NamedTuple

import orjson

from dibs.api import Json, names


class Lapse(StrEnum):
    """Why the class does not protect a bound pod. These are the reasons of its condition."""

    OUTSIDE = "OutsideReservation"
    DELETED = "ReservationDeleted"
    ENDED = "ReservationEnded"
    BEYOND = "BeyondReservation"
    NO_LOAN = "NotBorrowing"


class Priority(NamedTuple):
    """The three fields of a pod that the API server accepts only together."""

    class_name: str | None = None
    value: int = 0
    policy: str = "PreemptLowerPriority"

    @property
    def fields(self) -> Json:
        return {"priorityClassName": self.class_name, "priority": self.value, "preemptionPolicy": self.policy}

    @classmethod
    def of(cls, spec: Json) -> "Priority":
        policy = "Never" if spec.get("preemptionPolicy") == "Never" else "PreemptLowerPriority"
        return cls(str(spec.get("priorityClassName") or "") or None, int(spec.get("priority") or 0), policy)


PROTECTED = Priority(names.OWNER_CLASS, names.HIGHEST_PRIORITY, "Never")


def recorded(annotations: Json) -> Priority:
    """What the pod had before the webhook protected it."""
    try:
        own = Priority.of(orjson.loads(annotations[names.OWN_PRIORITY]))
    except (KeyError, ValueError, TypeError, AttributeError):
        return Priority()
    return Priority() if own.class_name == names.OWNER_CLASS else own


def recorded_queue(annotations: Json) -> str | None:
    """The queue that a pod got the class from. None if release 0.2.0 gave it, which did not record that."""
    try:
        return str(orjson.loads(annotations[names.OWN_PRIORITY])["queue"])
    except (KeyError, ValueError, TypeError):
        return None


def is_for_borrowing(annotations: Json) -> bool:
    try:
        return orjson.loads(annotations[names.OWN_PRIORITY])["borrower"] is True
    except (KeyError, ValueError, TypeError):
        return False


def own_spec(raw: Json) -> Json:
    """A pod's spec, with its own priority in place of the protecting one."""
    spec: Json = raw["spec"]
    if spec.get("priorityClassName") != names.OWNER_CLASS:
        return spec
    own = recorded(raw["metadata"].get("annotations") or {})
    return {**spec, **own.fields, "priorityClassName": own.class_name or ""}


def protect(spec: Json, queue: str) -> Json:
    """The merge patch that protects a pod."""
    own = orjson.dumps({**Priority.of(spec).fields, "queue": queue}).decode()
    return {"metadata": {"annotations": {names.OWN_PRIORITY: own}}, "spec": PROTECTED.fields}


def protect_loan(spec: Json) -> Json:
    """The same for a borrower. Without a grace period it could go before a bridge covers its room."""
    own = orjson.dumps({**Priority.of(spec).fields, "queue": "", "borrower": True}).decode()
    grace = {"terminationGracePeriodSeconds": 1} if spec.get("terminationGracePeriodSeconds") == 0 else {}
    return {"metadata": {"annotations": {names.OWN_PRIORITY: own}}, "spec": PROTECTED.fields | grace}


def unprotect(own: Priority) -> Json:
    return {"metadata": {"annotations": {names.OWN_PRIORITY: None}}, "spec": own.fields}
