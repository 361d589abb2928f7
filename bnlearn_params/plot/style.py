"""What the plots share. The colours are Okabe and Ito's, which colour-blind readers tell apart."""

from typing import Any

from bnlearn_params.extras import require

BLUE, ORANGE, GREY = "#0072B2", "#E69F00", "#6b6b6b"
PALE_BLUE, PALE_ORANGE = "#dcebf5", "#fbe6b8"

AS_TYPED: dict[str, Any] = {"parse_math": False, "usetex": False}
"""Options for any text that holds a label, in which $ would otherwise start a formula."""


def axes(ax: Any, size: tuple[float, float]) -> Any:
    """Return `ax`, or the axes of a new figure of `size` inches."""
    if ax is None:
        _, ax = require("matplotlib.pyplot", "plot").subplots(figsize=size, layout="constrained")
    ax.spines[["top", "right"]].set_visible(False)
    return ax
