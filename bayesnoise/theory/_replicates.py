"""Repeating a simulation at several sizes, with the same result on any number of workers."""

from collections.abc import Callable, Iterable, Mapping
from itertools import product
from typing import Any

import numpy as np

from bayesnoise._base.threads import with_progress
from bayesnoise._base.types import Floats, Seed


def replicate(
    simulation: Callable[..., Floats],
    settings: Mapping[int, tuple[Any, ...]],
    count: int,
    rng: Seed,
    n_jobs: int | None,
    title: str | None,
) -> tuple[Floats, Floats]:
    """Return the mean of ``simulation(m, generator, *settings[m])`` at each m, and its error."""
    from joblib import Parallel, delayed
    from joblib.parallel import get_active_backend

    root = np.random.default_rng(rng).integers(2**63, size=2).tolist()

    # A replicate's seed depends only on its size and number, and not on which worker runs it.
    def task(m: int, number: int) -> Any:
        seed = np.random.SeedSequence(root, spawn_key=(m, number))
        return delayed(simulation)(m, np.random.default_rng(seed), *settings[m])

    streams = get_active_backend()[0].supports_return_generator
    parallel = Parallel(n_jobs=n_jobs, return_as="generator" if streams else "list")
    results = parallel(task(m, number) for m, number in product(settings, range(count)))
    measured = np.array(list(with_progress(results, len(settings) * count, title)))
    measured = measured.reshape(len(settings), count, *measured.shape[1:])
    means = measured.mean(axis=1)
    if count == 1:  # A standard error needs two replicates.
        return means, np.full(means.shape, np.nan)
    return means, measured.std(axis=1, ddof=1) / np.sqrt(count)


def listed(values: Any) -> list[Any]:
    """Return one value or several as a list."""
    several = isinstance(values, Iterable) and not isinstance(values, str)
    return list(values) if several else [values]


def distinct(name: str, values: list[Any]) -> list[Any]:
    """Drop repeats from an argument that must not be empty."""
    if not values:
        raise ValueError(f"{name} is empty. Give at least one.")
    return list(dict.fromkeys(values))
