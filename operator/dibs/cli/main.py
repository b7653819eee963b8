"""The commands, put together. Each imports what is slow to load only when it runs."""

from typing import Any

import typer
from typer.core import TyperGroup

from dibs.cli import options
from dibs.cli.book.command import book
from dibs.cli.calendar.command import calendar
from dibs.cli.check.command import check
from dibs.cli.cleanup import cleanup
from dibs.cli.demo import demo
from dibs.cli.maintain.command import maintain
from dibs.cli.manage.command import cancel, end, extend, skip
from dibs.cli.move.command import move
from dibs.cli.report.command import report
from dibs.cli.reserve.command import reserve
from dibs.cli.run import run
from dibs.cli.sandbox import sandbox
from dibs.cli.top.command import top
from dibs.cli.ui.command import ui
from dibs.cli.ui.server_command import ui_server
from dibs.cli.why.command import why


class Commands(TyperGroup):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        return super().parse_args(ctx, options.command_first(args))


app = typer.Typer(
    cls=Commands,
    help="Reserve Kubernetes node capacity for pods that do not exist yet.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    check,
    why,
    top,
    book,
    extend,
    skip,
    end,
    cancel,
    calendar,
    ui,
    maintain,
    reserve,
    move,
    report,
    run,
    ui_server,
    cleanup,
    sandbox,
    demo,
):
    app.command()(command)
