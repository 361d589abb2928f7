"""What the plots share. The colours are Okabe and Ito's, which colour-blind readers tell apart."""

from typing import Any

from bnlearn_params.extras import require

BLUE, ORANGE, GREY = "#0072B2", "#E69F00", "#6b6b6b"
PALE_BLUE, PALE_ORANGE = "#dcebf5", "#fbe6b8"
COLOURS = BLUE, "#D55E00", "#009E73", "#CC79A7", ORANGE, "#56B4E9", "black"

AS_TYPED: dict[str, Any] = {"parse_math": False, "usetex": False}
"""Options for any text that holds a label, in which $ would otherwise start a formula."""


def axes(ax: Any, size: tuple[float, float]) -> Any:
    """Return `ax`, or the axes of a new figure of `size` inches."""
    if ax is None:
        _, ax = require("matplotlib.pyplot", "plot").subplots(figsize=size, layout="constrained")
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def legend(ax: Any, handles: list[Any], labels: list[str], **options: Any) -> None:
    # Labels are set afterwards because matplotlib hides those that start with an underscore.
    box = ax.legend(handles, ["x"] * len(labels), frameon=False, **options)
    for text, label in zip(box.get_texts(), labels, strict=True):
        text.set(text=label, **AS_TYPED)
