"""`Blocks` on Dask: the blocks stay on the workers, and their summaries are added in a tree.

Dask is optional, so it is imported only once a Dask frame has been passed.
"""

import operator
import sys
from collections.abc import Callable, Iterator
from functools import partial, reduce
from typing import TYPE_CHECKING, Generic

from bnlearn_params.arrays import spans
from bnlearn_params.data.blocks import Blocks, LocalBlocks, S, T, U
from bnlearn_params.threads import using_threads

if TYPE_CHECKING:
    from dask.delayed import Delayed

Pipeline = tuple[Callable[..., object], ...]
"""Functions of one argument, each of which takes the result of the one before."""

_FAN_IN = 8
"""How many summaries one task adds. More makes fewer tasks, but holds more summaries at once."""


def is_dask_frame(data: object) -> bool:
    return hasattr(type(data), "to_delayed") and hasattr(type(data), "map_partitions")


class OnWorker(Generic[T]):
    """Calls a function on one thread, as the workers' own threads already fill the cores.

    It also hides the function from Dask, which would search a `partial` for things to compute.
    """

    def __init__(self, function: Callable[..., T]) -> None:
        self.function = function
        self.__name__ = "bnlearn_params"  # the tasks' name in Dask's dashboard

    def __call__(self, *arguments: object) -> T:
        with using_threads(1):
            return self.function(*arguments)


class DaskBlocks(Blocks[T]):
    """One block for each partition: the result of the `pipeline` on that delayed value.

    The whole pipeline runs in one task, so that no intermediate value goes to another worker. Dask
    computes again any partition that a lost worker held.
    """

    def __init__(self, partitions: list["Delayed"], pipeline: Pipeline = ()) -> None:
        self._partitions, self._pipeline = partitions, pipeline

    def __iter__(self) -> Iterator[T]:
        return (task.compute() for task in self._tasks())

    def map(self, function: Callable[[T], U]) -> "DaskBlocks[U]":
        return DaskBlocks(self._partitions, (*self._pipeline, function))

    def total(self, function: Callable[[T], S]) -> S:
        import dask

        fold = dask.delayed(reduce, pure=False)
        level = self._tasks(function)
        while len(level) > 1:
            level = [fold(operator.add, level[slice(*span)]) for span in spans(len(level), _FAN_IN)]
        total: S = level[0].compute()
        return total

    def split(self, function: Callable[[T], tuple[S, U]], budget: int) -> tuple[S, Blocks[U]]:
        """The workers keep the remainders, and manage their own memory, so `budget` is unused."""
        import dask

        pairs: DaskBlocks[tuple[S, U]] = DaskBlocks(list(dask.persist(*self._tasks(function))))
        return pairs.total(operator.itemgetter(0)), pairs.map(operator.itemgetter(1))

    def gathered(self, budget: int) -> Blocks[T] | None:
        import dask

        if self.total(sys.getsizeof) > budget:
            return None
        return LocalBlocks(dask.compute(*self._tasks()))

    def _tasks(self, *more: Callable[..., object]) -> list["Delayed"]:
        """Return a task for each partition that runs the pipeline, and then any `more`."""
        import dask

        # Each task carries the functions and their tables. Were those a value of their own, Dask
        # would as readily send a partition to the tables as the tables to a partition.
        run = dask.delayed(OnWorker(partial(_run, self._pipeline + more)), pure=False)
        return [run(partition) for partition in self._partitions]


def _run(pipeline: Pipeline, value: object) -> object:
    for function in pipeline:
        value = function(value)
    return value
