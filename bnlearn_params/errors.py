"""Errors and warnings about the user's input, helpers that word them, and checks of arguments.

A message names the cause and the remedy. Values go into it through `shown` and `listed`, so that
a huge label or a long list cannot flood the terminal.
"""

import difflib
import inspect
import math
import numbers
import os
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np
from numpy.typing import NDArray

_PACKAGE_FOLDER = os.path.dirname(__file__) + os.sep
_MOST_RECORDED = 50
"""The most warnings that `keeping_warnings` records, since a fit's report saves them."""
_MOST_COMPARED = 200
"""Characters of a name that `nearest` compares; the time to compare grows with their square."""


class BayesNetError(ValueError):
    """The base of every error about the user's input.

    It is a `ValueError`, and is raised directly for a bad argument. A file that cannot be opened
    raises Python's own `OSError`, and a missing extra an `ImportError`.

    Examples
    --------
    >>> import bnlearn_params as bp
    >>> bp.sample(bp.example("asia"), -1)
    Traceback (most recent call last):
        ...
    bnlearn_params.errors.BayesNetError: n must be a whole number, ...
    """


class StructureError(BayesNetError):
    """A graph, a node, a state or a table does not fit the network.

    The graph may have a cycle, a name may be misspelt, or a table may have the wrong shape.

    Examples
    --------
    >>> import bnlearn_params as bp
    >>> bp.example("asia").cpt("lungs")
    Traceback (most recent call last):
        ...
    bnlearn_params.errors.StructureError: ... The nearest name is 'lung'.
    """


class DataError(BayesNetError):
    """A table of cases, its weights or the evidence cannot be used.

    Where one cell is at fault, the message names its row and column.

    Examples
    --------
    >>> import bnlearn_params as bp
    >>> bp.fit([("rain", "wet")], {"rain": ["yes", "no"]})
    Traceback (most recent call last):
        ...
    bnlearn_params.errors.DataError: The data has no column for the node 'wet'. ...
    """


class FormatError(BayesNetError):
    """A network file cannot be read or written.

    The file may be damaged, or its format may be unknown or unable to hold the network. A fault
    in a file of cases is a `DataError`.

    Examples
    --------
    >>> import bnlearn_params as bp
    >>> bp.save(bp.example("asia"), "asia.docx")
    Traceback (most recent call last):
        ...
    bnlearn_params.errors.FormatError: ...
    """


class ImpossibleEvidenceError(BayesNetError):
    """The evidence has probability zero, so nothing can be conditioned on it.

    A network that was fitted with ``method="mle"`` gives probability zero to anything that its
    data never showed. The default method keeps some probability for such cases.

    Examples
    --------
    >>> import bnlearn_params as bp
    >>> asia = bp.example("asia")  # in which "either" means tuberculosis or lung cancer
    >>> bp.query(asia, "smoke", {"lung": "yes", "either": "no"})
    Traceback (most recent call last):
        ...
    bnlearn_params.errors.ImpossibleEvidenceError: ...
    """


class TooLargeError(BayesNetError):
    """A job is past a limit on size, and was refused before it took the memory.

    If the limit is one of those in `settings`, the message names it, and it can be raised.

    Examples
    --------
    >>> import bnlearn_params as bp
    >>> edges = [(f"cause {k}", "effect") for k in range(30)]  # a table of 2 ** 31 cells
    >>> cases = {node: ["no", "yes"] for edge in edges for node in edge}
    >>> bp.fit(edges, cases)
    Traceback (most recent call last):
        ...
    bnlearn_params.errors.TooLargeError: ...table_cells...
    """


class BayesNetWarning(UserWarning):
    """The base of every warning that the library gives.

    It is given directly for input that can be used but may not mean what was intended. To stop at
    such input, call ``warnings.simplefilter("error", bp.BayesNetWarning)``.

    Examples
    --------
    >>> import bnlearn_params as bp
    >>> import warnings
    >>> with warnings.catch_warnings(record=True, action="always") as caught:
    ...     model = bp.fit("[rain]", {"rain": ["yes", "Yes", "no"]})
    >>> print(caught[0].message)
    The column 'rain' has labels that differ only in case, ...
    """


class ConvergenceWarning(BayesNetWarning):
    """An iterative method stopped before it had converged.

    EM or an optimiser ran out of iterations, or a sampler's chains disagree. The result is still
    returned.

    Examples
    --------
    >>> import bnlearn_params as bp
    >>> import warnings
    >>> cases = {"rain": ["yes", "no", None, "no"], "wet": ["yes", "no", "yes", None]}
    >>> with warnings.catch_warnings(record=True, action="always") as caught:
    ...     model = bp.fit([("rain", "wet")], cases, em=bp.EMOptions(max_iter=1))
    >>> caught[0].category.__name__, model.report.converged
    ('ConvergenceWarning', False)
    """


class ApproximationWarning(BayesNetWarning):
    """An answer is not exact.

    It rests on quadrature or on sampling, or an `update` rests on a summary of earlier rows that
    no longer fits them well.

    Examples
    --------
    >>> import bnlearn_params as bp
    >>> import warnings
    >>> kinds = {"dose": bp.kinds.Gaussian(), "cured": bp.kinds.Logistic()}
    >>> cases = {"dose": [0.5, 1.5, 2.5, 3.5], "cured": ["no", "yes", "no", "yes"]}
    >>> model = bp.fit(bp.Structure([("dose", "cured")], kinds=kinds), cases)
    >>> with warnings.catch_warnings(record=True, action="always") as caught:
    ...     answer = bp.query(model, "cured")  # the dose is integrated out by quadrature
    >>> caught[0].category.__name__
    'ApproximationWarning'
    """


_recorded: ContextVar[list[str] | None] = ContextVar("recorded", default=None)


@contextmanager
def keeping_warnings() -> Iterator[list[str]]:
    """Yield a list that also gets the distinct messages that `warn` gives inside the block."""
    messages: list[str] = []
    token = _recorded.set(messages)
    try:
        yield messages
    finally:
        _recorded.reset(token)


def warn(message: str, category: type[Warning] = BayesNetWarning) -> None:
    """Warn, pointing at the first caller outside this package."""
    messages = _recorded.get()
    if messages is not None and message not in messages and len(messages) < _MOST_RECORDED:
        messages.append(message)
    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_code.co_filename.startswith(_PACKAGE_FOLDER):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def shown(value: object) -> str:
    """Return a repr that is short enough for a one-line message."""
    text = repr(value)
    return text if len(text) <= 80 else text[:77] + "..."


def listed(values: Iterable[object], most: int = 12) -> str:
    """Return the first few values, separated by commas."""
    items = list(values)
    text = ", ".join(map(shown, items[:most]))
    return text if len(items) <= most else f"{text} and {len(items) - most} more"


def nearest(name: object, candidates: Iterable[object]) -> str:
    """Return a sentence that names the closest candidate, or else lists them."""
    by_text = {str(candidate)[:_MOST_COMPARED].casefold(): candidate for candidate in candidates}
    close = difflib.get_close_matches(str(name)[:_MOST_COMPARED].casefold(), by_text, 1, cutoff=0.5)
    if close:
        return f"The nearest name is {shown(by_text[close[0]])}."
    return f"The names are {listed(by_text.values())}." if by_text else ""


_is_command = False


@contextmanager
def speaking_of_flags() -> Iterator[None]:
    """Make the advice in messages name the command's flags, not Python calls."""
    global _is_command
    _is_command = True
    try:
        yield
    finally:
        _is_command = False


def advice(for_python: str, for_command: str) -> str:
    """Return the wording of a remedy that suits the caller: Python code, or the command line."""
    return for_command if _is_command else for_python


def whole_number(name: str, value: object, least: int) -> int:
    """Return an argument as an int, or refuse it."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
        raise BayesNetError(f"{name} must be a whole number, {least} or more, not {shown(value)}.")
    return int(value)


def nonnegative_number(name: str, value: object, most: float = math.inf) -> float:
    """Return an argument as a finite float from 0 to `most`, or refuse it."""
    if isinstance(value, numbers.Real) and not isinstance(value, bool):
        is_in_range = value <= most and not value < 0  # false for NaN
        if is_in_range and value != math.inf:
            return float(value)
    bounds = "not negative" if most == math.inf else f"from 0 to {most:g}"
    raise BayesNetError(f"{name} must be a finite number, {bounds}; found {shown(value)}.")


def one_of(name: str, value: object, choices: tuple[str, ...]) -> None:
    """Refuse an argument that is not among `choices`."""
    if not isinstance(value, str) or value not in choices:
        raise BayesNetError(f"{name} must be one of {listed(choices)}, not {shown(value)}.")


def as_floats(values: object, what: str) -> NDArray[np.float64]:
    """Return an argument as a new array of floats, or refuse it."""
    try:
        return np.array(values, dtype=np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise BayesNetError(f"{what} must be an array of numbers: {error}") from None


def tail_probability(level: float) -> float:
    """Return the probability on each side of a central interval."""
    if not 0 < nonnegative_number("level", level, 1) < 1:
        raise BayesNetError(f"level must lie between 0 and 1, such as 0.95; found {level}.")
    return (1 - level) / 2
