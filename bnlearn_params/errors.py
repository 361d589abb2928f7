"""Errors and warnings about the user's input, and helpers that word them."""

import difflib
import inspect
import numbers
import os
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np
from numpy.typing import NDArray

_PACKAGE_FOLDER = os.path.dirname(__file__) + os.sep
_MOST_KEPT = 50


class BayesNetError(ValueError):
    """Base of every error about the user's input."""


class StructureError(BayesNetError):
    """A graph, a node, a state or a table does not fit the network."""


class DataError(BayesNetError):
    """A table of cases, its weights or the evidence cannot be used."""


class FormatError(BayesNetError):
    """A network file cannot be read or written."""


class ImpossibleEvidenceError(BayesNetError):
    """The evidence has probability zero."""


class TooLargeError(BayesNetError):
    """A job is past one of the limits in `settings`."""


class BayesNetWarning(UserWarning):
    """Base of every warning that the library gives."""


class ConvergenceWarning(BayesNetWarning):
    """An iterative method stopped before it had converged."""


class ApproximationWarning(BayesNetWarning):
    """An answer rests on quadrature or on sampling."""


_kept: ContextVar[list[str] | None] = ContextVar("kept", default=None)


@contextmanager
def keeping_warnings() -> Iterator[list[str]]:
    """Yield a list that also gets the warnings given inside the block."""
    heard: list[str] = []
    token = _kept.set(heard)
    try:
        yield heard
    finally:
        _kept.reset(token)


def warn(message: str, category: type[Warning] = BayesNetWarning) -> None:
    """Warn, pointing at the first caller outside this package."""
    if (heard := _kept.get()) is not None and message not in heard and len(heard) < _MOST_KEPT:
        heard.append(message)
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
    by_text = {str(candidate)[:200].casefold(): candidate for candidate in candidates}
    close = difflib.get_close_matches(str(name)[:200].casefold(), by_text, n=1, cutoff=0.5)
    if close:
        return f"The nearest name is {shown(by_text[close[0]])}."
    return f"The names are {listed(by_text.values())}." if by_text else ""


def whole_number(name: str, value: Any, least: int) -> int:
    """Return an argument as an int, or refuse it."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
        raise BayesNetError(f"{name} must be a whole number, {least} or more, not {shown(value)}.")
    return int(value)


def real_number(name: str, value: Any, most: float = float("inf")) -> float:
    """Return an argument as a finite float from 0 to `most`, or refuse it."""
    is_real = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not is_real or not 0 <= value <= most or value == float("inf"):
        bounds = "not negative" if most == float("inf") else f"from 0 to {most:g}"
        raise BayesNetError(f"{name} must be a finite number, {bounds}; found {shown(value)}.")
    return float(value)


def one_of(name: str, value: object, choices: tuple[str, ...]) -> None:
    """Refuse an argument that is not among `choices`."""
    if not isinstance(value, str) or value not in choices:
        raise BayesNetError(f"{name} must be one of {listed(choices)}, not {shown(value)}.")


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
    return for_command if _is_command else for_python


def as_floats(values: Any, what: str) -> NDArray[np.float64]:
    try:
        return np.array(values, dtype=np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise BayesNetError(f"{what} must be an array of numbers: {error}") from None


def tail_probability(level: float) -> float:
    """Return the probability on each side of a central interval."""
    if not 0 < real_number("level", level, 1) < 1:
        raise BayesNetError(f"level must lie between 0 and 1, such as 0.95; found {level}.")
    return (1 - level) / 2
