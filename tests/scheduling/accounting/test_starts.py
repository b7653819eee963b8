"""Which windows count as on time, late or never assembled, and that each counts once."""

import pytest

from dibs.model.accounting.records import Account, Progress, Starts
from dibs.scheduling.accounting.starts import Judge
from tests.fake.bookings import HOUR, Teams, at, book, cron
from tests.fake.cluster import START

ON_TIME, NEVER = Starts(on_time=1), Starts(never=1)


class Judged(Teams):
    """One node, and a judge whose progress outlasts a restart as JSON."""

    def __init__(self):
        self.progress, self.starts, self.seen = Progress(began=START), [], set()
        super().__init__(1)

    def restart(self):
        super().restart()
        self.progress = Progress.model_validate_json(self.progress.model_dump_json())
        self.judge = Judge(self.cache, self.progress)

    def look(self, hours=None):
        """Let dibs act at that time, and return all verdicts so far."""
        if hours is not None:
            self.reach(hours)
        self.seen |= self.cache.sets.keys()
        for uid in self.seen:
            self.starts += self.judge.update(uid, self.now).starts
        self.judge.forget_ended(self.now)
        assert {account for account, _ in self.starts} <= {Account("a", "a")}
        return [starts for _, starts in self.starts]


def kept_out(manifest):
    """A confirmed booking whose node is then taken by a pod that dibs may not evict."""
    teams = Judged()
    teams.ask(manifest)
    teams.run("stranger", "n1")
    return teams


@pytest.mark.parametrize(
    ("delay", "outcome"),
    [
        (-300, "on_time"),
        (5, "on_time"),
        (6, "within_1m"),
        (600, "within_10m"),
        (601, "within_1h"),
        (1e5, "later"),
    ],
)
def test_a_delay_has_one_outcome(delay, outcome):
    assert [name for name, count in Starts.after(delay).counts.items() if count] == [outcome]


def test_a_window_counts_at_its_start_and_never_again():
    teams = Judged()
    teams.ask(book("x", 8, 1, 1, lead="30m"))
    assert teams.look(0.5) == []
    assert teams.judge.update(*teams.cache.sets, teams.now).look_at == START + HOUR
    for hours in (1, 1.5, 2, 2.5, 2.6):
        assert teams.look(hours) == [ON_TIME]
        teams.restart()
    assert teams.cache.sets and teams.progress.counted == {}


def test_a_window_that_had_begun_is_due_at_its_confirmation():
    teams = Judged()
    teams.ask(book("x", 8, -1, 2))
    assert teams.look(0) == [ON_TIME]


def test_an_extension_is_no_new_start():
    teams = Judged()
    teams.ask(book("x", 8, 0, 1))
    teams.look(0)
    teams.look(0.5)
    teams.patch("x", spec={"schedule": {"duration": "3h"}})
    assert teams.look(0.6) == teams.look(2) == [ON_TIME]


@pytest.mark.parametrize("restarts", [False, True])
def test_a_late_window_counts_with_its_delay_once_it_is_assembled(restarts):
    teams = kept_out(book("x", 8, 1, 1))
    assert teams.look(1) == teams.look(1.25) == []
    teams.delete("stranger")
    teams.reach(1.25)
    if restarts:
        teams.restart()
    (late,) = teams.look(1.75)
    assert late.within_1h == 1 and late.longest_delay == pytest.approx(HOUR / 4, abs=5)


@pytest.mark.parametrize("ending", ["expires", "is deleted", "is moved"])
def test_a_window_that_never_assembles_counts_once(ending):
    teams = kept_out(book("x", 8, 1, 1))
    assert teams.look(1.5) == []
    if ending == "is deleted":
        teams.delete("x")
    if ending == "is moved":
        teams.patch("x", spec={"schedule": {"startsAt": at(10)}})
    assert teams.look(2) == [NEVER]
    teams.restart()
    assert teams.look(2.5) == [NEVER]


def test_a_window_that_is_refused_or_withdrawn_in_time_does_not_count():
    teams = kept_out(book("x", 8, 1, 1))
    teams.ask(book("refused", 16, 1, 1))
    teams.look(1)
    teams.delete("x")
    teams.settle()
    assert teams.look() == teams.look(3) == []


def test_each_window_of_a_schedule_counts_also_if_no_leader_saw_it():
    teams = Judged()
    teams.ask(cron("hourly", "30 * * * *", "15m"))
    assert teams.look(0.5) == [ON_TIME]
    teams.restart()
    assert teams.look(3.5) == [ON_TIME, NEVER, NEVER, ON_TIME]


def test_windows_from_before_the_counting_began_are_left_out():
    teams = Judged()
    teams.ask(cron("hourly", "30 * * * *", "15m"))
    teams.reach(2.6)
    teams.progress = Progress(began=teams.now)
    teams.restart()
    assert (teams.look(), teams.look(3.5)) == ([], [ON_TIME])
