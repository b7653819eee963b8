"""`kubectl dibs`, and `kubectl_complete-dibs`, which kubectl runs to complete it."""

import os
import shlex
import sys
from contextlib import suppress

from dibs.cli.main import app

# Cobra's directives, which end the list of completions.
FILES, NO_FILES = ":0", ":4"


def main() -> None:
    app(prog_name="kubectl dibs")


def complete() -> None:
    """The last argument is the word to complete. Typer is asked for it just as bash would ask."""
    words = ["dibs", *(sys.argv[1:] or [""])]
    os.environ.update(
        _DIBS_COMPLETE="complete_bash", COMP_WORDS=shlex.join(words), COMP_CWORD=str(len(words) - 1)
    )
    with suppress(SystemExit):
        app(prog_name="dibs")
    print(FILES if words[-2] == "--kubeconfig" else NO_FILES)
