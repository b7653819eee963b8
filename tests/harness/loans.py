"""The auditor's rule about borrowers: an owner comes that would not have fitted beside each one evicted."""

from collections import Counter

from tests.harness.facts import OF_CLASS, total


class Loans:
    def __init__(self, reservations, of_holder):
        self._reservations, self._of_holder = reservations, of_holder
        self._unjustified = []

    def judge(self, victim):
        self._unjustified.append(victim)

    def take(self, old, pod, gone):
        if gone and not (pod.node or pod.role):
            self._unjustified.clear()  # It may have been the owner for which they went.
        elif pod.owner and not (old and old.owner):
            self._unjustified = [v for v in self._unjustified if v.holder != pod.holder or self._fits(v)]

    def outstanding(self):
        """A reservation that stops lending, or ends, needs no owner for an excuse."""
        lending = {uid for uid, held in self._reservations.items() if held.lends}
        self._unjustified = [victim for victim in self._unjustified if victim.holder in lending]
        return [f"{victim.name} was evicted, and no owner took its room" for victim in self._unjustified]

    def _fits(self, victim):
        """Whether it would fit beside those that stay. Devices of claims are beyond the auditor."""
        held = self._reservations.get(victim.holder)
        if held is None or held.claims or any(OF_CLASS in name for name in victim.requests):
            return False
        inside = (pod for pod in self._of_holder[held.uid].values() if pod.inside and not pod.over)
        staying = total(pod for pod in inside if not (pod.borrows and pod.disrupted))
        needs = Counter({name: value for name, value in victim.requests.items() if name in held.amount})
        return not needs - (held.amount - staying)
