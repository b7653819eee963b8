"""The same weeks, in which dibs also keeps its accounts and each team's Standing."""

from functools import partial
from unittest import mock

from dibs.control import leader
from dibs.control.accounting import accountant, standings
from tests.weeks import standings as rules
from tests.weeks.oracle import Fault
from tests.weeks.week import Week
from tests.weeks.windows import DAY

# A Standing follows the accounts within seconds, so one that differs at so many looks in a row is wrong.
LOOKS, LOOK_SECONDS = 4, 7


class AccountedWeek(Week):
    async def _run(self):
        self.values["gpu_model_label"] = "model"
        self.server.watchers.append(self._judge_write)
        real = {"Accountant": accountant.Accountant, "StandingPublisher": standings.StandingPublisher}
        with (
            mock.patch.multiple(leader, **real),
            # The periodic checks are so rare that they hide no lost trigger.
            mock.patch.object(accountant, "EXISTS_SECONDS", DAY),
            mock.patch.object(standings, "RECHECK_SECONDS", DAY),
        ):
            await super()._run()

    def _judge_write(self, plural, old, new):
        if plural == "standings" and new:
            self.oracle.counts["standings written"] += 1
            if fault := rules.fault_in_write(old, new, self.now):
                self.oracle.faults.append(Fault(self.now, "standing", fault))

    async def _look(self):
        await super()._look()
        await self._compare(LOOKS)

    async def _compare(self, looks_left):
        if not (difference := rules.disagreement(self.server, self.now)):
            self.oracle.counts["standings compared"] += 1
        elif looks_left > 1 or self.now < self._quiet_at:
            self.plan(self.now + LOOK_SECONDS, partial(self._compare, looks_left - 1))
        else:
            self.oracle.faults.append(Fault(self.now, "standing", difference))
