"""Manifests that state every field of their schemas, and ways to change one field at a time."""

import copy

import yaml

from tests.builders import queue, reservation, reservation_set

TEMPLATE = """
metadata: {namespace: team, labels: {app: a}, annotations: {note: a}}
spec:
  containers:
    - &container
      name: a
      image: a
      command: [a]
      env: [{name: a, value: a}]
      readinessProbe: {tcpSocket: {port: 80}}
      restartPolicy: Always
      resources: {requests: {cpu: 1, memory: 1Gi}, limits: {nvidia.com/gpu: 1}, claims: [{name: a}]}
      ports:
        - {name: a, containerPort: 80, hostPort: 80, hostIP: 127.0.0.1, protocol: UDP}
        - {containerPort: 81}
  initContainers: [*container]
  resources: {requests: {hugepages-2Mi: 2Mi}, limits: {hugepages-1Gi: 1Gi}, claims: [{name: a}]}
  overhead: {cpu: 1}
  nodeName: a
  nodeSelector: {zone: a}
  affinity:
    nodeAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{weight: 1, preference: {}}]}
    podAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: a}]}
    podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: a}]}
  tolerations: [{key: a, operator: Equal, value: a, effect: NoExecute, tolerationSeconds: 1}]
  topologySpreadConstraints:
    - {maxSkew: 1, minDomains: 1, topologyKey: a, whenUnsatisfiable: DoNotSchedule, matchLabelKeys: [a],
       labelSelector: {matchLabels: {app: a}}, nodeAffinityPolicy: Honor, nodeTaintsPolicy: Honor}
  hostNetwork: false
  runtimeClassName: a
  volumes:
    - {name: a, persistentVolumeClaim: {claimName: a, readOnly: true}}
    - {name: b, ephemeral: {volumeClaimTemplate: {spec: {storageClassName: a}}}}
    - {name: c, configMap: {name: a}}
  priority: 1
  priorityClassName: a
  preemptionPolicy: Never
  schedulerName: a
  serviceAccountName: a
  resourceClaims: [{name: a, resourceClaimTemplateName: a, resourceClaimName: ''}]
"""
SHARED = """
owners:
  - object: {namespace: a, name: a, uid: a, apiVersion: v1, kind: Pod, resourceVersion: a, fieldPath: a}
    controller: {kind: a, name: a, namespace: a, uid: a, apiVersion: a,
                 controller: true, blockOwnerDeletion: true}
    labelSelector: {matchLabels: {app: a}, matchExpressions: [{key: a, operator: In, values: [a]}]}
ttl: 1h
expires: '2999-01-01T00:00:00Z'
allocateOnce: true
allocatePolicy: Restricted
"""
RESERVATION = """
unschedulable: true
taints: [{key: a, value: a, effect: NoSchedule, timeAdded: '2030-01-01T00:00:00Z'}]
preAllocation: true
preAllocationPolicy: {mode: Default, enableMultiple: true}
"""
QUEUE = """
namespaces: [a]
maxDuration: 8h
maxAdvance: 720h
atEnd: Evict
evict: Any
minNotice: 5m
reclaimWithin: 60s
autoscaled: true
showHolders: true
"""
SET = """
replicas: 2
minAvailable: 1
assemblyTimeout: 1m
replenish: true
schedule:
  {startsAt: '2030-01-01T00:00:00Z', cron: '@daily', timeZone: UTC, skip: ['2030-03-19'], duration: 1h,
   leadTime: 1m, atEnd: Keep}
idleTimeout: 1h
"""


def unshared(value):
    """A deep copy in which no two places hold the same object."""
    if isinstance(value, dict):
        return {key: unshared(each) for key, each in value.items()}
    return [*map(unshared, value)] if isinstance(value, list) else value


def manifests():
    """One of each kind, by kind."""
    template, shared = yaml.safe_load(TEMPLATE), yaml.safe_load(SHARED)
    one = reservation("whole", **shared, **yaml.safe_load(RESERVATION))
    one["spec"]["template"] = template
    task = {"name": "a", "replicas": 2, "template": template, "owners": shared["owners"], "nodeNames": ["a"]}
    groups = {f"{how}DuringSchedulingIgnoredDuringExecution": ["a"] for how in ("required", "preferred")}
    affinity = {"nodeGroupAffinity": groups, "nodeGroupAntiAffinity": groups}
    found = (
        one,
        reservation_set("whole", task, **shared, **yaml.safe_load(SET)),
        queue("whole", {"cpu": 1}, parent="a", maxPriority=1, affinity=affinity, **yaml.safe_load(QUEUE)),
    )
    return {each["kind"]: unshared(each) for each in found}


ABSENT = object()


def changed(manifest, path, value):
    parent = result = copy.deepcopy(manifest)
    for key in path[:-1]:
        parent = parent[key]
    if value is ABSENT:
        del parent[path[-1]]
    else:
        parent[path[-1]] = value
    return result


def named(manifest, name):
    return changed(manifest, ("metadata", "name"), name)


def fields(value, schema, path):
    """The path of each field that the schema declares, and of each entry of its maps."""
    if isinstance(value, list):
        for index, each in enumerate(value):
            yield from fields(each, schema.get("items", {}), (*path, index))
    elif isinstance(value, dict):
        for key in value:
            if inner := schema.get("properties", {}).get(key) or schema.get("additionalProperties"):
                yield (*path, key)
                yield from fields(value[key], inner, (*path, key))
