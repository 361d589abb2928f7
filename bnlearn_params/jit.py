"""Numba kernels, and the choice of when to compile them.

A kernel is a plain function of arrays that neither allocates nor raises. Compiling one takes
longer than a small job does, so it is put off. Each kernel belongs to a `KernelFamily`, which is
compiled once the time spent without it, plus the work in hand, outweighs compiling it or loading
it from the disk. Until then a job runs the kernel's own source, or a NumPy twin that gives the
same bits. Numba itself is imported only when something is compiled. A new kernel also needs a job
in `compiling.py`.

    TOTALS = KernelFamily("totals", compile_seconds=0.5)

    @TOTALS.kernel
    def add_up(values: Floats) -> float: ...

    TOTALS.pays(len(values) * 1e-7)  # announce a long job, so that it does not start uncompiled
    add_up(values)
"""

import functools
import os
import sys
import threading
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar, cast

import numpy as np

Function = Callable[..., Any]
F = TypeVar("F", bound=Function)

_NUMBA_OPTIONS = {
    "_nrt": False,  # no reference counting, which slows compiling and calls; so no allocation
    "error_model": "numpy",  # division by zero gives inf or NaN, and does not raise
    "no_cfunc_wrapper": True,  # nothing calls a kernel through a C pointer
}
_IMPORT_SECONDS = 0.5
"""About how long importing numba takes. Only the first family to be switched on pays it."""
_LOAD_SECONDS = 0.005
"""About how long loading a family from the cache takes."""
_PACKAGE = Path(__file__).parent

_lock = threading.RLock()
_unregistered: list[tuple[Function, Function]] = []
"""Functions that kernels may call, each with the source to compile for it, until numba is told."""
_families: list["KernelFamily"] = []
_kernels: list["_CompiledKernel"] = []
_forced: bool | None = None


def force(compiled: bool | None) -> None:
    """Make all jobs run compiled, or none; None leaves the choice to each family again."""
    global _forced
    _forced = compiled


def switch_all_on() -> bool:
    """Run every family compiled from now on. Return False if the user has switched numba off."""
    for family in _families:
        family.is_on = not _is_disabled()
    return not _is_disabled()


def loaded_kernels() -> dict[str, int]:
    """Return, for each kernel imported so far, for how many types this process has its code."""
    loaded = dict.fromkeys((kernel.name for kernel in _kernels), 0)
    for kernel in _kernels:  # a fixed kernel has an entry for each of its examples
        loaded[kernel.name] += kernel.variants
    return loaded


def _is_disabled() -> bool:
    """Whether the user has switched numba off. This does not import it to ask."""
    if config := getattr(sys.modules.get("numba"), "config", None):
        return bool(config.DISABLE_JIT)
    return os.environ.get("NUMBA_DISABLE_JIT", "0") not in ("", "0")


def _cache_files(pattern: str) -> Iterator[Path]:
    """Search the places where numba keeps compiled code."""
    if cache_folder := os.environ.get("NUMBA_CACHE_DIR"):
        yield from Path(cache_folder).glob(f"*/{pattern}")
        return
    yield from _PACKAGE.glob(f"**/__pycache__/{pattern}")
    user_cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    yield from Path(user_cache, "numba").glob(f"*/{pattern}")


class KernelFamily:
    """Kernels that are used together, and take about `compile_seconds` to compile.

    `spent` is the seconds that they have run uncompiled. Once `is_on`, they always run compiled.
    """

    def __init__(self, name: str, compile_seconds: float) -> None:
        self.name = name
        self.compile_seconds = compile_seconds
        self.spent = 0.0
        self.is_on = False
        _families.append(self)

    def pays(self, seconds: float = 0.0) -> bool:
        """Whether to run compiled, for work that would otherwise take about `seconds`.

        A yes switches the family on, so a caller may ask just to announce a long job.
        """
        if _forced is not None:
            return _forced and not _is_disabled()
        if not self.is_on and self._is_outweighed_by(self.spent + seconds) and not _is_disabled():
            self.is_on = True
        return self.is_on

    def _is_outweighed_by(self, seconds: float) -> bool:
        """Whether getting the machine code would take less than `seconds`."""
        if seconds > self.compile_seconds:
            return True
        if seconds < _LOAD_SECONDS:
            return False
        # In between, only loading pays. All families share the cost of importing numba.
        has_numba = any(family.is_on for family in _families)
        spent_by_others = sum(family.spent for family in _families if family is not self)
        return (has_numba or seconds + spent_by_others > _IMPORT_SECONDS) and self._is_cached

    @functools.cached_property
    def _is_cached(self) -> bool:
        """Whether numba has an index file (.nbi) for one of these kernels and this Python."""
        python = f"py{sys.version_info.major}{sys.version_info.minor}"
        return any(_cache_files(f"*_{self.name}_*.{python}*.nbi"))

    @contextmanager
    def uncompiled(self) -> Iterator[None]:
        """Add the block's time to `spent`. Integers wrap in silence, as in compiled code."""
        start = time.perf_counter()
        with np.errstate(all="ignore"):
            yield
        self.spent += time.perf_counter() - start

    def kernel(self, function: F) -> F:
        """Make a kernel that runs as plain Python until compiling pays."""
        compiled = _CompiledKernel(self, function)

        def run(*arguments: object) -> object:
            if self.pays():
                return compiled.run(arguments)
            with self.uncompiled():
                return function(*arguments)

        return _standing_for(function, run)

    def vector_kernel(self, function: F) -> F:
        """Make a kernel that only runs compiled. Its caller asks `pays` first, and has a twin."""
        compiled = _CompiledKernel(self, function)
        return _standing_for(function, lambda *arguments: compiled.run(arguments))

    def fixed_kernel(self, function: F, *example: object) -> F:
        """Compile a kernel for the types of an example call, and check no later call's types.

        Finding the types of a few dozen arrays takes longer than a very small job.
        """
        return cast(F, _CompiledKernel(self, function).entry_point(example))


def _standing_for(function: F, wrapper: Function) -> F:
    """Give a wrapper a kernel's name. Another kernel that calls it gets the kernel's source."""
    _unregistered.append((wrapper, function))
    return cast(F, functools.update_wrapper(wrapper, function))


def subkernel(function: F) -> F:
    """Let kernels call a function, which stays an ordinary one for Python."""
    _unregistered.append((function, function))
    return function


def instruction(function: Function) -> Any:
    """Make a numba intrinsic: a function, for kernels to call, that writes its own LLVM code."""
    from numba.extending import intrinsic

    return intrinsic(function)


class _CompiledKernel:
    """One kernel's machine code. A cache that cannot be read or written never stops it."""

    def __init__(self, family: KernelFamily, function: Function) -> None:
        self._family = family
        self._function = function
        self._dispatcher: Any = None  # numba's, which picks machine code by the arguments' types
        self.name = f"{family.name}.{function.__name__}"
        _kernels.append(self)

    @property
    def variants(self) -> int:
        return len(getattr(self._dispatcher, "signatures", ()))

    def run(self, arguments: tuple[object, ...]) -> object:
        try:
            return (self._dispatcher or self._new_dispatcher(cache=True))(*arguments)
        except Exception:  # kernels do not raise, so this one has not yet touched its arrays
            return self._run_afresh(arguments)

    def entry_point(self, example: tuple[object, ...]) -> object:
        """Run an example, and return the machine code for its types, without the dispatcher."""
        from numba import typeof

        self.run(example)
        return self._dispatcher.compile(tuple(map(typeof, example)))

    def _run_afresh(self, arguments: tuple[object, ...]) -> object:
        """Replace cache files that may be damaged. If that fails too, do without a cache."""
        with suppress(Exception):
            for path in _cache_files(f"*.{self._function.__qualname__}-*"):
                path.unlink(missing_ok=True)
            return self._new_dispatcher(cache=True)(*arguments)
        return self._new_dispatcher(cache=False)(*arguments)

    def _new_dispatcher(self, cache: bool) -> Any:
        import numba

        function = self._function
        with _lock:
            while _unregistered:
                _register(*_unregistered.pop())
            # Numba names its cache files after __qualname__.
            digest = _source_digest(function)
            function.__qualname__ = f"{function.__name__}_{self._family.name}_{digest:08x}"
            self._dispatcher = numba.njit(cache=cache, nogil=True, **_NUMBA_OPTIONS)(function)
        return self._dispatcher


def _register(called: Function, source: Function) -> None:
    """Tell numba to compile `source` wherever a kernel calls `called`."""
    from numba.extending import overload

    overload(called, jit_options=_NUMBA_OPTIONS, strict=False)(lambda *arguments: source)


def _source_digest(function: Function) -> int:
    """Return a checksum of this package's files and constants from which a kernel is compiled.

    Numba's cache notices changes to the kernel's own file alone, and freezes global constants
    ("Notes on Caching", https://numba.readthedocs.io/en/0.62.0/developer/caching.html). The
    checksum goes into the cache entry's name, so that an upgrade which changes only, say, the
    vector instructions cannot run stale code.
    """
    digest = 0
    module_names = [function.__module__]
    for name in module_names:  # a breadth-first search: the list grows as it is read
        module = sys.modules[name]
        digest = zlib.crc32(Path(module.__file__ or "").read_bytes(), digest)
        # Only a module with code that is compiled passes its constants and imports on.
        if name == function.__module__ or {"subkernel", "instruction"} & vars(module).keys():
            constants = [value for value in vars(module).values() if isinstance(value, int)]
            digest = zlib.crc32(repr(constants).encode(), digest)
            module_names += sorted(_package_imports(module).difference(module_names))
    return digest


def _package_imports(module: ModuleType) -> set[str]:
    """Return the modules of this package that `module` imports, or imports something from."""
    names = (
        value.__name__ if isinstance(value, ModuleType) else str(getattr(value, "__module__", ""))
        for value in vars(module).values()
    )
    return {name for name in names if name.startswith(f"{__package__}.")}
