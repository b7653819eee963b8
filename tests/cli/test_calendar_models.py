"""What `dibs calendar` shows of GPU models, and of other teams' slots."""

import pytest

from dibs.cli import models
from dibs.cli.calendar import agenda, view
from dibs.cli.errors import Failure
from dibs.model.bookings.outlook import Outlook
from tests.fake.bookings import GPU, HOUR, Teams, at, book, gpu_node
from tests.fake.cluster import START, FakeCluster
from tests.fake.models import mixed, on, published

END = START + 12 * HOUR


@pytest.fixture(scope="module")
def teams():
    made = mixed(shown="ab")
    made.ask(book("train", 8, 3, 3, template=on("H100")))
    made.ask(book("tune", 8, 6, 3, team="b", template=on("A100")))
    return made


def drawn(report):
    return view.render(report, [START, START + 24 * HOUR], GPU, view.ASCII).plain


def rows(report):
    return [line.split() for line in drawn(report).splitlines()]


def test_a_mixed_cluster_has_a_row_and_a_table_for_each_model(teams):
    report = agenda.report(teams.cache, published(teams), START, END)
    assert [(each["name"], each["model"]) for each in report["windows"]] == [
        ("train", "H100"),
        ("tune", "A100"),
    ]
    assert report["others"] == []
    assert ["(free", "A100)", "############555555######"] in rows(report)
    assert ["(free", "H100)", "######......############"] in rows(report)
    assert [row[1] for row in rows(report) if row[:1] == ["H100"]] == ["8", "0", "8"]


def test_a_cluster_of_one_model_is_drawn_without_it():
    teams = Teams(0)
    teams.add(gpu_node("n", labels=on("H100")["nodeSelector"]))
    report = agenda.report(teams.cache, published(teams), START, END)
    assert [part["model"] for part in report["models"]] == ["H100"] and "H100" not in drawn(report)


def test_one_model_has_only_its_nodes_and_bookings(teams):
    report = agenda.of_model(agenda.report(teams.cache, published(teams), START, END), "H100")
    assert (report["capacity"], [each["name"] for each in report["windows"]]) == ({GPU: "8"}, ["train"])
    assert ["(free)", "######......############"] in rows(report) and "A100" not in drawn(report)


def test_a_team_sees_the_other_teams_slots_as_an_administrator_does_and_its_own_once(teams):
    outlook, own = published(teams), FakeCluster(teams.objects["train"]).cache
    report = agenda.report(own, outlook, START, END, "a")
    _, tune = agenda.report(teams.cache, outlook, START, END)["windows"]
    assert (len(report["windows"]), report["others"]) == (1, [tune | {"queue": ""}])
    assert [row[-2:] for row in rows(report) if row[:2] == ["b", "tune"]] == [["A100", "Confirmed"]]
    assert agenda.report(own, outlook, START, START + 6 * HOUR, "a")["others"] == []


def test_a_list_of_slots_that_ends_early_is_warned_of():
    outlook = Outlook(capacity={}, steps=[(START, ())], holders={"bookings": [], "until": START + HOUR})
    short, long = (agenda.report(FakeCluster().cache, outlook, START, end, "a") for end in (START + 1, END))
    assert agenda.warnings(short) == [] and at(1) in agenda.warnings(long)[0]


KNOWN = ["NVIDIA-H100-80GB-HBM3", "NVIDIA-A10", "NVIDIA-A100-SXM4-40GB", "NVIDIA-A100-SXM4-80GB"]


@pytest.mark.parametrize(
    ("typed", "place"), [(" nvidia h100 80gb hbm3 ", 0), ("h100", 0), ("a10", 1), ("A100 40gb", 2)]
)
def test_a_model_is_found_by_its_words_in_any_case(typed, place):
    assert models.chosen(typed, KNOWN) == KNOWN[place]


@pytest.mark.parametrize(
    ("typed", "words"),
    [("a100", "could be NVIDIA-A100-SXM4-40GB or"), ("h10", "only NVIDIA-A10, "), ("-", "only")],
)
def test_an_unknown_or_ambiguous_model_gets_the_choices(typed, words):
    with pytest.raises(Failure, match=words):
        models.chosen(typed, KNOWN)
