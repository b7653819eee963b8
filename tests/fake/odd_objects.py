"""Odd variants of ordinary manifests, and all that dibs does with a stored one, short of I/O."""

import copy
import json
from functools import reduce
from operator import getitem

from hypothesis import strategies as st

from dibs.api import names
from dibs.cli.targets import POD, QUEUE, RESERVATION, SET
from dibs.cli.top import usage
from dibs.cli.top import view as top_view
from dibs.cli.why import reports, sets_and_queues, view
from dibs.cluster import decoding
from dibs.model.custom_resource import instant
from dibs.scheduling.admission import admit
from dibs.scheduling.plans import set_plan
from dibs.scheduling.pod import routing, schedule
from tests import builders
from tests.fake.cluster import START, TABLES, node
from tests.fake.simulation import Simulation
from tests.model.test_parsing import OPEN_PARTS, paths

NOW = "2030-01-01T00:00:00Z"
MISSING = "(missing)"


def nested(depth, opening="[", closing="]", core="1"):
    return opening * depth + core + closing * depth


def encoded(manifest):
    """As JSON, with the text "DEEP N" as a list that is N levels deep, and "FIELDS N" as such an object."""
    text = json.dumps(manifest)
    for depth in (60, 240, 300, 1100):
        text = text.replace(f'"DEEP {depth}"', nested(depth))
        text = text.replace(f'"FIELDS {depth}"', nested(depth, '{"f:a":', "}", "{}"))
    return text.encode()


def with_deep_fields(manifest, depth=1100):
    entry = {"manager": "deep", "operation": "Update", "apiVersion": manifest["apiVersion"]}
    entry |= {"fieldsType": "FieldsV1", "fieldsV1": f"FIELDS {depth}"}
    return {**manifest, "metadata": {**manifest["metadata"], "managedFields": [entry]}}


TIMES = [
    *(
        f"2030-01-01T00:00:00{end}"
        for end in ("+24:00", "-99:99", "+23:60", "z", ",5Z", "x5Z", "Zt", ".1" * 9)
    ),
    "2030-01-01t00:00:00.12345678901234567890Z",
    "0000-01-01T00:00:00Z",
    "0001-01-01T00:00:00+23:59",
    "9999-12-31T23:59:59-23:59",
]
QUANTITIES = ["10P", "8Ei", "1e30", "1e-30", "0", "1n", "0.5", "1Pi", "1M", "1" * 64, 10**20, 1e308, 0.0001]
NAMES = [
    "host port x/",
    "host port 0.0.0.0:80/TCP",
    "",
    "/",
    "a/b/c",
    "pods",
    "hugepages-",
    "a.b/c",
    "x" * 400,
]
TEXTS = ["", " ", "²", "-1", "9" * 5000, "a,b:1/TCP", "0-999999999", "\x1b[2J\n", "[red]", "2562047h", "1ns"]
NUMBERS = [0, -1, 1, 5000, 2**31 - 1, -(2**31), 2**63 - 1]
OTHERS = [MISSING, None, True, 10**20, [], {}, [[]], [{}], [None], "DEEP 60", "DEEP 300", "DEEP 1100"]
KEYS = sorted(key for key in vars(names).values() if isinstance(key, str) and key.count("/") == 1)
NOTES = [
    *TEXTS,
    *TIMES[:2],
    "true",
    nested(1100),
    '{"priority": 1e30, "uid": []}',
    *(json.dumps({key: [name]}) for key in ("resourceNames", "resources") for name in NAMES),
]
RANGE = {"start": NOW, "end": NOW}
READY = {"type": "Ready", "status": "False", "reason": "x", "lastProbeTime": NOW, "lastTransitionTime": NOW}
SCHEDULED = {"type": "PodScheduled", "status": "True", "lastTransitionTime": NOW}
AMOUNTS = {"cpu": "1", "memory": "1Gi"}


def _pod(**fields):
    made = builders.owner("odd", AMOUNTS, app="good", **fields)
    made["spec"]["containers"][0]["ports"] = [{"containerPort": 80, "hostPort": 80, "hostIP": "::1"}]
    made["spec"] |= {key: OPEN_PARTS[key] for key in ("affinity", "tolerations", "topologySpreadConstraints")}
    parent = {"apiVersion": "batch/v1", "kind": "Job", "name": "j-12345678", "uid": "j", "controller": True}
    made["metadata"]["ownerReferences"] = [parent]
    return made


ORDINARY = [
    builders.reservation(
        "odd",
        AMOUNTS,
        template={"overhead": AMOUNTS, "priority": 1, "other": "x"},
        expires=NOW,
        ttl="1h",
        allocatePolicy="Restricted",
        taints=[{"key": "a", "effect": "NoSchedule", "timeAdded": NOW}],
    ),
    builders.reservation("odd", template=OPEN_PARTS, template_metadata={"labels": {"a": "b"}, "other": "x"}),
    builders.reservation_set(
        "odd",
        builders.task("a", 2, AMOUNTS, template={"other": "x"}, nodeNames=["n2"]),
        builders.task("b", template={"affinity": OPEN_PARTS["affinity"]}, nodeNames=["n2"]),
        expires=NOW,
        minAvailable=1,
        assemblyTimeout="1m",
    ),
    builders.reservation_set("odd", schedule={"startsAt": NOW, "duration": "1h", "leadTime": "1m"}),
    builders.reservation_set("odd", schedule={"cron": "0 2 * * *", "timeZone": "UTC", "duration": "1h"}),
    builders.queue("odd", AMOUNTS, parent="p"),
    _pod(),
    _pod(nodeName="n2"),
    builders.owner("odd", app="good"),
]
STATUSES = {
    "Reservation": {
        "phase": "Failed",
        "conditions": [READY],
        "allocated": AMOUNTS,
        "nominations": [{"uid": "a"}],
    },
    "ReservationSet": {
        "conditions": [READY],
        "tasks": [{"name": "work", "usedIndexes": "3"}],
        "retryAt": NOW,
        "assemblingSince": NOW,
        "failedAttempts": 1,
        "currentWindow": RANGE,
        "nextWindow": RANGE,
    },
    "ReservationQueue": {"conditions": [READY], "admitted": AMOUNTS, "waiting": 1},
    "Pod": {
        "conditions": [SCHEDULED],
        "containerStatuses": [{"name": "main", "resources": {"requests": AMOUNTS}}],
    },
}


def _at(value, path):
    return reduce(getitem, path, value)


def _like(key, value):
    if key in AMOUNTS:
        return QUANTITIES
    if key == "replicas":
        return [0, 5000]
    if type(value) is bool:
        return [False]
    return (
        TIMES if value == NOW else NUMBERS if type(value) is int else TEXTS if type(value) is str else OTHERS
    )


@st.composite
def _changed(draw, ordinary, typed):
    """With one more resource, or one value replaced: if `typed`, a string or number by one of its type."""
    found = json.loads(json.dumps(ordinary))
    every = [path for path in paths(found) if not (typed and isinstance(_at(found, path), dict | list))]
    # Most paths lead into affinity terms, and would crowd out these.
    choice = [path for path in every if path[-1] in (*AMOUNTS, "expires", "startsAt", "other", "replicas")]
    *above, key = draw(st.sampled_from(draw(st.sampled_from([every, choice or every]))))
    parent = _at(found, above)
    if key in AMOUNTS and draw(st.booleans()):
        parent[draw(st.sampled_from(NAMES))] = "1"
        return found
    like = OTHERS if key == "other" else _like(key, parent[key])
    parent[key] = copy.deepcopy(
        draw(st.sampled_from(draw(st.sampled_from([like, like if typed else OTHERS]))))
    )
    if parent[key] == MISSING:
        del parent[key]
    return found


@st.composite
def manifests(draw, typed=False):
    found = copy.deepcopy(draw(st.sampled_from(ORDINARY)))
    if draw(st.integers(0, 3)):
        found["spec"] = draw(_changed(found["spec"], typed))
    notes = st.dictionaries(st.sampled_from(KEYS), st.sampled_from(NOTES), max_size=2)
    found["metadata"]["annotations"] = draw(notes)
    return with_deep_fields(found) if draw(st.integers(0, 9)) == 9 else found


def statuses(typed=False):
    return st.sampled_from(sorted(STATUSES)).flatmap(
        lambda kind: st.tuples(st.just(kind), _changed(STATUSES[kind], typed))
    )


def stored(manifest):
    """As dibs would get it from an API server that accepts anything."""
    return decoding.decode(encoded(manifest))


def take_in(cluster, raw):
    """Unlike `FakeCluster.add`, this copes with any depth."""
    cluster.version += 1
    identity = {"uid": raw["metadata"]["name"], "resourceVersion": str(cluster.version)}
    raw = {**raw, "metadata": {**raw["metadata"], **identity, "creationTimestamp": instant(START)}}
    cluster.objects[identity["uid"]] = raw
    table = getattr(cluster.cache, TABLES[raw["kind"]])
    table.observe(raw)
    assert table[identity["uid"]].version == cluster.version
    return table[identity["uid"]]


def work_with(raw):
    """Decide on the object, explain it, and check that a reservation beside it still takes its owner."""
    cluster = Simulation(node("n1"), node("n2")).reserve("good", app="good")
    record, cache, now = take_in(cluster, raw), cluster.cache, cluster.now
    raw = cluster.objects[record.uid]
    found = admit.from_scratch(cache, now)
    match raw["kind"]:
        case "Reservation":
            cluster.next_action(record.uid)
            view.VIEWS[RESERVATION](reports.of_reservation(cache, record.uid, START))
        case "ReservationSet":
            step = set_plan.next_action(cache, record.uid, cluster.context(record.uid))
            assert isinstance(step, set_plan.UpdateSetStatus) or record.ended
            view.VIEWS[SET](sets_and_queues.of_set(cache, record, now))
        case "ReservationQueue":
            assert admit.queue_status(cache, record, found, (), now).conditions
            view.VIEWS[QUEUE](sets_and_queues.of_queue(cache, record, now))
        case "Pod":
            assert not record.node or record.finished or record.uid in cache.pods.on_node[record.node]
            if record.pending:
                routing.decide(cache, record, lambda uid: [], START)
                schedule.decide(cache, record, START, {}, False)
    top_view.render(usage.report(cache), now)
    cluster.decide(builders.owner("lost", app="none"))
    assert cluster.decide(builders.owner("o", app="good")) == ("JOIN", "good")
    if raw["kind"] == "Pod":
        view.VIEWS[POD](reports.of_pod(cache, raw, START))
    return record
