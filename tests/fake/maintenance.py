"""A cluster in memory that also writes the status of maintenance windows."""

import asyncio

from dibs.control.bookings.maintenance import MaintenanceController
from dibs.control.workqueue import WorkQueue
from dibs.scheduling.actions import RequeueAt
from dibs.scheduling.calendar.maintenance import plan
from tests.fake.bookings import HOUR, Teams
from tests.fake.cluster import START, maintenance
from tests.fake.simulation import RETENTION


def down(name, *nodes, start=10, hours=2, **fields):
    """A MaintenanceWindow that begins so many hours after the start of the test."""
    return maintenance(name, *nodes, start=START + start * HOUR, duration=f"{hours}h", **fields)


class Maintained(Teams):
    def restart(self):
        super().restart()
        self.maintenance = MaintenanceController(
            self.cache,
            self.sets.statuses,
            self.sets.synced,
            RETENTION,
            WorkQueue(1),
            self.bookings.calendar,
            lambda: self.now,
        )

    def write_maintenance(self):
        for uid in list(self.cache.maintenance):
            while not isinstance(action := plan.next_action(self.cache, uid, self.now, RETENTION), RequeueAt):
                asyncio.run(self.maintenance.execute(uid, action))

    def settle(self, seconds=0):
        log = super().settle(seconds)
        self.write_maintenance()
        return log

    def apply(self, *manifests):
        self.add(*manifests)
        return self.settle()

    def state(self, name="m"):
        """The window's phase, the reason of Ready, and why each subject is displaced."""
        window = self.cache.maintenance[name]
        return window.phase, window.reason, {row.name: row.reason for row in window.status.displaced or ()}
