"""What every benchmark shares: timing, peak memory, arguments and the report."""

import argparse
import time
import tracemalloc
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any


def seconds(work: Callable[[], Any], repeats: int = 5, *, warm: bool = True) -> float:
    """Return the best wall time of several runs, after one run that fills the caches."""
    if warm:
        work()
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def peak_megabytes(work: Callable[[], Any]) -> float:
    """Return the peak of the memory that Python, NumPy and Numba allocate during one run."""
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()


def parser(description: str | None) -> argparse.ArgumentParser:
    """Return a parser with the option that every benchmark accepts."""
    arguments = argparse.ArgumentParser(description=description)
    arguments.add_argument("--data", type=Path, help="the folder of public data sets")
    return arguments


def verdict(met: bool) -> str:
    return "met" if met else "MISSED"


def at_least(name: str, value: float, target: float) -> list[object]:
    return [name, value, f"at least {target}", verdict(value >= target)]


def at_most(name: str, value: float, target: float) -> list[object]:
    return [name, value, f"at most {target}", verdict(value <= target)]


def report(title: str, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Print a Markdown table."""
    print(f"\n### {title}\n")
    for row in (header, ["---"] * len(header), *rows):
        cells = (f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in row)
        print("| " + " | ".join(cells) + " |", flush=True)
