"""Standing: a team's own limits and usage, in the one namespace that the team may read."""

from typing import Literal

from dibs.api import names
from dibs.api.fields import Model
from dibs.api.kinds import Column, Kind
from dibs.api.reservation_queue import Evict

NAME = "dibs"  # of the one Standing in a namespace


class AmountLimit(Model):
    """The limit that one queue sets on one resource."""

    queue: str
    """The namespace's queue, or an ancestor of it, whose limit the namespace shares with other queues."""
    resource: str
    """The name of the resource. `pods` counts reservations."""
    limit: str
    """The most that the queue and its descendants may reserve."""
    admitted: str
    """How much of the limit is taken now. Windows that have not begun take none."""


class Limits(Model):
    """The rules of a namespace's queue and of that queue's ancestors, as they apply together."""

    queue: str | None = None
    """The ReservationQueue that lists the namespace."""
    message: str | None = None
    """Why the namespace cannot book, if it cannot."""
    amounts: list[AmountLimit] | None = None
    """The limits on resources, those of the namespace's own queue first."""
    max_duration_seconds: int | None = None
    """The longest window that is confirmed."""
    max_advance_seconds: int | None = None
    """How far ahead a window may start to be confirmed."""
    max_priority: int | None = None
    """The highest priority at which reservations wait, ask or preempt."""
    at_end: Literal["Evict"] | None = None
    """Evict if a queue requires that owners are evicted at the end of their window."""
    evict: Evict | None = None
    """Whom dibs may evict for a window of this namespace, as in a ReservationQueue."""
    reclaim_within_seconds: int | None = None
    """If the queue lends idle room: the longest that an owner waits to get it back."""


class Usage(Model):
    """A namespace's part of the accounts."""

    records: str
    """Its rows of the accounting records of the last 90 days, as JSON. `dibs report` adds them up."""


class Standing(Model):
    """A Standing shows a team its own limits and usage. dibs keeps one, named dibs, in each namespace
    that a queue lists or that has usage. It is only a copy: dibs undoes any edit, and makes it again."""

    limits: Limits
    """What the namespace may book."""
    usage: Usage
    """What the namespace has reserved and used."""


KIND = Kind(
    model=Standing,
    group=names.OWN_GROUP,
    version=names.VERSION,
    plural="standings",
    scope="Namespaced",
    short_names=(),
    columns=(
        Column("Queue", ".limits.queue"),
        Column("Age", ".metadata.creationTimestamp", type="date"),
        Column("Message", ".limits.message", wide=True),
    ),
)
