"""What the plots share. The colours are Okabe and Ito's, which colour-blind readers tell apart."""

from collections.abc import Collection, Iterable
from typing import IO, TYPE_CHECKING, Any, TypeAlias

import numpy as np

from bnlearn_params.arrays import Floats
from bnlearn_params.extras import require

if TYPE_CHECKING:
    import matplotlib.artist
    import matplotlib.axes

# Matplotlib may not be installed, so its types are named only for the type checker.
Axes: TypeAlias = "matplotlib.axes.Axes"
Artist: TypeAlias = "matplotlib.artist.Artist"
Distribution: TypeAlias = Any
"""What `query` returns for a continuous node: one of SciPy's distributions, which have no types."""
Options: TypeAlias = dict[str, Any]
"""Keyword arguments for matplotlib."""

BLUE, ORANGE, VERMILION, GREY = "#0072B2", "#E69F00", "#D55E00", "#6b6b6b"
PALE_BLUE, PALE_ORANGE = "#dcebf5", "#fbe6b8"
COLOURS = BLUE, VERMILION, "#009E73", "#CC79A7", ORANGE, "#56B4E9", "black"
POINTS_PER_INCH = 72
MOST_MARKERS = 60
"""A line through this many points or more is drawn without markers."""

AS_TYPED: Options = {"parse_math": False, "usetex": False}
"""Options for any text that holds a label, in which $ would otherwise start a formula."""


def axes(ax: "Axes | None", size: tuple[float, float]) -> Axes:
    """Return `ax`, or the axes of a new figure of `size` inches, with no top or right border."""
    if ax is None:
        _, ax = require("matplotlib.pyplot", "plot").subplots(figsize=size, layout="constrained")
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def is_count(distribution: Distribution) -> bool:
    return bool(getattr(distribution, "is_discrete", False))


def heights(distribution: Distribution, grid: Floats) -> Floats:
    """Return the density on the grid. A count's probability is a step of width 1 around it."""
    return np.asarray(distribution.pdf(np.rint(grid) if is_count(distribution) else grid))


def legend(ax: Axes, handles: Iterable[Artist], labels: Collection[str], **options: Any) -> None:
    """Add a legend whose labels appear as typed."""
    # Labels are set afterwards because matplotlib hides those that start with an underscore.
    box = ax.legend(handles, ["x"] * len(labels), frameon=False, **options)
    for text, label in zip(box.get_texts(), labels, strict=True):
        text.set(text=label, **AS_TYPED)


def save_and_close(ax: Axes, stream: IO[bytes] | IO[str], **options: object) -> None:
    """Write the figure of `ax` with `savefig`'s options, and free it."""
    pyplot = require("matplotlib.pyplot", "plot")
    pyplot.figure(ax.figure).savefig(stream, **options)
    pyplot.close(ax.figure)
