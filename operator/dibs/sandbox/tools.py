"""kubectl and helm, wrapped so that they keep out of the user's home directory."""

import shlex
import subprocess
from pathlib import Path

from dibs.sandbox.errors import SandboxError
from dibs.sandbox.processes import clean_environment
from dibs.sandbox.workspace import Workspace


class Tool:
    def __init__(self, program: Path, workspace: Workspace) -> None:
        self.path = workspace.bin / program.name
        homes = ("KUBECACHEDIR", "HELM_CACHE_HOME", "HELM_CONFIG_HOME", "HELM_DATA_HOME")
        script = [
            "#!/bin/sh",
            f'[ -n "$KUBECONFIG" ] || export KUBECONFIG={shlex.quote(str(workspace.admin_kubeconfig))}',
            "export KUBERC=off",
            *(f"export {name}={shlex.quote(str(workspace.state / name.lower()))}" for name in homes),
            f'exec {shlex.quote(str(program))} "$@"\n',
        ]
        self.path.write_text("\n".join(script))
        self.path.chmod(0o755)

    def __call__(
        self, *args: str | Path, stdin: str | None = None, check: bool = True
    ) -> subprocess.CompletedProcess[str]:
        done = subprocess.run(
            [self.path, *args], env=clean_environment(), input=stdin or "", text=True, capture_output=True
        )
        if check and done.returncode:
            command = shlex.join([self.path.name, *map(str, args)])
            raise SandboxError(f"{command} failed:\n{done.stderr.strip()}")
        return done
