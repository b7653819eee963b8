"""The oracle's rules about lent room: no owner waits longer than stated, and no borrower goes in vain."""

import math
from collections import Counter

from tests.weeks import room, rules
from tests.weeks.conditions import allocation_of, condition
from tests.weeks.room import ENDED, title

WITHIN = 40


def is_on_loan(pod):
    return "borrowed" in allocation_of(pod) and condition(pod, "dibs.dev/Protected").get("status") != "False"


class Loans:
    def __init__(self, server, oracle):
        self._server, self._oracle = server, oracle
        self._waiting = {}  # by uid: an owner that waits for borrowers, and since when
        self._victims = []  # each with the time of its eviction, until an owner has taken its room
        self._excused_at = -math.inf
        server.watchers.append(self._watch)

    def excuse(self):
        """Something has happened that may keep an owner out, or make it later."""
        self._excused_at = self._server.clock()

    def judge(self, victim):
        self._oracle.counts["evictions of borrowers"] += 1
        self._victims.append((victim, self._server.clock()))

    def check(self):
        now = self._server.clock()
        for pod, since in self._waiting.values():
            self._check_wait(pod, since)
        for victim, at in self._victims:
            if self._excused_at < at - WITHIN and at + WITHIN < now:
                self._oracle.fail("needless eviction", f"no owner took the room of {title(victim)}")
        self._victims = [(victim, at) for victim, at in self._victims if now <= at + WITHIN]

    def _check_wait(self, pod, since):
        if self._excused_at < since and (waited := self._server.clock() - since) > WITHIN:
            self._oracle.fail("late", f"{title(pod)} has waited {waited:.0f} s for borrowers")

    def _watch(self, plural, old, new):
        if plural == "pods":
            self._pod_changed(old, new)
        elif plural == "nodes" and (not new or room.is_troubled(new)):
            self.excuse()
        elif plural == "reservations" and old:
            is_edited = new and new["metadata"]["generation"] != old["metadata"]["generation"]
            if is_edited or not new or new.get("status", {}).get("phase") in ENDED:
                self._forget(old["metadata"]["uid"])
        elif plural == "bookings" and old and new and old["spec"] != new["spec"]:
            self.excuse()

    def _forget(self, reservation):
        if any(allocation_of(victim)["uid"] == reservation for victim, _ in self._victims):
            self.excuse()

    def _pod_changed(self, old, new):
        uid = (new or old)["metadata"]["uid"]
        if condition(new, "PodScheduled").get("reason") == "WaitingForBorrowers":
            self._waiting.setdefault(uid, (new, self._server.clock()))
        elif uid in self._waiting:
            self._check_wait(*self._waiting.pop(uid))
            self._oracle.counts["owners that waited for borrowers"] += 1
            if not new:
                self.excuse()
        if new and (joined := allocation_of(new)) and not allocation_of(old or {"metadata": {}}):
            self._oracle.counts["loans"] += "borrowed" in joined
            if "borrowed" not in joined:
                self._victims = [each for each in self._victims if self._would_fit(each[0], joined["uid"])]

    def _would_fit(self, victim, reservation):
        """Whether the victim could have stayed beside the owners that the reservation has now."""
        if allocation_of(victim)["uid"] != reservation:
            return True
        (lender,) = (raw for raw in self._server.all("reservations") if raw["metadata"]["uid"] == reservation)
        if "resourceClaims" in victim["spec"]:
            return False
        inside = (pod for pod in self._server.all("pods") if allocation_of(pod).get("uid") == reservation)
        staying = [pod for pod in inside if "deletionTimestamp" not in pod["metadata"]]
        taken = sum((rules.requests(pod["spec"]) for pod in (*staying, victim)), Counter())
        reserved = rules.requests(lender["spec"]["template"]["spec"])
        return all(taken[name] <= value for name, value in reserved.items() if name != "pods")
