"""What is believed about the true labels, as arrays: before any row is checked, and after.

Before, the flip model speaks, and counts only random flips. After, the models of `checking` do. In
both, the rows' probabilities, the confusion and the rate come from one posterior, so they agree.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import betaincinv

from bayesnoise._analyses.noise_rate import NoiseRate
from bayesnoise._base.types import Floats, Ints
from bayesnoise._real_labels.anchors import anchor_counts
from bayesnoise._real_labels.checking import ErrorModel, TrueClassModel
from bayesnoise._real_labels.flip_model import FlipRateModel
from bayesnoise._real_labels.inputs import Checks
from bayesnoise._real_labels.probabilities import class_totals
from bayesnoise._real_labels.selection import Reporting, neglected_rows

PROB, DRAWS = 0.95, 2_000
# Draws of the confusion take memory in proportion to the square of the number of classes.
MOST_DRAWN_CLASSES = 128
_FEW_ERRORS = 4
_TAILS = ((1 - PROB) / 2, (1 + PROB) / 2)


def row_shares(counts: Floats) -> Floats:
    """Turn counts, true by given, into shares of each true class. An empty one has no errors."""
    totals = counts.sum(axis=-1, keepdims=True)
    is_empty = totals == 0
    return (counts + is_empty * np.eye(counts.shape[-1])) / (totals + is_empty)


@dataclass(frozen=True, eq=False)
class _Beliefs:
    errors: ErrorModel
    probabilities: Floats
    seed: int
    reporting: Reporting

    @property
    def labels(self) -> Ints:
        """The codes of the given labels."""
        return self.errors.suspicion.labels

    def updated(self, checks: Checks) -> AfterChecks:
        """Return the beliefs after `checks`, which extend the present ones."""
        expected = self.errors.probability[checks.rows[len(self.errors.checks) :]]
        reporting = self.reporting.after(checks.wrong(self.labels), expected)
        return self._refitted(checks, reporting)

    def _refitted(self, checks: Checks, reporting: Reporting) -> AfterChecks:
        suspicion, caution = self.errors.suspicion, None
        if len(checks) < len(self.labels):
            caution = reporting.caution(checks) or neglected_rows(suspicion, checks)
        errors = ErrorModel.fit(
            suspicion, checks, None if reporting.completed else reporting.doubted
        )
        return AfterChecks(errors, self.probabilities, self.seed, reporting, caution)


@dataclass(frozen=True, eq=False)
class BeforeChecks(_Beliefs):
    """The flip model's beliefs. `errors` holds the prior, by which the first rows are chosen."""

    model: FlipRateModel
    clean_proba: Floats
    flip_probability: Floats

    rate = caution = None
    basis = "from random flips only"

    def clean_proba_of(self, rows: Ints) -> Floats:
        """Return the true labels' probabilities for some rows."""
        return self.clean_proba[rows]

    def confusion_draws(self) -> Floats:
        """Return draws of the flip model's matrix, true by given."""
        return self.model.draw(DRAWS, np.random.default_rng(self.seed))[0]

    def confusion_interval(self) -> tuple[Floats, Floats]:
        """Return central intervals, widened as that of the random rate is.

        They reach the confusion among the anchors, all of which could be flips, and "no flips"
        where the rate's interval does.
        """
        lower, upper = np.quantile(self.confusion_draws(), _TAILS, axis=0)
        no_flips = np.eye(len(lower))
        sizes = np.bincount(self.labels, minlength=len(lower)) / 2
        counts = anchor_counts(self.probabilities.T, self.labels, sizes)
        shapes = counts + 1 / 2, counts.sum(axis=1, keepdims=True) - counts + 1 / 2
        most_flips = betaincinv(*shapes, np.where(no_flips, *_TAILS))
        lower, upper = np.minimum(lower, most_flips), np.maximum(upper, most_flips)
        if self.model.interval(PROB)[0] > 0:
            return lower, upper
        return np.minimum(lower, no_flips), np.maximum(upper, no_flips)


@dataclass(frozen=True, eq=False)
class AfterChecks(_Beliefs):
    """The beliefs that checked rows have calibrated. `caution` says why those may mislead."""

    caution: str | None

    @property
    def basis(self) -> str:
        """What the beliefs rest on, for a title."""
        kind = "unrepresentative checks" if self.caution else "checks"
        return f"after {len(self.errors.checks):,} {kind}"

    @property
    def flip_probability(self) -> Floats:
        """The probability that each label is wrong."""
        return self.errors.probability

    @cached_property
    def clean_proba(self) -> Floats:
        """The true labels' probabilities, rows by classes."""
        clean_proba, checks = self.clean_proba_of(slice(None)), self.errors.checks
        clean_proba[checks.rows] = np.eye(clean_proba.shape[1])[checks.truth]
        return clean_proba

    def clean_proba_of(self, rows: Ints | slice) -> Floats:
        """Return the true labels' probabilities for some unchecked rows."""
        labels, wrong = self.labels[rows], self.flip_probability[rows]
        clean_proba = self._true_class.probability(labels, self.probabilities[rows])
        clean_proba *= wrong[:, None]
        clean_proba[np.arange(len(labels)), labels] = 1 - wrong
        return clean_proba

    @cached_property
    def rate(self) -> NoiseRate:
        """The share of wrong labels, with a central interval."""
        rows, checks = len(self.labels), self.errors.checks
        found, mean = np.count_nonzero(checks.wrong(self.labels)), self.flip_probability.mean()
        ends = [np.quantile(each.rate_draws(), _TAILS, method="nearest") for each in self._readings]
        lower = found / rows if self._lacks_lower_limit else min(np.min(ends), mean)
        upper = max(np.max(ends), mean)
        return NoiseRate(float(mean), float(lower), float(upper), PROB, exact=len(checks) == rows)

    def rate_draws(self) -> Floats:
        """Return draws of the share of wrong labels."""
        found = np.count_nonzero(self.errors.checks.wrong(self.labels))
        return (found + self._unseen_errors.sum(axis=1)) / len(self.labels)

    def confusion_draws(self) -> Floats:
        """Return draws of the confusion, true by given, that go with those of the rate.

        Each given label's unseen errors are split among the true classes by a Dirichlet draw. It is
        centred on the expected split, and as sure as one error a class plus the errors found.
        """
        classes, checks = self.probabilities.shape[1], self.errors.checks
        rng, is_other = np.random.default_rng([self.seed, 1]), 1 - np.eye(classes)
        found, unchecked = self._found, checks.unchecked(len(self.labels))
        expected = class_totals(self.labels[unchecked], self.clean_proba[unchecked])

        counts = np.tile(found, (DRAWS, 1, 1))
        for given in np.unique(self.labels[unchecked]):
            unseen, split = self._unseen_errors[:, given], is_other[given] * expected[:, given]
            sureness = is_other[given] @ (1 + found[:, given])
            shares = rng.dirichlet(sureness * split / split.sum(), DRAWS)
            counts[:, :, given] += rng.multinomial(unseen, shares)
            counts[:, given, given] += np.round(expected[:, given].sum()) - unseen
        return row_shares(counts)

    def confusion_interval(self) -> tuple[Floats, Floats]:
        """Return central intervals for the cells of the confusion, widened as that of the rate.

        Where few errors of a kind were found, only the prior says that there are more. So that
        interval reaches down to those found.
        """
        ends = [np.quantile(each.confusion_draws(), _TAILS, axis=0) for each in self._readings]
        lower, upper = np.min(ends, axis=(0, 1)), np.max(ends, axis=(0, 1))
        found, unchecked = self._found, self.errors.checks.unchecked(len(self.labels))
        kept = np.bincount(self.labels[unchecked], minlength=len(found))
        no_more_errors = row_shares(found + np.diag(kept))
        # A cell on the diagonal rests on all the errors of its true class.
        errors = found.copy()
        np.fill_diagonal(errors, found.sum(axis=1) - found.diagonal())
        is_open = (errors < _FEW_ERRORS) | self._lacks_lower_limit
        np.minimum(lower, no_more_errors, out=lower, where=is_open)
        np.maximum(upper, no_more_errors, out=upper, where=is_open)
        return lower, upper

    def history(self, steps: int) -> dict[int, NoiseRate]:
        """Return the rate after each of several numbers of checks, taken in their order."""
        checks, rates = self.errors.checks, {}
        for count in np.unique(np.ceil(np.linspace(0, len(checks), steps + 1)))[1:-1].astype(int):
            earlier = Checks(checks.rows[:count], checks.truth[:count])
            rates[int(count)] = self._refitted(earlier, self.reporting.first(count)).rate
        return rates | {len(checks): self.rate}

    @property
    def _found(self) -> Floats:
        """The counts of the checked rows, true by given."""
        checks, found = self.errors.checks, np.zeros(self.probabilities.shape[1:] * 2)
        np.add.at(found, (checks.truth, self.labels[checks.rows]), 1)
        return found

    @property
    def _readings(self) -> list[AfterChecks]:
        """These beliefs, and the opposite treatment of doubted checks while that may be right."""
        reporting, checks = self.reporting, self.errors.checks
        if not (reporting.completed or reporting.caution(checks)):
            return [self]
        return [self, self._refitted(checks, replace(reporting, completed=not reporting.completed))]

    @property
    def _lacks_lower_limit(self) -> bool:
        """Whether only the prior says that any unchecked label is wrong.

        With one outcome only, the checks bound the rate from one side, and the prior should not
        stand in for the other. Nor should it where the checks leave out many rows.
        """
        wrong = np.delete(self.errors.checks.wrong(self.labels), self.reporting.doubted)
        return bool(self.caution or wrong.all() or not wrong.any())

    @cached_property
    def _true_class(self) -> TrueClassModel:
        return TrueClassModel.fit(self.labels, self.probabilities, self.errors.checks)

    @cached_property
    def _unseen_errors(self) -> Ints:
        rng = np.random.default_rng(self.seed)
        return self.errors.draw_unseen_errors(self.probabilities.shape[1], DRAWS, rng)
