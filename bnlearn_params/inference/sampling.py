"""Exact samples from a network: rows given some evidence, or whole sequences.

Cases are numbered, and a case's random numbers depend only on the seed and its number. So one
network gives the same sample however that is cut into blocks and threads.
"""

import functools
import os
import sys
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import pandas as pd

from bnlearn_params.arrays import Codes, Floats, normalised, spans, starts_of
from bnlearn_params.data.rows import Rows
from bnlearn_params.engines.elimination.pruning import ancestral_factors
from bnlearn_params.engines.sampling.ancestral import AncestralSampler
from bnlearn_params.engines.sampling.variates import Seed, generator, stream_seed
from bnlearn_params.engines.solver import Task, at_random
from bnlearn_params.errors import (
    BayesNetError,
    StructureError,
    TooLargeError,
    advice,
    listed,
    whole_number,
)
from bnlearn_params.graph.graph import Graph
from bnlearn_params.graph.labels import label_index
from bnlearn_params.inference.evidence import Evidence, EvidenceLike, evidence_in
from bnlearn_params.inference.non_normal_roots import non_normal_roots, warn_of_shapes
from bnlearn_params.inference.one_case import case_solver
from bnlearn_params.inference.pooling import draw_weights
from bnlearn_params.inference.refusals import naming, warn_if_approximate
from bnlearn_params.model.assembly import Joint
from bnlearn_params.model.posterior import Model, posterior_of
from bnlearn_params.threads import run_all

_TASK_CELLS = 2**21
_LEAST_TASK_ROWS = 1024
_STEPS_AT_ONCE = 128
"""How many steps of a sequence are unrolled at a time."""


class _Sampler:
    """Draws the evidence's ancestors through an engine, and the rest from their parents.

    It serves any of the `joints`. Their `weights` are in proportion to P(evidence | joint).
    """

    def __init__(self, joints: Sequence[Joint], seed: Seed, case: Evidence | None = None) -> None:
        self.joints, self.seed, self.evidence = joints, stream_seed(generator(seed)), case
        factors = joints[0].factors
        self.order, self.solver = factors.scopes.order, None
        self.weights: Floats = np.ones(len(joints))
        if case is not None and case.roles.any():
            ancestors = ancestral_factors(factors, case.roles)
            self.order = self.order[~ancestors[self.order]]
            self.solver = case_solver(joints[0], case, Task(ancestors))
            if len(joints) > 1:
                with naming(joints[0].graph):
                    log_p = self.solver.answers_under(joint.values for joint in joints).log_p
                case.check_possible(log_p.max())
                self.weights = draw_weights(log_p)
            warn_if_approximate(self.solver.approximate_count)

    def rows(self, joint: Joint, first: int, count: int) -> Rows:
        """Return the rows numbered from `first`."""
        codes = np.empty((len(joint.factors), count), dtype=joint.graph.code_type)
        rows = Rows(codes, reals={v: np.empty(count) for v in joint.graph.continuous})
        ancestral = AncestralSampler(joint.factors, joint.values, self.order, count, codes.dtype)

        def fill(span: tuple[int, int]) -> None:
            start, stop = span
            if self.solver is not None and self.evidence is not None:
                rule = at_random(np.array([stop - start]), self.seed, first + start)
                with naming(joint.graph):
                    log_p, drawn = self.solver.completions(joint.values, rule)
                self.evidence.check_possible(log_p[0])
                codes[:, start:stop] = drawn.columns
                for v, numbers in drawn.reals.items():
                    rows.reals[v][start:stop] = numbers
            ancestral.draw(self.seed, first, span, rows)

        # Even a sample of no rows checks its evidence.
        run_all(fill, spans(count, max(_TASK_CELLS // len(codes), _LEAST_TASK_ROWS)) or [(0, 0)])
        return rows

    def sequences(self, joint: Joint, first: int, count: int, steps: int) -> Rows:
        """Return the sequences numbered from `first`, one after another.

        They are drawn side by side as the rows of an unrolled network, whose inputs are the last
        step that was drawn before. `codes` has the axes (node, step, sequence).
        """
        graph, width = joint.graph, joint.graph.width
        codes = np.empty((width, steps, count), dtype=graph.code_type)
        reals = {v: np.empty((steps, count)) for v in graph.continuous if v < width}
        for start, stop in spans(steps, _STEPS_AT_ONCE) if count else ():
            stage = joint.assembly.slices.unrolled(stop - start, start == 0)
            if start <= _STEPS_AT_ONCE or stop == steps:  # those in between share one network
                order = stage.graph.scopes.order
                order = order[~np.isin(order, list(stage.incoming.values()))]
                values = stage.values(joint.values)
                ancestral = AncestralSampler(stage.graph, values, order, count, codes.dtype)
            step_of = {x: divmod(x, width) for x in range((stop - start) * width)}
            step_of |= {x: (-1, v) for v, x in stage.incoming.items()}
            # The numbers are views, so the sampler writes them in place.
            views = {x: reals[v][start + t] for x, (t, v) in step_of.items() if v in reals}
            drawn: Codes = np.empty((len(stage.graph), count), codes.dtype)
            drawn[list(stage.incoming.values())] = codes[list(stage.incoming), start - 1]
            seed = stream_seed(np.random.default_rng([int(self.seed), start]))
            ancestral.draw(seed, first, (0, count), Rows(drawn, reals=views))
            by_step = drawn[: (stop - start) * width].reshape(-1, width, count)
            codes[:, start:stop] = by_step.swapaxes(0, 1)
            for v in graph.static:
                codes[v, start:stop] = drawn[v]
                if v in reals and start == 0:
                    reals[v][1:] = reals[v][0]
        columns = codes.swapaxes(1, 2).reshape(width, -1)
        return Rows(columns, reals={v: numbers.T.ravel() for v, numbers in reals.items()})

    def cases(self, first: int, count: int, steps: int | None) -> Rows:
        """Return rows, or with `steps` sequences, each from a joint that is picked by weight."""
        draw = self.rows if steps is None else functools.partial(self.sequences, steps=steps)
        if len(self.joints) == 1 or not count:
            return draw(self.joints[int(self.weights.argmax())], first, count)
        random = np.random.default_rng([int(self.seed), first, count])
        shares = random.multinomial(count, normalised(self.weights))
        triples = zip(self.joints, starts_of(shares).tolist(), shares.tolist(), strict=False)
        parts = [draw(joint, first + start, share) for joint, start, share in triples if share]
        codes = np.concatenate([part.columns for part in parts], axis=1)
        reals = {v: np.concatenate([part.reals[v] for part in parts]) for v in parts[0].reals}
        shuffled = random.permutation(np.arange(codes.shape[1]).reshape(count, -1))
        return Rows(codes, reals=reals).take(shuffled.ravel())


def sampled_rows(joint: Joint, count: int, seed: Seed) -> Rows:
    return _Sampler([joint], seed).rows(joint, 0, count)


def _categories(graph: Graph) -> Callable[[int], pd.CategoricalDtype]:
    """Make each node's dtype only once, as pandas checks its categories each time."""
    return functools.cache(lambda v: pd.CategoricalDtype(graph.states(v).pandas_index.view()))


def categorical(graph: Graph, v: int, codes: Codes) -> pd.Categorical:
    return pd.Categorical.from_codes(codes, dtype=graph.derived(_categories)(v), validate=False)


def column_of(graph: Graph, v: int, rows: Rows) -> Floats | pd.Categorical:
    """Return a node's numbers, or its states as a categorical."""
    if v in rows.reals:
        return graph.in_own_units(v, rows.reals[v])
    return categorical(graph, v, rows.columns[v])


def _check_steps(graph: Graph, evidence: EvidenceLike, steps: int | None) -> None:
    if steps is None:
        if graph.is_dynamic:
            raise BayesNetError(
                f"A network over time needs {advice('steps=', '--steps')}, the "
                "length of each sequence."
            )
    elif evidence is not None and len(evidence):
        raise BayesNetError(
            "Sequences are sampled with no evidence. Sample unroll(network, steps) instead."
        )
    elif taken := [name for name in ("id", "time") if name in graph.nodes]:
        raise StructureError(
            f"The sample's column {taken[0]!r} would clash with the node of that name."
        )


def sample_blocks(
    network: Model,
    n: int,
    evidence: EvidenceLike,
    seed: Seed,
    block_rows: int,
    *,
    steps: int | None = None,
) -> Iterator[pd.DataFrame]:
    """Yield the rows of `sample` a block at a time. No sequence is cut apart."""
    posterior = posterior_of(network)
    joints, graph = posterior.predictive, posterior.graph
    _check_steps(graph, evidence, steps)
    n, length = whole_number("n", n, 0), 1 if steps is None else whole_number("steps", steps, 1)
    case = evidence_in(joints[0], evidence) if steps is None else None
    warn_of_shapes(graph, set(non_normal_roots(posterior)).difference(case.numbers if case else ()))
    sampler = _Sampler(joints, seed, case)
    names, row_bytes = ["id", "time", *graph.nodes[: graph.width]], 16 + 8 * graph.width
    if steps is None:
        names = names[2:]
        row_bytes = len(joints[0].factors) * graph.code_type.itemsize + 8 * len(graph.continuous)
    for start, stop in spans(n, max(block_rows // length, 1)) or [(0, 0)]:
        _check_sample(graph, stop - start, row_bytes, length)
        rows = sampler.cases(start, stop - start, None if steps is None else length)
        index = pd.RangeIndex(start * length, stop * length)
        stamps = () if steps is None else np.divmod(index.to_numpy(), length)
        columns = [*stamps, *(column_of(graph, v, rows) for v in range(graph.width))]
        frame = pd.DataFrame(dict(enumerate(columns)), index, copy=False)
        frame.columns = label_index(names)
        yield frame


def _memory_bytes() -> int:
    if not hasattr(os, "sysconf"):
        return 2**36
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def check_memory(size: int, what: str, remedy: str) -> None:
    """Refuse a `size` in bytes that this machine could not hold."""
    if size > (memory := _memory_bytes()):
        # The size is rounded up and the memory down, so that the two never look equal.
        raise TooLargeError(
            f"{what} would take {-(-size // 2**30):,} GiB, past the limit of "
            f"{memory // 2**30:,} GiB, which is this machine's memory. {remedy}"
        )


def _check_sample(graph: Graph, count: int, row_bytes: int, steps: int) -> None:
    """Refuse `count` rows, or sequences of some `steps`, that are too many to hold."""
    remedy = "Draw it in parts, or stream it to a file with the command bnlearn-params sample."
    if steps * row_bytes > _memory_bytes():
        remedy = "Take fewer steps, as even one sequence is too long."
    what = f"A sample of {count * steps:,} rows of {listed(graph.nodes[: graph.width], 6)}"
    check_memory(count * steps * row_bytes, what, remedy)


def sample(
    network: Model,
    n: int,
    *,
    evidence: EvidenceLike = None,
    steps: int | None = None,
    seed: Seed = None,
) -> pd.DataFrame:
    """Draw independent cases from a network, exactly.

    Parameters
    ----------
    network : Network or PosteriorDraws
        The model. With draws, each case comes from its own draw of the parameters, which is picked
        in proportion to P(evidence | draw).
    n : int
        The number of rows, or with `steps` the number of sequences.
    evidence : mapping, optional
        What all cases are conditioned on, as for `query`. Sequences cannot have any.
    steps : int, optional
        The length of each sequence. A network over time needs it.
    seed : int or numpy.random.Generator, optional
        The same seed gives the same sample.

    Returns
    -------
    DataFrame
        One column for each node, which is categorical for a discrete one. Sequences have one row
        for each step, and start with the columns `id` and `time`.

    Examples
    --------
    >>> import bnlearn_params as bp
    >>> cases = bp.sample(bp.example("asia"), 3, evidence={"lung": "yes"}, seed=0)
    >>> cases[["smoke", "lung", "xray"]]
      smoke lung xray
    0   yes  yes   no
    1   yes  yes  yes
    2   yes  yes  yes
    """
    return next(sample_blocks(network, n, evidence, seed, sys.maxsize, steps=steps))
