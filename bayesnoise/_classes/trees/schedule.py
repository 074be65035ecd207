"""Sharing the recursion among threads, so that every sum is taken in one fixed order.

The pieces depend on the size of the work, and never on the number of threads. So a result is the
same to the last bit however many threads there are.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, pairwise
from typing import TypeVar

from bayesnoise._base.threads import run_tasks, thread_count, with_progress

T = TypeVar("T")
R = TypeVar("R")
# The start and the end of a range.
Span = tuple[int, int]

# In multiply-adds: a piece should be worth a thread's start, and short enough for Ctrl-C.
_SMALLEST_PIECE = 1e8
_LARGEST_PIECE = 2e9
# Between those limits, this many pieces keep the threads evenly busy.
_ENOUGH_PIECES = 64
# The results of this many tasks for each thread are held in memory at once.
_HELD_A_THREAD = 8


def pieces(cost: float) -> int:
    """Return the number of pieces in which to do work of this cost."""
    worthwhile = min(cost / _SMALLEST_PIECE, _ENOUGH_PIECES)
    needed = cost / _LARGEST_PIECE
    return int(max(1, worthwhile, needed))


def spans(length: int, count: int) -> list[Span]:
    """Cut range(length) into at most `count` nearly equal parts."""
    count = max(1, min(count, length))
    edges = [length * i // count for i in range(count + 1)]
    return list(pairwise(edges))


def tournament(length: int, count: int) -> list[list[tuple[Span, Span]]]:
    """Cover all pairs from range(length) with about `count` pairs of spans, in rounds.

    No span is in two pairs of one round, so these can add to shared arrays at the same time. Of n
    spans, i meets j in the round (i + j) mod n.
    """
    # n spans make about n^2 / 2 pairs. If 4 divides n, a round's work is even on two threads.
    n_spans = 1 if count == 1 else 4 * math.ceil(math.sqrt(count / 8))
    players = spans(length, n_spans)
    rounds: list[list[tuple[Span, Span]]] = [[] for _ in players]
    for i, first in enumerate(players):
        for j, second in enumerate(players[i:], i):
            rounds[(i + j) % len(players)].append((first, second))
    return rounds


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
    if title is None:
        return map(work, tasks)
    threads = thread_count()
    step = _HELD_A_THREAD * threads if threads > 1 else 1
    rounds = [tasks[start : start + step] for start in range(0, len(tasks), step)]
    return in_rounds(work, rounds, title)
