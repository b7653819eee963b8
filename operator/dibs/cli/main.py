"""The commands, put together. Each imports what is slow to load only when it runs."""

import typer

from dibs.cli.cleanup import cleanup
from dibs.cli.demo import demo
from dibs.cli.run import run
from dibs.cli.sandbox import sandbox

app = typer.Typer(
    help="Reserve Kubernetes node capacity for pods that do not exist yet.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (run, cleanup, sandbox, demo):
    app.command()(command)
