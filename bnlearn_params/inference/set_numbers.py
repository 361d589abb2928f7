"""A number that `do` has set: a Gaussian node with no parents, whose sd is too small to notice.

Unlike a state that was set, it rules no other value out, so evidence on it would undo the
intervention in silence. A model file holds it as any other Gaussian node, so its sd is the only
mark by which it can be known again.
"""

import numpy as np

from bnlearn_params.data.rows import Rows
from bnlearn_params.engines.density import ConditionalGaussian, LinearGaussian, directions_of
from bnlearn_params.errors import warn
from bnlearn_params.model.assembly import Joint

_SHARE_OF_SCALE = 1e-9
_LEAST_SD = 1e-150
"""Its square is still a float, however often one node is set again."""
_MOST_SDS = 1e6
"""No measurement lies this far from its mean. From a number that is set, any other value does."""


def negligible_sd(joint: Joint, v: int) -> float:
    """Return the sd that the number v gets once it is set.

    It is a tiny share of the smallest of v's scales, and so has v's units. They are its own sd (1
    if it is not Gaussian), and each change in v that moves a child by one sd or logit.
    """
    scales = []
    for scope, density in zip(joint.factors.density_scopes, joint.values.densities, strict=True):
        if v == scope.variable:
            scales.append(density.sd.max() if isinstance(density, ConditionalGaussian) else 1)
        elif v in scope.reals:
            slopes = directions_of(scope, density)[:, scope.reals.index(v)]
            if slopes.any():
                scales.append(1 / np.abs(slopes).max())
    return max(_SHARE_OF_SCALE * float(min(scales)), _LEAST_SD)


def warn_if_setting_is_overridden(joint: Joint, rows: Rows) -> None:
    """Warn if some row has another value for a number that `do` has set."""
    graph = joint.graph
    if not rows.reals or graph.is_dynamic:
        return
    for scope, density in zip(joint.factors.density_scopes, joint.values.densities, strict=True):
        v = scope.variable
        if graph.parents[v] or not isinstance(density, LinearGaussian):
            continue
        if (np.abs(rows.reals[v] - density.intercept) > _MOST_SDS * density.sd).any():
            [setting] = graph.in_own_units(v, density.intercept)
            warn(
                f"{graph.name(v)} is set to {setting:.6g} in this network, but "
                "another value of it is given, and that one was used. For the answer under do, "
                "leave it out of the evidence, or drop its column."
            )
