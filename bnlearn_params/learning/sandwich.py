"""The covariance of a survey's estimates, by linearisation.

Let z_c be the weighted score of cluster c, summed over its cases. If stratum h has n_h clusters,
taken as drawn with replacement, the design gives the total score the variance

    B = Σ_h n_h / (n_h − 1) · Σ over its clusters of (z_c − z̄_h)(z_c − z̄_h)ᵀ.

The posterior covariance Σ says how far a change in the score moves the estimate. It takes the score
of the cases and the prior to have the variance Λ, the observed information. The design puts B + Π
in its place, where Π is the prior's part:

    covariance = Σ + Σ (B + Π − Λ) Σ.

Under a prior that is not learned, Σ is Λ⁻¹, and this is the sandwich Λ⁻¹ (B + Π) Λ⁻¹. With no prior
it is what R's survey package gives. All of it is in the standard axes of `nodes/axes.py`.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from bnlearn_params.arrays import Flags, Floats, Ints, spans
from bnlearn_params.data.rows import Rows
from bnlearn_params.data.survey import Sample
from bnlearn_params.engines.sequences.two_slice import is_first_step
from bnlearn_params.inference.solving import row_log_likelihoods
from bnlearn_params.learning.information import is_essential, is_measurable, stepped_thetas
from bnlearn_params.model.assembly import Joint
from bnlearn_params.model.axes import NetworkAxes
from bnlearn_params.model.fitted import Fit
from bnlearn_params.model.information import MOST_AXES, Design, Information, factored
from bnlearn_params.model.uncertainty import Uncertainty

_MOST_TOTALS = 2**23
"""How many scores of clusters, one for each axis, are held at once."""
_LEAST_VARIANCE = 1e-6
"""Few clusters span few directions, and the covariance must have an inverse in the others too."""
_FEW_CLUSTERS = 3.0
_MANY_CASES = 4.0
"""An axis lacks clusters if it rests on few, each of which has given it so many cases."""


def places_of_survey(fit: Fit, axes: NetworkAxes) -> Ints | None:
    """Return the axes on which to find the sandwich, or None if the essential ones are too many.

    Past `MOST_AXES`, the largest tables are left out. They count Kish's effective number of cases.
    """
    assembly, is_chosen, must_stay = axes.assembly, is_measurable(axes), is_essential(fit)
    parts = [assembly.part(v) for v in assembly.tables.nodes]
    for part in sorted(parts, key=lambda part: part.start - part.stop):
        if np.count_nonzero(is_chosen) > MOST_AXES:
            is_chosen[part] &= must_stay[part]
    return is_chosen.nonzero()[0] if np.count_nonzero(is_chosen) <= MOST_AXES else None


@dataclass
class _Scores:
    """Sums of the weighted scores s of the cases, and z of the clusters. The last axis is the axis.

    `sizes` is Σ |s|. `cluster_squares` is Σ over the clusters of the square of their own Σ |s|.
    """

    products: Floats  # Σ over clusters of n_h / (n_h − 1) · z zᵀ
    by_stratum: Floats  # Σ z
    case_squares: Floats  # Σ s²
    sizes: Floats
    cluster_squares: Floats

    def kish_count(self, squares: Floats) -> Floats:
        """Return on how many cases, or clusters, each axis rests in effect."""
        return np.where(squares > 0, self.sizes**2 / np.maximum(squares, 1e-300), np.inf)


def _case_scores(rows: Rows, axes: NetworkAxes, places: Ints) -> Iterator[Floats]:
    """Yield the weighted score of every case along each axis, by a forward difference."""
    graph, firsts = axes.assembly.graph, _first_rows(rows)
    before, _ = row_log_likelihoods(Joint(graph, axes.centre), rows)
    for span, thetas in stepped_thetas(axes, places):
        for theta, step in zip(thetas, axes.steps[places[span]], strict=True):
            after, _ = row_log_likelihoods(Joint(graph, theta), rows)
            # A row that a constraint's zero rules out has no score.
            changes = np.subtract(after, before, np.zeros(len(rows)), where=before > -np.inf)
            yield np.add.reduceat(changes, firsts) * rows.row_weights()[firsts] / step


def _first_rows(rows: Rows) -> Ints:
    """Return the first row of each case."""
    return np.arange(len(rows)) if rows.is_first is None else is_first_step(rows).nonzero()[0]


def _scores(sample: Sample, axes: NetworkAxes, places: Ints, factors: Floats) -> _Scores:
    """Add up the scores, some clusters at a time. `factors` has each stratum's n_h / (n_h − 1)."""
    size = len(places)
    sums = _Scores(np.zeros((size, size)), np.zeros((len(factors), size)), *np.zeros((3, size)))
    for start, stop in spans(len(sample.stratum_of), _MOST_TOTALS // max(size, 1)):
        chosen = ((start <= sample.cluster_of) & (sample.cluster_of < stop)).nonzero()[0]
        rows, totals = sample.rows.take(chosen), np.empty((stop - start, size))
        cluster_of, stratum_of = (
            sample.cluster_of[chosen][_first_rows(rows)] - start,
            sample.stratum_of[start:stop],
        )
        for j, scores in enumerate(_case_scores(rows, axes, places)):
            totals[:, j] = np.bincount(cluster_of, scores, len(totals))
            sizes = np.bincount(cluster_of, np.abs(scores))
            sums.case_squares[j] += scores @ scores
            sums.sizes[j] += sizes.sum()
            sums.cluster_squares[j] += sizes @ sizes
        sums.products += (totals.T * factors[stratum_of]) @ totals
        np.add.at(sums.by_stratum, stratum_of, totals)
    return sums


def _design_variance(sample: Sample, axes: NetworkAxes, places: Ints) -> tuple[Floats, Flags]:
    """Return B, and which axes rest on too few clusters for it to be trusted.

    A stratum of one cluster has no spread of its own. Its score is measured from the mean of all,
    which is 0, as under the option `survey.lonely.psu="adjust"` in R.
    """
    clusters = np.bincount(sample.stratum_of)
    factors = clusters / np.maximum(clusters - 1, 1)
    sums = _scores(sample, axes, places, factors)
    centring = np.where(clusters > 1, factors / clusters, 0)
    variance = sums.products - (sums.by_stratum.T * centring) @ sums.by_stratum

    # The estimate makes the scores along an axis sum to 0. If they all lie in one cluster, then B
    # is 0 there. So it is kept from falling below what the fit can have taken out of it.
    in_clusters = sums.kish_count(sums.cluster_squares)
    np.fill_diagonal(variance, np.maximum(variance.diagonal(), sums.case_squares / in_clusters))
    in_cases = sums.kish_count(sums.case_squares)
    return variance, (in_clusters < _FEW_CLUSTERS) & (in_cases > _MANY_CASES * in_clusters)


def with_design(fit: Fit, information: Information, sample: Sample) -> Information:
    """Turn the observed information into the inverse of the design's covariance."""
    uncertainty, places = Uncertainty(fit, information), information.places
    axes, bread = uncertainty.axes, uncertainty.covariance.with_shared_trends()
    variance, lacks_clusters = _design_variance(sample, axes, places)
    observed = information.cholesky @ information.cholesky.T
    excess = variance + np.diag(axes.prior_variance()[places]) - observed
    values, vectors = np.linalg.eigh(bread + bread @ excess @ bread)
    precision = (vectors / np.maximum(values, _LEAST_VARIANCE)) @ vectors.T

    is_doubtful = is_measurable(axes) & sample.is_clustered  # the axes that were left out, and…
    is_doubtful[places] = lacks_clusters
    design = Design(sample.freedom, _nodes_mostly(is_doubtful, axes))
    return Information(information.centre, places, factored(precision), design)


def _nodes_mostly(is_marked: Flags, axes: NetworkAxes) -> tuple[int, ...]:
    """Return the nodes that have most of their cases behind the marked axes."""
    assembly, cases = axes.assembly, axes.cases * axes.is_free
    parts = enumerate(map(assembly.part, range(len(assembly.graph.nodes))))
    return tuple(v for v, at in parts if cases[at][is_marked[at]].sum() > cases[at].sum() / 2)
