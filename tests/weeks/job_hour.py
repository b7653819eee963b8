"""The short story of hour.py, with Bookings that start a Job, and users who change their minds."""

from tests import builders
from tests.fake.api_server import merged
from tests.weeks import hour, jobs, steps, windows, workloads
from tests.weeks.conditions import condition, has_place
from tests.weeks.oracle import PATIENCE
from tests.weeks.room import title
from tests.weeks.rules import name_of
from tests.weeks.week import MONDAY
from tests.weeks.windows import MINUTE


def _manifest(booking, suspend):
    (task,), meta = booking["spec"]["tasks"], booking["metadata"]
    like = merged(task["template"], {"metadata": {"namespace": meta["namespace"]}})
    job = builders.workload("Job", meta["name"], like, task["replicas"])
    return merged(job, {"spec": {"suspend": suspend}})


async def book_job(week, random, name):
    """As `dibs book job/NAME` leaves it."""
    line = await hour.book(week, random, name)
    booking = next(raw for raw in week.server.all("bookings") if name_of(raw) == name)
    week.server.apply(_manifest(booking, suspend=True))
    spec = {
        "workload": {"apiVersion": "batch/v1", "kind": "Job", "name": name},
        "owners": [{"controller": {"kind": "Job", "name": name}}],
    }
    week.server.patch("bookings", booking, metadata={"annotations": {"dibs.dev/until-job": name}}, spec=spec)
    return f"{line}, for its Job"


def _pick(week, random):
    booked = [raw for raw in week.server.all("bookings") if has_place(raw) and "workload" in raw["spec"]]
    booking = steps.pick(random, booked)
    return booking, booking and week.server.find("jobs", name_of(booking), booking["metadata"]["namespace"])


async def mend_typo(week, random, name):
    """The Job is deleted, and some minutes later applied again without `suspend`."""
    booking, job = _pick(week, random)
    if not job:
        return None
    week.server.delete("jobs", job)

    async def apply_again():
        present = week.server.find("bookings", name_of(job), job["metadata"]["namespace"])
        if condition(present, "Ready").get("reason") == "JobEnded":
            week.oracle.fail("started", f"{title(booking)} has ended for want of its Job")
        if not (present and has_place(present)):
            return None
        made = week.server.apply(await week.replica.admit_workload(_manifest(booking, suspend=False)))
        if not (made["spec"]["suspend"] or week.oracle.open_window(present)):
            week.oracle.fail("started", f"{title(job)} does not wait for its window")
        return f"the Job {title(job)} is applied again"

    week.plan(week.now + random.choice([1, 3]) * MINUTE + 7, apply_again)
    return f"the Job {title(job)} is deleted"


async def suspend_again(week, random, name):
    booking, job = _pick(week, random)

    async def suspend():
        present = week.server.find("jobs", name_of(job), job["metadata"]["namespace"])
        if not present or present["spec"]["suspend"]:
            return None
        week.starts.excused.add(present["metadata"]["uid"])
        week.server.patch("jobs", present, spec={"suspend": True})
        await week.restart(0)
        return f"the Job {title(job)} is suspended by its user, and dibs restarts"

    if job:
        week.plan(max(windows.windows(booking, ())[0][0], week.now) + 2 * MINUTE, suspend)


async def trouble_node(week, random, name):
    week.undisturbed = False
    return await hour.trouble_node(week, random, name)


PLOT = (
    ((0, 1), [workloads.run_strangers, None]),
    ((1, 3), [book_job]),
    ((3, 10), [workloads.run_strangers, None]),
    ((2, 12), [book_job, hour.book_after]),
    ((4, 25), [mend_typo, mend_typo, suspend_again]),
    ((4, 25), [hour.upset_an_edge, hour.upset_an_edge, trouble_node, hour.postpone, steps.cancel]),
)


class JobHour(hour.Hour):
    STEPS = len(PLOT)

    def _set_up(self):
        super()._set_up()
        self.starts, self.undisturbed = jobs.Starts(self.server, self.oracle), True
        jobs.JobController(self.server, lambda pod: self.replica.admit(pod))

    def _step(self, number, random):
        minutes, choices = PLOT[number]
        return MONDAY + random.randrange(*minutes) * MINUTE + 10 + 5 * number, random.choice(choices)

    async def _look(self):
        for booking in self.server.all("bookings") if self.now >= self._quiet_at else ():
            window = "workload" in booking["spec"] and has_place(booking) and self.oracle.open_window(booking)
            if window and window[0] + PATIENCE <= self.now:
                self.starts.check(booking, self.undisturbed)
        await super()._look()
