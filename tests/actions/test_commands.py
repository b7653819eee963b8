"""The command lines, on the cluster in memory."""

import json
import shlex
import signal
import time

import pytest
from typer.testing import CliRunner

from dibs.cli import connection
from dibs.cli.main import app
from tests.actions.clicks import at
from tests.kinds.cluster import running
from tests.weeks.evening import User

ALL = "book --gpus 8"


@pytest.fixture
def dibs(monkeypatch):
    """Runs a command as a team that has one node to book."""
    with running("a") as cluster, monkeypatch.context() as patched:
        visit = connection.Connection(User(cluster.server), cluster.namespace)
        patched.setattr(connection, "run", lambda act, *_: cluster._runner.run(act(visit)))
        patched.setattr(signal, "signal", lambda *_: None)
        patched.setenv("TZ", "Europe/Berlin")
        time.tzset()

        def run(line):
            return CliRunner().invoke(app, shlex.split(line), catch_exceptions=False)

        run.cluster = cluster
        yield run
    time.tzset()


def test_the_command_that_a_refused_extension_offers_gets_a_yes(dibs):
    dibs(f"{ALL} --name a --at {at(1)} --for 1h")
    dibs(f"{ALL} --name b --at {at(3)} --for 1h")
    refused = dibs("extend a --by 2h")
    assert refused.exit_code == 1 and "booking/a not extended" in refused.stderr
    offer = refused.stderr.rpartition("kubectl dibs ")[2]
    assert json.loads(dibs(f"{offer} -o json").stdout)["spec"]["schedule"]["duration"] == "3h"
    assert dibs("cancel ' Booking/A'").stdout == "booking/a cancelled\n"


def test_a_repeat_is_in_the_local_zone_and_a_window_is_skipped_by_its_day(dibs):
    dibs(f"{ALL} --name once --at 'tomorrow 9:30' --for 1h")
    repeat = f"{ALL} --name lab --for 2h --repeat Weekdays --until 2027-04-02"
    refused = dibs(f"{repeat} --at 'tomorrow 9am'")
    assert refused.exit_code == 1 and '--at "2027-01-20 09:00 Europe/Berlin"' in refused.stderr
    assert dibs(f"{repeat} --at 'tomorrow 9am' --earliest").stdout.splitlines()[1:3] == [
        "Every weekday at 09:00 (Europe/Berlin) for 2h, until Fri 2027-04-02",
        "It is confirmed for all its windows",
    ]
    assert "Thu 2027-04-01 09:00 CEST" in dibs("skip lab --at 2027-04-01").stdout
    assert "Wed 2027-01-20 09:00 CET" in dibs("skip lab").stdout
    assert "the next one after that starts Mon" in dibs("skip lab --at Saturday").stderr


def test_maintenance_is_cancelled_too(dibs):
    assert dibs(f"maintain n0 --name fans --at {at(5)} --for 1h").exit_code == 0
    assert "fans is cancelled" in dibs("cancel maintenance/fans").stdout
    assert not dibs.cluster.server.all("maintenancewindows")


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("book --gpus 1 --for 1h --until Friday", "add --repeat"),
        ("book --gpus 1 --for 1h --repeat daily --until never", '--until: "never" is not a time'),
        ("extend a --by 0s", "--by: it must be 1s or more"),
        ("extend pod/a --by 1h", "expected booking/NAME"),
        ("move booking/a", "give --at"),
        ("move pod/a --at noon", "are for a booking"),
    ],
)
def test_bad_input_gets_one_line_before_any_call(line, said, tmp_path):
    result = CliRunner().invoke(app, [*line.split(), "--kubeconfig", str(tmp_path / "none")])
    assert result.exit_code == 1 and said in result.stderr and result.stderr.count("\n") == 1
