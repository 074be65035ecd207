"""Threads for kernels that release the GIL.

Numba's own thread pools are each unsafe either after a fork or under calls from several threads.
A pool that lives for one call is safe under both, and lets the main thread see Ctrl-C.
"""

import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from functools import cache
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

# A shorter run needs no progress bar.
_QUIET_SECONDS = 2.0
# Each thread of a pool keeps here the event that tells it to stop.
_worker = threading.local()


def thread_count() -> int:
    """Return the usable cores, or the limit that the user or joblib has set."""
    for variable in ("NUMBA_NUM_THREADS", "OMP_NUM_THREADS"):
        value = os.environ.get(variable, "")
        if value.isdigit() and int(value) > 0:
            return int(value)
    return _cores()


@cache  # Counting reads a container's quota from files, which is slower than a small task.
def _cores() -> int:
    from joblib import cpu_count

    return cpu_count()


def run_tasks(work: Callable[[T], R], tasks: Sequence[T], *, title: str | None = None) -> list[R]:
    """Return ``[work(task) for task in tasks]``, computed on threads.

    Ctrl-C takes effect when the running tasks end, so each should be short or call
    `stop_if_interrupted`. With a `title`, a run that proves long shows a progress bar.
    """
    threads = min(thread_count(), len(tasks)) if len(tasks) > 1 else 1
    if threads == 1:
        return list(with_progress(map(work, tasks), len(tasks), title))
    stop = threading.Event()

    def start_worker() -> None:
        _worker.stop = stop

    pool = ThreadPoolExecutor(threads, initializer=start_worker)
    try:
        return list(with_progress(pool.map(work, tasks), len(tasks), title))
    finally:
        stop.set()
        pool.shutdown(cancel_futures=True)


def stop_if_interrupted() -> None:
    """End the calling task if `run_tasks` has stopped waiting for it."""
    if hasattr(_worker, "stop") and _worker.stop.is_set():
        raise CancelledError


def with_progress(results: Iterable[R], total: int, title: str | None) -> Iterator[R]:
    """Pass `results` through. After two seconds, a terminal or a notebook gets a progress bar."""
    remaining = iter(results)
    start = time.monotonic()
    for done, result in enumerate(remaining, 1):
        yield result
        is_long = time.monotonic() - start > _QUIET_SECONDS
        if title is not None and is_long and done < total:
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
