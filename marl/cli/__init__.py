"""The `marl-run` command. Each subcommand imports what it needs when it runs, so that help is instant."""

from __future__ import annotations

import io
import logging
import signal
import sys
import warnings
from typing import Annotated

import typer

import marl
from marl.cli import (
    check_env,
    check_mixer,
    check_network,
    collect,
    compare,
    copy,
    cross_play,
    evaluate,
    export,
    importing,
    listing,
    report,
    resume,
    status,
    sweep,
    train,
)
from marl.errors import EnvError, InputError, RunError
from marl.runtime import claim_process
from marl_envs.vector.streams import forgiving_output

app = typer.Typer(
    add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None
)
app.command("train")(train.command)
app.command("resume")(resume.command)
app.command("eval")(evaluate.command)
app.command("compare")(compare.command)
app.command("cross-play")(cross_play.command)
app.command("export")(export.command)
app.command("collect")(collect.command)
app.command("import")(importing.command)
app.command("sweep")(sweep.command)
app.command("report")(report.command)
app.command("status")(status.command)
app.command("copy")(copy.command)
app.command("check-env")(check_env.command)
app.command("check-mixer")(check_mixer.command)
app.command("check-network")(check_network.command)
app.command("list")(listing.command)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"marl-run {marl.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Cooperative multi-agent reinforcement learning."""


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        label = "warning: " if record.levelno >= logging.WARNING else ""
        print(label + record.getMessage(), file=sys.stderr)


def main() -> None:
    """Run the command line.

    The exit status is 0 when done, 1 if the run or the check failed, 2 for bad input, and 129, 130 or 143
    after a signal.
    """
    claim_process()
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")  # an encoding such as cp1252 lacks λ and ε
    with forgiving_output():
        _run()


def _run() -> None:
    for logger in map(logging.getLogger, ("marl", "marl_envs")):
        logger.handlers = [_Messages()]
        logger.propagate = False
        logger.setLevel(logging.INFO)
    warnings.showwarning = lambda message, *_, **__: print(f"warning: {message}", file=sys.stderr)
    before = signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # so that half-written files are removed
    try:
        app(prog_name="marl-run")
    except (InputError, EnvError, RunError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
    except OSError as error:
        print(f"error: {error}. Check the path, its permissions and the free disk space.", file=sys.stderr)
        sys.exit(1)
    finally:
        signal.signal(signal.SIGTERM, before or signal.SIG_DFL)
