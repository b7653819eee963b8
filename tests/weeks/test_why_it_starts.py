"""What `why`, `book` and the condition Started tell of a booked workload that is not simply waiting."""

from unittest import mock

import pytest
from typer.testing import CliRunner

from dibs.cli import connection
from dibs.cli.connection import Connection
from dibs.cli.errors import Failure
from dibs.cli.main import app
from dibs.cli.why import view
from dibs.control.webhook.suspender import Suspender
from tests.fake.api_server import merged
from tests.weeks.conditions import condition
from tests.weeks.evening import TEAM, booking, job, story
from tests.weeks.test_starting import booked, custom

AGAIN = "If you delete it and apply it again, dibs starts it "
ANEW = "To run it in booking tue, delete the Job and apply it again"
as_anyone = pytest.mark.parametrize("team", [True, False], ids=["team", "administrator"])


async def command(evening, line):
    """Let the command parse the line, and make its visit to the cluster in memory."""
    with mock.patch.object(connection, "run", side_effect=Failure("not yet")) as run:
        CliRunner().invoke(app, line)
    return await run.call_args.args[0](Connection(evening.user, TEAM))


async def why(evening, team=False):
    evening.user.lacks = {("list", "nodes"), ("list", "reservations")} if team else set()
    return view.of_workload(await command(evening, "why job/train")).plain


def started(evening):
    return condition(evening.booking, "Started")["message"]


@pytest.mark.parametrize(("hours", "when"), [(0.5, "at 20"), (1.1, "as soon as its room is held")])
@story
async def test_started_follows_a_job_that_runs_finishes_goes_and_comes_again(evening, hours, when):
    await evening.fill("n1")
    await booked(evening)
    await evening.reach(hours)
    await evening.edit(evening.get(), spec={"suspend": False})
    assert started(evening).startswith("Job train is not suspended") and AGAIN + when in started(evening)
    await evening.finish_job()
    if hours < 1:  # In the window, the Job's end is that of the booking.
        assert started(evening).startswith(f"Job train has finished. {AGAIN}{when}")
        await evening.delete(evening.get())
        assert started(evening).startswith(
            f"Job train does not exist. If you apply it, dibs starts it {when}"
        )
        await evening.apply(job())
        assert started(evening).startswith(f"dibs starts Job train {when}")


@as_anyone
@story
async def test_why_tells_how_a_trial_run_gets_into_its_booking(evening, team):
    await evening.apply(job(1))
    await evening.book(booking(members=1))
    assert "Booking tue names it: Job train is not suspended" in await why(evening, team)
    await evening.finish_job()
    assert f"Booking tue names it: Job train has finished. {AGAIN}" in await why(evening, team)
    await evening.reach(1)
    assert f"so it makes no more pods. {ANEW}" in await why(evening, team)
    await evening.delete(evening.get())
    with pytest.raises(Failure, match=r"not found.*Booking tue names it: Job train does not exist"):
        await why(evening, team)


@as_anyone
@story
async def test_a_trial_that_lasts_into_the_window_is_told_that_it_is_unprotected(evening, team):
    await booked(evening, booking(members=1))
    await evening.edit(evening.get(), spec={"suspend": False, "parallelism": 1})
    await evening.reach(1)
    assert "Not protected" in started(evening) and "Not protected" in await why(evening, team)
    await evening.delete(evening.get())
    await evening.apply(job(1))
    shown = await why(evening, team)
    assert "1 inside" in shown and "Message" not in shown and "Not protected" not in started(evening)


@story
async def test_the_webhook_warns_that_a_trial_is_unprotected(evening):
    await booked(evening)
    review = {"apiVersion": "v1", "kind": "AdmissionReview", "request": {"uid": "u", "object": job()}}
    answer = await Suspender(evening.replica.cache, lambda: "").review(review)
    assert "to false, but its pods may then be unprotected" in answer["response"]["warnings"][0]


@as_anyone
@story
async def test_why_says_where_a_finished_job_ran(evening, team):
    await booked(evening)
    await evening.reach(1)
    pods = evening.pods()
    await evening.finish_job()
    for pod in pods:  # The real controller leaves them.
        made = evening.server.apply(merged(pod, {"metadata": {"name": f"{pod['metadata']['name']}-left"}}))
        owned = {"annotations": {"dibs.dev/owner-uid": made["metadata"]["uid"]}}
        evening.server.patch("pods", made, metadata=owned, status={"phase": "Succeeded"})
    shown = await why(evening, team)
    assert "2 finished, of which 2 ran inside" in shown
    assert "It ran in the window of booking tue, which has ended" in shown and "among its owners" not in shown


@as_anyone
@story
async def test_before_the_window_why_names_the_booking_and_no_pod(evening, team):
    await booked(evening)
    shown = await why(evening, team)
    assert "matches the owners of booking tue, but its window starts at" in shown
    assert "among its owners" not in shown and f"{TEAM}/train" not in shown


@story
async def test_why_reads_a_workload_that_the_operator_does_not_watch(evening):
    async def start():
        return (await command(evening, "why booking/tue"))["start"]

    await evening.apply(custom("jobset.x-k8s.io", "JobSet", replicatedJobs=[]))
    await evening.book(booking(kind="JobSet"), "jobsets")
    assert (await start()).startswith("dibs starts JobSet train at")
    await evening.delete(evening.get("jobsets"))
    assert (await start()).startswith("JobSet train does not exist")
    evening.user.lacks.add(("list", "train"))  # The last word of its path.
    assert await start() == started(evening)


@pytest.mark.parametrize("starts_it", [True, False])
@story
async def test_book_warns_of_a_booking_that_the_job_has_already(evening, starts_it, capsys):
    async def warning(name="train"):
        await command(evening, f"book job/{name} --for 1h --dry-run")
        return capsys.readouterr().err

    await evening.apply(job(suspend=True))
    await evening.apply(merged(job(suspend=True), {"metadata": {"name": "other"}}))
    evening.user.lacks = set() if starts_it else {("patch", "jobs")}
    await evening.book()
    said = await warning()
    assert "Job train is booked already, from " in said and "edit or delete booking/tue" in said
    assert "booked already" not in await warning("other")
    await evening.reach(2.1)
    assert "booked already" not in await warning()


@story
async def test_why_takes_the_word_queue(evening):
    assert (await command(evening, f"why queue/{TEAM}"))["queue"] == TEAM
