"""The decorator of every Numba kernel. Import kernel modules late: Numba is slow to load.

A compiled kernel contains the constants and functions that it takes from other modules, but Numba
checks only the kernel's own file before it reuses one. After an upgrade, stale code could then run
on arrays laid out for the new code. So the name under which a kernel is cached includes a digest of
its module, and of every module of the package that this imports, directly or not.
"""

import ast
import hashlib
import sys
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core import event

# A shorter wait needs no explanation.
_QUIET_SECONDS = 1.0
_NOTICE = "bayesnoise: compiling for this machine, which takes a few seconds. "
_CACHED = "Later runs reuse the result."
_NOT_CACHED = "To keep the result, set NUMBA_CACHE_DIR to a folder that can be written."
_SETTINGS = {
    "nogil": True,  # Threads then share the cores.
    "error_model": "numpy",  # No check before each division.
    "no_cfunc_wrapper": True,  # Nothing calls a kernel from C, and the wrapper is slow to compile.
}
# Of the digest, enough hexadecimal digits that two versions never share them.
_DIGITS = 12


class _Notice(event.Listener):
    """Writes one line to stderr, once this process has spent a second on compiling kernels.

    Numba reports the start and end of each function that it compiles, a kernel's parts included,
    and nothing when it loads one from its cache. It compiles on one thread at a time.
    """

    def __init__(self) -> None:
        self.kernels: set[Any] = set()
        self._current: Any = None  # The outermost kernel that is being compiled.
        self._start = 0.0
        self._spent = 0.0
        self._shown = False

    def on_start(self, compilation: Any) -> None:
        function = compilation.data["dispatcher"]
        if self._current is None and function in self.kernels:
            self._current = function
            self._start = time.monotonic()
        if self._current is None or self._shown:
            return
        waited = self._spent + time.monotonic() - self._start
        if waited >= _QUIET_SECONDS:
            self._shown = True
            advice = _CACHED if self._current.stats.cache_path else _NOT_CACHED
            print(_NOTICE + advice, file=sys.stderr, flush=True)

    def on_end(self, compilation: Any) -> None:
        if compilation.data["dispatcher"] is self._current:
            self._current = None
            self._spent += time.monotonic() - self._start


_notice = _Notice()
event.register("numba:compile", _notice)


def kernel(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """Compile a function without the GIL, and cache it on disk wherever that is possible."""

    def decorate(function: Callable[..., Any]) -> Any:
        function.__qualname__ += f"_{_digest(function.__module__)}"
        settings = _SETTINGS | options
        try:
            compiled = numba.njit(cache=True, **settings)(function)
        except RuntimeError:  # Neither the install folder nor the user's cache can be written.
            compiled = numba.njit(**settings)(function)
        _notice.kernels.add(compiled)
        return compiled

    return decorate


@cache
def _digest(module: str) -> str:
    """Return a digest of the source of a module, and of all that it imports from its package."""
    package = module.partition(".")[0]
    sources: dict[str, bytes] = {}
    pending = [module]
    while pending:
        name = pending.pop()
        if name in sources or name.partition(".")[0] != package:
            continue
        path = getattr(sys.modules.get(name), "__file__", None)  # None if it names no module.
        if path:
            sources[name] = Path(path).read_bytes()
            pending += _imports(sources[name])
    digest = hashlib.sha256(b"".join(sources.values()))
    return digest.hexdigest()[:_DIGITS]


@cache
def _imports(source: bytes) -> list[str]:
    """Return the names that a module imports at its top, by absolute imports."""
    names = []
    for statement in ast.parse(source).body:
        if isinstance(statement, ast.Import):
            names += [alias.name for alias in statement.names]
        elif isinstance(statement, ast.ImportFrom):
            names.append(f"{statement.module}")
            names += [f"{statement.module}.{alias.name}" for alias in statement.names]
    return names
