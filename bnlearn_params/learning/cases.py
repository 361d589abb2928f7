"""Encoded rows held in memory, for jobs that go over them in many different selections."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bnlearn_params.data.dataset import learning_blocks
from bnlearn_params.data.encoding import Block
from bnlearn_params.data.raw import RawBlock
from bnlearn_params.errors import DataError
from bnlearn_params.graph.layout import GAP, Codes, Floats, Ints
from bnlearn_params.graph.structure import Structure
from bnlearn_params.inference.batches import all_codes


@dataclass(frozen=True)
class Cases:
    """`codes` has the axes (node, row). `index` names the rows as their source did."""

    structure: Structure
    codes: Codes
    weights: Floats
    hidden: list[int]
    index: pd.Index
    file: str

    def block(self, weights: Floats | None = None, without: int | None = None) -> Block:
        """Return the rows that have weight, or else all rows, perhaps with one column blank."""
        codes, index = self.codes, self.index
        if weights is not None:
            rows: Ints = weights.nonzero()[0]
            codes, index, weights = codes.take(rows, axis=1), index[rows], weights[rows]
        columns = list(codes)
        if without is not None:
            columns[without] = np.full_like(codes[0], GAP)
        raw = RawBlock({}, index, weights, self.file)
        return Block(self.structure._layout, columns, None, self.hidden, raw)


def read_cases(structure: Structure, data: Any, weights: Any, hidden: Collection[int]) -> Cases:
    structure, blocks = learning_blocks(structure, data, weights, hidden)
    parts = [
        (
            all_codes(block, (0, len(block))),
            np.ones(len(block)) if block.weights is None else block.weights,
            block.raw.index,
            block.raw.file,
        )
        for block in blocks
    ]
    codes, row_weights, indexes, files = zip(*parts, strict=True)
    if not any(part.any() for part in row_weights):
        raise DataError("The data has no rows, or none that has any weight.")
    index, file = indexes[0].append(list(indexes[1:])), " or ".join(dict.fromkeys(files))
    joined = np.concatenate(codes, axis=1), np.concatenate(row_weights)
    return Cases(structure, *joined, list(hidden), index, file)
