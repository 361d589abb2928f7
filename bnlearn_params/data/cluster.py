"""`Blocks` on Dask: items stay on the workers, and summaries are added in a tree."""

import operator
from collections.abc import Callable, Iterator
from functools import partial, reduce
from typing import Any, TypeVar

from bnlearn_params.arrays import spans
from bnlearn_params.data.blocks import Blocks
from bnlearn_params.threads import using_threads

T = TypeVar("T")
U = TypeVar("U")
S = TypeVar("S")
Functions = tuple[Callable[[Any], Any], ...]

_FAN_IN = 8


def is_dask_frame(data: object) -> bool:
    return hasattr(type(data), "to_delayed") and hasattr(type(data), "map_partitions")


class OnWorker:
    """Calls a function on one thread, as the workers' own threads already fill the cores.

    It also hides the function from Dask, which would search a `partial` for things to compute.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self.__name__ = "bnlearn_params"  # the tasks' name in Dask's dashboard

    def __call__(self, *arguments: Any) -> Any:
        with using_threads(1):
            return self.function(*arguments)


def _add(*summaries: Any) -> Any:
    return reduce(operator.add, summaries)


class DaskBlocks(Blocks[T]):
    """One delayed value per partition. Dask recomputes those that a lost worker held.

    The functions to apply run in one task, so that nothing in between goes to another worker.
    """

    def __init__(self, parts: list[Any], functions: Functions = ()) -> None:
        self._parts, self._functions = parts, functions

    def __iter__(self) -> Iterator[T]:
        return (item.compute() for item in self.tasks())

    def tasks(self) -> list[Any]:
        import dask

        # Each task carries the functions and their tables. Were those a value of their own, Dask
        # would as readily send a partition to the tables as the tables to a partition.
        apply = dask.delayed(OnWorker(partial(_apply, self._functions)), pure=False)
        return [apply(part) for part in self._parts]

    def map(self, function: Callable[[T], U]) -> "DaskBlocks[U]":
        return DaskBlocks(self._parts, (*self._functions, function))

    def total(self, function: Callable[[T], S]) -> S:
        import dask

        level = self.map(function).tasks()
        while len(level) > 1:
            add = dask.delayed(_add, pure=False)
            level = [add(*level[start:stop]) for start, stop in spans(len(level), _FAN_IN)]
        return level[0].compute()  # type: ignore[no-any-return]

    def split(self, function: Callable[[T], tuple[S, U]], budget: int) -> tuple[S, "DaskBlocks[U]"]:
        import dask

        pairs: DaskBlocks[tuple[S, U]] = DaskBlocks(list(dask.persist(*self.map(function).tasks())))
        return pairs.total(operator.itemgetter(0)), pairs.map(operator.itemgetter(1))


def _apply(functions: Functions, item: Any) -> Any:
    for function in functions:
        item = function(item)
    return item
