"""When two labels name the same node or state."""

import re
import unicodedata
from collections.abc import Hashable, Iterable
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

Label = Hashable

_NUMBER = re.compile(r"[+-]?(?:\d{1,400}(?:\.\d{0,400})?|\.\d{1,400})(?:e[+-]?\d{1,4})?", re.ASCII)
_INTERVAL = re.compile(r"([(\[])([^,]*),([^,]*)([)\]])")


def plain(label: Any) -> Label:
    """Return a NumPy scalar as the Python value that it prints as."""
    if not isinstance(label, np.generic) or isinstance(label, np.datetime64 | np.timedelta64):
        return label
    return float(str(label)) if isinstance(label, np.floating) else label.item()


def exact_key(label: Label) -> Hashable:
    """Return a key under which True and 1, which Python holds equal, differ."""
    return (bool, bool(label)) if isinstance(label, bool | np.bool_) else label


def as_number(label: Label) -> Decimal | None:
    """Return the number that a label is or spells, if any."""
    text = str(label).strip().lower()
    return Decimal(text) if _NUMBER.fullmatch(text) else None


def loose_key(label: Label) -> Hashable:
    """Return a key shared by 1, 1.0 and "1", by True and "TRUE", and by "Yes" and " yes"."""
    text = unicodedata.normalize("NFC", str(label)).strip().casefold()
    if _NUMBER.fullmatch(text):
        return Decimal(text)
    if interval := _INTERVAL.fullmatch(text):
        left, low, high, right = interval.groups()
        return left, loose_key(low), loose_key(high), right
    return text


class LabelIndex:
    """Finds a label's position among known labels: exactly, or else loosely."""

    def __init__(self, labels: Iterable[Label]) -> None:
        self.labels = tuple(labels)
        self.is_text = set(map(type, self.labels)) <= {str}
        keys = self.labels if self.is_text else map(exact_key, self.labels)
        self._exact = dict(zip(keys, range(len(self.labels)), strict=True))
        self._loose: dict[Hashable, list[int]] | None = None

    def exact_matches(self, label: Label) -> list[int]:
        key = label if type(label) is str else exact_key(label)
        try:
            position = self._exact.get(key)
        except TypeError:  # not hashable, so not a label
            return []
        if position is None:
            return []
        if len(self._exact) == len(self.labels):
            return [position]
        return [
            at for at, known in enumerate(self.labels) if self._exact[exact_key(known)] == position
        ]

    def matches(self, label: Label) -> list[int]:
        """Return every position that fits best."""
        if exact := self.exact_matches(label):
            return exact
        if self._loose is None:
            loose: dict[Hashable, list[int]] = {}
            for position, known in enumerate(self.labels):
                loose.setdefault(loose_key(known), []).append(position)
            self._loose = loose
        close = self._loose.get(loose_key(label), [])
        return [i for i in close if str(self.labels[i]) == str(label)] or close

    def find(self, label: Label) -> int | None:
        """Return the position if exactly one fits."""
        if type(label) is str and label in self._exact and len(self._exact) == len(self.labels):
            return self._exact[label]
        found = self.matches(label)
        return found[0] if len(found) == 1 else None


def label_index(labels: Iterable[Label], name: Label = None) -> pd.Index:
    """Return labels as a pandas index in which each keeps its type."""
    items = list(labels)
    mixed = len({type(label) for label in items}) > 1
    return pd.Index(items, name=name, dtype=object if mixed else None, tupleize_cols=False)
