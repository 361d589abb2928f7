"""`compare`: what changed from one model to another."""

import numpy as np
import pandas as pd

from bnlearn_params.graph.labels import Label
from bnlearn_params.graph.time import Previous
from bnlearn_params.learning.comparing.profiles import compare_profiles
from bnlearn_params.learning.comparing.rows import Pair
from bnlearn_params.learning.comparing.tables import compare_table
from bnlearn_params.model.posterior import Model, posterior_of

SIGNIFICANCE = 0.05
"""The most chance that any row is marked as contradicted, if the old model is right."""
_COLUMNS = ["node", "given", "cases", "distance", "state", "old", "new", "p_value"]


def compare(old: Model, new: Model) -> pd.DataFrame:
    """Show how far each row of each node has moved, and where the cases contradict the old model.

    Parameters
    ----------
    old : Network or PosteriorDraws
        The baseline, such as an expert's file. If it was fitted, or its file records how many cases
        each row rests on (its experience), the tests allow for the sampling error in its numbers.
        They take those numbers as exact if `new` was fitted with it as a `priors.Expert`.
    new : Network or PosteriorDraws
        A model with the same nodes, states and parents, in any order. The nodes' kinds may differ.
        There are p-values only if it is a fitted model or posterior draws. If it came from `update`
        on `old`, a table is tested on the added cases alone.

    Returns
    -------
    DataFrame
        One row for each configuration of each node's discrete parents, with the largest `distance`
        first. Decision nodes are left out. A node that is not a table, and has over 4,096
        configurations, gets a single row that averages over them.

        - `node` and `given` say which row it is, and `cases` how many the new model has there. For
          a logistic or noisy-MAX node, or one with `terms`, that may be an expected number.
        - `distance` is the total variation, `½ Σ |old − new|`: the most by which the probability of
          any event differs. It is averaged over a seeded sample of any continuous parents.
        - `state` is what moved most, with its `old` and `new` value: a state's probability, a
          number's mean or sd, or a slope on a continuous parent. `old` is NaN in a row that was not
          filled in, whose distance is from its uniform stand-in.
        - `p_value` tests this row's cases against the old model. It is NaN if there was no test.
        - `contradicted` marks the rows whose p-value is under 0.05 divided by the number of tests.
          If the old model is right, any mark has a chance of at most 5%.

    Raises
    ------
    StructureError
        If the nodes, states or parents differ.

    Examples
    --------
    >>> import bnlearn_params as bp
    >>> asia = bp.example("asia")
    >>> cases = bp.sample(asia, 1000, seed=0)
    >>> cases.loc[:99, "xray"] = "yes"  # a faulty machine
    >>> refined = bp.fit(asia, cases, prior=bp.priors.Expert(asia, 20, per_row=True))
    >>> changes = bp.compare(asia, refined)
    >>> changes.loc[changes["contradicted"], "node":"new"].round(2).to_numpy().tolist()
    [['xray', 'either=no', 933.0, 0.09, 'yes', 0.05, 0.14]]
    """
    pair = Pair(posterior_of(old, "old"), posterior_of(new, "new"))
    graph, decisions = pair.new.graph, pair.old.graph.decisions
    parts = [
        _columns_of(pair, v)
        for v, node in enumerate(graph.nodes)
        if not isinstance(node, Previous)
        and not (v in graph.decisions or pair.alignment.node(v) in decisions)
    ]
    columns = zip(*parts, strict=True) if parts else [[np.empty(0)]] * len(_COLUMNS)
    frame = pd.DataFrame(dict(zip(_COLUMNS, map(np.concatenate, columns), strict=True)))
    frame["contradicted"] = frame["p_value"] * frame["p_value"].count() < SIGNIFICANCE
    return frame.sort_values("distance", ascending=False, kind="stable", ignore_index=True)


def _columns_of(pair: Pair, v: int) -> list[np.ndarray]:
    """Return node v's part of each of `_COLUMNS`."""
    graph = pair.new.graph
    are_draws = pair.new.has_uncertainty and pair.new.fit is None
    is_table = pair.new.mean.assembly.is_table(v) and not are_draws
    found = (compare_table if is_table else compare_profiles)(pair, v)
    count = len(found.given)
    old, new = (values[np.arange(count), found.chosen] for values in (found.old, found.new))
    p_values = found.p_values
    if (is_unset := pair.unset_rows(v)) is not None:
        had_none = is_unset.reshape(count, -1).all(axis=1)
        old, p_values = np.where(had_none, np.nan, old), np.where(had_none, np.nan, p_values)
    nodes, states = _objects([graph.nodes[v]] * count), _objects(found.quantities)[found.chosen]
    return [nodes, _objects(found.given), found.cases, found.distances, states, old, new, p_values]


def _objects(labels: list[Label] | list[str]) -> np.ndarray:
    """Return labels as a flat array, even if they are tuples."""
    return np.fromiter(labels, object, len(labels))
