"""What an expert's file says about a network beyond its mathematics."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from bnlearn_params.graph.labels import Label

Position = tuple[float, float]
"""The (x, y) of a node in its author's diagram, in any unit. y grows downward."""


@dataclass(frozen=True)
class Annotations:
    """They go with a graph into every model that is fitted on it, and no answer depends on them.

    Attributes
    ----------
    titles, positions
        By node, where the file gives them. A title that only repeats the name is left out.
    source, encoding
        The file's name without its folder, and the encoding that it was read in.
    extras
        The sorts of content that the file has and a plain `save` would drop, such as "comments".
    """

    titles: Mapping[Label, str] = field(default_factory=dict)
    positions: Mapping[Label, Position] = field(default_factory=dict)
    source: str = ""
    encoding: str = "utf-8"
    extras: tuple[str, ...] = ()
