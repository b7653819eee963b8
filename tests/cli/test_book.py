"""What `dibs book` reads and drafts, and how it waits."""

import asyncio
import json
import math
import signal
import time
from datetime import UTC, datetime, timedelta

import pytest
import typer
from typer.testing import CliRunner

from dibs.api import names
from dibs.api.booking import BookingSpec
from dibs.cli import times
from dibs.cli.book import asking, drafting, joining, view
from dibs.cli.connection import Connection
from dibs.cli.errors import Failure
from dibs.cli.main import app
from dibs.cli.options import Format
from dibs.cli.reserve.drafting import draft
from dibs.model.bookings import records
from dibs.model.custom_resource import instant
from tests.builders import pod, workload
from tests.fake.cluster import START, merged

GPUS = drafting.named(drafting.for_amount({drafting.GPU: 16_000}, 2, {}), "ml", "b")


@pytest.fixture(autouse=True)
def in_berlin(monkeypatch):
    with monkeypatch.context() as patched:
        patched.setenv("TZ", "Europe/Berlin")
        patched.setattr(signal, "signal", lambda *_: None)
        time.tzset()
        yield
    time.tzset()


@pytest.mark.parametrize(
    ("typed", "stored", "echoed"),
    [
        ("2027-03-02 09:00", "2027-03-02T08:00:00Z", "Tue 2027-03-02 09:00 CET"),
        ("2027-07-02 9:00:30", "2027-07-02T07:00:30Z", "Fri 2027-07-02 09:00:30 CEST"),
        ("2027-03-02", "2027-03-01T23:00:00Z", "Tue 2027-03-02 00:00 CET"),
        ("2027-03-02T09:00Z", "2027-03-02T09:00:00Z", "Tue 2027-03-02 09:00 UTC"),
        ("2027-10-31T02:30+02:00", "2027-10-31T00:30:00Z", "Sun 2027-10-31 02:30 UTC+02:00"),
        ("2027-03-02 09:00 America/New_York", "2027-03-02T14:00:00Z", "Tue 2027-03-02 09:00 EST"),
    ],
)
def test_a_time_is_local_unless_it_has_a_zone_and_is_echoed_with_it(typed, stored, echoed):
    read = times.parse("--at", typed)
    assert instant(read.timestamp()) == stored
    assert times.shown(read.timestamp(), read.tzinfo) == echoed
    assert times.parse("--at", times.typed(read.timestamp())).timestamp() == read.timestamp()


def test_tomorrow_is_that_of_the_zone():
    assert times.parse("--at", "tomorrow 09:00 UTC").date() == datetime.now(UTC).date() + timedelta(1)


@pytest.mark.parametrize(("typed", "seconds"), [("90m", 5400), ("2d12h", 216000), ("1.5h", 5400), ("0", 0)])
def test_a_length_may_have_days(typed, seconds):
    assert times.length("--for", typed) == seconds


@pytest.mark.parametrize(
    ("flags", "saying"),
    [
        ("--gpus 8 --at 2099-03-29T02:30", "the clocks skip it"),
        ("--gpus 8 --at 2099-10-25T02:30", "write 2099-10-25T02:30+02:00 or 2099-10-25T02:30+01:00"),
        ("--gpus 8 --at 02/03/2099", "2099-02-03 for 3 February or 2099-03-02 for 2 March"),
        ("--gpus 8 --at 2020-01-01", "is over already"),
        ("--gpus 8 --for 8", "is not a length of time"),
        ("--gpus 8 --for 0s", "1s or more"),
        ("--gpus 8 --nodes 3", "nvidia.com/gpu 8 does not give a whole number"),
        ("--gpus 8 --name Train", "not a valid name"),
        ("--gpus 8 --replace train", "expected NAMESPACE/NAME"),
        ("--gpus 8 --replace ml/train --earliest", "leave out --earliest"),
        ("--resource cpu", "expected a pair"),
        ("--resource memory=8GB", "is not a quantity"),
        ("--resource cpu=0", "more than 0"),
        ("job/train --gpus 8", "has its own shape"),
        ("", "give an amount"),
    ],
)
def test_bad_input_gets_one_line_before_any_call(flags, saying, tmp_path):
    done = CliRunner().invoke(app, ["book", "--for=1h", *flags.split(), f"--kubeconfig={tmp_path}/none"])
    assert (done.exit_code, done.stderr.count("\n")) == (1, 1)
    assert saying in done.stderr


def test_an_amount_is_split_into_members_that_pods_come_and_go_in():
    whole = drafting.total(16, ["cpu=3,memory=64Gi"])
    made = drafting.scheduled(
        drafting.for_amount(whole, 2, {}), START, drafting.Terms(172800, 0, "Evict", 90)
    )
    spec = BookingSpec.model_validate(made["spec"]).as_json()
    assert (spec["allocateOnce"], spec["idleTimeout"], spec["tasks"][0]["replicas"]) == (False, "1m30s", 2)
    assert spec["schedule"].items() >= {"duration": "48h", "leadTime": "0s", "atEnd": "Evict"}.items()
    (container,) = made["spec"]["tasks"][0]["template"]["spec"]["containers"]
    assert container["resources"]["requests"] == {"cpu": "1500m", "memory": "32Gi", "nvidia.com/gpu": "8"}


def test_the_booking_of_a_finished_job_is_for_its_next_run():
    done = {"status": {"conditions": [{"type": "Complete", "status": "True"}]}}
    made = draft(workload("Job", "train", pod("p", labels={"app": "a"})) | done, ttl="0")
    assert drafting.from_reservation(made.manifest)["metadata"] == {} and "next Job" in made.notes[0]


def test_the_booking_of_a_job_ends_with_it_and_adopts_nothing():
    job = workload("Job", "train", pod("p", labels={"app": "a"}))
    made = drafting.scheduled(
        drafting.from_reservation(draft(job, ttl="0").manifest), START, drafting.Terms(60)
    )
    assert made["metadata"] == {"annotations": {names.UNTIL_JOB: "default/train"}}
    assert made["spec"].keys() == {"schedule", "allocateOnce", "owners", "tasks"}


def test_a_label_on_the_pods_gives_the_booking_its_name():
    job = workload("Job", "train", pod("p", labels={names.BOOKING: "tue"}))
    made = drafting.from_reservation(draft(job, ttl="0").manifest)
    assert joining.name_in_label(made, None) == joining.name_in_label(made, "tue") == "tue"
    assert joining.name_in_label(GPUS, "wed") == ""
    with pytest.raises(Failure, match="leave out --name"):
        joining.name_in_label(made, "wed")


TENTATIVE = "It has its place in the calendar, but waits for pod old"


class Tentative(int):
    """A tentative answer, with its first firm start."""


class Answering:
    """A client whose server answers each new Booking with the next of these. None is no answer."""

    def __init__(self, *answers):
        self.answers, self.stored, self.starts = list(answers), None, []
        self.asked, self.replies = asyncio.Event(), asyncio.Event()
        self.replies.set()

    async def create(self, path, body):
        assert self.stored is None
        identity = {"uid": "u", "resourceVersion": "1", "generation": 1}
        self.stored = created = merged(body, {"metadata": identity})
        self.starts.append(body["spec"]["schedule"]["startsAt"])
        if (answer := self.answers.pop(0)) is not None:
            said = {"type": "Confirmed", "status": str(answer is True), "observedGeneration": 1}
            first = {} if isinstance(answer, bool) else {"firstFreeAt": instant(answer)}
            why = {"reason": "NoRoom", "message": "Short of GPUs"}
            if isinstance(answer, Tentative):
                why = {"status": "Unknown", "reason": "Tentative", "message": TENTATIVE}
            self.stored = created | {"status": {"conditions": [said | why], **first}}
        self.asked.set()
        await self.replies.wait()
        return created

    async def find(self, path):
        return self.stored

    async def delete(self, path, uid):
        self.stored = None


def starting(moment=START):
    return drafting.scheduled(GPUS, moment, drafting.Terms(3600))


def test_a_no_names_the_first_free_slot_and_leaves_nothing(capsys):
    client = Answering(START + 3600)
    answer = asyncio.run(asking.ask(Connection(client, "ml"), starting(), math.inf))
    with pytest.raises(Failure, match=r"starts Fri 2027-01-15 10:00 CET: use --at 2027-01-15T10:00\+01:00"):
        view.tell(answer, None, None)
    assert (client.stored, capsys.readouterr().err) == (None, "dibs: not booked (NoRoom): Short of GPUs\n")


@pytest.mark.parametrize("last", [True, False])
def test_the_earliest_follows_the_first_free_start_when_someone_was_quicker(last):
    client = Answering(START, START + 60, last)
    answer = asyncio.run(asking.earliest(Connection(client, "ml"), starting, 1, math.inf))
    assert client.starts[1:] == [instant(START), instant(START + 60)]
    assert answer.kept == bool(client.stored) == last


def test_no_answer_in_time_leaves_nothing():
    client = Answering(None)
    with pytest.raises(Failure, match="has not answered"):
        asyncio.run(asking.ask(Connection(client, "ml"), starting(), 0))
    assert client.stored is None


@pytest.mark.parametrize("created", [True, False], ids=["while it waits", "while it creates"])
def test_an_interruption_leaves_nothing(created):
    async def interrupted():
        client = Answering(None)
        if not created:
            client.replies.clear()
        task = asyncio.create_task(asking.ask(Connection(client, "ml"), starting(), math.inf))
        await client.asked.wait()
        task.cancel()
        client.replies.set()
        await asyncio.wait([task])
        return task.cancelled(), client.stored

    assert asyncio.run(interrupted()) == (True, None)


@pytest.mark.parametrize("form", [None, Format.JSON])
def test_a_tentative_booking_stays_and_is_not_called_a_yes(capsys, form):
    client = Answering(Tentative(START + 3600))
    answer = asyncio.run(asking.earliest(Connection(client, "ml"), starting, START, math.inf))
    with pytest.raises(typer.Exit) as ended:
        view.tell(answer, None, form)
    out, err = capsys.readouterr()
    assert ended.value.exit_code == 3 and client.stored
    assert (
        json.loads(out) == client.stored if form else out.startswith("booking/b tentative: nvidia.com/gpu 16")
    )
    assert "this is not a yes" in err and TENTATIVE in err
    assert (
        "the first firm slot starts Fri 2027-01-15 10:00 CET" in err and "--at 2027-01-15T10:00+01:00" in err
    )


def test_with_firm_a_tentative_answer_is_a_no_and_the_earliest_is_the_first_firm_slot():
    client = Answering(Tentative(START + 3600), Tentative(START + 3600), True)
    cluster = Connection(client, "ml")
    with pytest.raises(Failure, match="the first firm slot starts"):
        view.tell(asyncio.run(asking.ask(cluster, starting(), math.inf, only_firm=True)), None, None)
    assert client.stored is None
    assert asyncio.run(asking.earliest(cluster, starting, START, math.inf, only_firm=True)).kept
    assert client.stored["spec"]["schedule"]["startsAt"] == instant(START + 3600)


def test_with_firm_and_no_firm_slot_it_says_so_and_claims_no_place(capsys):
    cluster = Connection(Answering(Tentative(0)), "ml")
    answer = asyncio.run(asking.earliest(cluster, starting, START, math.inf, only_firm=True))
    with pytest.raises(Failure, match=r"no firm slot is known.*leave out --firm"):
        view.tell(answer, None, None)
    err = capsys.readouterr().err
    assert "waits for pod old" in err and "has its place" not in err


def answered(manifest, **status):
    identity = {"metadata": {"uid": "u", "resourceVersion": "1"}, "status": status}
    return records.parse(merged(drafting.scheduled(manifest, START, drafting.Terms(3600)), identity))


@pytest.mark.parametrize("form", [None, Format.JSON])
def test_a_yes_says_who_may_join(capsys, form):
    view.tell(asyncio.run(asking.ask(Connection(Answering(True), "ml"), starting(), math.inf)), None, form)
    out, err = capsys.readouterr()
    assert (err if form else out).splitlines()[-2:] == [
        "Who may join: any pod of namespace ml that requests nvidia.com/gpu",
        "Pods with the label dibs.dev/booking=b wait for it, and join no other",
    ]


def test_a_yes_shows_the_share_in_all_and_for_one_part():
    assert joining.describe(answered(GPUS, share={"cpu": "14400m", "memory": "56Gi"}))[0] == (
        "Its share of the nodes: cpu 14400m, memory 56Gi, in 2 parts of cpu 7200m, memory 28Gi"
    )


def test_a_private_booking_admits_only_those_of_its_owners_that_have_its_label():
    assert joining.describe(answered(joining.private(GPUS, "b")))[0] == (
        "Who may join: only pods of namespace ml with label dibs.dev/booking=b"
    )
    for_app = merged(GPUS, {"spec": {"owners": [{"labelSelector": {"matchLabels": {"app": "web"}}}]}})
    said = joining.describe(answered(joining.private(for_app, "b")))[0]
    assert said.endswith("with label app=web and label dibs.dev/booking=b")
