"""`dibs sandbox --ui`, as someone runs it who has installed the wheel and has no checkout."""

import os
import re
import signal
import subprocess
from itertools import takewhile

from playwright.sync_api import expect

from dibs.sandbox import programs
from dibs.sandbox.processes import free_port
from tests.harness.shared import KUBERNETES
from tests.harness.wheel import install_wheel


def test_the_sandbox_serves_the_page_from_an_installed_wheel(browse, no_cluster, shared_site, tmp_path):
    shared_site.stop()
    programs.fetch(KUBERNETES)
    env = {"PATH": os.defpath, "HOME": str(tmp_path), "XDG_CACHE_HOME": str(programs.cache().parent)}
    env["TZ"] = "America/Los_Angeles"
    port = free_port()
    command = [install_wheel(tmp_path), "sandbox", "--ui", "--no-browser", f"--port={port}"]
    command += ["--kubernetes", KUBERNETES, "--dir", tmp_path / "box"]

    with subprocess.Popen(command, cwd=tmp_path, env=env, stdout=subprocess.PIPE, text=True) as sandbox:
        try:
            welcome = "".join(takewhile(lambda line: "Ctrl-C" not in line, sandbox.stdout))
            addresses = dict(re.findall(r"(\w+) +(http://\S+)", welcome))
            assert list(addresses) == ["administrator", "vision", "speech", "search"], welcome
            assert addresses["administrator"].startswith(f"http://127.0.0.1:{port}/#token=")
            administrator, search = browse(addresses["administrator"]), browse(addresses["search"])
            expect(administrator.bars("evaluate")).to_have_accessible_name(re.compile("tentative"))
            expect(search.row("speech")).to_have_count(0)

            search.book(GPUs=4, Start=search.at(9), Name="index")

            search.hears("Booked")
            administrator.press("Next")
            expect(administrator.bars("index")).to_have_accessible_name(re.compile("search, 4 GPUs, firm"))

            sandbox.send_signal(signal.SIGINT)
            assert sandbox.wait(30) == 0
        finally:
            sandbox.kill()
