"""`Blocks`: map–reduce over the blocks of a data set, wherever they are.

Sufficient statistics add, so learning needs one operation on data: summarise each block, and add
the summaries. With it, the same code learns from a frame, a streamed file and a Dask cluster.
"""

import operator
import pickle
import sys
import tempfile
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from functools import reduce
from io import BufferedRandom
from typing import Generic, TypeVar

T = TypeVar("T")  # a block
U = TypeVar("U")  # what a block is turned into
S = TypeVar("S")  # a summary of a block, which supports +


class Blocks(ABC, Generic[T]):
    """A sequence of at least one block. A block can be any value, and is usually `Rows`.

    Callers keep to these rules, so that every implementation works:

    - Blocks from a source allow **one pass**, by `total`, `split` or iteration, since the source
      may be an iterator. Those that `split` returns, and maps of them, allow any number of passes,
      one at a time.
    - Functions, blocks and summaries may be sent to another process, so they must be picklable.
      Results come back only as return values.
    - Summaries are added in the order of the blocks, but in a grouping that is the
      implementation's, so their `+` must be associative.

    EM, for example, calls `split` once to count the complete rows and keep the others, and then
    `total` on those in each iteration.
    """

    @abstractmethod
    def map(self, function: Callable[[T], U]) -> "Blocks[U]":
        """Apply a function to each block. It runs lazily, and again in every pass."""

    @abstractmethod
    def total(self, function: Callable[[T], S]) -> S:
        """Return the sum of the function over the blocks."""

    @abstractmethod
    def split(self, function: Callable[[T], tuple[S, U]], budget: int) -> tuple[S, "Blocks[U]"]:
        """Turn each block into a summary and a remainder; add the former, and keep the latter.

        Past `budget` bytes, as measured by `sys.getsizeof`, the remainders may be kept on disk.
        That is why the types of blocks define `__sizeof__`.
        """

    @abstractmethod
    def __iter__(self) -> Iterator[T]:
        """Bring the blocks to this process, one at a time."""

    def gathered(self, budget: int) -> "Blocks[T] | None":
        """Return blocks that need no other process, or None if that takes over `budget` bytes."""
        return self


class LocalBlocks(Blocks[T]):
    """The items of an iterable in this process. It allows as many passes as the iterable does."""

    def __init__(self, items: Iterable[T]) -> None:
        self._items = items

    def __iter__(self) -> Iterator[T]:
        return iter(self._items)

    def map(self, function: Callable[[T], U]) -> "LocalBlocks[U]":
        return LocalBlocks(_Mapped(function, self._items))

    def total(self, function: Callable[[T], S]) -> S:
        return reduce(operator.add, map(function, self._items))

    def split(self, function: Callable[[T], tuple[S, U]], budget: int) -> tuple[S, Blocks[U]]:
        remainders: _Spool[U] = _Spool(budget)

        def summarise(item: T) -> S:
            summary, remainder = function(item)
            remainders.append(remainder)
            return summary

        return self.total(summarise), LocalBlocks(remainders)


class _Mapped(Generic[T, U]):
    """A lazy map that, unlike the built-in one, can be iterated as often as its items can."""

    def __init__(self, function: Callable[[T], U], items: Iterable[T]) -> None:
        self._function, self._items = function, items

    def __iter__(self) -> Iterator[U]:
        return map(self._function, self._items)


class _Spool(Generic[T]):
    """A list that keeps its first `budget` bytes in memory, and the rest in a temporary file.

    The file is private and has no name, so only what was written here is ever unpickled.
    """

    def __init__(self, budget: int) -> None:
        self._bytes_left = budget
        self._in_memory: list[T] = []
        self._file: BufferedRandom | None = None

    def append(self, item: T) -> None:
        self._bytes_left -= sys.getsizeof(item)
        if self._bytes_left >= 0:
            self._in_memory.append(item)
            return
        if self._file is None:
            self._file = tempfile.TemporaryFile()  # noqa: SIM115
            weakref.finalize(self, self._file.close)
        pickle.dump(item, self._file, pickle.HIGHEST_PROTOCOL)

    def __iter__(self) -> Iterator[T]:
        yield from self._in_memory
        if self._file is not None:
            self._file.seek(0)
            while self._file.peek(1):
                yield pickle.load(self._file)
