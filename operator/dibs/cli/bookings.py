"""What several commands say of a booking. All of it is known from the booking's own namespace."""

import orjson

from dibs.api import Json
from dibs.model import Amounts, Booking, Cache, CustomResource, Pod, amounts, sets
from dibs.model.bookings import records
from dibs.model.custom_resource import seconds
from dibs.model.schedules import Window
from dibs.model.sets import Task
from dibs.scheduling import conditions
from dibs.scheduling.calendar import answers


def in_force(booking: Booking) -> Booking | None:
    """The booking without an edit that is not confirmed. None until dibs has noted on it what stands."""
    behind = booking.status.confirmed_generation not in (None, booking.generation)
    refused = booking.condition(conditions.CONFIRMED).reason == conditions.Reason.EDIT_REFUSED
    return records.unedited(booking, booking.place.noted) if behind or refused else booking


def tasks(booking: Booking) -> list[Task]:
    booking = in_force(booking) or booking
    return (
        []
        if booking.spec_error or booking.internal_error
        else booking.wanted(booking.status.queue or "").tasks
    )


def total(booking: Booking, cache: Cache | None = None) -> Amounts:
    """What is confirmed, or else what it asks for."""
    booked = amounts.parse(booking.status.booked)
    return booked or amounts.total(
        amounts.times(shape(task, cache), task.replicas) for task in tasks(booking)
    )


def gpu_model(booking: Booking, label: str) -> str:
    """The model that it is for, by this node label. Empty if any will do."""
    source = (in_force(booking) or booking).source
    return sets.gpu_model(orjson.loads(source)["spec"]["tasks"], label) if source else ""


def shape(task: Task, cache: Cache | None) -> Amounts:
    """What one member takes, with the devices of those claim templates that are in the cache."""
    return without_pods(cache.amount(task.member) if cache else task.member.template.requests)


def without_pods(amount: Amounts) -> Amounts:
    """`pods` only limits how many owners a member takes."""
    return {name: value for name, value in amounts.resources(amount).items() if name != "pods"}


def confirmed(about: CustomResource) -> bool:
    return about.condition(conditions.CONFIRMED).status == "True"


def tentative(about: CustomResource) -> bool:
    said = about.condition(conditions.CONFIRMED)
    return bool(said.type) and said.status == "Unknown"


def has_place(about: CustomResource) -> bool:
    """Whether the calendar keeps room for it, firmly or not."""
    return confirmed(about) or tentative(about)


def has_lost_a_window(about: CustomResource) -> bool:
    """Whether a later window of its schedule no longer fits. The reason Tentative comes before WindowLost."""
    said = about.condition(conditions.CONFIRMED)
    return said.reason == conditions.Reason.WINDOW_LOST or answers.LATER_LOST in (said.message or "")


def confirmation(about: CustomResource) -> Json | None:
    said = about.condition(conditions.CONFIRMED)
    return {"status": said.status, "reason": said.reason, "message": said.message} if said.type else None


def window(booking: Booking) -> Window | None:
    stated = booking.status.window
    return Window(seconds(stated.start), seconds(stated.end)) if stated else None


def owned(among: list[Task], pod: Pod) -> list[Task]:
    """The tasks that the pod is an owner of."""
    return [task for task in among if any(rule.matches(pod) for rule in task.member.rules)]


def overstays(pod: Pod, now: float) -> bool:
    return pod.membership is not None and 0 < pod.membership.end <= now and not (pod.deleting or pod.finished)
