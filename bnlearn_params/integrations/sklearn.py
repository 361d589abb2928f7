"""A scikit-learn classifier."""

from typing import Any, Self

import numpy as np
import pandas as pd

from bnlearn_params.arrays import Floats
from bnlearn_params.errors import DataError, listed, one_of, shown, warn
from bnlearn_params.extras import require
from bnlearn_params.graph.labels import Label, label_index
from bnlearn_params.graph.structure import Structure, graph_of, structure_of
from bnlearn_params.inference.prediction import predict_proba
from bnlearn_params.learning.fitting import fit, update
from bnlearn_params.model.fitted import FittedNetwork
from bnlearn_params.nodes.gaussian.model import Gaussian
from bnlearn_params.nodes.local_model import Prior

require("sklearn", "sklearn")

from sklearn.base import BaseEstimator, ClassifierMixin  # noqa: E402
from sklearn.utils.multiclass import check_classification_targets  # noqa: E402
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data  # noqa: E402

__all__ = ["BayesianNetworkClassifier"]


class BayesianNetworkClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Predicts the node `target` of a Bayesian network from the others. X and y may have gaps.

    With no `structure` it is naive Bayes. A frame's columns are matched by name; an array's are the
    structure's other nodes, in order. `method`, `prior` and `missing` are those of `fit`. With
    `handle_unknown="ignore"`, a label that the model lacks is, in prediction, a gap and a warning
    instead of an error. `continuous` names the features that are Gaussian, or is "floats" for every
    column of floats. `model_` is the `FittedNetwork`.
    """

    model_: FittedNetwork

    def __init__(
        self,
        structure: Any = None,
        *,
        target: Label = "target",
        method: str = "bayes",
        prior: Prior | None = None,
        missing: str = "em",
        handle_unknown: str = "error",
        continuous: Any = (),
    ) -> None:
        self.structure = structure
        self.target = target
        self.method = method
        self.prior = prior
        self.missing = missing
        self.handle_unknown = handle_unknown
        self.continuous = continuous

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.categorical = tags.input_tags.string = True
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        return self._fit(X, y, None, sample_weight)

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Add a batch. States that the first batch may lack must be declared, or in `classes`."""
        if not hasattr(self, "model_"):
            return self._fit(X, y, classes, sample_weight)
        cases = self._with_target(self._features(X, reset=False), y)
        self.model_ = update(self.model_, self._decoded(cases), weights=_weights(sample_weight))
        return self

    def predict_proba(self, X: Any) -> Floats:
        """Return P(target | row), with one column for each of `classes_`."""
        check_is_fitted(self)
        cases = self._features(X, reset=False)
        unknown = "gap" if self.handle_unknown == "ignore" else "error"
        frame = predict_proba(self.model_, cases, self.target, unknown=unknown)
        return frame.to_numpy()[:, self._class_states]  # type: ignore[no-any-return]

    def predict(self, X: Any) -> Any:
        probabilities = self.predict_proba(X)
        if (impossible := np.isnan(probabilities[:, 0])).any():
            raise DataError(
                f"Row {impossible.argmax()} is impossible in the fitted network, so it has no "
                "class. Use method='bayes', which keeps some probability for unseen cases."
            )
        return self.classes_[probabilities.argmax(axis=1)]

    def _fit(self, X: Any, y: Any, classes: Any, sample_weight: Any) -> Self:
        one_of("handle_unknown", self.handle_unknown, ("error", "ignore"))
        features = self._features(X, reset=True)
        cases = self._with_target(features, y)
        structure = (
            Structure([(self.target, name) for name in cases.columns[:-1]])
            if self.structure is None
            else structure_of(graph_of(self.structure))
        )
        if self.structure is None and self.target in features:
            warn(
                f"X has a column {shown(self.target)}, which is the target's name, so it is "
                "ignored. If it is a feature, give another target."
            )
        if numbers := self._numbers(cases.iloc[:, :-1]):
            structure = Structure(structure, kinds=dict.fromkeys(numbers, Gaussian()))
        self._recoding = self._recoded_states(structure, cases.iloc[:, -1])
        seen = cases.iloc[:, -1].dropna().tolist() if classes is None else list(classes)
        if classes is not None and structure.states(self.target) is None:
            structure = Structure(structure, states={self.target: sorted(seen)})
        self.model_ = fit(
            structure,
            self._decoded(cases),
            method=self.method,
            prior=self.prior,
            weights=_weights(sample_weight),
            missing=self.missing,
        )
        self._set_classes(seen)
        return self

    def _numbers(self, features: pd.DataFrame) -> list[Label]:
        if isinstance(self.continuous, str) and self.continuous == "floats":
            return [
                name
                for name, column in features.infer_objects().items()
                if column.dtype.kind == "f"
            ]
        return [self.continuous] if isinstance(self.continuous, str) else list(self.continuous)

    def _recoded_states(self, structure: Structure, y: pd.Series) -> dict[int, Label]:
        """Undo scikit-learn's ensembles, which number the sorted classes before they fit."""
        graph = graph_of(structure)
        states = graph.declared[graph.position(self.target)]
        if (
            states is None
            or not states.is_text
            or y.dtype.kind not in "iu"
            or any(map(states.matches, y.unique()))
        ):
            return {}
        if set(y.unique()) != set(range(len(states.labels))):
            return {}
        return dict(enumerate(sorted(map(str, states.labels))))

    def _decoded(self, cases: pd.DataFrame) -> pd.DataFrame:
        if self._recoding:
            cases[self.target] = cases[self.target].map(lambda code: self._recoding.get(code, code))
        return cases

    def _set_classes(self, seen: list[Any]) -> None:
        """Spell the classes as y does, and sort them, as scikit-learn's metrics assume."""
        graph = graph_of(self.model_)
        index = graph.states(graph.position(self.target))
        spelling = {
            index.find(self._recoding.get(label, label)): label for label in dict.fromkeys(seen)
        }
        classes = label_index(spelling.get(code, state) for code, state in enumerate(index.labels))
        is_mixed = classes.inferred_type.startswith("mixed")
        self._class_states = np.asarray((classes.map(str) if is_mixed else classes).argsort())
        self.classes_ = classes.to_numpy()[self._class_states]

    def _features(self, X: Any, reset: bool) -> pd.DataFrame:
        if hasattr(X, "columns"):
            if reset:
                validate_data(self, X, skip_check_array=True)
            frame = X if isinstance(X, pd.DataFrame) else X.to_pandas()
            if reset:
                self._names = list(frame.columns)
            elif lacking := [n for n in self._names if n not in frame and n != self.target]:
                raise DataError(f"X lacks the columns {listed(lacking)}, which fit was given.")
            return frame
        if isinstance(X, list | tuple):
            X = np.array(X, dtype=object)  # NumPy would turn numbers and gaps beside text into text
        array = validate_data(self, X, reset=reset, dtype=None, ensure_all_finite=False)
        if reset:
            self._names = self._array_names(array.shape[1])
        return pd.DataFrame(array, columns=label_index(self._names))

    def _array_names(self, width: int) -> list[Label]:
        if self.structure is None:
            return [f"x{number}" for number in range(width)]
        graph = graph_of(self.structure)
        target = graph.position(self.target)
        names = [node for v, node in enumerate(graph.nodes) if v != target]
        if len(names) != width:
            raise DataError(f"X has {width} columns for the {len(names)} nodes {listed(names)}.")
        return names

    def _with_target(self, features: pd.DataFrame, y: Any) -> pd.DataFrame:
        """Return the features with y as their last column."""
        if y is None:
            raise DataError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        column = y.array if isinstance(y, pd.Series) else column_or_1d(y, warn=True)
        if len(column) != len(features):
            raise DataError(f"X has {len(features)} rows but y has {len(column)}.")
        known = np.asarray(column[~pd.isna(column)])
        check_classification_targets(np.array(known.tolist()))
        cases = features.drop(columns=[self.target], errors="ignore").copy(deep=False)
        cases[self.target] = column
        return cases


def _weights(sample_weight: Any) -> Any:
    if sample_weight is None:
        return None
    weights = np.asarray(sample_weight)
    if not weights.any():
        raise DataError("Every sample weight is zero; at least one must be positive.")
    return weights
