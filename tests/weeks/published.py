"""Judges what dibs publishes to all teams: the free amount by GPU model, and who holds a slot."""

import json
import math

from tests.fake.api_server import stamp
from tests.weeks import room, rules, windows
from tests.weeks.conditions import confirmed_until, has_place
from tests.weeks.manifests import GPU, TEAMS
from tests.weeks.room import title
from tests.weeks.windows import DAY

MODEL_LABEL = "model"


class Published:
    def __init__(self, server, oracle):
        self._server, self._oracle = server, oracle

    def check(self, text):
        outlook, now = json.loads(text), self._server.clock()
        slots = [
            (promised, start, end)
            for raw in self._server.all("bookings")
            if has_place(raw) and (promised := self._oracle.promised(raw))
            for start, end in windows.windows(promised, [(now - 2 * DAY, now + 7 * DAY)])
            if now < end and start < min(confirmed_until(raw), now + 7 * DAY)
        ]
        for model, part in outlook.get("models", {}).items():
            if GPU in part["capacity"]:
                self._check_model(model, part, [slot for slot in slots if _model_of(slot[0]) == model])
        self._check_holders(text, outlook.get("holders", {}).get("bookings", []), slots)

    def _check_model(self, model, part, slots):
        """At most what its nodes have is free, less what is booked for this very model."""
        nodes = [node for node in self._server.all("nodes") if rules.labels_of(node)[MODEL_LABEL] == model]
        whole, column = sum(rules.allocatable(node)[GPU] for node in nodes), [*part["capacity"]].index(GPU)
        now, steps = self._server.clock(), part["steps"]
        for at in {now, *(max(start, now) for _, start, _ in slots)}:
            takers = {title(raw): raw for raw, start, end in slots if start <= at < end}
            booked = sum(room.total_needs(self._server, raw)[GPU] for raw in takers.values())
            free = next(amounts[column] for since, amounts in reversed(steps) if since <= at)
            self._oracle.counts["free amounts beside a booking of the model"] += bool(booked)
            if free > whole - booked:
                message = f"{free} of {whole} of {model} at {stamp(at)}, although {booked} are booked"
                self._oracle.fail("more free than there is", message)

    def _check_holders(self, text, holders, slots):
        for team in TEAMS:
            if team in text and not self._shows(team):
                self._oracle.fail("name published", f"the queue {team} does not show its holders")
        listed = {
            (f"{each['namespace']}/{each['name']}", each["model"], end)
            for each in holders
            for _, end in each["windows"]
        }
        for raw, start, end in slots:
            if self._shows(raw["metadata"]["namespace"]):
                self._oracle.counts["slots shown"] += 1
                if end < math.inf and (title(raw), _model_of(raw), end) not in listed:
                    self._oracle.fail("slot not shown", f"{title(raw)} at {stamp(start)}")

    def _shows(self, team):
        own, parent = (self._server.find("reservationqueues", name)["spec"] for name in (team, "all"))
        return own.get("showHolders", parent.get("showHolders", False))


def _model_of(booking):
    """The model that all of its tasks select, if there is one."""
    specs = (task["template"]["spec"] for task in booking["spec"]["tasks"])
    named = {spec.get("nodeSelector", {}).get(MODEL_LABEL, "") for spec in specs}
    return named.pop() if len(named) == 1 else ""
