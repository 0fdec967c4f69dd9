"""The `tk` command. Each module parses one command's options, calls the library and prints."""

import os
import sys
from importlib import import_module
from typing import Annotated

import typer

from telemetry_kit.errors import TkError, UsageError

COMMANDS = ("ingest", "eacct", "ereport", "sql", "store")


def _show_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version

        print(f"tk {version('telemetry-kit')}")
        raise typer.Exit


def _root(
    _version: Annotated[
        bool, typer.Option("--version", "-v", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Where a cluster's energy went, from the files that it already has.

    Try it on the synthetic sample: tk eacct -j 1514938 -r
    """


def build(names: tuple[str, ...] = COMMANDS) -> typer.Typer:
    app = typer.Typer(
        callback=_root,
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    for name in names:
        command = getattr(import_module(f"{__name__}.{name}"), name)
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name)
        else:
            app.command(name)(command)
    return app


def main() -> None:
    # Setting up every command would take a tenth of the time that a query has.
    asked = tuple(name for name in sys.argv[1:2] if name in COMMANDS)
    try:
        build(asked or COMMANDS)(prog_name="tk")
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (TkError, OSError) as error:
        from telemetry_kit.cli.common import tell

        tell(*f"tk: {error}".splitlines())
        sys.exit(2 if isinstance(error, UsageError) else 1)
