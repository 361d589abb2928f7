"""Where a command's model goes: into a copy of the file that it came from, if that can be."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from typer import Option

import bnlearn_params as bp
from bnlearn_params.cli.parsing import network_options
from bnlearn_params.errors import BayesNetError, FormatError, TooLargeError, warn
from bnlearn_params.formats.annotating import needs_partial
from bnlearn_params.formats.io import check_writable
from bnlearn_params.formats.rewriting import can_rewrite, check_formats
from bnlearn_params.graph.structure import graph_of
from bnlearn_params.model.posterior import Model


@dataclass(frozen=True)
class SaveOptions:
    """How to write the output, for `fit`, `update` and `convert`."""

    like: Annotated[
        Path | None,
        Option(help="Write the tables into a copy of this file; by default the input."),
    ] = None
    plain: Annotated[
        bool, Option("--plain", help="Write only the network, even in the input's format.")
    ] = False

    def check(self, source: str, output: Path | None) -> None:
        """Fail before a long fit, not after it."""
        if self.like and (self.plain or not output):
            raise BayesNetError("--like needs --output, and does not go with --plain.")
        if output and self.like:
            check_formats(output, self.like)
            self.like.stat()
        elif output and not self._keeps(source, output):
            check_writable(output)

    def _keeps(self, source: str, output: Path) -> bool:
        return not self.plain and can_rewrite(output, Path(source)) and Path(source).is_file()

    def save(self, model: Model, source: str, output: Path) -> None:
        """Save a model that was made from the argument `source`.

        Flags may have changed its structure, and only the graph of that file may be sound. Then the
        file cannot take the tables, which is an error only if the user has asked for that.
        """
        if self.like:
            bp.save(model, output, like=self.like, encoding=network_options().network_encoding)
            return
        if self._keeps(source, output) and _can_be_loaded_again(model):
            try:
                bp.save(model, output, like=source)
            except (FormatError, TooLargeError) as error:
                if graph_of(model).annotations.extras:
                    warn(f"{output} gets only the network. {error}")
            else:
                return
        bp.save(model, output)


def _can_be_loaded_again(model: Model) -> bool:
    """Without --partial, the output must load without it too, so it cannot keep a utility."""
    return network_options().partial or not needs_partial(graph_of(model).annotations.extras)
