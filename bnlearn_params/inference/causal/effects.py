"""`effect`: a target under each of some settings of a cause, against the first."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bnlearn_params.arrays import Floats
from bnlearn_params.data.intake import scored_blocks
from bnlearn_params.data.request import Data
from bnlearn_params.data.rows import Rows
from bnlearn_params.data.sequences import Sequences
from bnlearn_params.engines.sampling.variates import Seed
from bnlearn_params.engines.solver import Answers
from bnlearn_params.errors import BayesNetError, DataError, StructureError, one_of, tail_probability
from bnlearn_params.graph.graph import Graph
from bnlearn_params.graph.labels import Label, label_index
from bnlearn_params.graph.transforms import Log
from bnlearn_params.inference.averaging import warn_if_weights_are_left_out, without_design
from bnlearn_params.inference.causal import contrasts, warnings
from bnlearn_params.inference.causal.contrasts import SCALES, Marginal, Scale, contrast_bounds
from bnlearn_params.inference.causal.interventions import is_lottery, read_setting
from bnlearn_params.inference.causal.roots import (
    is_additive_in_roots,
    warn_if_parents_are_dependent,
)
from bnlearn_params.inference.causal.worlds import World
from bnlearn_params.inference.delta_method import Linearisation, linearised
from bnlearn_params.inference.evidence import Evidence, EvidenceLike, findings_of, read_evidence
from bnlearn_params.inference.intervals import by_line, labelled, parameter_draws, reaching
from bnlearn_params.inference.non_normal_roots import non_normal_roots, warn_if_integrated_over
from bnlearn_params.inference.pooling import pooled_case
from bnlearn_params.inference.refusals import warn_if_approximate
from bnlearn_params.inference.surrogate import answers_by_line
from bnlearn_params.inference.unrolling import up_to_last_step
from bnlearn_params.model.posterior import Model, ParameterPosterior, posterior_of
from bnlearn_params.nodes.regression_kind import RegressionKind, terms_of

_DRAWS = 2000
_MOST_DRAWN_CELLS = 200
"""Draws are exact, and for so many parameters they are quick."""


def effect(
    model: Model,
    target: Label,
    cause: Label,
    evidence: EvidenceLike = None,
    *,
    level: float = 0.95,
    values: Iterable[Any] | None = None,
    seed: Seed = 0,
    data: Data | None = None,
    scale: str = "difference",
    weights: object = None,
    unknown: str = "error",
) -> pd.DataFrame:
    """Return the causal effect of one node on another, taking the edges to be causal.

    The cause is set to each of several values in turn, by an intervention. The target's
    distribution, or its mean, under each value is then compared with that under the first.

    Parameters
    ----------
    model : Network or PosteriorDraws
        A fitted model or posterior draws also give an interval, before or after `unroll`. For a
        maximum likelihood fit it is a confidence interval.
    target : label
        The outcome. In a network over time, name it as (node, t), counting steps from 0. A static
        node goes by its plain name.
    cause : label
        The node that is set, as by `do`.
    evidence : mapping, optional
        {node: finding}, as for `query`. The answer is conditioned on it after the intervention.
    level : float, default 0.95
        The probability of the central interval.
    values : iterable, optional
        The values of the cause to compare; the first is the reference. A value {state: probability}
        assigns the state at random. The default is all of the cause's states, so for a continuous
        cause they must be given.
    seed : int, Generator or None, default 0
        Seeds the draws, where a fit has to make some.
    data : DataFrame, path or DataFile, optional
        The population to average over (standardisation), in place of the model's own distribution.
        Each row is conditioned on its columns, except the target and the descendants of the cause.
        Pass only the treated rows for the effect on the treated. The interval treats these rows as
        fixed, so it leaves out their sampling error.
    scale : {"difference", "ratio", "odds_ratio"}, default "difference"
        How each setting is compared with the first. The result's column has this name.
    weights : str, array or Survey, optional
        The weight of each row of `data`. Of a `Survey`, only the weights are used.
    unknown : {"error", "gap"}, default "error"
        What to do with a label in `data` that is not one of its node's states.

    Returns
    -------
    DataFrame
        One row for each setting and each state of the target. It has the `probability` under that
        setting, its `difference` from the first setting's (or its `ratio` or `odds_ratio`), and the
        `lower` and `upper` bounds of that contrast. A continuous target has one row for each
        setting, with its `mean`. The bounds are NaN for a network that was not fitted. Otherwise
        `attrs["interval"]` is "credible" or "confidence".

    Examples
    --------
    >>> import bnlearn_params as bp
    >>> asia = bp.example("asia")
    >>> effects = bp.effect(asia, "lung", "smoke", values=["no", "yes"])
    >>> effects.loc[("yes", "yes"), ["probability", "difference"]].round(3).to_dict()
    {'probability': 0.1, 'difference': 0.09}

    Among those who have been to Asia, smoking multiplies the risk of breathlessness by 1.7:

    >>> rows = {"asia": ["yes"]}
    >>> risk = bp.effect(asia, "dysp", "smoke", data=rows, scale="ratio", values=["no", "yes"])
    >>> float(risk.loc[("yes", "yes"), "ratio"].round(1))
    1.7
    """
    tail_probability(level)  # so that a wrong level is refused before any work
    one_of("scale", scale, tuple(SCALES))
    posterior = posterior_of(model)
    _check_population(posterior, evidence, data, weights)
    posterior = up_to_last_step(posterior, [target, cause, *dict(findings_of(evidence))])
    graph = posterior.graph
    v, u, case = graph.position(target), graph.position(cause), read_evidence(graph, evidence)
    if u == v or case.roles[u]:
        raise StructureError(
            f"The cause {graph.name(u)} is set, so it cannot be the target or in the evidence."
        )
    if v in graph.continuous and (case.roles[v] or scale == "odds_ratio"):
        fault = "is in the evidence, so it has no distribution" if case.roles[v] else "has no odds"
        raise DataError(f"The continuous target {graph.name(v)} {fault}.")
    labels = _settings(graph, u, values)
    settings = [read_setting(graph, u, label) for label in labels]
    rows = [case.row] if data is None else _population(graph, data, v, u, weights, unknown)
    _warn(posterior, v, u, settings, rows, has_data=data is not None)

    worlds = [World(posterior.mean.assembly, v, u, setting, rows) for setting in settings]
    comparison = _Comparison(posterior, worlds, case if data is None else None, SCALES[scale])
    cells = comparison.cells(level, seed).reshape(-1, 4)
    index, columns = label_index(map(_label, labels), graph.nodes[u]), [scale, "lower", "upper"]
    if v in graph.continuous:
        return labelled(pd.DataFrame(cells, index, ["mean", *columns]), posterior)
    index = pd.MultiIndex.from_product([index, graph.pandas_index(v)])
    return labelled(pd.DataFrame(cells, index, ["probability", *columns]), posterior)


def _check_population(
    posterior: ParameterPosterior, evidence: EvidenceLike, data: Data | None, weights: object
) -> None:
    if data is None:
        if weights is not None:
            raise BayesNetError("weights are those of the rows of data, so give data too.")
    elif dict(findings_of(evidence)):
        raise BayesNetError("Give evidence or data, not both. For a subgroup, pass just its rows.")
    elif posterior.graph.is_dynamic and isinstance(data, Sequences):
        raise DataError(
            "Over time, data is a plain table with a row for each subject, and columns that are "
            "named (node, t), or for a static node by its plain name."
        )
    else:
        warn_if_weights_are_left_out(posterior, weights)


def _settings(graph: Graph, cause: int, values: Iterable[Any] | None) -> list[Any]:
    if values is None and cause in graph.continuous:
        raise StructureError(
            f"{graph.name(cause)} is continuous, so give the numbers to compare as values=[...]."
        )
    if isinstance(values, Mapping):
        raise BayesNetError("values is a list of settings, so put a lottery in a list.")
    if not (settings := list(graph.states(cause).labels if values is None else values)):
        raise BayesNetError("values must list at least one setting of the cause.")
    return settings


def _label(setting: Any) -> Label:
    """A lottery is labelled as the command writes it."""
    if not is_lottery(setting):
        return setting  # type: ignore[no-any-return]
    return "|".join(f"{state}:{share:g}" for state, share in setting.items())


def _population(
    graph: Graph, data: Data, target: int, cause: int, weights: object, unknown: str
) -> list[Rows]:
    """Return blocks of the rows that count, with weights that sum to 1, and with no descendants."""
    ignored = graph.descendants(cause) | {target}
    weights = without_design(weights)
    blocks = scored_blocks(graph, data, unknown, ignored, weights=weights, averaged=True)
    kept = [rows.take(np.flatnonzero(rows.row_weights())) for rows, _ in blocks]
    if not (total := sum(rows.row_weights().sum() for rows in kept)):
        raise DataError("The data has no rows to average over.")
    return [replace(rows, weights=rows.row_weights() / total) for rows in kept if len(rows)]


def _warn(
    posterior: ParameterPosterior,
    target: int,
    cause: int,
    settings: list[Floats],
    rows: list[Rows],
    *,
    has_data: bool,
) -> None:
    roles = [posterior.mean.factors.roles(block) for block in rows]
    observed = set(np.flatnonzero(np.any(roles, axis=0)).tolist()) - {cause}
    warnings.warn_if_confounded(posterior, cause, target, observed)
    warnings.warn_if_sign_is_assumed(posterior, cause, target, observed)
    if has_data:
        warnings.warn_if_parents_lack_columns(posterior, cause, target, observed)
    warnings.warn_if_extrapolated(posterior, cause, target, settings, rows)
    warnings.warn_if_shrunk(posterior, cause, target)
    warn_if_parents_are_dependent(posterior, cause, target, observed, has_data=has_data)
    if observed or not is_additive_in_roots(posterior.graph, cause, target):
        roots = set(non_normal_roots(posterior)) - {cause}
        warn_if_integrated_over(posterior.graph, roots, [target], rows)
    posterior.warn_if_poor({cause, target, *observed})


class _Comparison(NamedTuple):
    """The target in some `worlds`, which hold the one `case` or else the rows of the user's data.

    Answers have the axes (setting, state), and bounds have (lower or upper) in front of those.
    """

    posterior: ParameterPosterior
    worlds: list[World]
    case: Evidence | None
    scale: Scale

    def cells(self, level: float, seed: Seed) -> Floats:
        """Return the answers, their contrasts with the first setting's, and the bounds of those."""
        posterior, world = self.posterior, self.worlds[0]
        solved = self._under(posterior.thetas)
        answers = self._pooled(solved)
        warn_if_approximate(max(world.approximate for world in self.worlds))
        if self.scale.is_ratio and world.is_number and answers.min() <= 0:
            raise BayesNetError(
                f"The mean of {world.graph.name(world.target)} is not always above zero, so its "
                "ratio means nothing. Use the difference."
            )
        if not posterior.has_uncertainty:
            bounds: Floats = np.full((2, *answers.shape), np.nan)
        elif linear := self._linearised_if_not_drawn():
            bounds = self._by_delta_method(linear, answers, level)
        else:
            bounds = self._by_draws(solved, answers, level, seed)
        changes = self.scale.between(answers[0], answers)
        changes[0] = 1.0 if self.scale.is_ratio else 0.0
        if posterior.has_uncertainty:
            bounds[:, 0] = changes[0]
        if posterior.interval_name == "confidence":
            bounds = np.where(np.isnan(changes), bounds, reaching(bounds, changes))
        return np.stack([answers, changes, *bounds], axis=-1)

    def _under(self, thetas: Floats) -> list[Answers]:
        """Return for each setting the answers under each θ. Only evidence weighs the draws."""
        if self.case:
            return [world.of_case(thetas) for world in self.worlds]
        by_setting = (world.means(thetas) for world in self.worlds)
        return [Answers(np.where(np.isnan(x[:, 0]), -np.inf, 0), x) for x in by_setting]

    def _pooled(self, solved: list[Answers]) -> Floats:
        for world, by_draw in zip(self.worlds, solved, strict=True):
            if self.case:
                self.case.check_possible(by_draw.log_p.max())
            elif by_draw.log_p.max() == -np.inf:
                world.refuse_impossible_rows(self.posterior.thetas[0])
        return np.array([pooled_case(by_draw) for by_draw in solved])

    def _linearised_if_not_drawn(self) -> Linearisation | None:
        """Return what the delta method needs, where draws would be slow, noisy or wrong."""
        if not (linear := linearised(self.posterior)):
            return None
        world = self.worlds[0]
        graph, assembly = world.graph, world.assembly
        # Each draw would take a pass over the rows, or a quadrature.
        if not self.case or world.approximate:
            return linear
        if self.posterior.is_unrolled:  # many steps bend an answer away from its tangent
            return None
        if assembly.size > _MOST_DRAWN_CELLS:
            return linear
        if not world.is_number:
            # As in `credible_interval`: only the draws of plain, well-informed tables are exact.
            is_preferred = not assembly.has_only_tables or linear.uncertainty.has_weak_direction
            return linear if is_preferred else None
        # With no mediator, the effect of a regression is linear in its coefficients.
        others = graph.with_ancestors(set(graph.parents[world.target]) - {world.cause})
        is_direct = world.cause not in others and terms_of(graph, world.target) is not None
        return linear if is_direct else None

    def _by_draws(self, solved: list[Answers], answers: Floats, level: float, seed: Seed) -> Floats:
        posterior, is_number = self.posterior, self.worlds[0].is_number

        def flat(by_setting: list[Answers]) -> Floats:
            # Draws are paired across settings, so one that rules the evidence out has to stay.
            pairs = zip(by_setting, answers, strict=True)
            drawn = np.array(
                [np.where(x.log_p[:, None] > -np.inf, x.joint, mean) for x, mean in pairs]
            )
            if not self.scale.is_ratio:
                return np.hstack(drawn - drawn[0])
            if is_number:  # the first setting keeps its mean, to show whether that may be zero
                return np.hstack([drawn[0], *drawn[1:] / drawn[0]])
            # A drawn probability can round to 0 or 1, and a quantile of infinities is NaN.
            inside = drawn.clip(1e-100, 1 - 1e-16)
            return np.hstack(list(self.scale.between(inside[0], inside)))

        draws = parameter_draws(posterior, seed, _DRAWS)
        if draws is posterior.thetas:
            drawn = flat(solved)
        elif is_number:
            drawn = answers_by_line(lambda some: flat(self._under(some)), draws)
        elif self.case and posterior.is_unrolled and not posterior.mean.assembly.has_only_tables:
            # Each draw would build the table of every step's regression.
            drawn = flat([by_line(x.of_case, draws, answers.shape[1:], False) for x in self.worlds])
        else:
            drawn = flat(self._under(draws))
        bounds = posterior.bounds(draws, drawn, level).reshape(2, *answers.shape)
        if is_number:
            if self.scale.is_ratio and bounds[0, 0, 0] <= 0:
                bounds[0], bounds[1] = -np.inf, np.inf
            return bounds
        return bounds.clip(0, None) if self.scale.is_ratio else bounds.clip(-1, 1)

    def _by_delta_method(self, linear: Linearisation, answers: Floats, level: float) -> Floats:
        uncertainty, centre, means = linear.uncertainty, linear.centre.theta, answers
        if not np.array_equal(centre, self.posterior.mean.theta):
            means = self._pooled(self._under(centre[None]))
        gradients = np.array([world.gradients(linear) for world in self.worlds])
        bounds, marginal = np.zeros((2, *means.shape)), self._marginal()
        for k, state in product(range(1, len(means)), range(means.shape[1])):
            pair = [0, k], state
            covariance = uncertainty.covariance.between(gradients[pair])
            gradient = self.scale.tangent(means[pair]) @ gradients[pair]
            radius = uncertainty.radius(gradient, level, is_number=self.worlds[0].is_number)
            bounds[:, k, state] = contrast_bounds(
                means[pair], covariance, radius, self.scale, marginal
            )
        return bounds

    def _marginal(self) -> Marginal:
        """Return the shape of an answer's posterior. It makes a logistic odds ratio Wald's."""
        world = self.worlds[0]
        if world.is_number:
            is_logged = isinstance(world.graph.transforms.get(world.target), Log)
            return contrasts.log_normal if is_logged else contrasts.normal
        is_regression = isinstance(world.graph.kinds[world.target], RegressionKind)
        return contrasts.logit_normal if is_regression and self.scale.is_ratio else contrasts.beta
