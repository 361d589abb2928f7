"""The `bnlearn-params` command."""

import os
import sys
import warnings
from typing import Annotated, Any

import typer

from bnlearn_params.cli import asking, judging, learning
from bnlearn_params.cli.groups import with_groups
from bnlearn_params.cli.printing import printable
from bnlearn_params.errors import BayesNetError, speaking_of_flags
from bnlearn_params.version import __version__

app = typer.Typer(
    help="Learn the parameters of Bayesian networks, and query them exactly.",
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for _command in (*learning.COMMANDS, *asking.COMMANDS, *judging.COMMANDS):
    app.command()(with_groups(_command))


def _print_version(is_asked: bool) -> None:
    if is_asked:
        print(f"bnlearn-params {__version__}")
        raise typer.Exit


@app.callback()
def _start(
    version: Annotated[
        bool,
        typer.Option(
            "--version", help="Print the version.", callback=_print_version, is_eager=True
        ),
    ] = False,
) -> None:
    pass


def _say(kind: str, message: object) -> None:
    print(f"{kind}: {printable(' '.join(str(message).splitlines()))}", file=sys.stderr)


def _show_warning(message: object, *_: Any, **__: Any) -> None:
    _say("warning", message)


def main(arguments: list[str] | None = None) -> int:
    """Run the command, and return its exit status. Bad input gets one line and no traceback."""
    arguments = sys.argv[1:] if arguments is None else arguments
    try:
        with warnings.catch_warnings(), speaking_of_flags():
            warnings.showwarning = _show_warning
            status = app(arguments or ["--help"], prog_name="bnlearn-params", standalone_mode=False)
        sys.stdout.flush()
        return int(status or 0)
    except BrokenPipeError:  # the reader, such as head, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (KeyboardInterrupt, typer.Abort):
        return 130
    except OSError as error:
        _say("error", f"{error.filename}: {error.strerror}." if error.filename else error)
    except (BayesNetError, ImportError, MemoryError, UnicodeEncodeError) as error:
        _say("error", error)
    except Exception as error:
        if not hasattr(error, "format_message"):  # typer does not export its usage errors' base
            raise
        _say("error", f"{error.format_message()} See --help.")
        return 2
    return 1
