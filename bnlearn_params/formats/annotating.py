"""Gathering a file's titles and positions, and noting what else a plain `save` would drop."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence

from bnlearn_params.graph.annotations import Annotations, Position
from bnlearn_params.graph.labels import Label, as_number

_NON_CHANCE_EXTRAS = DECISIONS, UTILITIES, OTHER_NODES = "decisions", "utilities", "other nodes"
# The names that programs, and our own writers, give to a network that has none.
_NO_NAMES = ("", "unknown", "unnamed")
# The comments that `save` itself writes: Netica's first line, and the closing notes.
_OWN_COMMENT = re.compile(r"(?://|%) (?:~->\[DNET-1\]->~|bnlearn-params-)[^\n]*+")
# The property "position = (120, 60)", as JavaBayes and AIspace write it in BIF and XMLBIF.
_POSITION_PROPERTY = re.compile(r'"?position\s*+=\s*+\(([^(),]*+),([^(),]*+)\)')
_FARTHEST = 1e9
"""A coordinate past this is damage, and would overflow a drawing."""


def needs_partial(extras: Iterable[str]) -> bool:
    """Whether `load` needs ``partial=True`` for a file that has these sorts of content."""
    return any(extra in _NON_CHANCE_EXTRAS for extra in extras)


class Annotator:
    """What a reader finds besides the network. Nodes go by their names in the file."""

    def __init__(self) -> None:
        self.titles: dict[str, str] = {}
        self.positions: dict[str, Position] = {}
        self._extras: set[str] = set()

    def note(self, extra: str, is_present: object = True) -> None:
        """Note a sort of content, in words that follow "drops the", such as "equations"."""
        if is_present:
            self._extras.add(extra)

    def note_network_name(self, name: str) -> None:
        self.note("network's name", name.strip().lower() not in _NO_NAMES)

    def note_comments(self, text: str, without_comments: str) -> None:
        """Compare a text with the same in which every comment is blanked."""
        others = _OWN_COMMENT.sub(lambda match: " " * len(match[0]), text)
        self.note("comments", others != without_comments)

    def add_title(self, name: str, title: str) -> None:
        if (title := " ".join(title.split())) not in ("", name):
            self.titles[name] = title
            self.note("titles")

    def add_position(self, name: str, coordinates: Sequence[str]) -> None:
        """Take "x y" or a box's "left top right bottom". Anything else is no position."""
        self.note("positions", coordinates)
        numbers = [math.nan if x is None else float(x) for x in map(as_number, coordinates)]
        if len(numbers) in (2, 4) and all(abs(x) < _FARTHEST for x in numbers):
            xs, ys = numbers[::2], numbers[1::2]
            # Nodes that are a hair apart would stretch a drawing without bound.
            self.positions[name] = round(sum(xs) / len(xs), 3), round(sum(ys) / len(ys), 3)

    def add_property(self, name: str, text: str) -> None:
        """Take a property of BIF or XMLBIF, which is free text."""
        if position := _POSITION_PROPERTY.match(text.strip()):
            self.add_position(name, position.groups())
        else:
            self.note("properties", text.strip(" \t\n;"))

    def annotations(self, label_of: Mapping[str, Label], source: str, encoding: str) -> Annotations:
        """Return those of the nodes that are kept, which are the keys of `label_of`."""
        titles = {label_of[x]: title for x, title in self.titles.items() if x in label_of}
        positions = {label_of[x]: xy for x, xy in self.positions.items() if x in label_of}
        return Annotations(titles, positions, source, encoding, self.extras)

    @property
    def extras(self) -> tuple[str, ...]:
        return tuple(sorted(self._extras))
