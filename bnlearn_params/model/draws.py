"""Draws from the posterior over all tables."""

from functools import cached_property

import numpy as np
import pandas as pd

from bnlearn_params.graph.labels import Label
from bnlearn_params.graph.layout import Floats
from bnlearn_params.graph.structure import Structure, label_index
from bnlearn_params.model.family import read_only
from bnlearn_params.model.network import Network


class PosteriorDraws:
    """Tables drawn by `sample_posterior`. Pass it to `credible_interval`.

    `draws[node]` has the axes chain, draw, the node's parents in order, then the node.
    """

    def __init__(self, structure: Structure, thetas: Floats) -> None:
        self._structure, self._thetas = structure, thetas

    @property
    def structure(self) -> Structure:
        return self._structure

    def __getitem__(self, node: Label) -> Floats:
        layout, v = self._structure._layout, self._structure._position(node)
        cells = self._thetas[..., layout.offsets[v] : layout.offsets[v + 1]]
        return read_only(cells.reshape(*cells.shape[:2], *layout.shapes[v]))

    @property
    def mean(self) -> Network:
        """The network of posterior mean tables."""
        theta = self._structure._layout.normalised(self._thetas.mean((0, 1)))
        return Network._from_flat(self._structure, theta)

    @property
    def diagnostics(self) -> pd.DataFrame:
        """Per node, its cells' largest `r_hat` and smallest bulk effective sample size `ess`."""
        return self._diagnostics.copy()

    @cached_property
    def _diagnostics(self) -> pd.DataFrame:
        from arviz_stats.base import array_stats

        chains, draws, size = self._thetas.shape
        r_hat, ess = np.ones(size), np.full(size, float(chains * draws))
        moving = np.ptp(self._thetas, axis=(0, 1)) > 0
        if moving.any():
            cells = np.moveaxis(self._thetas[..., moving], -1, 0)
            half = draws // 2  # a single chain is compared with itself, half against half
            compared = cells if chains > 1 else cells[..., : 2 * half].reshape(-1, 2, half)
            with np.errstate(all="ignore"):
                r_hat[moving] = array_stats.rhat(compared, chain_axis=-2, draw_axis=-1)
                ess[moving] = array_stats.ess(cells, chain_axis=-2, draw_axis=-1)
        starts = self._structure._layout.offsets[:-1]
        columns = {"r_hat": np.fmax.reduceat(r_hat, starts), "ess": np.fmin.reduceat(ess, starts)}
        return pd.DataFrame(columns, label_index(self._structure.nodes, "node"))

    def __repr__(self) -> str:
        chains, draws, _ = self._thetas.shape
        return (
            f"<PosteriorDraws: {chains} chains of {draws:,} draws, R-hat at most "
            f"{self._diagnostics['r_hat'].max():.3f}, effective sample size at least "
            f"{self._diagnostics['ess'].min():,.0f}>"
        )
