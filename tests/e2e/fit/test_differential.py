"""dibs's verdict on a pod and a node, held against kube-scheduler's, in clusters drawn from a seed."""

import json
import random
from collections import Counter

import pytest

from dibs.model.cache import Cache
from dibs.model.config import Config
from dibs.scheduling.fit import filters, volumes
from tests.builders import pod
from tests.fake.cluster import REQUIRED, TABLES, ZONE, expression, with_port
from tests.harness.expect import HOLDS, at_once, condition
from tests.harness.storage import (
    CLASS_ANNOTATION,
    NO_PROVISIONER,
    SELECTED,
    Storage,
    allowing,
    mounting,
    within,
)
from tests.harness.waiting import until

SEEDS = range(4)
CANDIDATES = 150
NODES = 7
HOSTNAME, REGION = "kubernetes.io/hostname", "topology.kubernetes.io/region"
NODE_LABELS = {ZONE: ["a", "b", "c"], REGION: ["east", "west"], "cores": ["4", "8", "16"]}
POD_LABELS = {"app": ["web", "db", "cache"], "track": ["stable", "canary"]}
NAMESPACES = {"red": {"tier": "front"}, "green": {"tier": "front"}, "blue": {"tier": "back"}}
CLAIMS = ["one", "two", "three"]
CLASSES = {"anywhere": {}, "zonal": allowing(ZONE, "a"), "static": {"provisioner": NO_PROVISIONER}}
MOUNTING_CANDIDATES = 50
FREE_VOLUMES = 60
ACCESS_MODES = ["ReadWriteOnce", "ReadWriteMany"]
VOLUME_LABELS = {"disk": ["ssd", "hdd", "tape"]}
EFFECTS = ["NoSchedule", "NoExecute", "PreferNoSchedule"]
NOT_SERVED = {"PodGroup", "Workload", "DeviceTaintRule"}  # by the versions of Kubernetes that the tests run


class Dice(random.Random):
    def chance(self, probability):
        return self.random() < probability

    def some(self, items, most=2):
        return self.sample(list(items), self.randint(1, most))

    def several(self, make):
        return [make() for _ in range(self.choice([1, 1, 2]))]

    def fields(self, **odds):
        """Each field is given as (probability, value), and is left out otherwise."""
        return {name: value for name, (probability, value) in odds.items() if self.chance(probability)}

    def labels(self, choices, probability=0.85):
        return {key: self.choice(values) for key, values in choices.items() if self.chance(probability)}

    def requirement(self, choices):
        key, operator = (
            self.choice(list(choices)),
            self.choice(["In", "In", "NotIn", "Exists", "DoesNotExist"]),
        )
        return expression(key, operator, *(self.some(choices[key]) if operator.endswith("In") else ()))

    def selector(self, choices):
        if self.chance(0.5):
            return {"matchLabels": self.labels(choices, 0.9)}
        return {"matchExpressions": self.several(lambda: self.requirement(choices))}

    def taint(self):
        return {"key": self.choice("jk"), "value": self.choice("vw"), "effect": self.choice(EFFECTS)}

    def toleration(self):
        """Never of every key: dibs keeps off a cordoned node even a pod that tolerates it."""
        how = self.choice([{"operator": "Exists"}, {"value": self.choice("vw")}])
        return {"key": self.choice("jk"), **how, **self.fields(effect=(0.3, self.choice(EFFECTS)))}

    def node_term(self, nodes):
        by_name = expression("metadata.name", self.choice(["In", "NotIn", "NotIn"]), self.choice(nodes))
        by_number = expression("cores", self.choice(["Gt", "Lt"]), "8")
        by_label = by_number if self.chance(0.2) else self.requirement(NODE_LABELS)
        return self.fields(matchExpressions=(0.9, [by_label]), matchFields=(0.25, [by_name]))

    def peers(self, label_key_fields):
        """Which pods a term or a constraint means. A key may not be in both the selector and a list."""
        if self.chance(0.3):
            selector = self.selector({"app": POD_LABELS["app"]})
            return {"labelSelector": selector, self.choice(label_key_fields): ["track"]}
        return self.fields(labelSelector=(0.95, self.selector(POD_LABELS)))

    def pod_term(self):
        # No NotIn or DoesNotExist: in a new pod's terms, kube-scheduler 1.34 lets those match any namespace.
        tiers = {"matchExpressions": [expression("tier", "In", *self.some(["front", "back"]))]}
        reach = self.fields(
            namespaces=(0.3, self.some(NAMESPACES)),
            namespaceSelector=(0.3, self.choice([tiers, {"matchLabels": {"tier": "front"}}, {}])),
        )
        key = self.choice([HOSTNAME, HOSTNAME, ZONE])
        return {"topologyKey": key, **self.peers(["matchLabelKeys", "mismatchLabelKeys"]), **reach}

    def spread(self, key):
        options = self.fields(
            minDomains=(0.4, self.randint(2, 5)),
            nodeAffinityPolicy=(0.5, self.choice(["Honor", "Ignore"])),
            nodeTaintsPolicy=(0.5, self.choice(["Honor", "Ignore"])),
        )
        hard = {"maxSkew": self.choice([1, 1, 2]), "topologyKey": key, "whenUnsatisfiable": "DoNotSchedule"}
        # The options matter only where every domain has some of the pods, which takes a wide selector.
        most = {"labelSelector": {"matchExpressions": [expression("app", "Exists")]}}
        return hard | (most if self.chance(0.4) else self.peers(["matchLabelKeys"])) | options

    def pod(self, name, requests=None, **spec):
        where = {"labels": self.labels(POD_LABELS), "namespace": self.choice(list(NAMESPACES))}
        return pod(name, requests or {}, **where, **spec)

    def candidate(self, name, node, nodes):
        """Only a resource ties it to the node, so that every domain stays eligible for its spread."""
        node_terms = self.several(lambda: self.node_term(nodes))
        affinity = self.fields(
            nodeAffinity=(0.2, {REQUIRED: {"nodeSelectorTerms": node_terms}}),
            podAffinity=(0.2, {REQUIRED: self.several(self.pod_term)}),
            podAntiAffinity=(0.2, {REQUIRED: self.several(self.pod_term)}),
        )
        spec = self.fields(
            nodeSelector=(0.1, self.labels(NODE_LABELS, 0.3)),
            tolerations=(0.6, [self.toleration() for _ in range(3)]),
            topologySpreadConstraints=(0.45, [self.spread(key) for key in self.some([ZONE, HOSTNAME])]),
            volumes=(0.3, mounting(*self.some(CLAIMS))["volumes"]),
        )
        manifest = self.pod(name, {f"example.com/{node}": 1}, affinity=affinity, **spec)
        if self.chance(0.3):
            address = self.choice(["127.0.0.1", "127.0.0.2", "0.0.0.0"])
            with_port(manifest, **self.fields(hostIP=(0.6, address), protocol=(0.2, "UDP")))
        return manifest

    def storage_class(self):
        """The field, and the annotation that overrules it."""
        notes = {CLASS_ANNOTATION: self.choice(list(CLASSES))} if self.chance(0.25) else {}
        return self.choice(list(CLASSES)), notes

    def traits(self):
        return self.fields(volumeMode=(0.15, "Block"), volumeAttributesClassName=(0.1, "fast"))

    def volume(self, name, size, nodes):
        storage_class, notes = self.storage_class()
        on_host = within({HOSTNAME: self.choice(nodes)})
        by_terms = {"nodeAffinity": {"required": {"nodeSelectorTerms": [self.node_term(nodes)]}}}
        return {
            "name": name,
            "size": f"{size}Gi",
            "metadata": {"annotations": notes, "labels": self.labels(VOLUME_LABELS)},
            "storageClassName": storage_class,
            "accessModes": self.some(ACCESS_MODES),
            **self.traits(),
            **self.choice([{}, on_host, within({ZONE: self.choice("ab")}), by_terms]),
            **self.fields(claimRef=(0.1, {"namespace": "default", "name": "absent"})),
        }

    def claim(self, name, size, nodes):
        storage_class, notes = self.storage_class()
        return {
            "name": name,
            "size": f"{size}Gi",
            "annotations": notes | ({SELECTED: self.choice(nodes)} if self.chance(0.08) else {}),
            "storage_class": storage_class,
            "mode": self.choice(ACCESS_MODES),
            **self.traits(),
            **self.fields(selector=(0.25, self.selector(VOLUME_LABELS))),
        }


def populate(kube, expect, dice, nodes):
    storage = Storage(kube)
    at_once(lambda name: expect.namespace(name, NAMESPACES[name]), NAMESPACES)
    places = {key: NODE_LABELS[key] for key in (ZONE, REGION)}
    claims = [
        {"name": name, "namespace": namespace, dice.choice(["where", "labels"]): dice.labels(places, 0.4)}
        for namespace in NAMESPACES
        for name in CLAIMS
    ]
    at_once(lambda claim: storage.bound_claim(**claim), claims)
    for name in nodes:
        taints = [dice.taint()] if dice.chance(0.3) else []
        node = kube.add_node(name, dice.labels(NODE_LABELS, 0.8), taints, {f"example.com/{name}": 1000})
        if dice.chance(0.5):
            storage.limit(node, dice.randint(1, 2))
    kube.patch("Node", nodes[-1], {"spec": {"unschedulable": True}})
    # These go through kube-scheduler, so once they run it knows every node.
    anywhere = {"tolerations": [{"operator": "Exists"}]}
    residents = [
        dice.pod(f"{name}-{i}", {f"example.com/{name}": 1}, **anywhere)
        for name in nodes
        for i in range(dice.randint(1, 4))
    ]
    at_once(expect.start, residents)


def mirrored(kube):
    cache = Cache(Config(HOLDS, ["dibs"]))
    for kind, table in TABLES.items():
        for item in () if kind in NOT_SERVED else kube.list(kind):
            getattr(cache, table).observe(item)
    return cache


def scheduled(kube, created):
    """The pod, once kube-scheduler has bound it or turned it away."""

    def decided():
        found = kube.get("Pod", created["metadata"]["name"], created["metadata"]["namespace"])
        refused = condition(found, "PodScheduled").get("reason") == "Unschedulable"
        return found if refused or found["spec"].get("nodeName") else None

    return until(decided, "kube-scheduler has decided")


@pytest.mark.parametrize("seed", [pytest.param(n, marks=[pytest.mark.slow] if n else []) for n in SEEDS])
def test_dibs_and_kube_scheduler_agree_on_whether_a_pod_may_run_on_a_node(kube, expect, seed):
    dice, nodes = Dice(seed), [f"s{seed}-n{i}" for i in range(NODES)]
    populate(kube, expect, dice, nodes)
    cache, answers, disagreements = mirrored(kube), Counter(), []

    for number in range(CANDIDATES):
        node = dice.choice(nodes[:-1] if dice.chance(0.7) else nodes)
        manifest = dice.candidate(f"candidate-{number}", node, nodes)
        created = kube.create(manifest)
        cache.pods.observe(created)
        unfit_reason = filters.unfit_reason(
            cache, cache.pods[created["metadata"]["uid"]], cache.nodes[node], ()
        )
        found = scheduled(kube, created)
        bound = "nodeName" in found["spec"]
        # One that was bound stays as a resident. One that was not must not be bound later.
        cache.pods.observe(found, gone=not bound)
        if not bound:
            kube.delete("Pod", found["metadata"]["name"], found["metadata"]["namespace"])
        answers[unfit_reason.summary if unfit_reason else "fits"] += 1
        if bound == bool(unfit_reason):
            theirs = condition(found, "PodScheduled").get("message", "fits")
            disagreements.append(
                f"on {cache.nodes[node]}\n  dibs: {unfit_reason or 'fits'}\n  kube-scheduler: {theirs}\n"
                f"  {json.dumps(manifest)}"
            )

    assert not disagreements, "\n".join(disagreements)
    assert 0.2 < answers["fits"] / CANDIDATES < 0.8, answers
    assert len(answers) > 7, f"too few kinds of objection: {answers}"


def stock(kube, expect, dice, nodes):
    """Make classes, free volumes and claims, and return the names of the claims of each candidate."""
    storage = Storage(kube)
    for name, fields in CLASSES.items():
        storage.late_class(name=name, **fields)
    for name, zone in zip(nodes, "aabc", strict=True):
        kube.add_node(name, dice.labels(NODE_LABELS) | {ZONE: zone})
    # No two volumes, and no two claims of a pod, have the same size: kube-scheduler breaks ties at random.
    offers = [dice.volume(f"volume-{size}", size, nodes) for size in range(1, FREE_VOLUMES + 1)]
    at_once(lambda offer: storage.offer(**offer), offers)
    wanted = [
        [dice.claim(f"claim-{number}-{size}", size, nodes) for size in dice.some(range(1, FREE_VOLUMES))]
        for number in range(MOUNTING_CANDIDATES)
    ]
    at_once(lambda claim: storage.claim(**claim), [claim for claims in wanted for claim in claims])
    # Once this pod runs, kube-scheduler knows all that was made before its claim and volume.
    storage.bound_claim("last")
    expect.start(pod("last", {}, nodeSelector={HOSTNAME: nodes[-1]}, **mounting("last")))
    return [[claim["name"] for claim in claims] for claims in wanted]


def volumes_given(kube, name, claims):
    """By claim, the volume that kube-scheduler gives it, or "new". Empty if it turns the pod away."""

    def decided():
        if condition(kube.get("Pod", name), "PodScheduled").get("reason") == "Unschedulable":
            return [{}]
        outcomes = {claim: Storage(kube).outcome(claim) for claim in claims}
        given = {claim: volume or (node and "new") for claim, (volume, node) in outcomes.items()}
        return all(given.values()) and [given]

    return until(decided, "kube-scheduler has decided")[0]


@pytest.mark.parametrize("seed", [pytest.param(n, marks=[pytest.mark.slow] if n else []) for n in SEEDS])
def test_dibs_and_kube_scheduler_give_a_claim_the_same_volume(kube, expect, seed):
    dice, nodes = Dice(seed), [f"v{seed}-n{i}" for i in range(4)]
    candidates = stock(kube, expect, dice, nodes)
    cache, answers = mirrored(kube), Counter()

    for number, claims in enumerate(candidates):
        name, node = f"candidate-{number}", cache.nodes[dice.choice(nodes)]
        if all(cache.volume_claims[f"default/{claim}"].selected_node for claim in claims):
            continue  # kube-scheduler would write nothing to tell its consent by.
        created = kube.create(pod(name, {}, nodeSelector={HOSTNAME: node.name}, **mounting(*claims)))
        waiting, ours = cache.pods.parse(created), {}
        if not (volumes.unready(cache, waiting) or filters.unfit_reason(cache, waiting, node, ())):
            existing = {claim.key: volume.name for volume, claim in volumes.to_bind(cache, waiting, node)}
            ours = {claim: existing.get(f"default/{claim}", "new") for claim in claims}
        theirs = volumes_given(kube, name, claims)
        assert ours == theirs, f"on {node}: {[cache.volume_claims[key] for key in waiting.claims]}"
        for volume in set(theirs.values()) - {"new"}:
            cache.volumes.observe(kube.get("PersistentVolume", volume))
        kube.delete("Pod", name, grace=0)
        answers.update([given.partition("-")[0] for given in theirs.values()] or ["refused"])

    assert min(answers[each] for each in ("volume", "new", "refused")) >= 5, answers
