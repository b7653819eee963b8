"""Each guide in docs/guides does what it says, when its code blocks are followed from top to bottom.

- A `yaml` block is saved under the file name in its first line.
- Each line of an `sh` block is run once, and must succeed.
- Each `$` command of a `console` block changes nothing. It is repeated until it prints what is shown.
"""

import re
import subprocess
import time
from pathlib import Path

import pytest

from dibs.sandbox.nodes import devices
from dibs.sandbox.nodes.manifest import RESOURCES

GUIDES = sorted((Path(__file__).parents[2] / "docs/guides").glob("*.md"))
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
AGE = re.compile(r"(\d+[sm])+")
DAY = re.compile(r"\b\d{4}-\d\d-\d\d|\b(Mon|Tue|Wed|Thu|Fri|Sat|Sun)\b( \d\d [A-Z][a-z]{2})?")
PATIENCE_SECONDS = 30


def words(output):
    """The output's rows, without the column widths, ages and days that differ from run to run."""
    rows = DAY.sub("DAY", output).splitlines()
    return [["AGE" if AGE.fullmatch(word) else word for word in row.split()] for row in rows]


class Reader:
    """Someone who follows a guide in an empty directory."""

    def __init__(self, directory, environment):
        self.directory = directory
        self.environment = environment

    def follow(self, language, block):
        if language == "yaml":
            name = re.match(r"# (\S+\.yaml)\n", block)
            assert name, f"This block names no file in its first line:\n{block}"
            (self.directory / name[1]).write_text(block)
        elif language == "sh":
            for command in block.splitlines():
                self.run(command)
        else:
            assert language == "console" and block.startswith("$ "), f"No test reads this block:\n{block}"
            for example in re.split(r"^\$ ", block, flags=re.MULTILINE)[1:]:
                self.expect(*example.split("\n", 1))

    def run(self, command):
        done = subprocess.run(
            ["sh", "-ec", command],
            cwd=self.directory,
            env=self.environment,
            text=True,
            capture_output=True,
            timeout=PATIENCE_SECONDS,
        )
        assert done.returncode == 0, f"$ {command}\n{done.stderr}"
        return done.stdout

    def expect(self, command, shown):
        deadline = time.monotonic() + PATIENCE_SECONDS
        while words(printed := self.run(command)) != words(shown):
            assert time.monotonic() < deadline, f"$ {command}\n{printed}\nThe guide shows:\n{shown}"


@pytest.mark.parametrize("guide", GUIDES, ids=lambda path: path.stem)
def test_guide(guide, kube, terminal, tmp_path, request):
    text = guide.read_text()
    nodes, dra = re.search(r"`dibs sandbox --nodes (\d+)( --dra)?`", text).groups()
    for number in range(int(nodes)):
        kube.add_node(f"node-{number + 1}", resources=RESOURCES)
    if dra:
        request.getfixturevalue("gpus")
        for number in range(int(nodes)):
            kube.create(devices.resource_slice(f"node-{number + 1}"))
    if "apiVersion: kueue.x-k8s.io" in text:
        request.getfixturevalue("kueue")
    # A table can be right for a moment only. The auditor sees a stranger in reserved room at any time.
    kube.audit.strict()

    reader = Reader(tmp_path, terminal.environment | {"TZ": "UTC"})
    try:
        for language, block in BLOCK.findall(text):
            reader.follow(language, block)
    finally:
        kube.delete("HorizontalPodAutoscaler", "web")  # The shared cluster's cleanup skips this kind.


def test_the_readme_links_every_guide(pytestconfig):
    readme = (pytestconfig.rootpath / "README.md").read_text()
    linked = set(re.findall(r"\(docs/guides/(.+?\.md)\)", readme))
    assert linked and linked == {guide.name for guide in GUIDES}
