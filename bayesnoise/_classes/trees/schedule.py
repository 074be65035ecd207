"""Sharing the recursion among threads, so that every sum is taken in one fixed order.

The pieces depend on the size of the work, and never on the number of threads.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, pairwise
from typing import TypeVar

from bayesnoise._base.threads import run_tasks, thread_count, with_progress

T = TypeVar("T")
R = TypeVar("R")
Span = tuple[int, int]

# A piece should be worth a thread's start, and short enough for Ctrl-C.
_SMALLEST_PIECE, _LARGEST_PIECE, _ENOUGH_PIECES = 1e8, 2e9, 64


def pieces(cost: float) -> int:
    """Return the number of pieces in which to do work of this cost."""
    return int(max(1, min(cost / _SMALLEST_PIECE, _ENOUGH_PIECES), cost / _LARGEST_PIECE))


def spans(length: int, count: int) -> list[Span]:
    """Cut range(length) into at most `count` nearly equal parts."""
    count = max(1, min(count, length))
    return list(pairwise(length * i // count for i in range(count + 1)))


def tournament(length: int, count: int) -> list[list[tuple[Span, Span]]]:
    """Cover all pairs from range(length) with about `count` pairs of spans, in rounds.

    No span is in two pairs of one round, so these can add to shared arrays at the same time.
    """
    groups = spans(length, 1 if count == 1 else 4 * math.ceil(math.sqrt(count / 8)))
    n = len(groups)
    return [
        [(groups[i], groups[(turn - i) % n]) for i in range(n) if i <= (turn - i) % n]
        for turn in range(n)
    ]


def in_rounds(
    work: Callable[[T], R], rounds: Sequence[Sequence[T]], title: str | None
) -> Iterator[R]:
    """Yield each task's result in order. Without a `title`, stay on this thread."""
    if title is None:
        return map(work, chain.from_iterable(rounds))
    results = chain.from_iterable(run_tasks(work, tasks) for tasks in rounds)
    return with_progress(results, sum(map(len, rounds)), title)


def in_order(work: Callable[[T], R], tasks: Sequence[T], title: str | None) -> Iterator[R]:
    """Yield each task's result in order, holding only a few at a time."""
    step = 8 * thread_count() if thread_count() > 1 else 1
    return in_rounds(work, [tasks[i : i + step] for i in range(0, len(tasks), step)], title)
