"""The controllers of this folder, put together."""

import asyncio
from collections.abc import Callable

from dibs.control.bookings.backlog import Backlog
from dibs.control.bookings.booking import BookingController
from dibs.control.bookings.calendar import CalendarController
from dibs.control.bookings.dry_run import DryRuns
from dibs.control.bookings.ending import EndingController
from dibs.control.bookings.notice_triggers import NoticeTriggers
from dibs.control.bookings.notices import NoticeController
from dibs.control.bookings.places import PlaceController
from dibs.control.bookings.starting import StartController
from dibs.control.bookings.triggers import Triggers
from dibs.control.bookings.withdrawals import Withdrawals
from dibs.control.controllers.reservation_set import SetController
from dibs.control.workqueue import URGENT, WorkQueue
from dibs.control.writers.binder import Binder
from dibs.control.writers.evictor import Evictor
from dibs.control.writers.placeholders import PlaceholderWriter


class Bookings:
    def __init__(
        self,
        sets: SetController,
        evictor: Evictor,
        placeholders: PlaceholderWriter,
        holders: WorkQueue,
        work_queue: Callable[[str, int], WorkQueue],
    ) -> None:
        client, cache, events, synced, clock = sets.client, sets.cache, sets.events, sets.synced, sets.clock
        bookings, endings = work_queue("bookings", 4), work_queue("windows", 4)
        self._sets = sets.queue
        cache.bookings.frugal = True
        bookings.group_of = lambda uid: cache.bookings[uid].namespace if uid in cache.bookings else ""

        def answered(uid: str) -> None:
            (bookings if uid in cache.bookings else sets.queue).enqueue(uid, URGENT)

        dry_runs = DryRuns(cache, placeholders)
        binder, notices = Binder(client, cache, events), work_queue("notices", 4)
        self.bookings = BookingController(
            client, cache, sets.statuses, events, synced, sets.retention, bookings, clock
        )
        withdrawals = Withdrawals(self.bookings)
        self.calendar = CalendarController(
            client, cache, synced, sets.queues, dry_runs, withdrawals, answered, notices.enqueue, clock
        )
        self.notices = NoticeController(cache, binder, events, synced, notices, clock)
        self.endings = EndingController(
            cache,
            evictor,
            binder,
            events,
            synced,
            endings,
            sets.queues,
            holders,
            clock,
        )
        places = work_queue("places", 4)
        places.group_of = bookings.group_of
        self.places = PlaceController(client, cache, sets.statuses, events, synced, places, clock)
        starts = work_queue("starts", 4)
        starts.group_of = bookings.group_of
        self.starts = StartController(client, cache, sets.statuses, events, synced, starts, clock)
        Triggers(cache, self.calendar, sets.queues, self.bookings, endings, sets.queue, holders).listen()
        NoticeTriggers(cache, self.calendar, notices, sets.queue, holders).listen()

    async def run(self, backlog: Backlog) -> None:
        async with asyncio.TaskGroup() as group:
            group.create_task(self.calendar.run())
            group.create_task(self.bookings.run(backlog))
            group.create_task(self.endings.run())
            group.create_task(self.notices.run())
            group.create_task(self.places.run(backlog))
            group.create_task(self.starts.run())
            # Last, as a queue drops keys until it runs.
            group.create_task(backlog.feed(self._sets, (self.bookings.queue, self.places.queue)))
