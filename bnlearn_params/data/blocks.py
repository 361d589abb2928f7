"""Map, then add: the one way in which learning goes over data, wherever the data is."""

import operator
import pickle
import sys
import tempfile
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from functools import reduce
from typing import IO, Any, Generic, TypeVar

T = TypeVar("T")
U = TypeVar("U")
S = TypeVar("S")


class Blocks(ABC, Generic[T]):
    """Items that may be in memory, in a file or on a cluster. Summaries must support `+`."""

    @abstractmethod
    def map(self, function: Callable[[T], U]) -> "Blocks[U]":
        """Apply a function to each item, lazily."""

    @abstractmethod
    def total(self, function: Callable[[T], S]) -> S:
        """Return the sum of the function over the items, of which there must be some."""

    @abstractmethod
    def split(self, function: Callable[[T], tuple[S, U]], budget: int) -> tuple[S, "Blocks[U]"]:
        """Make a summary and a remainder of each item; add the first, keep the second.

        The remainders can be passed over any number of times. Past `budget` bytes, as told by
        `sys.getsizeof`, they may be kept on disk.
        """

    @abstractmethod
    def __iter__(self) -> Iterator[T]:
        """Bring the items to this process, one at a time."""


class LocalBlocks(Blocks[T]):
    """Items of an iterable, which is passed over once unless it came from `split`."""

    def __init__(self, items: Iterable[T]) -> None:
        self._items = items

    def __iter__(self) -> Iterator[T]:
        return iter(self._items)

    def map(self, function: Callable[[T], U]) -> "LocalBlocks[U]":
        return LocalBlocks(_Mapped(function, self._items))

    def total(self, function: Callable[[T], S]) -> S:
        return reduce(operator.add, map(function, self._items))

    def split(
        self, function: Callable[[T], tuple[S, U]], budget: int
    ) -> tuple[S, "LocalBlocks[U]"]:
        spool: _Spool[U] = _Spool(budget)

        def summarise(item: T) -> S:
            summary, remainder = function(item)
            spool.append(remainder)
            return summary

        return self.total(summarise), LocalBlocks(spool)


class _Mapped(Generic[U]):
    """A lazy map that can be passed over as often as its items can."""

    def __init__(self, function: Callable[[Any], U], items: Iterable[Any]) -> None:
        self._function, self._items = function, items

    def __iter__(self) -> Iterator[U]:
        return map(self._function, self._items)


class _Spool(Generic[T]):
    """A list whose items go to a private, nameless temporary file once a budget is used up."""

    def __init__(self, budget: int) -> None:
        self._budget = budget
        self._held: list[T] = []
        self._file: IO[bytes] | None = None
        self._spilled = 0

    def append(self, item: T) -> None:
        self._budget -= sys.getsizeof(item)
        if self._budget >= 0:
            self._held.append(item)
            return
        if self._file is None:
            self._file = tempfile.TemporaryFile()  # noqa: SIM115
            weakref.finalize(self, self._file.close)
        pickle.dump(item, self._file, pickle.HIGHEST_PROTOCOL)
        self._spilled += 1

    def __iter__(self) -> Iterator[T]:
        yield from self._held
        if self._file is not None:
            self._file.seek(0)
            for _ in range(self._spilled):
                yield pickle.load(self._file)
