"""The voters that the estimator always has: three ridge regressions, and a posterior's vote.

The ridges (`ridge`) are smooth, and say how far a row lies from a boundary. They cannot express a
sharp rule such as "x1 > 0 or x2 > 0, but not both". The full Bayes posterior over all small trees
can, and its score for row i is its vote without that row, Q(h(x_i) = k | the other rows). With more
than two classes, each class has a posterior over the trees that tell it from the rest.

The exact vote is slow on a table that is both long and wide, or with several classes. There the
trees must earn their time: they vote only if they make fewer errors than every ridge on a sample.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bayesnoise._base.threads import with_progress
from bayesnoise._base.types import Floats, Ints, Lambda
from bayesnoise._classes.halfspaces.encoding import Encoding
from bayesnoise._estimator.hypotheses import (
    MOST_WEIGHTS,
    labels_of,
    lambdas_to_try,
    sized_trees,
    tuned_posterior,
)
from bayesnoise._estimator.ridge import RIDGES, Ridges, useful_ridges
from bayesnoise._estimator.training import Targets, TrainingSet
from bayesnoise._inputs.labels import Labels
from bayesnoise._inputs.table import Table
from bayesnoise._posterior.posterior import Posterior
from bayesnoise._posterior.tuning import solve
from bayesnoise._rules.full_bayes import FullBayes

VOTE = "posterior vote"
OWN_VOTERS = (VOTE, *RIDGES)

# The ridges hold the encoded rows a few times over, at 8 bytes a cell.
_MOST_CELLS = 10**8
# The trees' trial takes this many rows, and a table is long if it has over twice as many.
_TRIAL_ROWS = 1_000
# Each class costs a count of all trees, even in the trial. Past this many, only the ridges vote.
_MOST_TREE_CLASSES = 20


@dataclass(frozen=True, eq=False)
class OwnVoters:
    """The ridges, and the posteriors that vote: none, one, or one for each of several classes."""

    ridges: Ridges
    posteriors: tuple[Posterior, ...]

    @classmethod
    def fit(
        cls,
        data: TrainingSet,
        rows: Ints,
        lam: Lambda,
        rng: np.random.Generator,
        like: OwnVoters | None = None,
    ) -> tuple[OwnVoters, Floats]:
        """Learn from the rows at these positions. Return the voters, and the left-out scores.

        With `like`, fit the kinds of voter that it has, so that the scores can stand for its own.
        """
        table = data.table.take(rows)
        targets = data.targets.take(rows)
        encoding = Encoding.of(table)
        if len(table) * len(encoding.terms) > _MOST_CELLS:
            raise ValueError(
                f"{len(table):,} rows by {len(encoding.terms):,} numbers and categories pass the "
                f"limit of {_MOST_CELLS:,} cells. Select fewer columns, or lower max_rows."
            )
        names = list(like.ridges.fits) if like else useful_ridges(table, encoding)
        ridges, ridge_scores = Ridges.fit(names, table, encoding, _indicators(targets), rng)

        if like:
            trees_vote = bool(like.posteriors)
        else:
            trees_vote = _trees_earn_a_vote(table, encoding, targets, ridge_scores, lam, rng)
        if not trees_vote:
            return cls(ridges, ()), ridge_scores

        if _is_long(table):
            # Many rows leave few trees in doubt, so tuning would slow the vote and not change it.
            lam = lambdas_to_try(lam)[0]
        trees = sized_trees(table)
        problems = _binary_problems(targets)
        posteriors = []
        votes = []
        for labels in with_progress(problems, len(problems), "Counting trees"):
            tally = trees.tally(table, labels_of(labels))
            posterior, left_out_vote = tuned_posterior(tally, lam)
            posteriors.append(posterior)
            votes.append(left_out_vote)
        scores = np.concatenate([_as_scores(votes), ridge_scores])
        return cls(ridges, tuple(posteriors)), scores

    @property
    def names(self) -> list[str]:
        """The voters, in the order of their scores."""
        return [VOTE, *self.ridges.fits] if self.posteriors else list(self.ridges.fits)

    def score(self, table: Table) -> Floats:
        """Score new rows, as voters by rows by classes."""
        ridge_scores = self.ridges.score(table)
        if not self.posteriors:
            return ridge_scores
        votes = [posterior.vote(table) for posterior in self.posteriors]
        return np.concatenate([_as_scores(votes), ridge_scores])


def _trees_earn_a_vote(
    table: Table,
    encoding: Encoding,
    targets: Targets,
    ridge_scores: Floats,
    lam: Lambda,
    rng: np.random.Generator,
) -> bool:
    """Return whether the trees' vote is cheap, or else whether they beat the ridges on a sample."""
    n_classes = len(targets.classes)
    if n_classes > _MOST_TREE_CLASSES:
        return False
    is_wide = len(encoding.terms) > MOST_WEIGHTS
    if n_classes == 2 and not (is_wide and _is_long(table)):
        return True

    rows = np.sort(rng.permutation(len(table))[:_TRIAL_ROWS])
    sample = table.take(rows)
    targets = targets.take(rows)
    trees = sized_trees(sample)
    tree_errors = []
    for labels in _binary_problems(targets):
        tally = trees.tally(sample, labels_of(labels))
        # The training error needs no vote. It flatters the trees, so a close call goes to them.
        solution = solve(tally, FullBayes, lambdas_to_try(lam)[0])
        tree_errors.append(Posterior(solution).train_error)
    ridge_errs = (ridge_scores[:, rows] > 0.5) != _indicators(targets)
    ridge_errors = ridge_errs.mean(axis=(1, 2))
    return bool(np.mean(tree_errors) < ridge_errors.min())


def _is_long(table: Table) -> bool:
    return len(table) > 2 * _TRIAL_ROWS


def _indicators(targets: Targets) -> Floats:
    """Return 1 where a row has a class and 0 elsewhere, as rows by classes."""
    return np.eye(len(targets.classes))[targets.codes]


def _binary_problems(targets: Targets) -> list[Labels]:
    """Return the labels if they have two classes, or else each class against the rest."""
    if len(targets.classes) == 2:
        return [targets.binary]
    no_or_yes = np.array([False, True])
    return [Labels(no_or_yes, targets.codes == code) for code in range(len(targets.classes))]


def _as_scores(votes: list[Floats]) -> Floats:
    """Return the votes of `_binary_problems` as one voter's scores, of shape (1, rows, classes)."""
    if len(votes) == 1:
        votes = [1 - votes[0], votes[0]]
    return np.column_stack(votes)[None]
