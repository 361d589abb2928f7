"""A scikit-learn classifier that wraps `fit`, `update` and `predict_proba`.

The work here is translation. scikit-learn keeps X and y apart, may give arrays with no column
names, and expects the classes sorted; the library takes one table and matches everything by name.
"""

from collections.abc import Iterable
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from bnlearn_params.arrays import Floats
from bnlearn_params.errors import DataError, listed, one_of, shown, warn
from bnlearn_params.extras import require
from bnlearn_params.graph.labels import Label, label_index
from bnlearn_params.graph.structure import Structure, StructureLike, graph_of, structure_of
from bnlearn_params.inference.prediction import predict_proba
from bnlearn_params.learning.fitting import fit, update
from bnlearn_params.model.fitted import FittedNetwork
from bnlearn_params.nodes.estimator import Prior
from bnlearn_params.nodes.gaussian.kind import Gaussian

require("sklearn", "sklearn")  # before the imports below, to say how to install what is missing

from sklearn.base import BaseEstimator, ClassifierMixin  # noqa: E402
from sklearn.utils import Tags  # noqa: E402
from sklearn.utils.multiclass import check_classification_targets  # noqa: E402
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data  # noqa: E402

__all__ = ["BayesianNetworkClassifier"]


class BayesianNetworkClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A scikit-learn classifier that predicts one node of a Bayesian network from the others.

    X and y may have gaps, and features may be text. A frame's columns are matched to nodes by
    name. An array's columns are the structure's nodes other than the target, in order, or "x0",
    "x1" and so on if there is no structure. This needs the `sklearn` extra.

    Parameters
    ----------
    structure : Structure, Network or edges, optional
        The graph, which may have any kinds and bins. By default it is naive Bayes: the target is
        the only parent of every feature.
    target : label, default "target"
        The node whose values are y.
    method : {"bayes", "map", "mle"}, default "bayes"
        The estimate, as in `bnlearn_params.fit`.
    prior : Prior, optional
        The prior, as in `bnlearn_params.fit`.
    missing : {"em", "available", "error"}, default "em"
        How to learn from rows with gaps, as in `bnlearn_params.fit`.
    handle_unknown : {"error", "ignore"}, default "error"
        What prediction does with a label that the model lacks. "ignore" takes it as a gap, and
        warns.
    continuous : list of labels or "floats", default ()
        The features that are Gaussian. "floats" means every column of floats.

    Attributes
    ----------
    model_ : FittedNetwork
        The network, on which every function of the library works.
    classes_ : ndarray
        The target's states, sorted, and spelt as in y.
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : ndarray
        Their names, if X had names that were all text.

    Examples
    --------
    >>> import bnlearn_params as bp
    >>> from bnlearn_params.integrations.sklearn import BayesianNetworkClassifier
    >>> asia = bp.example("asia")
    >>> X = bp.sample(asia, 1000, seed=0)
    >>> y = X.pop("dysp")
    >>> classifier = BayesianNetworkClassifier(asia, target="dysp").fit(X[:800], y[:800])
    >>> classifier.classes_.tolist()
    ['no', 'yes']
    >>> round(classifier.score(X[800:], y[800:]), 2)
    0.87
    """

    model_: FittedNetwork

    def __init__(
        self,
        structure: StructureLike | None = None,
        *,
        target: Label = "target",
        method: str = "bayes",
        prior: Prior | None = None,
        missing: str = "em",
        handle_unknown: str = "error",
        continuous: str | Iterable[Label] = (),
    ) -> None:
        self.structure = structure
        self.target = target
        self.method = method
        self.prior = prior
        self.missing = missing
        self.handle_unknown = handle_unknown
        self.continuous = continuous

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.categorical = tags.input_tags.string = True
        return tags

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Learn the network's parameters, and forget any earlier fit.

        Parameters
        ----------
        X : frame or array-like of shape (rows, features)
            The features.
        y : array-like of shape (rows,)
            The classes. They are matched to the rows of X by position.
        sample_weight : array-like of shape (rows,), optional
            How many cases each row stands for.

        Returns
        -------
        self
        """
        return self._fit(X, y, None, sample_weight)

    def partial_fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        classes: Iterable[Label] | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Learn from one more batch of rows, as `bnlearn_params.update` does.

        The first batch settles every node's states. Any that it may lack must be declared in the
        structure or, for the target, in `classes`.

        Parameters
        ----------
        X : frame or array-like of shape (rows, features)
            The features.
        y : array-like of shape (rows,)
            The classes.
        classes : array-like, optional
            Every class that may occur. It is read on the first call only.
        sample_weight : array-like of shape (rows,), optional
            How many cases each row stands for.

        Returns
        -------
        self
        """
        if not hasattr(self, "model_"):
            return self._fit(X, y, classes, sample_weight)
        cases = self._with_target(self._features(X, reset=False), y)
        self.model_ = update(self.model_, self._decoded(cases), weights=_weights(sample_weight))
        return self

    def predict_proba(self, X: ArrayLike) -> Floats:
        """Return the probability of each class, given what each row observes.

        Parameters
        ----------
        X : frame or array-like of shape (rows, features)
            The features.

        Returns
        -------
        ndarray of shape (rows, classes)
            The columns are in the order of `classes_`. A row that the network holds impossible
            is NaN.
        """
        check_is_fitted(self)
        cases = self._features(X, reset=False)
        unknown = "gap" if self.handle_unknown == "ignore" else "error"
        by_state = predict_proba(self.model_, cases, self.target, unknown=unknown)
        return np.asarray(by_state)[:, self._class_states]

    def predict(self, X: ArrayLike) -> NDArray[np.generic]:
        """Return the most probable class of each row.

        Parameters
        ----------
        X : frame or array-like of shape (rows, features)
            The features.

        Returns
        -------
        ndarray of shape (rows,)

        Raises
        ------
        DataError
            If the network holds a row impossible, as can happen with ``method="mle"``.
        """
        probabilities = self.predict_proba(X)
        if (is_impossible := np.isnan(probabilities[:, 0])).any():
            raise DataError(
                f"Row {is_impossible.argmax()} is impossible in the fitted network, so it has no "
                "class. Use method='bayes', which keeps some probability for unseen cases."
            )
        return np.asarray(self.classes_[probabilities.argmax(axis=1)])

    def _fit(
        self, X: object, y: object, classes: Iterable[Label] | None, sample_weight: object
    ) -> Self:
        one_of("handle_unknown", self.handle_unknown, ("error", "ignore"))
        features = self._features(X, reset=True)
        cases = self._with_target(features, y)
        targets = cases.iloc[:, -1]
        structure = self._full_structure(cases.iloc[:, :-1])
        if self.structure is None and self.target in features:
            warn(
                f"X has a column {shown(self.target)}, which is the target's name, so it is "
                "ignored. If it is a feature, give another target."
            )
        self._state_by_code = self._ensemble_codes(structure, targets)
        labels: list[Any] = targets.dropna().tolist() if classes is None else list(classes)
        if classes is not None and structure.states(self.target) is None:
            structure = Structure(structure, states={self.target: sorted(labels)})
        learn = partial(fit, method=self.method, prior=self.prior, missing=self.missing)
        self.model_ = learn(structure, self._decoded(cases), weights=_weights(sample_weight))
        self._set_classes(labels)
        return self

    def _full_structure(self, features: pd.DataFrame) -> Structure:
        """Return the user's structure or naive Bayes, with the `continuous` nodes made Gaussian."""
        if self.structure is None:
            structure = Structure([(self.target, name) for name in features.columns])
        else:
            structure = structure_of(graph_of(self.structure))
        if not isinstance(self.continuous, str):
            gaussian = list(self.continuous)
        elif self.continuous == "floats":
            dtypes = features.infer_objects().dtypes
            gaussian = [name for name, dtype in dtypes.items() if dtype.kind == "f"]
        else:
            gaussian = [self.continuous]
        kinds = dict.fromkeys(gaussian, Gaussian())
        return Structure(structure, kinds=kinds) if kinds else structure

    def _ensemble_codes(self, structure: Structure, y: pd.Series) -> dict[Label, Label]:
        """Return the state that each number in y stands for, or nothing if y holds states.

        Ensembles such as `VotingClassifier` replace the sorted classes by 0, 1, … before they fit
        their members. A structure that declares "no" and "yes" would refuse those numbers.
        """
        graph = graph_of(structure)
        states = graph.declared[graph.position(self.target)]
        if states is None or not states.is_text or y.dtype.kind not in "iu":
            return {}
        codes = set(y.unique())
        if any(map(states.matches, codes)) or codes != set(range(len(states.labels))):
            return {}
        return dict(enumerate(sorted(map(str, states.labels))))

    def _state_of(self, label: Label) -> Label:
        return self._state_by_code.get(label, label)

    def _decoded(self, cases: pd.DataFrame) -> pd.DataFrame:
        """Turn an ensemble's numbers in the target's column back into states."""
        if self._state_by_code:
            cases[self.target] = cases[self.target].map(self._state_of)
        return cases

    def _set_classes(self, labels: Iterable[Label]) -> None:
        """Spell the classes as `labels` do, and sort them, as scikit-learn's metrics assume.

        `_class_states` gets each class's position among the target's states.
        """
        graph = graph_of(self.model_)
        states = graph.states(graph.position(self.target))
        spelling = {states.find(self._state_of(label)): label for label in dict.fromkeys(labels)}
        classes = label_index(spelling.get(code, state) for code, state in enumerate(states.labels))
        sort_keys = classes.map(str) if classes.inferred_type.startswith("mixed") else classes
        self._class_states = np.asarray(sort_keys.argsort())
        self.classes_ = classes.to_numpy()[self._class_states]

    def _features(self, X: object, reset: bool) -> pd.DataFrame:
        """Return X as a pandas frame. With `reset`, record its columns; else check against them."""
        if hasattr(X, "columns"):
            return self._frame_features(X, reset)
        if isinstance(X, list | tuple):
            X = np.array(X, dtype=object)  # NumPy would turn numbers and gaps beside text into text
        array = validate_data(self, X, reset=reset, dtype=None, ensure_all_finite=False)
        if reset:
            self._names = self._array_names(array.shape[1])
        return pd.DataFrame(array, columns=label_index(self._names))

    def _frame_features(self, X: pd.DataFrame, reset: bool) -> pd.DataFrame:
        frame = X if isinstance(X, pd.DataFrame) else X.to_pandas()  # from Polars or Arrow
        if reset:
            validate_data(self, X, skip_check_array=True)  # sets scikit-learn's attributes
            self._names = list(frame.columns)
        elif lacking := [name for name in self._names if name not in frame and name != self.target]:
            raise DataError(f"X lacks the columns {listed(lacking)}, which fit was given.")
        return frame

    def _array_names(self, width: int) -> list[Label]:
        if self.structure is None:
            return [f"x{number}" for number in range(width)]
        graph = graph_of(self.structure)
        target = graph.position(self.target)
        names = [node for v, node in enumerate(graph.nodes) if v != target]
        if len(names) != width:
            raise DataError(f"X has {width} columns for the {len(names)} nodes {listed(names)}.")
        return names

    def _with_target(self, features: pd.DataFrame, y: object) -> pd.DataFrame:
        """Return a new frame of the features, with y as its last column."""
        if y is None:  # scikit-learn's checks ask for this wording
            name = type(self).__name__
            raise DataError(f"{name} requires y to be passed, but the target y is None.")
        column = y.array if isinstance(y, pd.Series) else column_or_1d(y, warn=True)
        if len(column) != len(features):
            raise DataError(f"X has {len(features)} rows but y has {len(column)}.")
        # scikit-learn refuses gaps, and numbers in an array of objects; a list sheds that type.
        observed = np.asarray(column[~pd.isna(column)]).tolist()
        check_classification_targets(np.array(observed))
        cases = features.drop(columns=[self.target], errors="ignore").copy(deep=False)
        cases[self.target] = column
        return cases


def _weights(sample_weight: object) -> Floats | None:
    """Return weights as an array, so that a Series is matched by position, not by its index."""
    if sample_weight is None:
        return None
    weights = np.asarray(sample_weight)
    if not weights.any():
        raise DataError("Every sample weight is zero; at least one must be positive.")
    return weights
