"""Random clusters, and the random things that their users ask for."""

from tests import builders
from tests.fake.api_server import POD_SECURITY, stamp
from tests.weeks.room import HOLDS, OF_CLASS
from tests.weeks.rules import HOSTNAME, REQUIRED, ZONE
from tests.weeks.windows import DAY, HOUR

GPU, DRIVER, BIG_CLASS = "example.com/gpu", builders.GPU_CLASS, "big.example.com"
TEAMS, ZONES, MODELS = ("vision", "speech", "search"), ("east", "west", "north"), ("small", "big")
RESERVED = {"key": "reserved", "value": "yes", "effect": "NoSchedule"}
CLASSES = {
    "dibs-hold": 10**9,
    "dibs-owner": 10**9,
    "dibs-bridge": -(10**9),
    "dibs-ask-0": 0,
    "low": -10,
    "high": 100,
}


def thing(kind, name, namespace=None, labels=None, **fields):
    return {"kind": kind, "metadata": {"name": name, "namespace": namespace, "labels": labels}, **fields}


def among(key, *values, operator="In"):
    return {
        "nodeSelectorTerms": [{"matchExpressions": [{"key": key, "operator": operator, "values": values}]}]
    }


def cluster(random, host_ports):
    """All but the nodes."""
    level = "privileged" if host_ports else "restricted"
    yield thing("Namespace", HOLDS, labels={POD_SECURITY: level, "kubernetes.io/metadata.name": HOLDS})
    yield from (thing("Namespace", name) for name in (*TEAMS, "batch", "default"))
    yield builders.claim_template(f"{DRIVER}-2", builders.device_request(2), namespace="batch")
    for name, value in CLASSES.items():
        yield thing("PriorityClass", name, value=value, preemptionPolicy="Never")
    of_driver = f'device.driver == "{DRIVER}"'
    for name, text in {
        DRIVER: of_driver,
        BIG_CLASS: f'{of_driver} && device.attributes["{DRIVER}"].model == "big"',
    }.items():
        yield thing("DeviceClass", name, spec={"selectors": [{"cel": {"expression": text}}]})
    yield from (builders.taint_rule(device, driver=DRIVER, device=device) for device in ("d4", "d5"))
    yield builders.taint_rule("noted", "None", driver=DRIVER)
    yield builders.queue("all", random.choice([None, None, {GPU: "24"}]))
    for team in TEAMS:
        limit = random.choice([None, None, {GPU: "8"}, {GPU: "16"}, {GPU: "16", DRIVER + OF_CLASS: "4"}])
        advance = {"maxAdvance": "48h"} if random.random() < 0.1 else {}
        yield builders.queue(team, limit, namespaces=[team], parent="all", **advance)
        if random.random() < 0.15:
            yield thing("ResourceQuota", "gpus", team, spec={"hard": {f"requests.{GPU}": "12"}})
        source = {"namespace": team, "name": "data"}
        affinity = {"required": among(ZONE, random.choice(ZONES[:2]))}
        spec = {"claimRef": source, "nodeAffinity": affinity, "capacity": {"storage": "1Gi"}}
        yield thing("PersistentVolume", team, spec=spec, status={"phase": "Bound"})
        claim = thing(
            "PersistentVolumeClaim", "data", team, spec={"volumeName": team}, status={"phase": "Bound"}
        )
        claim["metadata"]["annotations"] = {"pv.kubernetes.io/bind-completed": "yes"}
        yield claim
        for device_class in (DRIVER, BIG_CLASS):
            for count in (2, 4):
                request = builders.device_request(count, device_class=device_class)
                yield builders.claim_template(f"{device_class}-{count}", request, namespace=team)


def node(name, zone, model, gpus, tainted=False):
    allocatable = {"cpu": "16", "memory": "64Gi", "pods": "110", **({GPU: str(gpus)} if gpus else {})}
    return thing(
        "Node",
        name,
        labels={HOSTNAME: name, ZONE: zone, "model": model},
        spec={"taints": [RESERVED] if tainted else []},
        status={"allocatable": allocatable, "conditions": [{"type": "Ready", "status": "True"}]},
    )


def slices(name, model):
    """Four GPUs and two that rules taint, beside two devices of another driver."""
    for driver, count in ((DRIVER, 6), ("fabric.example.com", 2)):
        devices = [
            {"name": f"d{number}", "attributes": {"model": {"string": model}}} for number in range(count)
        ]
        pool = {"name": name, "generation": 1, "resourceSliceCount": 1}
        spec = {"driver": driver, "nodeName": name, "pool": pool, "devices": devices}
        yield thing("ResourceSlice", f"{name}-{driver}", spec=spec)


def nodes(random, with_devices):
    zones = ZONES[: random.choice([2, 2, 3])]
    for number in range(random.randint(2, 6)):
        name, model = f"n{number}", random.choice(MODELS)
        by_dra = with_devices and number > 0 and random.random() < 0.5
        gpus = 0 if by_dra else random.choice([4, 8, 8])
        yield node(name, zones[number % len(zones)], model, gpus, tainted=random.random() < 0.12)
        yield from slices(name, model) if by_dra else ()


def _about(app, key):
    return {"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": key}


def _spread(app, key, skew):
    return {
        "topologySpreadConstraints": [
            _about(app, key) | {"maxSkew": skew, "whenUnsatisfiable": "DoNotSchedule"}
        ]
    }


def _mounting(claim):
    return {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": claim}}]}


def template_rules(random, app):
    """By name: a part of a pod's spec."""
    zones = among(ZONE, random.choice(ZONES[:2]), operator=random.choice(["In", "NotIn"]))
    return {
        "model": {"nodeSelector": {"model": random.choice(MODELS)}},
        "hostname": {"nodeSelector": {HOSTNAME: f"n{random.randrange(2)}"}},
        "zone": {"affinity": {"nodeAffinity": {REQUIRED: zones}}},
        "toleration": {"tolerations": [{"key": "reserved", "operator": "Exists"}]},
        "apart": {
            "affinity": {"podAntiAffinity": {REQUIRED: [_about(app, random.choice([HOSTNAME, ZONE]))]}}
        },
        "together": {"affinity": {"podAffinity": {REQUIRED: [_about(app, ZONE)]}}},
        "spread": _spread(app, ZONE, random.choice([1, 1, 2])),
        "volume": _mounting("data"),
        "port": {},
    }


def mistakes(app):
    """By name: a part of a pod's spec with which it can never run."""
    return {
        "lowercase-operator": {"tolerations": [{"key": "reserved", "operator": "exists"}]},
        "affinity-to-nobody": {"affinity": {"podAffinity": {REQUIRED: [_about("nobody", ZONE)]}}},
        "spread-over-nothing": _spread(app, "rack", 1),
        "missing-claim": _mounting("missing"),
    }


def schedule(random, now):
    """Most windows fall in the working hours of the next days, so that they meet."""
    hour, day = random.choice([8, 8, 10, 12, 12, 16]), now // DAY + random.choice([0, 1, 1, 1, 1, 2, 2])
    start = day * DAY + hour * HOUR
    return {
        "startsAt": stamp(start + DAY * (start < now)),
        "duration": f"{random.choice([2, 4, 4, 8, 8, 26])}h",
        "leadTime": random.choice(["0s", "5m", "5m", "30m"]),
        "atEnd": random.choice(["Keep", "Evict"]),
    }


def recurrence(random):
    days = random.choice(["* * *", "* * 1,3,5", "* * 2,4", "* * 2", "20 * *"])
    return {
        "cron": f"0 {random.choice([8, 10, 12, 16])} {days}",
        "timeZone": random.choice(["UTC", "UTC", "Asia/Dubai"]),
        "duration": f"{random.choice([2, 4, 8])}h",
    }
