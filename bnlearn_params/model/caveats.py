"""The reasons to distrust a fit's intervals. Each message names its remedy."""

from collections.abc import Collection, Iterable, Iterator
from typing import TYPE_CHECKING

from bnlearn_params.errors import advice, listed
from bnlearn_params.graph.graph import Graph
from bnlearn_params.model.dependence import strongest
from bnlearn_params.model.information import MOST_AXES
from bnlearn_params.model.report import supports
from bnlearn_params.nodes.table.hierarchical.design import MOST_TILT_STATES

if TYPE_CHECKING:
    from bnlearn_params.model.fitted import Fit

_FEW_CASES = 5
"""A row with fewer cases than this is thin."""
_MANY_THIN_ROWS = 10
_THIN_SHARE = 0.1
"""MLE's intervals fail if many thin rows hold this share of a table's cases between them."""
_FULL_ROW = 30
"""A state that a row of so many cases never shows is rare, and its interval is a narrow one."""


def caveats_of(fit: "Fit", nodes: Collection[int] | None = None) -> list[str]:
    """Return the caveats of answers about some nodes, or with None those of all parameters."""
    graph = fit.joint.graph
    asked = set(range(len(graph.nodes)) if nodes is None else nodes)
    return [
        *_of_the_data(fit),
        *_of_gaps_in_parents(fit, asked),
        *_of_identification(fit, asked),
        *_of_the_clusters(fit, asked),
        *_of_mle(fit, asked),
        *_of_the_learned_prior(fit, asked),
    ]


def _of_the_data(fit: "Fit") -> Iterator[str]:
    sufficient, design = fit.sufficient, fit.history.design
    if (sufficient.expected or design) and not fit.information():
        remedy = "Use sample_posterior" if not design else "Give the model fewer parameters"
        yield (
            "These intervals are too narrow, as they take EM's filled-in cases, or a survey's "
            "weighted ones, for independent data. The model comes from counts or from an earlier "
            "release's file: then fit it again on the rows. Or it has rows that were only sampled, "
            f"or over {MOST_AXES:,} parameters that no complete family informs. {remedy} then."
        )
    if not sufficient.expected and sufficient.gaps.any():
        yield (
            "This model was fitted on the available cases only. Unless its gaps are completely at "
            "random, its answers are biased, and these intervals are too narrow to show it. Fit it "
            "with " + advice('missing="em".', "--missing em.")
        )
    if not design and not sufficient.weighting.are_whole:
        yield (
            "The weights are not whole numbers, yet these intervals take them for counts of cases. "
            "If they are sampling weights, fit with "
            + advice("weights=Survey(weights).", "--survey, which is Survey in Python.")
        )


def _of_gaps_in_parents(fit: "Fit", asked: set[int]) -> Iterator[str]:
    """A confounder that is filled in blind to the treatment is only partly adjusted for."""
    graph, tests = fit.joint.graph, fit.dependences_with_gaps
    relevant = graph.with_ancestors(asked) if tests else set()
    if found := strongest(test for test in tests if test.child in relevant):
        other, gappy = sorted(found.parents, key=fit.sufficient.gaps.__getitem__)
        yield (
            f"The gaps in {graph.name(gappy)} were filled in as if it were independent of "
            f"{graph.name(other)}, but in the complete rows it is not (correlation "
            f"{found.correlation:.2f}). That biases what {graph.name(found.child)} learns of both. "
            "Join the two by an edge, which must run from a confounder to a treatment."
        )


def _of_identification(fit: "Fit", asked: set[int]) -> Iterator[str]:
    graph = fit.joint.graph
    if fit.information() and (unidentified := _unidentified(fit, asked)):
        yield (
            f"The data hardly identifies the parameters of {_names(graph, unidentified)}, so these "
            "intervals rest on the prior, and on an approximation that is poor there. Use "
            "sample_posterior, give an informative prior, or fix a table."
        )


def _of_the_clusters(fit: "Fit", asked: set[int]) -> Iterator[str]:
    graph, information = fit.joint.graph, fit.information()
    if not information or not (design := information.design):
        return
    if unclustered := graph.with_ancestors(asked).intersection(design.unclustered):
        yield (
            "These intervals cannot allow for the survey's clusters in "
            f"{_names(graph, unclustered)}, and may be too narrow. Each row of a table needs cases "
            f"from several clusters, and all tables together at most {MOST_AXES:,} parameters. "
            "Give those nodes fewer parents or states."
        )
    # With no event, nothing shows how events cluster, and the bound is that of independent cases.
    if design.is_clustered and (eventless := {v for v in asked if _lacks_a_state(fit, v)}):
        yield (
            f"A state of {_names(graph, eventless)} never occurs in some rows of its table. The "
            "upper bounds there cannot allow for the survey's clusters, and are too low if such "
            "cases come in clusters. Merge rare states, or drop a parent, until each row has some."
        )


def _of_mle(fit: "Fit", asked: set[int]) -> Iterator[str]:
    if fit.config.method != "mle":
        return
    graph, assembly = fit.joint.graph, fit.joint.assembly
    ancestors = graph.with_ancestors(asked)
    thetas = {v: assembly.local(fit.joint.theta, v)[1] for v in ancestors}
    if unbounded := [
        v for v in ancestors if fit.estimator_of(v).is_unbounded(fit.statistics_of(v), thetas[v])
    ]:
        yield (
            f"The data does not bound the coefficients of {_names(graph, unbounded)}, so these "
            "confidence intervals mean nothing. Use the default method."
        )
    if thin := ancestors & _thin_tables(fit):
        yield (
            f"Many rows of {_names(graph, thin)} have under {_FEW_CASES} cases, so maximum "
            "likelihood and its confidence intervals are unreliable there. Use the default method, "
            "or give those nodes fewer parents."
        )


def _of_the_learned_prior(fit: "Fit", asked: set[int]) -> Iterator[str]:
    graph, estimators = fit.joint.graph, fit.estimators
    if not (estimators.shrunk_tables or estimators.confounded_tables):
        return
    ancestors = graph.with_ancestors(asked)
    if shrunk := ancestors & estimators.shrunk_tables:
        are_counts_enough = not (fit.sufficient.expected or fit.history.design)
        shortcut = ", or on its counts: fit(model.structure, model.counts)" * are_counts_enough
        yield (
            "This model keeps the default prior of the earlier release that saved it, which "
            f"shrinks the effects of the parents of {_names(graph, shrunk)}. These intervals may "
            f"miss for that. Fit it again on all rows{advice(shortcut, '')}."
        )
    if confounded := ancestors.intersection(estimators.confounded_tables):
        sites = _names(graph, {u for v in confounded for u in estimators.confounded_tables[v]})
        yield (
            f"The default prior cannot adjust {_names(graph, confounded)} for {sites}, with over "
            f"{MOST_TILT_STATES} states, so the effects of the other parents stay confounded and "
            "these intervals may miss. Merge those states into about ten groups, by their share of "
            "cases with the cause."
        )


def _names(graph: Graph, nodes: Iterable[int]) -> str:
    return listed(dict.fromkeys(graph.nodes[graph.sources[v]] for v in sorted(nodes)), 6)


def _unidentified(fit: "Fit", asked: set[int]) -> set[int]:
    """Return the nodes on a ridge of the likelihood, if that bears on those `asked` about.

    A ridge around a hidden node moves answers about that node, and leaves those about the observed
    ones as they are, unless `do` has set a node beside it. Any other ridge, as of two columns that
    never meet, moves all below it.
    """
    graph, assembly, sufficient = fit.joint.graph, fit.joint.assembly, fit.sufficient
    is_unidentified = fit.uncertainty.without_trends.is_unidentified
    if not is_unidentified.any():
        return set()
    hidden = {*fit.config.hidden, *(sufficient.gaps == sufficient.rows).nonzero()[0].tolist()}
    roots_set = {v for v in fit.config.fixed if not graph.parents[v]} - hidden
    found, ancestors = set(), graph.with_ancestors(asked)
    for v in range(len(graph.nodes)):
        if is_unidentified[assembly.part(v)].any():
            members = hidden.intersection(graph.sources[u] for u in (*graph.parents[v], v))
            is_observational = members and roots_set.isdisjoint(graph.parents[v])
            if members & asked or (v in ancestors and not is_observational):
                found.add(v)
    return found


def _lacks_a_state(fit: "Fit", v: int) -> bool:
    """Whether a well-filled row of a learned table has under one case of a state it allows."""
    if (counts := fit.table_counts(v)) is None or v in fit.config.fixed:
        return False
    table = fit.joint.assembly.tables.layout.table(fit.uncertainty.centre.theta, v)
    return bool(((counts < 1) & (table > 0) & (counts.sum(-1, keepdims=True) >= _FULL_ROW)).any())


def _thin_tables(fit: "Fit") -> set[int]:
    """Return the nodes that have so many thin rows that their biases add up in an answer."""
    found = set()
    for v, cases in supports(fit.joint.graph, fit.sufficient).items():
        thin = cases[(cases > 0) & (cases < _FEW_CASES)]
        if len(thin) >= _MANY_THIN_ROWS and thin.sum() > _THIN_SHARE * cases.sum():
            found.add(v)
    return found - set(fit.config.fixed)
