"""The auditor's rules about devices that DRA serves."""

from collections import Counter, defaultdict

from tests.harness.facts import TERMINAL


class DeviceLedger:
    def __init__(self, reservations, pods, found):
        self._reservations, self._pods, self._found = reservations, pods, found
        self._claims, self._named = {}, {}
        self._having = defaultdict(set)
        self._kept_for = {}

    def take(self, claim, gone):
        old = self._claims.pop(claim.uid, None)
        for device in old.devices if old else ():
            self._having[device].remove(claim.uid)
        for device in old.recorded if old else ():
            self._kept_for.pop(device, None)
        if gone:
            self._named.pop(claim.name, None)
            return
        self._claims[claim.uid] = self._named[claim.name] = claim
        self._kept_for.update(dict.fromkeys(claim.recorded, claim.holder))
        for device in claim.devices:
            if not (old and device in old.devices):
                self._check_allocation(claim, device)
            self._having[device].add(claim.uid)

    def _check_allocation(self, claim, device):
        for other in self._having[device]:
            self._found.append(
                ("allocated-twice", f"{device} to {self._claims[other].name} and {claim.name}")
            )
        held = self._reservations.get(self._kept_for.get(device))
        if held and held.ready and claim.by_scheduler:
            self._found.append(("stolen", f"{claim.name} took {device} from {held.name}"))

    def check_binding(self, pod):
        """A kubelet starts no pod with a claim that is not allocated, or not reserved for it."""
        for name in pod.claims:
            claim = self._named.get(name)
            if pod.inside and not (claim and claim.devices and pod.uid in claim.consumers):
                self._found.append(("no-devices", f"{pod.name} was bound before {name} was ready"))

    def untidy(self):
        return [
            *(f"left-over: claim {c.name}" for c in self._claims.values() if self._left_over(c)),
            *(f"untrue: {r.name} {lie}" for r in self._reservations.values() if (lie := self._lie(r))),
        ]

    def _left_over(self, claim):
        if claim.holder:
            held = self._reservations.get(claim.holder)
            return not held or held.phase in TERMINAL
        return claim.marked and not (claim.devices and claim.devices.keys() <= self._kept_for.keys())

    def _lie(self, held):
        if not (held.claims and held.ready):
            return None
        inside = [
            pod for pod in self._pods.values() if pod.inside and pod.holder == held.uid and not pod.over
        ]
        kept = _devices(each for each in self._claims.values() if each.holder == held.uid)
        in_use, lent = (self._used_by(pod for pod in inside if pod.borrows is each) for each in (False, True))
        if not held.devices or (kept + in_use + lent, in_use) != (held.devices, held.devices_in_use):
            return f"is Ready with {dict(held.devices)}, but has {dict(kept)} idle and {dict(in_use)} in use"
        return None

    def _used_by(self, pods):
        uids = {pod.uid for pod in pods}
        return _devices(each for each in self._claims.values() if each.marked and each.consumers & uids)


def _devices(claims):
    return Counter(name for claim in claims for name in claim.devices.values())
