"""Filling the gaps of a table: once, most probably, or several times at random.

The second is multiple imputation. Completion d draws θ_d from the posterior, and then the gaps from
P(gaps | row, θ_d), so that the completions differ by all that is unknown about the gaps.
"""

from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd

from bnlearn_params import settings
from bnlearn_params.arrays import GAP, Codes, Flags, Floats, starts_of
from bnlearn_params.data.encoding import encode, real_values, state_lookup
from bnlearn_params.data.intake import scored_blocks
from bnlearn_params.data.raw import Column, Numbers, RawBlock, narrowed
from bnlearn_params.data.request import Data
from bnlearn_params.data.rows import Rows
from bnlearn_params.data.sequences import table_of
from bnlearn_params.engines.sampling.variates import Seed, generator
from bnlearn_params.errors import BayesNetError, TooLargeError, advice, warn, whole_number
from bnlearn_params.graph.graph import Graph, first_step
from bnlearn_params.graph.labels import Label, as_number, exact_key, label_index
from bnlearn_params.inference.completion import RandomCompleter, best_completions
from bnlearn_params.inference.non_normal_roots import non_normal_roots, warn_if_lacking
from bnlearn_params.inference.prediction import Scoring, joined
from bnlearn_params.inference.sampling import categorical, column_of
from bnlearn_params.inference.set_numbers import warn_if_setting_is_overridden
from bnlearn_params.model.draws import thinned
from bnlearn_params.model.posterior import Model, ParameterPosterior, posterior_of

_MOST_DRAWS = 10_000
"""Each completion is a frame of its own, which takes a millisecond however small it is."""
_LEFT_AS_NAN = "their gaps are left as NaN"

Block = tuple[Rows, list[RawBlock]]
"""Rows that are completed together, and the raw blocks that they were read from."""


def _recoded(codes: Codes, labels: list[Label], categories: pd.Index) -> Codes:
    """Turn positions among `labels` into positions among `categories`."""
    places = {exact_key(label): at for at, label in enumerate(categories)}
    lookup = np.array([*(places.get(exact_key(label), GAP) for label in labels), GAP])
    return narrowed(lookup, len(categories))[codes]


def _as_in_the_data(
    graph: Graph, v: int, raw: RawBlock, old: pd.Series, *, gaps: Flags, codes: Codes
) -> pd.api.extensions.ExtensionArray:
    """Fill a column's `gaps` with `codes`, keeping its spelling and if possible its dtype."""
    if not gaps.any():
        return old.array.copy()
    column, states = raw.columns[v], graph.states(v)
    pairs = []  # each of the column's own labels, with its state
    if isinstance(column, Column):
        pairs = list(zip(column.labels, state_lookup(graph, v, column, raw)[0], strict=True))
    # A number stands for its whole bin only in its own cell.
    spelling = {code: x for x, code in pairs if not states.ranges or as_number(x) is None}
    labels = [spelling.get(code, label) for code, label in enumerate(states.labels)]
    if isinstance(old.dtype, pd.CategoricalDtype) and isinstance(column, Column):
        if not states.ranges and [code for _, code in pairs] == list(range(len(labels))):
            merged = np.where(gaps, codes, column.codes)  # the categories are just the states
            return pd.Categorical.from_codes(merged, dtype=old.dtype, validate=False)
        categories = label_index(dict.fromkeys([*(x for x, code in pairs if code >= 0), *labels]))
        own = _recoded(column.codes, column.labels, categories)
        filled = _recoded(codes, labels, categories)
        return pd.Categorical.from_codes(np.where(gaps, filled, own), categories, old.cat.ordered)
    cells = old.to_numpy(dtype=object, copy=True)
    cells[gaps] = label_index([*labels, None]).to_numpy(dtype=object)[codes[gaps]]
    result = pd.Series(cells, dtype=object)
    keeps_type = all(code in spelling for code in np.unique(codes[gaps]) if code != GAP)
    return (result.astype(old.dtype) if keeps_type else result.infer_objects()).array


def _filled_frame(
    graph: Graph, raw: RawBlock, rows: Rows, filled: Rows, is_pandas: bool
) -> pd.DataFrame:
    """Return the block's frame with its nodes' columns completed, sharing no memory with it."""
    frame = raw.frame
    assert frame is not None
    node_at, columns = {at: v for v, at in raw.frame_columns.items() if v >= 0}, []
    for at, (_, old) in enumerate(frame.items()):
        if (v := node_at.get(at)) is None:
            columns.append(old.array.copy())
        elif v in filled.reals:
            is_full = is_pandas and old.dtype.kind in "iuf" and rows.columns[v].min(initial=0) == 0
            columns.append(old.array.copy() if is_full else _numbers(graph, v, raw, filled))
        elif is_pandas or _holds_numbers(graph, v, raw):
            gaps, codes = rows.columns[v] < 0, filled.columns[v]
            columns.append(_as_in_the_data(graph, v, raw, old, gaps=gaps, codes=codes))
        else:
            columns.append(categorical(graph, v, filled.columns[v]))
    columns += [column_of(graph, v, filled) for v in rows.absent]
    result = pd.DataFrame(dict(enumerate(columns)), frame.index, copy=False)
    added = [graph.nodes[v] for v in rows.absent]
    result.columns = label_index([*frame.columns, *added]) if added else frame.columns
    return result


def _numbers(graph: Graph, v: int, raw: RawBlock, filled: Rows) -> Floats:
    """Return a completed column. Observed cells are read again, as an inverse would round them."""
    if v not in graph.transforms:
        return filled.reals[v]
    observed, _ = real_values(graph, v, raw, {})
    return np.where(np.isnan(observed), graph.in_own_units(v, filled.reals[v]), observed)


def _holds_numbers(graph: Graph, v: int, raw: RawBlock) -> bool:
    """Whether a binned node's column has raw numbers, which its states would lose."""
    column = raw.columns[v]
    return isinstance(column, Numbers) or bool(
        graph.states(v).ranges
        and any(as_number(str(x).replace(",", ".")) is not None for x in column.labels)
    )


def _filled_frames(graph: Graph, block: Block, filled: Rows, data: Data) -> Iterator[pd.DataFrame]:
    """Yield the frame of each of a block's raw blocks, with its gaps taken from `filled`."""
    rows, raws = block
    # Sequences were gathered from all blocks and sorted, so each block takes its rows back.
    order = np.arange(len(rows))[rows.data_order()]
    for raw, own in zip(raws, np.split(order, starts_of(map(len, raws))[1:-1]), strict=True):
        pair = (rows, filled) if rows.places is None else (rows.take(own), filled.take(own))
        if graph.static:  # whose values were copied to rows in which the data has gaps
            pair = encode(graph.derived(first_step), raw, {}), pair[1]
        yield _filled_frame(graph, raw, *pair, isinstance(table_of(data), pd.DataFrame))


def imputed_blocks(network: Model, data: Data, unknown: str) -> Iterator[pd.DataFrame]:
    """Yield the rows of a single imputation a block at a time."""
    posterior = posterior_of(network)
    joint, scoring = posterior.mean, Scoring(_LEFT_AS_NAN)
    roots = set(non_normal_roots(posterior))
    for rows, raws in scored_blocks(joint.graph, data, unknown, whole=True):
        warn_if_setting_is_overridden(joint, rows)
        roots -= warn_if_lacking(joint.graph, roots, rows)
        filled, possible, approximate = best_completions(joint, rows)
        scoring.impossible.add(rows, ~possible)
        scoring.approximate += approximate
        yield from _filled_frames(joint.graph, (rows, raws), filled, data)
    scoring.warn()


def _check_cells(cells: int, what: str, remedy: str) -> None:
    if cells > settings.tree_cells:
        raise TooLargeError(
            f"{what} would have {cells:,} cells or more, past the limit of "
            f"{settings.tree_cells:,}. {remedy}, or raise bnlearn_params.settings.tree_cells."
        )


def _checked_draws(draws: int) -> int:
    name = advice("draws", "--draws")
    if (count := whole_number(name, draws, 1)) > _MOST_DRAWS:
        raise TooLargeError(
            f"{name} is {count:,}, past the limit of {_MOST_DRAWS:,} completions. From 20 to 100 "
            "are enough for Rubin's rules."
        )
    return count


def _thetas(posterior: ParameterPosterior, count: int, random: np.random.Generator) -> Floats:
    """Return a θ for each of `count` completions. A model with no uncertainty repeats its own."""
    size = len(posterior.mean.theta)
    if not posterior.has_uncertainty:
        return np.broadcast_to(posterior.mean.theta, (count, size))
    _check_cells(count * size, f"{count:,} draws of {size:,} parameters", "Take fewer draws")
    thetas = thinned(posterior.draws(random, count), count)
    if len(thetas) < count:
        raise BayesNetError(
            f"{count:,} completions each need a draw of their own, and the model holds only "
            f"{len(thetas):,}. Ask for fewer, or sample more from the posterior."
        )
    return thetas


def _held(blocks: Iterable[Block], draws: int) -> list[Block]:
    """Read all blocks before any is completed, and stop once the result would be too large."""
    held, cells = [], 0
    for rows, raws in blocks:
        held.append((rows, raws))
        extra = len(rows.absent)
        cells += sum(raw.frame.size + len(raw) * extra for raw in raws if raw.frame is not None)
        remedy = "Take fewer draws, stream them to a file with the command bnlearn-params impute"
        _check_cells(cells * draws, f"{draws:,} completions of this data", remedy)
    return held


def drawn_blocks(
    network: Model, data: Data, unknown: str, draws: int, seed: Seed, *, is_streamed: bool
) -> Iterator[tuple[int, pd.DataFrame]]:
    """Yield every completion of a block of rows, with its number, and then those of the next.

    Unless the result `is_streamed`, all of it must fit within the limit on cells.
    """
    posterior, draws, random = posterior_of(network), _checked_draws(draws), generator(seed)
    graph, scoring = posterior.graph, Scoring(_LEFT_AS_NAN)
    blocks: Iterable[Block] = scored_blocks(graph, data, unknown, whole=True)
    if not is_streamed:
        blocks = _held(blocks, draws)
    thetas, with_gaps = _thetas(posterior, draws, random), set[int]()
    roots = set(non_normal_roots(posterior))
    for rows, raws in blocks:
        warn_if_setting_is_overridden(posterior.mean, rows)
        roots -= warn_if_lacking(graph, roots, rows)
        completer = RandomCompleter(posterior.mean, rows, draws)
        is_impossible = np.zeros(len(rows), np.bool_)
        for number, theta in enumerate(thetas):
            filled, is_possible = completer.completed(theta, random)
            is_impossible |= ~is_possible
            for frame in _filled_frames(graph, (rows, raws), filled, data):
                yield number, frame
        scoring.impossible.add(rows, is_impossible)
        scoring.approximate += completer.approximate
        with_gaps.update(v for v in range(graph.width) if (rows.columns[v] < 0).any())
    scoring.warn()
    if with_gaps:
        posterior.warn_if_poor(graph.families_with(with_gaps))
        _warn_if_clustered(posterior)


def _warn_if_clustered(posterior: ParameterPosterior) -> None:
    information = posterior.learned.fit.information() if posterior.learned.fit else None
    if information and information.design and information.design.is_clustered:
        warn(
            "These completions ignore the survey's clusters, and so make a cluster's rows less "
            "alike than they are. Rubin's rules will give intervals that are too narrow. Use the "
            "model's own, from credible_interval or effect, which allow for gaps and clusters."
        )


def impute(
    network: Model, data: Data, *, unknown: str = "error", draws: int | None = None, seed: Seed = 0
) -> pd.DataFrame:
    """Return a copy of the data with its gaps filled.

    By default the discrete gaps of a row, or of a sequence, get the states that are jointly most
    probable. A Gaussian gap gets its mean given what was observed, and not given those states.
    Those are best guesses, which vary less than real values do. To analyse the filled data, pass
    `draws`, analyse each completion, and combine the results by Rubin's rules.

    Either way, a gap in a binned column gets the label of a bin, as the network knows nothing of
    the numbers within one. To have numbers drawn, make the node Gaussian.

    Parameters
    ----------
    network : Network or PosteriorDraws
        The model. The most probable completion under posterior draws is that of their mean, as a
        maximum cannot be averaged.
    data : DataFrame, path, DataFile or Sequences
        The rows, in any form that `fit` reads.
    unknown : {"error", "gap"}, default "error"
        What to do with a label that is not one of its node's states. With "gap" it counts as
        unobserved, and one warning says how many there were.
    draws : int, optional
        The number of random completions, at most 10,000. Each is made under its own draw of the
        parameters: a new one from a fit, or one of the stored draws, evenly spaced over all chains.
        A plain network or a discriminative fit has no posterior, so only the gaps are drawn.
        Rubin's rules assume that the model was fitted on this data.
    seed : int or numpy.random.Generator, default 0
        For `draws`. The same seed gives the same completions.

    Returns
    -------
    DataFrame
        Observed cells and extra columns are kept. Nodes that have no column are added at the end.
        A row that the network holds impossible keeps its gaps, with a warning. With `draws`, the
        completions are stacked under an outer index level `draw`, which counts from 0.

    Raises
    ------
    TooLargeError
        If the completions would together have more cells than `settings.tree_cells`.

    Examples
    --------
    >>> import bnlearn_params as bp
    >>> import pandas as pd
    >>> patients = pd.DataFrame({"smoke": ["yes", None], "bronc": [None, "no"]})
    >>> bp.impute(bp.example("asia"), patients)[["smoke", "bronc", "dysp"]]
      smoke bronc dysp
    0   yes   yes  yes
    1    no    no   no

    A share by Rubin's rules. Its variance is that within the completions, plus that between them:

    >>> cases = bp.sample(bp.example("asia"), 400, seed=0)[["smoke", "bronc"]]
    >>> cases.loc[:199, "bronc"] = None
    >>> filled = bp.impute(bp.fit("[smoke][bronc|smoke]", cases), cases, draws=50)
    >>> shares = (filled["bronc"] == "yes").groupby(level="draw").mean()
    >>> variance = (shares * (1 - shares) / 400).mean() + (1 + 1 / 50) * shares.var()
    >>> print(f"{shares.mean():.1f} ± {1.96 * variance**0.5:.1f}")
    0.5 ± 0.1
    """
    if draws is None:
        return joined(imputed_blocks(network, data, unknown), data)
    parts: dict[int, list[pd.DataFrame]] = {}
    for number, frame in drawn_blocks(network, data, unknown, draws, seed, is_streamed=False):
        parts.setdefault(number, []).append(frame)
    return pd.concat({number: joined(own, data) for number, own in parts.items()}, names=["draw"])
