"""One node's conditional probability table."""

from typing import Any

import numpy as np
import pandas as pd

from bnlearn_params import markup
from bnlearn_params.arrays import Floats, read_only
from bnlearn_params.graph.family import Family, title_of
from bnlearn_params.graph.graph import Graph


class CPT(Family):
    """P(node | parents), as `Network.cpt` returns it."""

    def __init__(self, graph: Graph, v: int, values: Floats, counts: Floats | None = None) -> None:
        super().__init__(graph, v)
        self._values, self._counts = values, counts

    @property
    def values(self) -> Floats:
        """Read-only probabilities. Axes: the parents in order, then the node."""
        return read_only(self._values)

    def to_frame(self) -> pd.DataFrame:
        """Return one row per parent configuration and one column per state."""
        return table_frame(self._graph, self._v, self._values)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Floats:
        return np.array(self.values, dtype=dtype, copy=copy)

    def __repr__(self) -> str:
        return f"{title_of(self._graph, self._v)}\n{self.to_frame()}"

    def _repr_html_(self) -> str:
        return markup.family_table(
            self._graph, self._v, title_of(self._graph, self._v), self._values, counts=self._counts
        )


def table_frame(graph: Graph, v: int, values: Floats) -> pd.DataFrame:
    rows = values.reshape(-1, values.shape[-1])
    return pd.DataFrame(rows, graph.row_index(v), graph.pandas_index(v), copy=True)
