"""The voters that the estimator always has: ridge regressions, and the posterior's vote.

With two classes the posterior is over trees and half-spaces. With more, each class has a posterior
over trees that tell it from the rest. The exact vote of trees is the slowest step on a wide table
or with many classes. There it is taken only if, on a sample, trees make fewer errors than ridges.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bayesnoise._base.threads import with_progress
from bayesnoise._base.types import Floats, Ints, Lambda
from bayesnoise._classes.halfspaces.encoding import Encoding
from bayesnoise._estimator.hypotheses import (
    MOST_WEIGHTS,
    candidates,
    labels_of,
    sized_mixture,
    sized_trees,
    tuned_posterior,
)
from bayesnoise._estimator.ridge import RIDGES, Ridges, useful_ridges
from bayesnoise._estimator.validation import Targets
from bayesnoise._inputs.labels import Labels
from bayesnoise._inputs.table import Table
from bayesnoise._posterior.posterior import Posterior
from bayesnoise._posterior.tuning import solve
from bayesnoise._rules.full_bayes import FullBayes

VOTE = "posterior vote"
OWN_VOTERS = (VOTE, *RIDGES)

_MOST_CELLS = 10**8
_SAMPLE_ROWS, _MOST_TREE_CLASSES = 1_000, 20


@dataclass(frozen=True, eq=False)
class OwnVoters:
    """The ridges, and the `voting` posteriors, if any.

    With two classes, `posterior` is the one that votes, or else the one that lost on the sample.
    It was tallied on the rows at `posterior_rows`.
    """

    ridges: Ridges
    voting: tuple[Posterior, ...]
    posterior: Posterior | None
    posterior_rows: Ints

    @classmethod
    def fit(
        cls,
        table: Table,
        targets: Targets,
        learnt: Ints,
        lam: Lambda,
        rng: np.random.Generator,
        like: OwnVoters | None = None,
    ) -> tuple[OwnVoters, Floats]:
        """Learn from the rows at `learnt`. Return the voters, and those rows' left-out scores.

        With `like`, fit the voters that it has, so that the scores can stand beside its own.
        """
        rows, targets = table.take(learnt), targets.take(learnt)
        encoding = Encoding.of(rows)
        if len(rows) * len(encoding.terms) > _MOST_CELLS:
            raise ValueError(
                f"{len(rows):,} rows by {len(encoding.terms):,} numbers and categories pass the "
                f"limit of {_MOST_CELLS:,} cells. Select fewer columns, or lower max_rows."
            )
        indicators = np.eye(len(targets.classes))[targets.codes]
        names = list(like.ridges.fits) if like else useful_ridges(rows, encoding)
        ridges, scores = Ridges.fit(names, rows, encoding, indicators, rng)
        if len(targets.classes) > _MOST_TREE_CLASSES or (like and not like.voting):
            return cls(ridges, (), None, learnt), scores

        problems, binary = _binary_problems(targets), len(targets.classes) == 2
        wide_and_long = len(encoding.terms) > MOST_WEIGHTS and len(rows) > 2 * _SAMPLE_ROWS
        if not like and (wide_and_long or not binary):
            sample = np.sort(rng.permutation(len(rows))[:_SAMPLE_ROWS])
            trials = _trials(rows, problems, sample, lam)
            mistakes = (scores[:, sample] > 0.5) != indicators[sample]
            ridge_error = mistakes.mean(axis=(1, 2)).min()
            if np.mean([trial.train_error for trial in trials]) >= ridge_error:
                return cls(ridges, (), trials[0] if binary else None, learnt[sample]), scores

        hypotheses = sized_mixture(rows, encoding) if binary else sized_trees(rows)
        tuned = (
            tuned_posterior(hypotheses.tally(rows, labels_of(labels, slice(None)), rng=rng), lam)
            for labels in problems
        )
        voting, votes = zip(*with_progress(tuned, len(problems), "Counting trees"), strict=True)
        scores = np.concatenate([_by_class(votes), scores])
        return cls(ridges, voting, voting[0] if binary else None, learnt), scores

    @property
    def names(self) -> list[str]:
        """The voters, in the order of their scores."""
        return [VOTE, *self.ridges.fits] if self.voting else list(self.ridges.fits)

    def score(self, table: Table) -> Floats:
        """Score new rows, as voters by rows by classes."""
        scores = self.ridges.score(table)
        if not self.voting:
            return scores
        votes = tuple(posterior.vote(table) for posterior in self.voting)
        return np.concatenate([_by_class(votes), scores])


def _binary_problems(targets: Targets) -> list[Labels]:
    """Return the labels if they have two classes, or else each class against the rest."""
    if len(targets.classes) == 2:
        return [targets.binary]
    return [
        Labels(np.array([False, True]), targets.codes == k) for k in range(len(targets.classes))
    ]


def _trials(table: Table, problems: list[Labels], sample: Ints, lam: Lambda) -> list[Posterior]:
    """Return each problem's posterior over trees on the sample, without tuning lambda."""
    rows = table.take(sample)
    trees = sized_trees(rows)
    tallies = (trees.tally(rows, labels_of(labels, sample)) for labels in problems)
    return [Posterior(solve(tally, FullBayes, candidates(lam)[0])) for tally in tallies]


def _by_class(votes: tuple[Floats, ...]) -> Floats:
    """Return the binary problems' votes as one voter's scores."""
    return np.column_stack(votes if len(votes) > 1 else [1 - votes[0], votes[0]])[None]
