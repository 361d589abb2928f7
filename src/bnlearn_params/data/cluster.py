"""`Blocks` on Dask: items stay on the workers, and summaries are added in a tree."""

import operator
from collections.abc import Callable, Iterator
from functools import reduce
from typing import Any, TypeVar

from bnlearn_params.data.blocks import Blocks
from bnlearn_params.parallel import spans, using_threads

T = TypeVar("T")
U = TypeVar("U")
S = TypeVar("S")

_FAN_IN = 8


def is_dask_frame(data: object) -> bool:
    return hasattr(data, "to_delayed") and hasattr(data, "map_partitions")


class OnWorker:
    """Calls a function on one thread, as the workers' own threads already fill the cores.

    It also hides the function from Dask, which would search a `partial` for things to compute.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function

    def __call__(self, *arguments: Any) -> Any:
        with using_threads(1):
            return self.function(*arguments)


def _add(*summaries: Any) -> Any:
    return reduce(operator.add, summaries)


class DaskBlocks(Blocks[T]):
    """One delayed item per partition. Dask recomputes those that a lost worker held."""

    def __init__(self, parts: list[Any]) -> None:
        self._parts = parts

    def __iter__(self) -> Iterator[T]:
        return (part.compute() for part in self._parts)

    def map(self, function: Callable[[T], U]) -> "DaskBlocks[U]":
        import dask

        # As data, the function and the tables that it holds are in the graph once, not per task.
        shared = dask.delayed([OnWorker(function)], traverse=False, pure=False)
        return DaskBlocks([dask.delayed(_call, pure=False)(shared, part) for part in self._parts])

    def total(self, function: Callable[[T], S]) -> S:
        import dask

        level = self.map(function)._parts
        while len(level) > 1:
            add = dask.delayed(_add, pure=False)
            level = [add(*level[start:stop]) for start, stop in spans(len(level), _FAN_IN)]
        return level[0].compute()  # type: ignore[no-any-return]

    def split(self, function: Callable[[T], tuple[S, U]], budget: int) -> tuple[S, "DaskBlocks[U]"]:
        import dask

        pairs: DaskBlocks[tuple[S, U]] = DaskBlocks(list(dask.persist(*self.map(function)._parts)))
        return pairs.total(operator.itemgetter(0)), pairs.map(operator.itemgetter(1))


def _call(shared: list[OnWorker], item: Any) -> Any:
    return shared[0](item)
