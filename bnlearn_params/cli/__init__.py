"""The `bnlearn-params` command: a thin layer of Typer over the library.

A subcommand is a function in `learning.py`, `asking.py`, `over_time.py` or `judging.py`. Typer
makes its arguments and flags from the function's annotations, and shows its docstring as the help.
Text is turned into the library's values in `parsing.py` and `spec.py`, and results go out through
`printing.py` and `writing.py`. Whatever the public API can do is called through it, as `bp`.
"""

import os
import sys
import warnings
from typing import Annotated

from typer import Abort, Exit, Option, Typer

import bnlearn_params as bp
from bnlearn_params.cli import asking, judging, learning, over_time
from bnlearn_params.cli.option_groups import with_groups
from bnlearn_params.cli.printing import printable
from bnlearn_params.errors import BayesNetError, speaking_of_flags

app = Typer(
    help="Learn the parameters of Bayesian networks, and query them exactly.",
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for _command in (*learning.COMMANDS, *asking.COMMANDS, *over_time.COMMANDS, *judging.COMMANDS):
    app.command()(with_groups(_command))


@app.command()
def compile_kernels() -> None:
    """Compile every kernel into the cache on disk, so that no later job waits for the compiler."""
    bp.compile_kernels()
    print("The kernels are compiled.")


def _print_version(is_asked: bool) -> None:
    if is_asked:
        print(f"bnlearn-params {bp.__version__}")
        raise Exit


_VERSION = Option("--version", help="Print the version.", callback=_print_version, is_eager=True)


@app.callback()
def _global_flags(version: Annotated[bool, _VERSION] = False) -> None:
    """Declare the flags that come before a subcommand."""


def _complain(severity: str, message: object) -> None:
    print(f"{severity}: {printable(' '.join(str(message).splitlines()))}", file=sys.stderr)


def main(arguments: list[str] | None = None) -> int:
    """Run the command, and return its exit status. Bad input gets one line and no traceback.

    The status is 1 for bad input and 2 for a wrong argument. After Ctrl-C or a closed pipe it is
    128 plus the number of that signal, as a shell would report it.
    """
    arguments = sys.argv[1:] if arguments is None else arguments
    try:
        with warnings.catch_warnings(), speaking_of_flags():
            warnings.showwarning = lambda message, *_: _complain("warning", message)
            status = app(arguments or ["--help"], prog_name="bnlearn-params", standalone_mode=False)
        sys.stdout.flush()
        return int(status or 0)
    except BrokenPipeError:
        # A reader such as head has seen enough. Python flushes again at exit, so give it a sink.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (KeyboardInterrupt, Abort):
        return 130
    except OSError as error:
        _complain("error", f"{error.filename}: {error.strerror}." if error.filename else error)
    except (BayesNetError, ImportError, MemoryError, UnicodeEncodeError) as error:
        _complain("error", error)
    except Exception as error:
        if not hasattr(error, "format_message"):  # Typer does not export its usage errors' base
            raise
        _complain("error", f"{error.format_message()} See --help.")
        return 2
    return 1
