"""From draws of the true labels to draws of the scores: of models, or of judged systems.

For the table itself, every row has weight 1. For new rows like these, the rows get the weights of
a Bayesian bootstrap, which are Exponential(1) and shared by all models. A bootstrap cannot imagine
a kind of row that the table lacks, so it would call a model that never erred on 20 rows perfect.
Two extra rows, on which each model is right by the toss of a coin, supply that doubt, as the two
in Laplace's rule of succession do.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesnoise._base.checks import some
from bayesnoise._base.types import Floats, Ints
from bayesnoise._real_labels.checks import Checks
from bayesnoise._real_labels.evaluation.metrics import Counts, Metric
from bayesnoise._real_labels.evaluation.model import Votes

_EXTRA_ROWS = 2

# Blocks of rows, each with their weights in each true class: rows by classes by draws.
Truths = Iterable[tuple[Ints, Floats]]


@dataclass(frozen=True, eq=False)
class ModelScores:
    """Scores each column of the predictions by a metric."""

    names: pd.Index
    metric: Metric

    noun: ClassVar[str] = "model"

    @property
    def title(self) -> str:
        """What a score is."""
        return self.metric.title

    @property
    def higher_is_better(self) -> bool:
        """Whether the best model is the one with the highest score."""
        return self.metric.higher_is_better

    def draw(
        self, votes: Votes, truths: Truths, draws: int, extra_rows: np.random.Generator | None
    ) -> tuple[Floats, Floats]:
        """Return the scores and the classes' sizes, by draws. A generator adds the extra rows."""
        counts = self.metric.no_counts(len(self.names), draws)
        for rows, truth in truths:
            counts.add(votes.predictions[rows], truth)
        if extra_rows is not None:
            self._add_extra_rows(counts, extra_rows)
        return self.metric(counts, len(votes.index)), counts.true

    def naive(self, votes: Votes, checks: Checks) -> Floats:
        """Return the scores against the given labels, or else the checks and the favourites."""
        labels = votes.guess.copy()
        if votes.given is None:
            labels[checks.rows] = checks.truth
        truth = np.eye(len(votes.classes))[labels, :, None]
        return self.draw(votes, [(np.arange(len(truth)), truth)], 1, None)[0][:, 0]

    def weigh(self, votes: Votes, deviation: Floats, p_best: Floats) -> tuple[Floats, Floats]:
        """Return how much each row's check tells of the scores, and of which model is best.

        The second is the root of the chance that two models, drawn by `p_best`, disagree there.
        """
        shares = votes.weighted_votes(p_best)
        agreement = np.sum(shares**2, axis=1) + (1 - shares.sum(axis=1)) ** 2
        return deviation, np.sqrt(np.maximum(1 - agreement, 0))

    def _add_extra_rows(self, counts: Counts, rng: np.random.Generator) -> None:
        classes, models, draws = counts.hits.shape
        positive = self.metric.positive
        # A class that the table lacks would enter an average with a score from these rows alone.
        is_present = counts.true > 0

        def other_than(labels: Ints | int) -> Ints:
            """Draw a class that differs from `labels`, and is in the table if any such is."""
            ranks = rng.random((classes, draws)) + is_present
            ranks[labels, np.arange(draws)] = -1
            return ranks.argmax(axis=0)

        def add(truth: Ints, if_wrong: Ints | int) -> None:
            is_right = rng.random((models, draws)) < 1 / 2
            predictions = np.where(is_right, truth, if_wrong)
            counts.add_drawn_row(truth, predictions, rng.standard_exponential((draws,)))

        for _ in range(_EXTRA_ROWS):
            if positive is None:
                truth = np.argmax(rng.random((classes, draws)) + is_present, axis=0)
                add(truth, other_than(truth))
            else:
                # A metric of one class sees only that class's misses and false alarms.
                add(np.full(draws, positive), other_than(positive))
                add(other_than(positive), positive)


@dataclass(frozen=True, eq=False)
class PassRates:
    """Scores each judged system by the share of its rows whose true class is `positive`."""

    names: pd.Index
    positive: int
    title: str

    noun: ClassVar[str] = "system"
    higher_is_better: ClassVar[bool] = True

    @classmethod
    def of(cls, names: pd.Index, positive: int, classes: NDArray[Any]) -> PassRates:
        """Name the class that passes in the title, so that a wrong one is seen at once."""
        return cls(names, positive, f"pass rate (share of {some([classes[positive]])})")

    def draw(
        self, votes: Votes, truths: Truths, draws: int, extra_rows: np.random.Generator | None
    ) -> tuple[Floats, Floats]:
        """Return the scores and the classes' sizes, by draws. A generator adds the extra rows."""
        systems = len(self.names)
        counts = np.zeros((systems, len(votes.classes), draws))
        for rows, truth in truths:
            is_of_system = np.arange(systems)[:, None] == _system_of(votes)[rows]
            counts += np.tensordot(is_of_system.astype(truth.dtype), truth, axes=1)
        passes = counts[:, self.positive]
        totals = counts.sum(axis=1)
        if extra_rows is not None:
            weights = extra_rows.standard_exponential((_EXTRA_ROWS, systems, draws))
            passes = passes + np.sum(weights, axis=0, where=extra_rows.random(weights.shape) < 0.5)
            totals += weights.sum(axis=0)
        if systems == 1 and len(votes.classes) == 2:
            # The one pass rate is then the prevalence, so both rest on the same extra rows.
            counts[0] = totals - passes
            counts[0, self.positive] = passes
        return passes / totals, counts.sum(axis=0)

    def naive(self, votes: Votes, checks: Checks) -> Floats:
        """Return the share of passes among all the verdicts on each system."""
        system = _system_of(votes)
        passes = np.bincount(system, np.sum(votes.predictions == self.positive, axis=1))
        verdicts = np.bincount(system, np.sum(votes.predictions >= 0, axis=1))
        return passes / verdicts

    def weigh(self, votes: Votes, deviation: Floats, p_best: Floats) -> tuple[Floats, Floats]:
        """Return how much each row's check tells of the scores, and of which system is best."""
        system = _system_of(votes)
        # A row of a small system is a larger part of its rate.
        effect = deviation / np.bincount(system)[system]
        return effect, effect * np.sqrt(p_best * (1 - p_best))[system]


def _system_of(votes: Votes) -> Ints:
    return np.zeros(len(votes.index), np.intp) if votes.system is None else votes.system
