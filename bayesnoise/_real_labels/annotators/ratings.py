"""What draws of the true labels say of the annotators, whichever rule drew them.

One draw fixes the counts n_j[l, k] of annotator j's labels l on rows of the class k. Given those,

    accuracy_j ~ Beta(1 + right labels, 1 + wrong labels)
    theta_j[k, .] ~ Dirichlet(n_j[., k] + prior)
    class shares ~ Dirichlet(1 + rows of each class)

which adds the step from these rows to others like them. A crowd's matrices are too large to keep
for every draw. So only two moments of each cell are kept, and its interval is that of the Beta
distribution with those moments.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.special import betaincinv

from bayesnoise._base.types import Floats
from bayesnoise._real_labels.annotators.dawid_skene import given_truth
from bayesnoise._real_labels.draws import TAILS


class Counts(NamedTuple):
    """Some draws' `labels`, by draw, annotator, given and true, and `rows`, by draw and true."""

    labels: Floats
    rows: Floats


@dataclass(frozen=True, eq=False)
class Ratings:
    """The exported `draws` by name, and the means of p and of p (1 - p) for each cell p."""

    draws: dict[str, Floats]
    confusion: Floats
    spread: Floats

    @classmethod
    def of(cls, counts: Counts, prior: Floats, rng: np.random.Generator) -> Ratings:
        """Summarise some draws. `prior` holds pseudo-labels, and broadcasts against the labels."""
        right = np.einsum("djkk->dj", counts.labels).astype(float)
        wrong = np.einsum("djlk->dj", counts.labels) - right
        shares = rng.gamma(1 + counts.rows)
        draws = {
            "prevalence": counts.rows / counts.rows.sum(axis=1, keepdims=True),
            "class_share": shares / shares.sum(axis=1, keepdims=True),
            "accuracy": rng.beta(1 + right, 1 + wrong),
            "class_size": counts.rows,
            "agreements": right.sum(axis=1),
        }
        cells = counts.labels + prior
        total = np.einsum("djlk->djk", cells)[:, :, None]
        cells /= total
        spread = np.mean(cells * (1 - cells) * (total / (total + 1)), axis=0)
        return cls(draws, cells.mean(axis=0), spread)

    @classmethod
    def joined(cls, parts: Iterable[Ratings]) -> Ratings:
        """Return the summary of all the parts' draws, in order, holding one part at a time."""
        draws = []
        sums: Floats | float = 0.0
        for part in parts:
            draws.append(part.draws)
            sums += len(part.draws["accuracy"]) * np.array([part.confusion, part.spread])
        joined = {name: np.concatenate([each[name] for each in draws]) for name in draws[0]}
        confusion, spread = np.divide(sums, len(joined["accuracy"]), dtype=float)
        # The parts may be in single precision, whose shares do not quite sum to 1.
        return cls(joined, given_truth(confusion), spread)

    def interval(self, cells: Any = ...) -> tuple[Floats, Floats]:
        """Return the ends of the credible interval of these cells of `confusion`, or of all."""
        mean = self.confusion[cells]
        spread = self.spread[cells]
        # A Beta distribution from n labels has E[p (1 - p)] = n Var(p).
        labels = spread / np.maximum(mean * (1 - mean) - spread, np.finfo(float).eps)
        lower, upper = (betaincinv(mean * labels, (1 - mean) * labels, tail) for tail in TAILS)
        # With one class the cell is certain, and has no Beta distribution.
        return np.fmin(lower, mean), np.fmax(upper, mean)
