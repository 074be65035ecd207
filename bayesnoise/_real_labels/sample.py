"""Which rows to offer for checking, and which of the checks are a fair sample.

Only a fair sample may inform the calibration. Any other check, such as a complaint or a top
suspect, settles its own row and nothing more. The checks and the offers decide which is which,
whatever the order in which the checks came:

1. What the user stated with ``sampled=`` stands.
2. If an offer has been taken up, the offered rows are the sample, and the others are not. An offer
   that was only looked at does not count, though other checks may hit a few of its rows by chance.
3. Otherwise the checks are the user's own sample.
4. A sample that chance cannot explain is not used. An offer that was checked from its top, without
   a gap, is fair by construction, and so is never doubted.

A count is estimated best if each row's chance of a check is proportional to the deviation of its
outcome. This is Neyman's allocation. The rows are put in order and cut into strata that get one
check each, so that no class and no level of doubt is left out.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import bdtr, bdtrc

from bayesnoise._base.types import Bools, Floats, Ints
from bayesnoise._real_labels.checks import SAMPLED, UNSTATED, Checks

# No row's chance of a check is less than this share of another's, so that checks also reach the
# rows on which the first guess is confidently wrong.
LEAST_WEIGHT = 0.2
# Checks look selected if a fair choice of rows gives their like with a smaller chance than this.
_CHANCE = 1e-4
# An offer was taken up if unrelated checks would hit so many of its rows less often than this.
_OVERLAP_CHANCE = 0.01
# So many errors and nothing else are more likely a report of errors than a sample.
_FEW_ERRORS = 3
# The parts of a table that a sample must not neglect: the rows on each side of these quantiles of
# doubt, and those of the commonest classes.
_QUANTILES = (0.99, 0.9, 0.5, 0.25)
_COMMONEST = 5

_ADVICE = (
    "They settle their own rows, and say nothing of the others. Also verify the rows of "
    "to_check(50). If they are a fair sample after all, verify them again with sampled=True."
)


def neyman_weights(proba: Floats) -> Floats:
    """Return sqrt(1 - sum of p^2), the deviation of each row's one-hot true label."""
    variance = 1 - np.einsum("nk,nk->n", proba, proba)
    return np.sqrt(np.maximum(variance, LEAST_WEIGHT**2))


def choose_rows(rows: Ints, weights: Floats, n: int, rng: np.random.Generator) -> Ints:
    """Return `n` of `rows`, or all, spread evenly along their order and then shuffled."""
    n = min(n, len(rows))
    # Each stratum is shuffled. In a fixed order, the first row would decide all the others.
    strata = np.floor(n * weights.cumsum() / weights.sum())
    order = np.argsort(strata + rng.random(len(rows)))
    chosen = order[systematic_sample(weights[order], n, rng)]
    # A user who stops early has then still checked a fair sample.
    return rng.permutation(rows[chosen])


def systematic_sample(weights: Floats, n: int, rng: np.random.Generator) -> Bools:
    """Choose `n` positions, evenly spread, with chances proportional to the weights up to 1."""
    chosen = np.zeros(len(weights), dtype=bool)
    while left := n - np.count_nonzero(chosen):
        rest = np.flatnonzero(~chosen)
        chances = left * weights[rest] / weights[rest].sum()
        if chances.max() >= 1:
            chosen[rest[chances >= 1]] = True
        else:
            points = rng.random() + np.arange(left)
            chosen[rest[chances.cumsum()[:-1].searchsorted(points, "right")]] = True
    return chosen


@dataclass(frozen=True, eq=False)
class Sample:
    """Whether each check is `in_sample`, and a `caution` if chance could not explain some."""

    in_sample: Bools
    caution: str | None

    @classmethod
    def among(cls, checks: Checks, offers: Sequence[Ints], guess: Ints, doubt: Floats) -> Sample:
        """Apply the four rules. `guess` is each row's label before checks, doubted by `doubt`."""
        is_unstated = checks.stated == UNSTATED
        in_sample = checks.stated == SAMPLED
        in_offers = [np.isin(checks.rows, offer) for offer in offers]
        is_taken_up = False
        for offer, in_offer in zip(offers, in_offers, strict=True):
            count = np.count_nonzero(in_offer)
            if count and np.isin(offer[:count], checks.rows).all():
                in_sample |= in_offer & is_unstated
                is_taken_up = True

        is_open = is_unstated & ~in_sample
        candidates = [
            in_offer & is_open
            for offer, in_offer in zip(offers, in_offers, strict=True)
            if _is_deliberate(np.sum(in_offer & is_open), len(offer), is_open.sum(), len(guess))
        ]
        if not (candidates or is_taken_up):
            candidates = [is_open]

        caution = None
        for candidate in candidates:
            if objection := _objection(checks[candidate], guess, doubt):
                caution = f"{objection} {_ADVICE}"
            else:
                in_sample |= candidate
        return cls(in_sample, caution if len(checks) < len(guess) else None)


def _is_deliberate(count: int, offered: int, checks: int, rows: int) -> bool:
    """Return whether `count` of the checks fell among the offered rows by more than chance."""
    if count == 0:
        return False
    if count == checks or 2 * count >= offered:
        return True
    # Hints lead to doubtful rows, which are up to this many times likelier to be offered.
    chance = min(offered / rows / np.sqrt(LEAST_WEIGHT), 1)
    return bool(bdtrc(count - 1, checks, chance) < _OVERLAP_CHANCE)


def _objection(checks: Checks, guess: Ints, doubt: Floats) -> str | None:
    """Return why chance cannot explain these checks, if it cannot."""
    if len(checks) < _FEW_ERRORS:
        return None
    if checks.wrong(guess).all():
        return (
            f"Every one of {len(checks):,} checks found an error, so they cannot show how common "
            "errors are. If you checked other rows and found them right, verify those too."
        )
    for name, in_part in _parts(guess, doubt):
        share = in_part.mean()
        count = np.count_nonzero(in_part[checks.rows])
        least_share = LEAST_WEIGHT * share / (LEAST_WEIGHT * share + 1 - share)
        # Once half of a part is checked, it is not neglected, however many other rows are.
        if count < in_part.sum() / 2 and bdtr(count, len(checks), least_share) < _CHANCE:
            return (
                f"The checked rows do not represent the others: {share:.0%} of the rows {name}, "
                f"and they had {count:,} of the {len(checks):,} checks."
            )
    return None


def _parts(guess: Ints, doubt: Floats) -> Iterator[tuple[str, Bools]]:
    for cut in np.quantile(doubt, _QUANTILES):
        yield "are less suspicious", doubt < cut
        yield "are more suspicious", doubt > cut
    for label in np.argsort(-np.bincount(guess), kind="stable")[:_COMMONEST]:
        yield "share one label", guess == label
