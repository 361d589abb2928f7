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

from dataclasses import dataclass

import numpy as np

from bnlearn_params.arrays import Flags, Floats, Ints, grouped
from bnlearn_params.data.rows import Rows
from bnlearn_params.data.survey import Sample
from bnlearn_params.inference.solving import row_log_likelihoods
from bnlearn_params.learning.information import is_essential, is_measurable, stepped_thetas
from bnlearn_params.model.assembly import Joint
from bnlearn_params.model.axes import NetworkAxes
from bnlearn_params.model.fitted import Fit
from bnlearn_params.model.information import MOST_AXES, Design, Information, factored
from bnlearn_params.model.uncertainty import Uncertainty
from bnlearn_params.nodes.table.axes import RowAxes

_MOST_SCORES = 2**23
"""About how many scores, one for each case and axis, are held at once."""
_LEAST_VARIANCE = 1e-6
"""Few clusters span few directions, and the covariance must have an inverse in the others too."""
_FEW_CASES = 20.0
"""With so many cases, the model and the scores have an equal say in a variance."""
_FEW_CLUSTERS = 3.0
"""With fewer, a variance has under two degrees of freedom, and is little better than a guess."""
_MANY_CASES = 4.0
"""Few clusters are the cause only if each has given so many cases, and not one rare event."""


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
class _Sums:
    """Sums of the weighted scores s of the cases, and z of the clusters. The last axis is x's."""

    of_clusters: Floats  # Σ n_h / (n_h − 1) · z zᵀ
    information: Floats  # Σ s sᵀ / w, which estimates the information in the cases
    by_stratum: Floats  # Σ z
    squares: Floats  # Σ s²
    sizes: Floats  # Σ |s|
    cluster_squares: Floats  # Σ over clusters of the square of their own Σ |s|

    def kish_count(self, squares: Floats) -> Floats:
        """Return on how many cases, or clusters, each axis rests in effect."""
        return np.where(squares > 0, self.sizes**2 / np.maximum(squares, 1e-300), np.inf)


def _first_rows(rows: Rows) -> Ints:
    """Return the first row of each case."""
    return np.arange(len(rows)) if rows.is_first is None else rows.is_first.nonzero()[0]


def _case_scores(rows: Rows, axes: NetworkAxes, places: Ints) -> Floats:
    """Return the unweighted scores by (case, axis), each from a forward difference."""
    graph, firsts = axes.assembly.graph, _first_rows(rows)
    before, _ = row_log_likelihoods(Joint(graph, axes.centre), rows)
    scores = np.empty((len(places), len(firsts)))
    for span, thetas in stepped_thetas(axes, places):
        for own, theta in zip(scores[span], thetas, strict=True):
            after, _ = row_log_likelihoods(Joint(graph, theta), rows)
            # A row that a constraint's zero rules out has no score.
            changes = np.subtract(after, before, np.zeros(len(rows)), where=before > -np.inf)
            own[:] = np.add.reduceat(changes, firsts)
    return scores.T / axes.steps[places]


def _batches(sample: Sample, most_rows: int) -> list[Ints]:
    """Deal the rows into batches of whole clusters, each of about so many rows or one cluster."""
    sizes = np.bincount(sample.cluster_of)
    _, batch_of = np.unique((sizes.cumsum() - sizes) // most_rows, return_inverse=True)
    return grouped(batch_of[sample.cluster_of])


def _sums(sample: Sample, axes: NetworkAxes, places: Ints, factors: Floats) -> _Sums:
    """Add up the scores. `factors` has each stratum's n_h / (n_h − 1)."""
    size = len(places)
    of_clusters, information = np.zeros((2, size, size))
    squares, sizes, cluster_squares = np.zeros((3, size))
    by_stratum = np.zeros((len(factors), size))
    sums = _Sums(of_clusters, information, by_stratum, squares, sizes, cluster_squares)
    for chosen in _batches(sample, max(_MOST_SCORES // max(size, 1), 1)):
        rows = sample.rows.take(chosen)
        firsts, unweighted = _first_rows(rows), _case_scores(rows, axes, places)
        scores = unweighted * rows.row_weights()[firsts, None]
        clusters, cluster_of = np.unique(sample.cluster_of[chosen][firsts], return_inverse=True)
        totals, sizes = np.zeros((2, len(clusters), size))
        np.add.at(totals, cluster_of, scores)
        np.add.at(sizes, cluster_of, np.abs(scores))
        np.add.at(sums.by_stratum, sample.stratum_of[clusters], totals)
        sums.of_clusters += (totals.T * factors[sample.stratum_of[clusters]]) @ totals
        sums.information += scores.T @ unweighted
        sums.squares += (scores**2).sum(0)
        sums.sizes += sizes.sum(0)
        sums.cluster_squares += (sizes**2).sum(0)
    return sums


def _design_variance(sample: Sample, axes: NetworkAxes, places: Ints) -> tuple[Floats, _Sums]:
    """Return B, and the sums that it was found from.

    A stratum of one cluster has no spread of its own. Its score is measured from the mean of all,
    which is 0, as under the option `survey.lonely.psu="adjust"` in R.
    """
    clusters = np.bincount(sample.stratum_of)
    factors = clusters / np.maximum(clusters - 1, 1)
    sums = _sums(sample, axes, places, factors)
    centring = np.where(clusters > 1, factors / clusters, 0)
    variance = sums.of_clusters - (sums.by_stratum.T * centring) @ sums.by_stratum

    # The estimate makes the scores along an axis sum to 0. If they all lie in one cluster, then B
    # is 0 there. So it is kept from falling below what the fit can have taken out of it.
    least = sums.squares / sums.kish_count(sums.cluster_squares)
    np.fill_diagonal(variance, np.maximum(variance.diagonal(), least))
    return variance, sums


def _shortfall(sums: _Sums, expected: Floats, axes: NetworkAxes, places: Ints) -> Floats:
    """Return what to add to B in the directions that rest on few cases.

    The scores estimate the information that the model has `expected`. With few cases they fall
    short of it, since the fit passes close to each, and with no events they vanish. So up to about
    `_FEW_CASES` the difference is made up, and well past that the scores stand alone. Rows of
    probabilities need none of this, as their pseudo-counts do the same.
    """
    lacking, result = expected - sums.information, np.zeros_like(expected)
    information = sums.information.diagonal()
    weights = np.divide(sums.squares, information, np.ones(len(places)), where=information > 0)
    for own, _, part in axes:
        if not isinstance(own, RowAxes):
            at = slice(*places.searchsorted([part.start, part.stop]))
            values, vectors = np.linalg.eigh(lacking[at, at])
            # For each direction: the typical weight of its cases, and how many they are.
            weight = weights[at] @ vectors**2
            cases = 1 / (weights[at] / axes.cases[places[at]] @ vectors**2)
            trust_in_model = 1 / (1 + (cases / _FEW_CASES) ** 4)
            result[at, at] = (vectors * trust_in_model * weight * np.maximum(values, 0)) @ vectors.T
    return result


def _design(sample: Sample, axes: NetworkAxes, places: Ints, sums: _Sums) -> Design:
    """Judge on how many clusters each axis rests.

    One that rests on G of them has G − 1 degrees of freedom, if that is less than the design's. A
    rare event rests on few clusters only because it rests on few cases, for which its Beta allows.
    So 1 / freedom is taken as 1 / (G − 1) − 1 / (cases − 1).
    """
    clusters, cases = map(sums.kish_count, (sums.cluster_squares, sums.squares))
    inverse = np.zeros(axes.size)
    inverse[places] = 1 / np.maximum(clusters - 1, 1) - 1 / np.maximum(cases - 1, 1)
    for own, _, part in axes:
        inverse[part] = own.for_parameters(inverse[part])
    freedom = 1 / np.maximum(inverse, 1 / sample.freedom)

    is_doubtful = is_measurable(axes) & sample.is_clustered  # the axes that were left out, and…
    is_doubtful[places] = (clusters < _FEW_CLUSTERS) & (cases > _MANY_CASES * clusters)
    return Design(freedom, sample.is_clustered, _nodes_mostly(is_doubtful, axes))


def with_design(fit: Fit, information: Information, sample: Sample) -> Information:
    """Turn the observed information into the inverse of the design's covariance."""
    uncertainty, places = Uncertainty(fit, information), information.places
    axes, bread = uncertainty.axes, uncertainty.covariance.matrix_with_trends()
    variance, sums = _design_variance(sample, axes, places)
    of_cases = information.precision - axes.prior_variance(places)
    excess = variance + _shortfall(sums, of_cases, axes, places) - of_cases
    values, vectors = np.linalg.eigh(bread + bread @ excess @ bread)
    precision = (vectors / np.maximum(values, _LEAST_VARIANCE)) @ vectors.T
    design = _design(sample, axes, places, sums)
    return Information(information.centre, places, factored(precision), design)


def _nodes_mostly(is_marked: Flags, axes: NetworkAxes) -> tuple[int, ...]:
    """Return the nodes that have most of their cases behind the marked axes."""
    assembly, cases = axes.assembly, axes.cases * axes.is_free
    parts = enumerate(map(assembly.part, range(len(assembly.graph.nodes))))
    return tuple(v for v, at in parts if cases[at][is_marked[at]].sum() > cases[at].sum() / 2)
