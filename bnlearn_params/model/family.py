"""What a table and its posterior share: one node, its parents and their states."""

from typing import Any

import pandas as pd

from bnlearn_params.graph.labels import Label
from bnlearn_params.graph.layout import Floats
from bnlearn_params.graph.structure import Structure


class Family:
    """Labels for arrays whose axes are a node's parents in order, then the node."""

    def __init__(self, structure: Structure, v: int) -> None:
        self._structure, self._v = structure, v

    @property
    def node(self) -> Label:
        return self._structure.nodes[self._v]

    @property
    def parents(self) -> tuple[Label, ...]:
        return self._structure.parents(self.node)

    @property
    def states(self) -> tuple[Label, ...]:
        return self._structure._state_index(self._v).labels

    def _title(self) -> str:
        given = ", ".join(map(str, self.parents))
        return f"P({self.node} | {given})" if self.parents else f"P({self.node})"

    def _frame(self, values: Floats) -> pd.DataFrame:
        parents = self._structure._parents[self._v]
        index = None
        if len(parents) == 1:
            index = self._structure._pandas_index(parents[0])
        elif parents:
            index = self._structure._product_index(parents)
        rows = values.reshape(-1, values.shape[-1])
        return pd.DataFrame(rows, index, self._structure._pandas_index(self._v), copy=True)


def read_only(array: Any) -> Floats:
    """Return a view that cannot be written to, also after the owner has been unpickled."""
    view: Floats = array.view()
    view.flags.writeable = False
    return view
