"""What the report says of how a model was learned: the one part in which fits and draws differ."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from bnlearn_params import markup
from bnlearn_params.errors import listed, shown
from bnlearn_params.graph.labels import Label
from bnlearn_params.learning.expert import Expert, is_from_experience
from bnlearn_params.model.draws import WORST_R_HAT, Chains, PosteriorDraws
from bnlearn_params.model.estimators import Priors
from bnlearn_params.model.fitted import Fit, FittedNetwork
from bnlearn_params.model.posterior import ParameterPosterior
from bnlearn_params.model.report import FitReport, without_folders

_ABBREVIATIONS = {"mle": "Maximum likelihood", "map": "Posterior mode"}
_LEFT_OUT_LINES = "Note", "Objective", "Restarts"
"""The lines of a `FitReport` that the first screen has elsewhere, or has no room for."""


class Account(NamedTuple):
    """How a model was learned.

    Attributes
    ----------
    facts, notes
        Plain text for the first screen: pairs of a name and a value, and warnings.
    support
        By node, what is behind each row of its parameters, where that is known.
    details, has_trace
        HTML for the section on the fit, and whether `plot.trace` has anything to add to it.
    """

    facts: list[tuple[str, str]]
    notes: list[str]
    support: dict[int, markup.Support]
    details: str
    has_trace: bool


def account_of(posterior: ParameterPosterior) -> Account:
    if posterior.fit is not None:
        return _of_fit(posterior.fit)
    assert posterior.chains is not None
    return _of_chains(posterior.chains)


def _of_fit(fit: Fit) -> Account:
    model, history = FittedNetwork(fit), without_folders(fit.history)
    method = _ABBREVIATIONS.get(model.method, model.method.capitalize())
    prior = "" if model.prior is None else f", {_prior_in_words(model.prior)}"
    facts = [
        ("Data", ", ".join(history.sources) or "a table in memory"),
        ("Method", method + prior),
    ]
    for line in repr(model.report).splitlines():
        name, separator, value = line.partition(": ")
        if separator and not name.startswith(_LEFT_OUT_LINES):
            facts.append((name, value))
    if "Weights" not in dict(facts):
        facts.insert(3, ("Weights", "none: each row is one case"))
    notes, support = [*history.warnings, *history.notes], fit.supports()
    return Account(
        facts, notes, support, _gaps(model.report, model.structure.static), bool(history.objective)
    )


def _prior_in_words(prior: Priors) -> str:
    if not isinstance(prior, Expert) or isinstance(prior.ess, Mapping):
        return f"with the prior {shown(prior)}"
    if is_from_experience(prior):
        return "from the experience in a file, which counts among the rows"
    return f"with an expert's network worth {prior.ess:g} cases" + " in each row" * prior.per_row


def _gaps(report: FitReport, static: Collection[Label]) -> str:
    """A static node's gaps are counted by sequence, so they are no share of the rows."""
    gaps = sorted(report.missing_by_column.items(), key=lambda pair: -pair[1])
    rows = [
        [markup.text(node), f"{n:,}", "static" if node in static else f"{n / report.rows:.1%}"]
        for node, n in gaps
        if n
    ]
    if not rows:
        return "<p>No column has gaps.</p>"
    table = markup.table("", ["column", "gaps", "share of rows"], list(map(markup.row, rows)))
    columns = "1 column" if len(rows) == 1 else f"{len(rows):,} columns"
    return f"<details><summary>Gaps in {columns}</summary>{table}</details>"


def _of_chains(chains: Chains) -> Account:
    diagnostics = PosteriorDraws(chains).diagnostics
    chain_count, draw_count, _ = chains.thetas.shape
    r_hat = diagnostics["r_hat"].sort_values(ascending=False)
    facts = [
        ("Method", f"Draws from the posterior: {chain_count} chains of {draw_count:,}"),
        ("R-hat", f"at most {r_hat.max():.3f}"),
        ("Effective sample size", f"at least {diagnostics['ess'].min():,.0f}"),
    ]
    notes = []
    if r_hat.max() > WORST_R_HAT:
        worst = listed(r_hat.index[r_hat > WORST_R_HAT], 6)
        notes.append(
            f"The chains disagree: R-hat is over {WORST_R_HAT} for {worst}. Take more draws."
        )
    table = markup.frame_table("", diagnostics.loc[r_hat.index])
    return Account(
        facts, notes, {}, f"<details><summary>Mixing, by node</summary>{table}</details>", True
    )
