"""The JIT wrapper and the block runner.

Kernels are serial and release the GIL; threads come from one pool. Work is cut into tasks whose
size does not depend on the number of threads, and results are used in task order, so that any
number of threads gives the same bits.
"""

import functools
import importlib
import os
import threading
import zlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import chain, islice
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import DTypeLike, NDArray

from bnlearn_params import settings
from bnlearn_params.errors import whole_number

T = TypeVar("T")
U = TypeVar("U")
F = TypeVar("F", bound=Callable[..., Any])

# Kernels never allocate, so they do without reference counting, which slows compiling and calls.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
_THREAD_PREFIX = "bnlearn-params"
_threads: ContextVar[int | None] = ContextVar("threads", default=None)


class _LazyModule:
    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, attribute: str) -> Any:
        value = getattr(importlib.import_module(self._name), attribute)
        setattr(self, attribute, value)
        return value


def on_first_use(name: str) -> Any:
    """Stand in for a module of kernels, whose import brings in numba, until it is needed."""
    return _LazyModule(name)


def kernel(function: F) -> F:
    """Compile a function on its first call, and cache it on disk where a folder is writable."""
    import numba

    function.__qualname__ += f"_{_dependencies(function):08x}"
    options = {**_OPTIONS, "nogil": True}
    try:
        return cast(F, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # numba's way of saying that it found no folder
        return cast(F, numba.njit(**options)(function))


def _dependencies(function: Callable[..., Any]) -> int:
    """Digest the constants and modules of this package that a kernel's file has imported.

    Numba's cache notices changes to that file alone. The digest goes into the cache entry's name,
    so that an upgrade which changes only, say, the vector instructions cannot run stale code.
    """
    digest = 0
    for value in function.__globals__.values():
        if isinstance(value, int):
            digest = zlib.crc32(repr(value).encode(), digest)
        elif isinstance(value, ModuleType) and value.__name__.startswith(f"{__package__}."):
            digest = zlib.crc32(Path(value.__file__ or "").read_bytes(), digest)
    return digest


def subkernel(function: F) -> F:
    """Make a function callable from kernels only, which takes less time to compile."""
    import numba

    helper = numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function)
    resolve = helper.get_call_template
    # Left alone, numba compiles a helper once more for each literal that it is called with.
    helper.get_call_template = lambda args, kws: resolve(
        tuple(map(numba.types.unliteral, args)), kws
    )
    return cast(F, helper)


def instruction(function: Callable[..., Any]) -> Any:
    """Make, for kernels to call, a function that writes its own LLVM code: a numba intrinsic."""
    from numba.extending import intrinsic

    return intrinsic(function)


@contextmanager
def using_threads(threads: int | None) -> Iterator[None]:
    """Set the number of threads for the calls made inside the block."""
    token = _threads.set(_threads.get() if threads is None else whole_number("threads", threads, 1))
    try:
        yield
    finally:
        _threads.reset(token)


def _thread_count() -> int:
    chosen = _threads.get() or settings.threads
    if chosen:
        return chosen
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@functools.cache
def _pool(threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads, _THREAD_PREFIX)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)  # a child inherits no threads


def _in_pool() -> bool:
    return threading.current_thread().name.startswith(_THREAD_PREFIX)


def in_order(function: Callable[[T], U], items: Iterable[T]) -> Iterator[U]:
    """Map `function` over `items` on threads, a few items ahead, and yield results in order."""
    rest = iter(items)
    first = list(islice(rest, 2))
    threads = 1 if len(first) < 2 or _in_pool() else _thread_count()
    if threads == 1:
        yield from map(function, chain(first, rest))
        return
    pending: deque[Future[U]] = deque()
    try:
        for item in chain(first, rest):
            pending.append(_pool(threads).submit(function, item))
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()


def run_all(function: Callable[[T], object], items: Sequence[T]) -> None:
    """Call `function` on each item, on threads, for its effect."""
    deque(in_order(function, items) if len(items) > 1 else map(function, items), maxlen=0)


def interruptibly(function: Callable[[], U]) -> U:
    """Run one long kernel call on another thread, so that this one can take Ctrl-C."""
    return function() if _in_pool() else _pool(_thread_count()).submit(function).result()


def aligned_zeros(length: int, kind: DTypeLike) -> NDArray[Any]:
    """Return zeros that start on a cache line: a vector that straddles two takes twice as long."""
    size = length * np.dtype(kind).itemsize
    raw = np.zeros(size + 64, np.uint8)
    skip = -raw.ctypes.data % 64
    return raw[skip : skip + size].view(kind)


def spans(length: int, size: int) -> list[tuple[int, int]]:
    """Cut `range(length)` into (start, stop) pairs of at most `size` items."""
    return [(start, min(start + size, length)) for start in range(0, length, size)]
