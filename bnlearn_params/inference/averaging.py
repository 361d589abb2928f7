"""The user's weights, for the verbs that only average over rows, so that their scale cancels."""

from bnlearn_params.arrays import Floats
from bnlearn_params.data.survey import kish_scale
from bnlearn_params.data.weights import Survey
from bnlearn_params.errors import advice, warn
from bnlearn_params.model.posterior import ParameterPosterior


def without_design(weights: object) -> object:
    """Return just the weights of a `Survey`, and any other `weights=` as it is."""
    return weights.weights if isinstance(weights, Survey) else weights


def cases_per_weight(weights: object, values: Floats) -> float:
    """Return how many cases a weight of 1 is worth, given the `values` of the user's `weights`.

    A survey's weights are worth Kish's effective number in all, (Σw)² / Σw², as in a fit.
    """
    return kish_scale(values) if isinstance(weights, Survey) and values.any() else 1.0


def warn_if_weights_are_left_out(posterior: ParameterPosterior, weights: object) -> None:
    fit = posterior.learned.fit
    if weights is None and fit and fit.sufficient.weighting.rows:
        warn(
            "The model was fitted with weights, but these rows have none, so each counts once. If "
            f"they have weights too, give {advice('weights=', '--weights')}."
        )
