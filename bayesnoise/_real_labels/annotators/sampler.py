"""Dawid and Skene's model with the confusion matrices and the class shares integrated out.

Each row of each matrix, and the shares, have a Dirichlet prior. They then integrate out in closed
form, and a Gibbs sampler draws one true class at a time:

    P(z_i = k | the other z)  is proportional to  N[k] prod_j n_j[k, label_ij] / sum_l n_j[k, l]

where N counts the other rows of each class, n_j counts annotator j's labels of them, and both
include the prior. Nothing is stored for a label that was not given.

Sampled checks fix their rows in the chain. A row that a hint led to is not like the others, so the
chain does not know its class, which is only put right in the draws that are reported.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from bayesnoise._base.threads import run_tasks, stop_if_interrupted
from bayesnoise._base.types import Floats, Ints
from bayesnoise._real_labels.annotators.annotations import Annotations
from bayesnoise._real_labels.annotators.dawid_skene import plain_prior, vote_shares
from bayesnoise._real_labels.annotators.ratings import Counts, Ratings
from bayesnoise._real_labels.checks import Checks

# The chain moves slowly, and a sweep costs less than a summary.
_SWEEPS_PER_DRAW = 5
# The warm-up, as a share of the draws.
_WARM_UP = 0.25


def run_chains(
    data: Annotations,
    sampled: Checks,
    checks: Checks,
    chains: int,
    length: int,
    rng: np.random.Generator,
) -> tuple[Floats, Ratings]:
    """Return the probabilities of each row's true class, and the draws of chain after chain."""

    def run(generator: np.random.Generator) -> tuple[Floats, Ratings]:
        chain = _Chain(data, sampled, generator)
        chain.advance(int(length * _WARM_UP))
        ratings = Ratings.joined(chain.draw(length, checks))
        return chain.proba_sum / length, ratings

    probas, ratings = zip(*run_tasks(run, rng.spawn(chains), title="Sampling"), strict=True)
    return np.mean(probas, axis=0), Ratings.joined(ratings)


class _Chain:
    """A class for every row, and the counts that follow. It starts from a draw of the vote."""

    def __init__(self, data: Annotations, sampled: Checks, rng: np.random.Generator) -> None:
        classes = len(data.classes)
        self.data = data
        self.rng = rng
        self.prior = plain_prior(classes)
        self.pair = (data.annotator * classes + data.label).astype(np.uint32)
        visit = data.row * len(data.names) + data.annotator
        repeats = np.column_stack([_earlier(visit * classes + data.label), _earlier(visit)])
        starts = np.searchsorted(data.row, np.arange(len(data.index) + 1))
        free = sampled.unchecked(len(data.index))
        self.layout = (starts, self.pair, data.annotator.astype(np.uint32), repeats, free)

        self.proba = vote_shares(data, sampled)
        self.proba_sum = np.zeros_like(self.proba)
        self.truth = rng.multinomial(1, self.proba).argmax(axis=1)
        counts = self._count(self.truth)
        said = counts.labels[0] + self.prior
        self.counts = (said.reshape(-1, classes), said.sum(axis=1), counts.rows[0] + 1)

    def advance(self, draws: int) -> None:
        from bayesnoise._real_labels.annotators.kernels import sweep

        for _ in range(draws * _SWEEPS_PER_DRAW):
            stop_if_interrupted()
            uniforms = self.rng.random(len(self.truth))
            sweep(*self.layout, *self.counts, self.truth, uniforms, self.proba)

    def draw(self, length: int, checks: Checks) -> Iterator[Ratings]:
        for _ in range(length):
            self.advance(1)
            self.proba_sum += self.proba
            truth = self.truth.copy()
            truth[checks.rows] = checks.truth
            yield Ratings.of(self._count(truth), self.prior, self.rng)

    def _count(self, truth: Ints) -> Counts:
        classes = len(self.prior)
        cells = len(self.data.names) * classes**2
        labels = np.bincount(self.pair * classes + truth[self.data.row], minlength=cells)
        rows = np.bincount(truth, minlength=classes).astype(float)
        return Counts(labels.reshape(1, -1, classes, classes).astype(float), rows[None])


def _earlier(keys: Ints) -> Floats:
    """Return how many equal keys come before each of these sorted ones."""
    return np.arange(len(keys), dtype=float) - np.searchsorted(keys, keys)


def r_hat(draws: Floats) -> float:
    """Return the largest split R-hat of an array by chain and draw (Gelman et al., BDA3, 11.4).

    The draws must be counts. A quarter is added to their variances, so that a count that hardly
    moves raises no alarm. ArviZ's version would take longer to import than most fits take.
    """
    half = draws.shape[1] // 2
    halves = np.concatenate([draws[:, :half], draws[:, -half:]])
    within = halves.var(axis=1, ddof=1).mean(axis=0) + 1 / 4
    between = halves.mean(axis=1).var(axis=0, ddof=1)
    return float(np.sqrt(np.max((half - 1) / half + between / within)))
