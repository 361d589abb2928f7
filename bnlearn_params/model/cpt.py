"""One node's conditional probability table."""

from typing import Any

import numpy as np
import pandas as pd

from bnlearn_params.graph.layout import Floats
from bnlearn_params.graph.structure import Structure
from bnlearn_params.model import html
from bnlearn_params.model.family import Family, read_only


class CPT(Family):
    """P(node | parents), as `Network.cpt` returns it."""

    def __init__(
        self, structure: Structure, v: int, values: Floats, counts: Floats | None = None
    ) -> None:
        super().__init__(structure, v)
        self._values, self._counts = values, counts

    @property
    def values(self) -> Floats:
        """Read-only probabilities. Axes: the parents in order, then the node."""
        return read_only(self._values)

    def to_frame(self) -> pd.DataFrame:
        """Return one row per parent configuration and one column per state."""
        return self._frame(self._values)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Floats:
        return np.array(self.values, dtype=dtype, copy=copy)

    def __repr__(self) -> str:
        return f"{self._title()}\n{self.to_frame()}"

    def _repr_html_(self) -> str:
        return html.family_table(self, self._title(), self._values, counts=self._counts)
