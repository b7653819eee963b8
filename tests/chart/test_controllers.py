"""The rights and the setting for the kinds that stand between a pod and its workload."""

import json

import pytest

from dibs.control import settings
from dibs.model import Cache
from tests.chart.test_rendering import helm, render, settings_of

__all__ = ["helm"]

SHARD = {"apiVersion": "example.com/v1", "kind": "Shard", "resource": "shards"}
BAD = [
    {"apiVersion": "v1", "kind": "Secret", "resource": "secrets"},
    SHARD | {"resource": "*"},
    {"kind": "A"},
]


def test_the_operator_may_read_the_kinds_that_it_watches_and_no_others(helm, monkeypatch):
    objects = render(helm, f"--set-json=extraControllers={json.dumps([SHARD])}")
    monkeypatch.setenv("DIBS_EXTRA_CONTROLLERS", settings_of(objects)["DIBS_EXTRA_CONTROLLERS"])
    watched = {(each.key.group, each.resource) for each in Cache(settings.load().config).chains.watched}
    rules = objects["ClusterRole", "dibs-controllers"]["rules"]
    assert {(*rule["apiGroups"], each) for rule in rules for each in rule["resources"]} == watched
    assert ("example.com", "shards") in watched
    assert all(rule["verbs"] == ["get", "list", "watch"] for rule in rules)


@pytest.mark.parametrize("entry", BAD)
def test_the_chart_and_the_operator_refuse_secrets_and_wildcards(helm, monkeypatch, entry):
    assert "extraControllers" in helm("template", f"--set-json=extraControllers={json.dumps([entry])}").stderr
    monkeypatch.setenv("DIBS_EXTRA_CONTROLLERS", json.dumps([entry]))
    with pytest.raises(settings.BadSetting, match="needs an apiVersion such as"):
        settings.load()
