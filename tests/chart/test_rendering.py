"""The chart as real Helm renders it, with no cluster."""

import json
import subprocess

import pytest
import typer
import yaml

from dibs.api import crds, names, selectors, suspension
from dibs.api.colocation import Colocation
from dibs.cli.main import app
from dibs.sandbox import bundled, programs
from dibs.sandbox.processes import clean_environment


@pytest.fixture(scope="module")
def helm(tmp_path_factory):
    home = tmp_path_factory.mktemp("helm")
    environment = {"PATH": clean_environment()["PATH"], "HOME": str(home)}
    program = programs.fetch() / "helm"

    def run(command, *flags):
        words = [program, command, bundled.CHART, "--namespace=dibs-system", *flags]
        return subprocess.run(words, env=environment, text=True, capture_output=True)

    return run


def render(helm, *flags):
    done = helm("template", *flags)
    assert done.returncode == 0, done.stderr
    objects = yaml.load_all(done.stdout, yaml.CSafeLoader)  # The loader in Python is slow on the CRDs.
    return {(obj["kind"], obj["metadata"]["name"]): obj for obj in objects if obj}


@pytest.fixture(scope="module")
def defaults(helm):
    return render(helm)


def pod_of(objects):
    return objects["Deployment", "dibs"]["spec"]["template"]


def settings_of(objects):
    return {each["name"]: each["value"] for each in pod_of(objects)["spec"]["containers"][0]["env"]}


def test_helm_lint_passes(helm):
    done = helm("lint", "--strict")
    assert done.returncode == 0, done.stdout


def test_two_renders_are_identical(helm):
    assert helm("template").stdout == helm("template").stdout != ""


def test_with_the_webhook_off_nothing_of_it_is_left(helm):
    objects = render(helm, "--set=webhook.enabled=false", "--no-hooks")
    assert not [key for key in objects if "webhook" in str(key).lower()]
    assert "secrets" not in json.dumps(list(objects.values()))


def test_two_replicas_are_spread_and_never_both_evicted(defaults):
    selector = defaults["Deployment", "dibs"]["spec"]["selector"]
    budget = defaults["PodDisruptionBudget", "dibs"]["spec"]
    spread = pod_of(defaults)["spec"]["topologySpreadConstraints"][0]
    assert defaults["Deployment", "dibs"]["spec"]["replicas"] == 2
    assert (budget["maxUnavailable"], budget["selector"]) == (1, selector)
    assert (spread["topologyKey"], spread["labelSelector"]) == ("kubernetes.io/hostname", selector)


def verbs_on(resource, rendered):
    return [
        each["verbs"] for each in rendered["ClusterRole", "dibs"]["rules"] if resource in each["resources"]
    ]


def test_it_may_delete_pods_only_with_the_policy_that_confines_it_to_its_own_class(defaults, helm):
    assert verbs_on("pods", defaults) == [["get", "list", "watch"], ["delete"]]
    assert verbs_on("pods/eviction", defaults) == [["create"]]
    binding = defaults["ValidatingAdmissionPolicyBinding", "dibs-deletions"]
    assert binding["spec"]["validationActions"] == ["Deny"]
    assert verbs_on("pods", render(helm, "--set=webhook.enabled=false")) == [["get", "list", "watch"]]


def test_it_may_patch_just_the_workloads_that_it_starts_and_a_policy_covers_each(defaults):
    def covered(rules):
        return {(*rule["apiGroups"], resource) for rule in rules for resource in rule["resources"]}

    wanted = {(group, suspension.plural(kind)) for group, kind in suspension.PATHS}
    policy = defaults["ValidatingAdmissionPolicy", "dibs-resuming"]["spec"]
    hooks = {each["name"]: each for each in defaults["MutatingWebhookConfiguration", "dibs"]["webhooks"]}
    assert covered(defaults["ClusterRole", "dibs-starting"]["rules"]) == wanted
    assert covered(policy["matchConstraints"]["resourceRules"]) == wanted
    assert covered(hooks["suspend.dibs.dev"]["rules"]) == wanted


def test_default_settings(defaults):
    settings = settings_of(defaults)
    assert Colocation.model_validate_json(settings.pop("DIBS_COLOCATION")) == Colocation()
    assert settings == {
        "DIBS_NAMESPACE": "dibs-system",
        "DIBS_HOLDS_NAMESPACE": "dibs-holds",
        "DIBS_PAUSE_IMAGE": "registry.k8s.io/pause:3.10",
        "DIBS_HOLD_PULL_SECRETS": "[]",
        "DIBS_HOLD_LABELS": "{}",
        "DIBS_HOLD_COPY_LABELS": "[]",
        "DIBS_HOLD_HOST_PORTS": "false",
        "DIBS_HOLDS_MOVABLE": "false",
        "DIBS_PROTECT_OWNERS": "false",
        "DIBS_PREEMPTION_ENABLED": "false",
        "DIBS_QUEUE_REQUIRED": "false",
        "DIBS_NODE_GROUP_LABEL": "volcano.sh/nodegroup-name",
        "DIBS_GPU_MODEL_LABEL": "nvidia.com/gpu.product",
        "DIBS_WEBHOOK_ENABLED": "true",
        "DIBS_WEBHOOK_URL": "",
        "DIBS_WEBHOOK_ADDRESS": ":9443",
        "DIBS_SCHEDULER_NAMES": '["dibs","koord-scheduler"]',
        "DIBS_KUBE_SCHEDULER_NAMES": '["gke.io/optimize-utilization-scheduler"]',
        "DIBS_EXTRA_CONTROLLERS": "[]",
        "DIBS_RETENTION": "24h",
        "DIBS_API_QPS": "1000",
        "DIBS_LOG_LEVEL": "info",
        "DIBS_HTTP_ADDRESS": ":8080",
    }
    assert pod_of(defaults)["spec"]["enableServiceLinks"] is False


def test_no_class_preempts_unless_it_is_asked_for(defaults):
    assert {
        name: (obj["value"], obj["preemptionPolicy"])
        for (kind, name), obj in defaults.items()
        if kind == "PriorityClass"
    } == {
        "dibs-hold": (10**9, "Never"),
        "dibs-bridge": (-(10**9), "Never"),
        "dibs-owner": (10**9, "Never"),
        "dibs-ask-0": (0, "Never"),
        "dibs-operator": (10**9, "PreemptLowerPriority"),
        "dibs-operator-nonpreempting": (10**9, "Never"),
    }
    for pod in (pod_of(defaults), defaults["Job", "dibs-cleanup"]["spec"]["template"]):
        assert pod["spec"]["priorityClassName"] == "dibs-operator-nonpreempting"


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        (["--set=resources=null"], {"requests": {"cpu": "0", "memory": "0"}, "limits": {}}),
        (
            ["--set=resources.limits.ephemeral-storage=2Gi"],
            {
                "requests": {"cpu": "0", "memory": "0", "ephemeral-storage": "0"},
                "limits": {"memory": "1Gi", "ephemeral-storage": "2Gi"},
            },
        ),
        (["--set=cleanupResources.requests.cpu=50m"], {"requests": {"cpu": "50m"}}),
    ],
)
def test_the_cleanup_job_requests_nothing_unless_told_to(helm, flags, expected):
    job = render(helm, *flags)["Job", "dibs-cleanup"]
    assert job["spec"]["template"]["spec"]["containers"][0]["resources"] == expected


def test_the_flow_schema_can_be_left_out(helm, defaults):
    assert set(defaults) - set(render(helm, "--set=flowSchema=false")) == {
        ("FlowSchema", "dibs-leader-election")
    }


def test_the_free_amount_is_the_leaders_to_write_and_for_the_chosen_groups_to_read(helm, defaults):
    reader = "RoleBinding", "dibs-calendar-reader"
    assert "data" not in defaults["ConfigMap", "dibs-calendar"]
    assert [each["name"] for each in defaults[reader]["subjects"]] == ["system:authenticated"]
    assert set(defaults) - set(render(helm, "--set-json=calendarReaders=[]")) == {reader}


def test_the_crds_are_those_of_the_models(defaults):
    for kind in crds.KINDS:
        expected = crds.definition(kind, {"helm.sh/resource-policy": "keep"})
        assert defaults["CustomResourceDefinition", expected["metadata"]["name"]] == expected


def test_the_crds_can_be_left_out(helm, defaults):
    others = {key for key in defaults if key[0] != "CustomResourceDefinition"}
    assert set(render(helm, "--set=crds.install=false")) == others


def test_values_reach_the_operator(helm):
    objects = render(
        helm,
        "--set=holds.namespace=parked,holds.image=example.com/pause:1,holds.pullSecrets={a,b}",
        "--set=schedulerNames={mine},retention=0,logLevel=debug,priorityClassName=mine",
        "--set=image.repository=example.com/dibs,image.tag=20300131,imagePullSecrets[0].name=c",
    )
    assert {
        "DIBS_HOLDS_NAMESPACE": "parked",
        "DIBS_PAUSE_IMAGE": "example.com/pause:1",
        "DIBS_HOLD_PULL_SECRETS": '["a","b"]',
        "DIBS_SCHEDULER_NAMES": '["mine"]',
        "DIBS_RETENTION": "0",
        "DIBS_LOG_LEVEL": "debug",
    }.items() <= settings_of(objects).items()
    spec = pod_of(objects)["spec"]
    assert spec["containers"][0]["image"] == "example.com/dibs:20300131"
    assert (spec["priorityClassName"], spec["imagePullSecrets"]) == ("mine", [{"name": "c"}])
    assert "dibs-holds" not in json.dumps(list(objects.values()))


def test_label_values_end_up_as_strings(helm):
    maps = ["holds.labels", "holds.namespaceLabels", "podLabels", "podAnnotations", "nodeSelector"]
    flags = [f"--set={name}.inject=false" for name in maps] + [
        f"--set-json={name}.n=1000000" for name in maps
    ]
    objects = render(helm, *flags)
    pod = pod_of(objects)
    for labels in (
        json.loads(settings_of(objects)["DIBS_HOLD_LABELS"]),
        objects["Namespace", "dibs-holds"]["metadata"]["labels"],
        pod["metadata"]["labels"],
        pod["metadata"]["annotations"],
        pod["spec"]["nodeSelector"],
    ):
        assert (labels["inject"], labels["n"]) == ("false", "1000000")


@pytest.mark.parametrize(
    ("value", "named"),
    [
        ("replicas=1", "replicas"),
        ("holds.lables.a=b", "lables"),
        ("replicaCount=-1", "replicaCount"),
        ("apiQps=0", "apiQps"),
        ("extraEnv[0].value=a", "extraEnv"),
        ("extraEnv[0].name=DIBS_RETENTION", "set DIBS_RETENTION through its value"),
        ("colocation.features={CPUBurst}", "features"),
        ("colocation.ratio=0", "ratio"),
        ("colocation.cpuResourceName=cpu", "cpuResourceName"),
        ("colocation.cpuResourceName=kubernetes.io/batch-cpu", "cpuResourceName"),
        ("colocation.cpuResourceName=dibs.dev/batch-memory", "must differ"),
        ("colocation.nodeSelector=a in (b)", "nodeSelector"),
        ("colocation.watermarks.cpu.low=80", "watermarks.cpu.low (80) must be below high (80)"),
        ("colocation.intervalSeconds=600", "staleSeconds"),
        ("colocation.enabled=true,webhook.enabled=false", "Resources needs webhook.enabled"),
        ("crds.install=no", "install"),
        ("webhook.url=http://127.0.0.1:1", "url"),
        ("holds.hostPorts=yes", "hostPorts"),
        ("retention=7days", "retention"),
        ("retention=60", "retention"),
        ("logLevel=loud", "logLevel"),
        ("image.pullPolicy=always", "pullPolicy"),
        ("resources.limits.memory=1GB", "memory"),
        ("schedulerNames={default-scheduler}", "schedulerNames"),
        ("holds.labels.a=two words", "labels"),
        ("holds.namespace=Holds", "namespace"),
        ("holds.namespace=dibs-system", "holds.namespace must differ"),
        (r"holds.namespaceLabels.pod-security\.kubernetes\.io/enforce=privileged", "holds.namespaceLabels"),
        (r"podLabels.app\.kubernetes\.io/name=other", "podLabels"),
    ],
)
def test_a_wrong_value_is_refused_by_name(helm, value, named):
    done = helm("template", f"--set={value}")
    assert done.returncode
    assert named in done.stderr


NIGHT = {"name": "n", "selector": {}, "startTime": "22:00", "endTime": "6:00", "targetQoSLevel": "BE"}


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"startTime": "24:00"}, "startTime"),
        ({"startTime": "06:00"}, "timePolicies[0].endTime"),
        ({"timeZone": "Europe/Berlim"}, "timePolicies[0].timeZone"),
        ({"targetQoSLevel": -1}, "targetQoSLevel"),
        ({"selector": {"app": "web"}}, "selector"),
        ({"selector": {"matchExpressions": [{"key": "a", "operator": "In"}]}}, "matchExpressions[0].values"),
    ],
)
def test_a_wrong_time_policy_is_refused_by_name(helm, fields, named):
    done = helm("template", f"--set-json=colocation.timePolicies={json.dumps([NIGHT | fields])}")
    assert done.returncode and named in done.stderr


def test_a_time_policy_may_be_typed_without_quotes(helm, tmp_path):
    (tmp_path / "values.yaml").write_text(
        "colocation: {timePolicies: [{name: n1, startTime: 22:00, endTime: 6:05, timeZone: Etc/UTC,"
        " targetQoSLevel: BE, selector: {matchLabels: {a: true},"
        " matchExpressions: [{key: b, operator: In, values: [1]}, {key: c, operator: DoesNotExist}]}}]}"
    )
    stated = settings_of(render(helm, "-f", tmp_path / "values.yaml"))["DIBS_COLOCATION"]
    (policy,) = Colocation.model_validate_json(stated).time_policies
    assert (policy.start_time, policy.end_time) == (1320, 365)
    assert selectors.matches(policy.selector.parsed, {"a": "true", "b": "1"})


@pytest.mark.parametrize(
    ("values", "more"),
    [
        ({"enabled": False, "timePolicies": [NIGHT]}, set()),
        ({"features": ["Resources"]}, set()),
        ({"features": ["Eviction"]}, {"metrics.k8s.io"}),
        ({"features": ["OverSubscription"]}, {"patch nodes/status", "metrics.k8s.io"}),
        ({"features": [], "timePolicies": [NIGHT]}, {"patch pods"}),
    ],
)
def test_rights_grow_only_with_the_features_that_are_on(helm, defaults, values, more):
    def rights(objects):
        roles = [objects.get(("ClusterRole", name), {}) for name in ("dibs", "dibs-lending", "dibs-levels")]
        return {
            "metrics.k8s.io" if "metrics.k8s.io" in rule["apiGroups"] else f"{verb} {resource}"
            for role in roles
            for rule in role.get("rules", ())
            for verb in rule["verbs"]
            for resource in rule["resources"]
        }

    objects = render(helm, f"--set-json=colocation={json.dumps({'enabled': True} | values)}")
    assert rights(objects) - rights(defaults) == more


PAGE = "--set=ui.enabled=true,ui.publicUrl=https://tools.example/dibs"


def test_the_page_is_off_by_default_and_needs_its_address(defaults, helm):
    assert "dibs-ui" not in {name for _, name in defaults}
    assert "needs ui.publicUrl" in helm("template", "--set=ui.enabled=true").stderr


def test_the_page_has_no_rights_and_is_not_taken_for_the_operator(helm):
    objects = render(helm, PAGE, "--set=metrics.serviceMonitor=true")
    page = objects["Deployment", "dibs-ui"]
    pod, labels = page["spec"]["template"]["spec"], page["spec"]["template"]["metadata"]["labels"]
    assert (pod["serviceAccountName"], pod["automountServiceAccountToken"]) == ("dibs-ui", False)
    assert pod["volumes"] == [{"name": "ca", "configMap": {"name": "kube-root-ca.crt"}}]
    assert "dibs-ui" not in json.dumps([each.get("subjects") for each in objects.values()])
    assert (
        pod["containers"][0]["securityContext"] == pod_of(objects)["spec"]["containers"][0]["securityContext"]
    )

    services = {name: each["spec"]["selector"] for (kind, name), each in objects.items() if kind == "Service"}
    assert [name for name, selector in services.items() if selector.items() <= labels.items()] == ["dibs-ui"]
    assert not services["dibs-ui"].items() <= pod_of(objects)["metadata"]["labels"].items()
    assert not any(names.REPLICA.items() <= each.items() for each in (labels, page["metadata"]["labels"]))

    command, *flags = pod["containers"][0]["args"]
    known = {flag for each in typer.main.get_command(app).commands[command].params for flag in each.opts}
    assert {flag.partition("=")[0] for flag in flags} <= known
