"""Kernels, and the choice of when to compile them.

A kernel is a plain function of arrays. It belongs to a `KernelFamily` that is compiled only once
the work done without it, plus the work in hand, outweighs compiling it or loading it from the disk.
Until then the job runs the kernel's own source, or a NumPy twin that gives the same bits.
"""

import functools
import os
import sys
import threading
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar, cast

import numpy as np

F = TypeVar("F", bound=Callable[..., Any])

# Kernels never allocate, so they do without reference counting, which slows compiling and calls.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
_IMPORT_SECONDS = 0.5
_LOAD_SECONDS = 0.005
_PACKAGE = Path(__file__).parent

_lock = threading.RLock()
_helpers: list[tuple[Callable[..., Any], Callable[..., Any]]] = []
"""What kernels may call, each with its source, until numba has been told."""
_families: list["KernelFamily"] = []
_forced: bool | None = None


def force(compiled: bool | None) -> None:
    """Make all jobs run compiled, or none; None leaves the choice to each family again."""
    global _forced
    _forced = compiled


def _is_disabled() -> bool:
    if config := getattr(sys.modules.get("numba"), "config", None):
        return bool(config.DISABLE_JIT)
    return os.environ.get("NUMBA_DISABLE_JIT", "0") not in ("", "0")


def _cache_files(pattern: str) -> Iterator[Path]:
    """Search the places where numba keeps compiled code."""
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        yield from Path(chosen).glob(f"*/{pattern}")
        return
    yield from _PACKAGE.glob(f"**/__pycache__/{pattern}")
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    yield from Path(home, "numba").glob(f"*/{pattern}")


class KernelFamily:
    """Kernels that are used together, and take about `compile_seconds` to compile."""

    def __init__(self, name: str, compile_seconds: float) -> None:
        self.name, self.compile_seconds = name, compile_seconds
        self.spent, self.is_on = 0.0, False
        _families.append(self)

    @cached_property
    def _is_cached(self) -> bool:
        version = "py{}{}".format(*sys.version_info)
        return any(_cache_files(f"*_{self.name}_*.{version}*.nbi"))

    def pays(self, seconds: float = 0.0) -> bool:
        """Whether to run compiled, for work that would otherwise take about `seconds`."""
        if _forced is not None:
            return _forced and not _is_disabled()
        if not self.is_on and self._is_overdue(self.spent + seconds) and not _is_disabled():
            self.is_on = True
        return self.is_on

    def _is_overdue(self, seconds: float) -> bool:
        if seconds > self.compile_seconds:
            return True
        if seconds < _LOAD_SECONDS:
            return False
        is_loaded = any(family.is_on for family in _families)
        everyone = seconds + sum(family.spent for family in _families if family is not self)
        return (is_loaded or everyone > _IMPORT_SECONDS) and self._is_cached

    @contextmanager
    def uncompiled(self) -> Iterator[None]:
        """Count the time of the block against compiling. Integers wrap, as in compiled code."""
        start = time.perf_counter()
        with np.errstate(all="ignore"):
            yield
        self.spent += time.perf_counter() - start

    def kernel(self, function: F) -> F:
        """Make a kernel whose source also runs uncompiled."""
        compiled = _Compiled(self, function)

        @functools.wraps(function)
        def run(*arguments: Any) -> Any:
            if self.pays():
                return compiled.run(arguments)
            with self.uncompiled():
                return function(*arguments)

        _helpers.append((run, function))
        return cast(F, run)

    def vector_kernel(self, function: F) -> F:
        """Make a kernel that only runs compiled. Its caller asks `pays` first, and has a twin."""
        compiled = _Compiled(self, function)

        @functools.wraps(function)
        def run(*arguments: Any) -> Any:
            return compiled.run(arguments)

        _helpers.append((run, function))
        return cast(F, run)

    def fixed_kernel(self, function: F, *example: Any) -> F:
        """Compile a kernel for the types of an example call, and check no later call's types.

        Finding the types of a few dozen arrays takes longer than a very small job.
        """
        return cast(F, _Compiled(self, function).machine_code(example))


def subkernel(function: F) -> F:
    """Let kernels call a function, which stays an ordinary one for Python."""
    _helpers.append((function, function))
    return function


def instruction(function: Callable[..., Any]) -> Any:
    """Make, for kernels to call, a function that writes its own LLVM code: a numba intrinsic."""
    from numba.extending import intrinsic

    return intrinsic(function)


class _Compiled:
    """One kernel's machine code. A cache that cannot be read or written never stops it."""

    def __init__(self, family: KernelFamily, function: Callable[..., Any]) -> None:
        self._family, self._function = family, function
        self._dispatcher: Any = None

    def run(self, arguments: tuple[Any, ...]) -> Any:
        try:
            return (self._dispatcher or self._make(cache=True))(*arguments)
        except Exception:  # kernels do not raise, so this one has not yet touched anything
            return self._run_afresh(arguments)

    def machine_code(self, arguments: tuple[Any, ...]) -> Any:
        from numba import typeof

        self.run(arguments)
        return self._dispatcher.compile(tuple(map(typeof, arguments)))

    def _run_afresh(self, arguments: tuple[Any, ...]) -> Any:
        with suppress(Exception):
            for path in _cache_files(f"*.{self._function.__qualname__}-*"):
                path.unlink(missing_ok=True)
            return self._make(cache=True)(*arguments)
        return self._make(cache=False)(*arguments)

    def _make(self, cache: bool) -> Any:
        import numba

        function = self._function
        with _lock:
            while _helpers:
                _register(*_helpers.pop())
            digest = _dependencies(function)
            function.__qualname__ = f"{function.__name__}_{self._family.name}_{digest:08x}"
            self._dispatcher = numba.njit(cache=cache, nogil=True, **_OPTIONS)(function)
        return self._dispatcher


def _register(called: Callable[..., Any], source: Callable[..., Any]) -> None:
    from numba.extending import overload

    overload(called, jit_options=_OPTIONS, strict=False)(lambda *arguments: source)


def _dependencies(function: Callable[..., Any]) -> int:
    """Digest the constants and the files of this package from which a kernel is compiled.

    Numba's cache notices changes to the kernel's own file alone. The digest goes into the entry's
    name, so that an upgrade which changes only, say, the vector instructions cannot run stale code.
    """
    digest, modules = 0, [function.__module__]
    for name in modules:
        module = sys.modules[name]
        digest = zlib.crc32(Path(module.__file__ or "").read_bytes(), digest)
        if name == function.__module__ or {"subkernel", "instruction"} & vars(module).keys():
            constants = [value for value in vars(module).values() if isinstance(value, int)]
            digest = zlib.crc32(repr(constants).encode(), digest)
            modules += sorted(_imports(module).difference(modules))
    return digest


def _imports(module: ModuleType) -> set[str]:
    names = (
        value.__name__ if isinstance(value, ModuleType) else str(getattr(value, "__module__", ""))
        for value in vars(module).values()
    )
    return {name for name in names if name.startswith(f"{__package__}.")}
