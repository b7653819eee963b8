"""SparkApplication, after the Spark Operator 2.5 and the pods that spark-submit builds.

A field of the driver or the executor becomes a Spark property, and wins over the same one in `sparkConf`.

Memory overhead, PySpark and off-heap memory, GPUs and sidecars all count.
"""

import re

from dibs.api import Json
from dibs.cli.templates.template import Template, Unknown, container

MAIN_CONTAINER = {"driver": "spark-kubernetes-driver", "executor": "spark-kubernetes-executor"}
MEBIBYTES = {"b": 2**-20, "k": 2**-10, "m": 1, "g": 2**10, "t": 2**20, "p": 2**30}
# The operator's webhook adds the first to the pod's lists, and puts the second in place of the pod's.
ADDED = {"sidecars": "containers", "initContainers": "initContainers", "tolerations": "tolerations"}
REPLACED = ("affinity", "hostNetwork", "priorityClassName", "schedulerName")


def templates(workload: Json) -> list[Template]:
    spec = workload["spec"]
    conf: Json = {key: str(value) for key, value in (spec.get("sparkConf") or {}).items()}
    if spec.get("mode", "cluster") != "cluster":
        raise Unknown(f"in the mode {spec['mode']}, its driver has no pod that the executors belong to")
    if spec.get("sparkConfigMap") or any(key.endswith(".podTemplateFile") for key in conf):
        raise Unknown("the size of its pods may be set in files that dibs cannot read")
    driver, executor = (_role(role, spec, conf) for role in MAIN_CONTAINER)
    count, is_dynamic = _executors(spec, conf)
    if is_dynamic:
        driver = driver.noting(
            f"this is for its first {count} executors, and not for those that Spark may add"
        )
    return [driver, executor._replace(pods=count)]


def _executors(spec: Json, conf: Json) -> tuple[int, bool]:
    stated = int((spec.get("executor") or {}).get("instances") or conf.get("spark.executor.instances", 0))
    dynamic = spec.get("dynamicAllocation") or {}
    if not (dynamic.get("enabled") or conf.get("spark.dynamicAllocation.enabled") == "true"):
        return stated or 1, False
    fields = "initialExecutors", "minExecutors"
    floors = (int(dynamic.get(key) or conf.get(f"spark.dynamicAllocation.{key}", 0)) for key in fields)
    return max(stated, *floors, 1), True


def _role(role: str, spec: Json, conf: Json) -> Template:
    own = spec.get(role) or {}
    raw = own.get("template") or {}
    containers = (raw.get("spec") or {}).get("containers") or []
    named = [each for each in containers if each.get("name") == MAIN_CONTAINER[role]]
    main: Json = [*named, *containers, {}][0]
    resources = _resources(role, spec, conf, main.get("resources") or {})
    sized = {**container(MAIN_CONTAINER[role], resources), "ports": main.get("ports") or []}
    found = Template(role, raw.get("metadata") or {}, raw.get("spec") or {})
    found = found.stating(
        containers=[sized, *(each for each in containers if each is not main)],
        nodeSelector={
            **(found.spec.get("nodeSelector") or {}),
            **_under("spark.kubernetes.node.selector.", conf),
            **(spec.get("nodeSelector") or {}),
            **_under(f"spark.kubernetes.{role}.node.selector.", conf),
            **(own.get("nodeSelector") or {}),
        },
    )
    for field, target in ADDED.items():
        found = found.adding(target, *(own.get(field) or ()))
    mounted = {each["name"] for each in own.get("volumeMounts") or ()}
    found = found.adding("volumes", *(each for each in spec.get("volumes") or () if each["name"] in mounted))
    by_conf = conf.get(f"spark.kubernetes.{role}.scheduler.name") or conf.get(
        "spark.kubernetes.scheduler.name"
    )
    found = found.stating(**{key: own[key] for key in REPLACED if own.get(key)})
    if scheduler := spec.get("batchScheduler") or own.get("schedulerName") or by_conf:
        found = found.stating(schedulerName=scheduler)
    labels = {**_under(f"spark.kubernetes.{role}.label.", conf), **(own.get("labels") or {})}
    return found.labelled(labels).known_by({"spark-role": role})


def _resources(role: str, spec: Json, conf: Json, stated: Json) -> Json:
    own = spec.get(role) or {}
    cores = own.get("cores") or conf.get(f"spark.{role}.cores", 1)
    cpu = str(own.get("coreRequest") or conf.get(f"spark.kubernetes.{role}.request.cores", cores))
    memory = {"memory": f"{_memory(role, spec, conf)}Mi"}
    devices = {
        f"{conf[f'spark.{role}.resource.{name}.vendor']}/{name}": amount
        for key, amount in _under(f"spark.{role}.resource.", conf).items()
        if (name := key.removesuffix(".amount")) != key
    }
    if gpu := own.get("gpu"):
        devices[gpu["name"]] = str(gpu["quantity"])
    return {
        "requests": {**(stated.get("requests") or {}), "cpu": cpu, **memory},
        "limits": {**(stated.get("limits") or {}), **devices, **memory},
    }


def _memory(role: str, spec: Json, conf: Json) -> int:
    """In MiB: the heap, its overhead, and what an executor has for Python and off the heap."""
    own = spec.get(role) or {}
    heap = _size(own.get("memory") or conf.get(f"spark.{role}.memory", "1g"))
    factor = (
        conf.get(f"spark.{role}.memoryOverheadFactor")
        or spec.get("memoryOverheadFactor")
        or conf.get(
            "spark.kubernetes.memoryOverheadFactor", 0.4 if spec.get("type") in ("Python", "R") else 0.1
        )
    )
    least = _size(conf.get(f"spark.{role}.minMemoryOverhead", "384m"))
    overhead = own.get("memoryOverhead") or conf.get(f"spark.{role}.memoryOverhead")
    total = heap + (_size(overhead) if overhead else max(int(float(factor) * heap), least))
    if role == "executor" and spec.get("type") == "Python":
        total += _size(conf.get("spark.executor.pyspark.memory", "0"))
    if role == "executor" and conf.get("spark.memory.offHeap.enabled") == "true":
        total += _size(conf.get("spark.memory.offHeap.size", "0"), unit="b")
    return total


def _size(text: str, unit: str = "m") -> int:
    """In MiB, from Java's notation."""
    if not (parts := re.fullmatch(r"(\d+)(?:([kmgtp])b?|(b))?", str(text).strip().lower())):
        raise ValueError(f'"{text}" is not a size such as 512m or 2g')
    return int(int(parts[1]) * MEBIBYTES[parts[2] or parts[3] or unit])


def _under(prefix: str, conf: Json) -> Json:
    return {key.removeprefix(prefix): value for key, value in conf.items() if key.startswith(prefix)}
