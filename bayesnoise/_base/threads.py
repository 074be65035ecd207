"""Threads for kernels that release the GIL.

Numba's own thread pools are each unsafe either after a fork or under calls from several threads.
A pool that lives for one call is safe under both, and lets the main thread see Ctrl-C.
"""

import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

_QUIET_SECONDS = 2.0


def thread_count() -> int:
    """Return the usable cores, or the limit that the user or joblib has set."""
    for variable in ("NUMBA_NUM_THREADS", "OMP_NUM_THREADS"):
        if (value := os.environ.get(variable, "")).isdigit() and int(value) > 0:
            return int(value)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def run_tasks(work: Callable[[T], R], tasks: Sequence[T], *, title: str | None = None) -> list[R]:
    """Return ``[work(task) for task in tasks]``, computed on threads.

    Ctrl-C takes effect when the running tasks end, so each should be short. With a `title`, a
    run that proves long shows a progress bar.
    """
    threads = min(thread_count(), len(tasks))
    if threads <= 1:
        return list(with_progress(map(work, tasks), len(tasks), title))
    pool = ThreadPoolExecutor(threads)
    try:
        return list(with_progress(pool.map(work, tasks), len(tasks), title))
    finally:
        pool.shutdown(cancel_futures=True)


def with_progress(results: Iterable[R], total: int, title: str | None) -> Iterator[R]:
    """Pass `results` through. After two seconds, a terminal or a notebook gets a progress bar."""
    remaining, start = iter(results), time.monotonic()
    for done, result in enumerate(remaining, 1):
        yield result
        if title is not None and done < total and time.monotonic() - start > _QUIET_SECONDS:
            yield from _under_bar(remaining, done, total, title)


def _under_bar(remaining: Iterator[R], done: int, total: int, title: str) -> Iterator[R]:
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    if not (console.is_terminal or console.is_jupyter):
        yield from remaining
        return
    bar = Progress(console=console, transient=True, redirect_stdout=False, redirect_stderr=False)
    with bar:
        task = bar.add_task(title, total=total, completed=done)
        for result in remaining:
            bar.advance(task)
            yield result
