"""The warnings of a plain `save`, which may lose much of an expert's file."""

import warnings
from contextlib import suppress
from pathlib import Path

from bnlearn_params.errors import BayesNetError, BayesNetWarning, advice, listed, shown, warn
from bnlearn_params.files import extension
from bnlearn_params.formats.annotating import needs_partial
from bnlearn_params.formats.parsing import parse, read_bytes
from bnlearn_params.formats.rewriting import can_rewrite
from bnlearn_params.model.assembly import Joint


def warn_of_dropped_content(joint: Joint, path: Path) -> None:
    """Name what the file that is replaced holds, or else what the model's own file did."""
    annotations = joint.graph.annotations
    if extras := _extras_of(path):
        _warn(extras, path, path)
    elif annotations.extras:
        _warn(annotations.extras, Path(annotations.source), path)
    if names := listed(joint.graph.nodes[v] for v in joint.unset):
        warn(
            f"{names} is not filled in, and {path} gets its stand-in numbers as if they were "
            f"meant. Fit the network first, or save with {advice('like=', '--like')} or as .json."
        )


def _extras_of(path: Path) -> tuple[str, ...]:
    """Return the sorts of content in a file that exists and can be read."""
    if path.is_file():
        quietly = warnings.catch_warnings(action="ignore", category=BayesNetWarning)
        with quietly, suppress(BayesNetError, OSError):
            content = read_bytes(path).removeprefix(b"\xef\xbb\xbf")
            # Any bytes are Latin-1, and only the syntax matters here.
            return parse(path, content, "latin-1", expand=True).annotator.extras
    return ()


def _warn(extras: tuple[str, ...], source: Path, path: Path) -> None:
    *others, last = extras
    content = f"{', '.join(others)} and {last}" if others else last
    flags = f"--partial --like {source}" if needs_partial(extras) else f"--like {source}"
    like = advice(f"like={shown(str(source))}", flags)
    how = "save" if can_rewrite(path, source) else f"save as {extension(source)}"
    warn(
        f"A plain save drops the {content} of {source.name}. To keep them, {how} with {like}, "
        "which replaces only the tables."
    )
