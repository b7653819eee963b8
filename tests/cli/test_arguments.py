"""kubectl's habits, as far as they need no cluster."""

import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from dibs.cli import options, targets
from dibs.cluster import contexts


@pytest.fixture
def dibs(tmp_path):
    def run(*args, python=()):
        command = [sys.executable, *python, "-m", "dibs", *args]
        environment = {**os.environ, "KUBECONFIG": str(tmp_path / "none")}
        return subprocess.run(command, env=environment, text=True, capture_output=True)

    return run


@pytest.mark.parametrize("words", ["pod/a", "pods/a", "po/a", "Pod a"])
def test_the_ways_to_name_a_pod(words):
    first, _, second = words.partition(" ")
    assert targets.parse(first, second or None, targets.EXPLAINED) == (targets.POD, "a")


def test_a_kind_may_carry_its_group():
    assert targets.parse("deployment.apps/a", None, targets.WORKLOADS) == (targets.DEPLOYMENT, "a")


@pytest.mark.parametrize(
    ("given", "read"),
    [
        ("-n top --context=c why pod/a -o=json", "why -n top --context=c pod/a -ojson"),
        ("-nml top", "top -nml"),
        ("--help", "--help"),
        ("-n", "-n"),
    ],
)
def test_flags_may_come_before_the_command(given, read):
    assert options.command_first(given.split()) == read.split()


def test_of_several_kubeconfigs_the_first_names_the_context(tmp_path):
    for name in "ab":
        listed = [{"name": name, "context": {"namespace": f"team-{name}"}}]
        (tmp_path / name).write_text(json.dumps({"current-context": name, "contexts": listed}))
    both = os.pathsep.join(str(tmp_path / name) for name in "ab")
    assert contexts.choose(None, both) == ("a", "team-a")
    assert contexts.choose("b", both) == ("b", "team-b")


@pytest.mark.parametrize(
    ("args", "saying"),
    [
        (["why", "web"], "expected pod/NAME or reservation/NAME"),
        (["why", "pod/a/../b?c"], "not a valid name"),
        (["why", "pod/\x1b[2J"], r'"\x1b[2J" is not a valid name'),
        (["reserve", "job/a", "--ttl", "7"], "is not a length of time"),
        (["top"], "cannot use the kubeconfig"),
        (["check"], "cannot use the kubeconfig"),
        (["check", "-n", "a/../b"], "not a valid name"),
    ],
)
def test_an_error_is_one_line(dibs, args, saying):
    done = dibs(*args)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1)
    assert saying in done.stderr


@pytest.mark.parametrize(
    ("args", "unwanted"),
    [
        (["--help"], ["kubernetes", "pydantic", "aiohttp", "dateutil", "pytimeparse"]),
        (["why", "pod/a"], ["kopf", "dibs.control"]),
        (["top"], ["kopf", "dibs.control"]),
        (["check"], ["kopf"]),
        (["reserve", "pod/a"], ["kopf", "dibs.control"]),
    ],
)
def test_a_command_imports_only_what_it_needs(dibs, args, unwanted):
    lines = dibs(*args, python=["-X", "importtime"]).stderr.splitlines()
    assert {line.rpartition("|")[2].strip() for line in lines}.isdisjoint(unwanted)


class NothingInstalled(BaseHTTPRequestHandler):
    def do_GET(self):
        found = self.path.startswith(("/version", "/apis/apps/"))
        self.send_response(200 if found else 404)
        self.end_headers()
        self.wfile.write(b'{"metadata": {}}' if found else b"404 page not found")


def test_a_cluster_without_the_crd_and_one_that_is_gone(dibs, tmp_path):
    with HTTPServer(("127.0.0.1", 0), NothingInstalled) as server:
        config = {
            "current-context": "c",
            "contexts": [{"name": "c", "context": {"cluster": "c"}}],
            "clusters": [{"name": "c", "cluster": {"server": f"http://127.0.0.1:{server.server_port}"}}],
        }
        (tmp_path / "config").write_text(json.dumps(config))
        threading.Thread(target=server.serve_forever).start()
        try:
            assert "install the dibs chart" in dibs("top", "--kubeconfig", tmp_path / "config").stderr
        finally:
            server.shutdown()
    assert dibs("top", "--kubeconfig", tmp_path / "config").stderr.startswith("dibs: no answer from")
