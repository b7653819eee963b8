"""Puts a new or edited template to the API server as a dry run of its ask, before the yes is stored.

Equal templates share one dry run for a minute. A server error is no answer: the request keeps its turn and is
tried again, and gets HoldRefused only after six such errors in a row.
"""

from collections import Counter
from collections.abc import Hashable
from dataclasses import replace
from http import HTTPStatus
from typing import NamedTuple

from dibs.cluster.client import ApiError
from dibs.control import preflight
from dibs.control.writers.placeholders import PlaceholderWriter, Refused
from dibs.model import Cache, Reservation, ReservationSet
from dibs.model.bookings.calendar import Refusal
from dibs.scheduling.calendar import edits
from dibs.scheduling.calendar.actions import Confirm, Refuse
from dibs.scheduling.conditions import Reason
from dibs.scheduling.reservation import asks

# dibs watches no admission policy, so an outcome stands for this long, and a refusal is then tried again.
OUTCOME_SECONDS = 60
# A webhook can answer one template with a server error for ever, and all requests wait behind that one.
MOST_RETRIES = 5


class Outcome(NamedTuple):
    refusal: str  # empty if the ask was admitted
    until: float


class DryRuns:
    def __init__(self, cache: Cache, placeholders: PlaceholderWriter) -> None:
        self._cache, self._placeholders = cache, placeholders
        self._outcomes: dict[Hashable, Outcome] = {}  # by template
        self._errors = Counter[Hashable]()  # by template: the server errors in a row

    async def vet(self, yes: Confirm, now: float) -> Confirm | Refuse:
        """Return the yes, or a refusal in its place. A passing error is raised as an `ApiError`."""
        checked = self._checked_templates(yes)
        for task in (task for task in yes.rsvset.tasks if task.member.digest not in checked):
            if (outcome := await self._outcome(task.member, now)).refusal:
                message = f"The members of task {task.name} could not be held. {outcome.refusal}"
                asked, withdrawn = self._asked(yes)
                return Refuse(Refusal(asked, Reason.HOLD_REFUSED, message, retry_at=outcome.until), withdrawn)
        return yes

    def _asked(self, yes: Confirm) -> tuple[str, ReservationSet | None]:
        """Return what a refusal answers, and the set if it has no confirmed spec to go on with."""
        if yes.booking:
            return yes.booking.revision, None
        if (stored := self._cache.sets.get(yes.rsvset.uid)) and stored.edit:
            return edits.revision(yes.rsvset), None
        return yes.rsvset.calendar_digest, yes.rsvset if yes.rsvset.confirmation else None

    def _checked_templates(self, yes: Confirm) -> set[str]:
        """Return the digests of the templates that the set is confirmed with already."""
        stored = self._cache.sets.get(yes.rsvset.uid)
        if not (stored and stored.confirmation):
            return set()
        # Only the calendar edits a Booking's set.
        unedited = stored.booking or stored.confirmation.digest == stored.calendar_digest
        return {task.member.digest for task in stored.tasks if unedited}

    async def _outcome(self, member: Reservation, now: float) -> Outcome:
        amount = self._cache.with_share(member)
        key = member.digest, frozenset(amount.items())
        if (known := self._outcomes.get(key)) and now < known.until:
            return known
        template, refusal = asks.admitted_template(self._cache, member), ""
        try:
            await self._placeholders.create(
                replace(preflight.ASK, requests=amount, like=template, dry_run=True)
            )
        except Refused as error:
            self._errors[key] += error.transient
            if error.transient and self._errors[key] <= MOST_RETRIES:
                raise ApiError(HTTPStatus.SERVICE_UNAVAILABLE, str(error)) from error
            refusal = str(error)
        self._outcomes = {other: kept for other, kept in self._outcomes.items() if now < kept.until}
        self._outcomes[key] = Outcome(refusal, now + OUTCOME_SECONDS)
        if not (refusal and self._errors[key]):
            del self._errors[key]
        return self._outcomes[key]
