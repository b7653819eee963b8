"""The stored records of accounting."""

import json

from tests.harness.waiting import until

SYSTEM = "dibs-system"


def stored(kube):
    return kube.get("ConfigMap", "dibs-accounting", SYSTEM)


def await_rates(kube, name, **wanted):
    """Wait until these are the queue's stored (reserved, used), for these resources, or until it has none."""
    __tracebackhide__ = True

    def rates():
        rows = json.loads(found["data"]["record.json"])["rates"] if (found := stored(kube)) else []
        return {row[2]: tuple(row[3:]) for row in rows if row[0] == name and (not wanted or row[2] in wanted)}

    until(lambda: rates() == wanted, lambda: f"the rates are {wanted}, not {rates()}")
