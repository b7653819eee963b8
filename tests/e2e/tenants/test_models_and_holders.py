"""A team with only a Role sees what is free by GPU model, and the slots that other teams' queues show."""

import json
import re

import pytest

from tests.harness.booking_teams import GPU, soon
from tests.harness.waiting import until

pytestmark = pytest.mark.slow

LABEL = "nvidia.com/gpu.product"


def test_a_team_sees_each_model_and_a_holder_only_while_its_queue_shows_it(kube, teams, terminal, tmp_path):
    for name, model in (("a", "NVIDIA-A100"), ("h", "NVIDIA-H100")):
        kube.add_node(name, {LABEL: model}, resources={GPU: 8})
    teams.set_up(0, "vision", "speech")
    config = json.loads(kube.kubectl("config", "view", "--minify", "--flatten", "-o", "json").stdout)
    kube.kubectl(
        "create", "rolebinding", "-n=speech", "dibs", "--clusterrole=edit", "--serviceaccount=speech:default"
    )
    config["users"][0]["user"] = {"token": kube.kubectl("create", "token", "default", "-n=speech").stdout}
    (tmp_path / "speech").write_text(json.dumps(config))
    line = f"dibs --kubeconfig {tmp_path / 'speech'} calendar -n speech"

    def seen(more=""):
        return json.loads(terminal.out(f"{line} -o json {more}"))

    def free_of_models():
        return {part["model"]: [step["firm"][GPU] for step in part["free"]] for part in seen()["models"]}

    def names_anyone():
        read = teams.run("speech", "get", "configmap", "dibs-calendar", "-n=kube-public", "-ojson")
        return re.search(r"\b(vision|train)\b", "".join(json.loads(read.stdout)["data"].values()))

    manifest = teams.manifest("vision", "train", 8, soon(3600), 600)
    manifest["spec"]["tasks"][0]["template"]["spec"]["nodeSelector"] = {LABEL: "NVIDIA-H100"}
    teams.apply("vision", manifest)
    expected = {"NVIDIA-A100": ["8"], "NVIDIA-H100": ["8", "0", "8"]}
    until(lambda: free_of_models() == expected, "the booking is published", 30)
    assert not names_anyone()

    teams.edit_queue("vision", showHolders=True)
    until(names_anyone, "the holder is published", 30)
    (slot,) = seen("--model h100")["others"]
    assert slot.items() >= {"namespace": "vision", "name": "train", "model": "NVIDIA-H100"}.items()
    shown = terminal.out(line)
    assert "(free NVIDIA-H100)" in shown and "train" in shown
    assert "only NVIDIA-A100, NVIDIA-H100" in terminal.error(f"{line} --model v100")

    teams.edit_queue("vision", showHolders=False)
    until(lambda: not names_anyone(), "the name has gone", 30)
