"""The vote of some hypotheses drawn from a posterior, where the exact vote is dear.

Each of n independent draws gives a row the second label with probability Q(h(x) = second label).
So their share is an unbiased estimate of the vote, with the binomial's standard error.
"""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesnoise._base.display import Summarised
from bayesnoise._base.numerics import frozen
from bayesnoise._base.types import Floats, TableLike
from bayesnoise._core.tally import need_rows
from bayesnoise._core.voting import predicted_labels
from bayesnoise._inputs.table import Table
from bayesnoise._posterior.solution import Solution


@dataclass(frozen=True, eq=False, repr=False)
class VoteEstimate(Summarised):
    """A Monte Carlo estimate of `Posterior.vote`.

    Attributes
    ----------
    vote : ndarray
        The share of the drawn hypotheses that give each row the second label.
    labels : ndarray
        Their majority, in the user's labels.
    draws : int
        The number of independent draws.

    Examples
    --------
    >>> import bayesnoise as bn
    >>> post = bn.full_bayes(bn.Stumps().tally([[1], [2], [3], [4]], list("aabb")))
    >>> estimate = post.vote_estimate([[0], [9]], draws=400, rng=0)
    >>> bool((abs(estimate.vote - post.vote([[0], [9]])) < 3 * estimate.se).all())
    True
    """

    vote: Floats
    labels: NDArray[Any]
    draws: int

    @property
    def exact(self) -> bool:
        """Always False."""
        return False

    @property
    def se(self) -> Floats:
        """The standard error of each vote. One added draw on each side keeps it above 0."""
        share = (self.vote * self.draws + 1) / (self.draws + 2)
        return np.sqrt(share * (1 - share) / self.draws)

    def _summary(self) -> tuple[str, list[tuple[str, Any]]]:
        undecided = np.count_nonzero(np.abs(self.vote - 0.5) < 2 * self.se)
        return f"Vote (an estimate from {self.draws:,} draws)", [
            ("rows", len(self.vote)),
            ("largest standard error", float(self.se.max(initial=0))),
            ("rows within two of a tie", int(undecided)),
        ]


def estimate_vote(
    solution: Solution, X: TableLike, draws: int, rng: np.random.Generator
) -> VoteEstimate:
    """Draw hypotheses, and count their labels on the rows `X`."""
    tally = solution.tally
    need_rows(tally, "A vote")
    if isinstance(tally.rows, Table):
        X = tally.rows.schema.read(X)  # Once, and not by each hypothesis.
    counts = solution.draw_counts(draws, rng)
    hypotheses = solution.draw_hypotheses(counts, rng)

    # Each distinct hypothesis is run once. It need not be hashable, so its identity is the key.
    distinct = {id(h): h for h in hypotheses}
    repeats = Counter(map(id, hypotheses))
    votes = (repeats[key] * tally.labels.encode(h(X)) for key, h in distinct.items())
    for_second = np.asarray(sum(votes))
    mass = np.column_stack([draws - for_second, for_second])
    labels = predicted_labels(mass, tally.labels)
    return VoteEstimate(frozen(for_second / draws), frozen(labels), draws)
