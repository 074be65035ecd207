"""The model of one label a row: whether each label is wrong, and if so, what it should be.

People and rules mislabel the hard rows, and a model trained on their labels repeats the mistakes.
So its probabilities p rank the wrong labels, but cannot count them. Checked rows calibrate the
ranking. Let y_i be a row's given label, z_i its true one and s_i its standardised suspicion. Then

    logit P(z_i != y_i)  =  (a + a_y) + (b + b_y) s_i,
    P(z_i = k | z_i != y_i)  is proportional to  p_ik^0.75 exp(c_k + c_yk),

with the normal priors below. Each line is a conditional logit, fitted by `calibration`. Nothing
assumes that the noise ignores the features.

The first line sees only a row's label and suspicion. It is evaluated on a grid of suspicion, so a
million rows take little more than one pass.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import logit

from bayesnoise._base.numerics import log
from bayesnoise._base.types import Floats, Ints
from bayesnoise._real_labels.calibration import Calibration, Design, Prior, Term, commonest_first
from bayesnoise._real_labels.checks import Checks
from bayesnoise._real_labels.draws import draw_true_labels, equal_rows, in_blocks
from bayesnoise._real_labels.one_label.flip_model import FlipRateModel, flip_probability

# a is measured from the log odds of the model's mean disagreement with the labels. Some of that
# is overlap between classes, so the wrong labels are expected to be fewer. The deviation is wide
# enough for nearly clean labels: at 2, one error in 50 checks would rule out a rate of 0.3%.
_LEVEL = Prior(-1.0, 3.5)
_SLOPE = Prior(1.1, 0.65)
_LEVEL_BY_LABEL = Prior(0.0, 1.0)
_SLOPE_BY_LABEL = Prior(0.0, 0.4)
# Below 1, as a model is too sure of the second-best class.
_POWER = 0.75
_DESTINATION = Prior(0.0, 0.7)
_DESTINATION_BY_LABEL = Prior(0.0, 2.2)
# The fit is cubic in the coefficients, so only the commonest classes, and pairs, get their own.
_MOST_CLASSES = 100
_MOST_PAIRED = 15

# Smaller probabilities than this say little more about a row.
_LEAST_PROBABILITY = 1e-4
_KNOTS = 64
# Rows' probabilities average over this many draws, and draws of the confusion over this many
# rows of each label. More would change neither by a visible amount.
_AVERAGED_DRAWS = 400
_AVERAGED_ROWS = 2_000
# The two outcomes of the first line.
_WRONG = 1


@dataclass(frozen=True, eq=False)
class GivenLabels:
    """One label a row, a model's probabilities for it, and the fit of random flips to those.

    Attributes
    ----------
    guess : ndarray of shape (rows,)
        The codes of the given labels.
    probabilities : ndarray of shape (rows, classes)
        The model's out-of-sample probabilities of the given labels.
    unflipped : ndarray of shape (rows, classes)
        The true labels' probabilities if all errors are random flips, by the model `flips`.
    """

    classes: NDArray[Any]
    index: pd.Index
    guess: Ints
    probabilities: Floats
    flips: FlipRateModel
    unflipped: Floats

    @cached_property
    def doubt(self) -> Floats:
        """The probability that each label is a random flip."""
        return flip_probability(self.unflipped, self.guess)

    @cached_property
    def suspicion(self) -> Floats:
        """The mean of two standardised rankings, itself standardised.

        The flip model's ranking knows which classes flip. The plain one, by the model's
        disagreement with the label, holds where the flip model has misjudged them.
        """
        by_flips = _standardised(_log_odds(self.doubt))
        plain = _standardised(_log_odds(self._disagreement))
        return _standardised(by_flips + plain)

    @cached_property
    def knots(self) -> Floats:
        """An even grid that spans the suspicion."""
        return np.linspace(self.suspicion.min(), self.suspicion.max() + 1e-6, _KNOTS)

    @cached_property
    def position(self) -> Floats:
        """Each row's place on its label's grid, with the labels' grids laid end to end."""
        return _KNOTS * self.guess + np.interp(self.suspicion, self.knots, np.arange(_KNOTS))

    def error_design(self, labels: Ints, suspicion: Floats) -> Design:
        """Return the design of the first line, whose outcomes are right and wrong."""
        wrong = np.full(len(labels), _WRONG)
        by = self._rank(_MOST_CLASSES)[labels]
        levels = min(len(self.classes), _MOST_CLASSES)
        terms = [
            Term.indicator(wrong, 2, _LEVEL),
            Term.indicator(wrong, 2, _SLOPE, times=suspicion),
            Term.indicator(wrong, 2, _LEVEL_BY_LABEL, by=by, levels=levels),
            Term.indicator(wrong, 2, _SLOPE_BY_LABEL, by=by, levels=levels, times=suspicion),
        ]
        return Design(np.tile([0, self._mean_disagreement], (len(labels), 1)), terms)

    def knot_design(self, knots: Ints) -> Design:
        """Return the design of the first line at whole values of `position`."""
        return self.error_design(knots // _KNOTS, self.knots[knots % _KNOTS])

    def destination_design(self, labels: Ints, offsets: Floats) -> Design:
        """Return the design of the second line, whose outcomes are the classes."""
        classes = len(self.classes)
        every = np.tile(np.arange(classes), (len(labels), 1))
        own = self._rank(_MOST_CLASSES)
        paired = self._rank(_MOST_PAIRED)
        side = min(classes, _MOST_PAIRED)
        given = paired[labels, None]
        pair = np.where((given >= 0) & (paired >= 0), given * side + paired, -1)
        terms = [
            Term.indicator(every, classes, _DESTINATION, by=own, levels=own.max() + 1),
            Term.indicator(every, classes, _DESTINATION_BY_LABEL, by=pair, levels=side**2),
        ]
        return Design(offsets, terms)

    def destination_odds(self, rows: Ints) -> Floats:
        """Return p^0.75 for some rows, with 0 for their given labels."""
        odds = (self.probabilities[rows] + _LEAST_PROBABILITY) ** _POWER
        odds[np.arange(len(rows)), self.guess[rows]] = 0
        return odds

    def _rank(self, most: int) -> Ints:
        return np.where(self._ranks < most, self._ranks, -1)

    @cached_property
    def _ranks(self) -> Ints:
        return commonest_first(self.guess, len(self.classes), len(self.classes))

    @cached_property
    def _disagreement(self) -> Floats:
        return 1 - self.probabilities[np.arange(len(self.guess)), self.guess]

    @cached_property
    def _mean_disagreement(self) -> float:
        """In log odds."""
        return float(_log_odds(self._disagreement.mean()))


def _log_odds(probability: Floats | float) -> Floats:
    # Clipping would tie the most suspicious rows, whose order matters most.
    return logit(_LEAST_PROBABILITY + (1 - 2 * _LEAST_PROBABILITY) * probability)


def _standardised(values: Floats) -> Floats:
    # The floor keeps differences that are mere rounding from being blown up.
    return (values - values.mean()) / max(values.std(), 0.1)


@dataclass(frozen=True, eq=False)
class WrongLabels:
    """The posterior of the coefficients of both lines, and what it says of unchecked rows."""

    source: GivenLabels
    errors: Calibration
    destinations: Calibration

    @classmethod
    def fit(cls, source: GivenLabels, sample: Checks, rng: np.random.Generator) -> WrongLabels:
        """Fit the first line to the sample, and the second to the errors in it."""
        is_wrong = sample.wrong(source.guess)
        design = source.error_design(source.guess[sample.rows], source.suspicion[sample.rows])
        errors = Calibration.fit(design, is_wrong.astype(int), rng)

        found = sample[is_wrong]
        offsets = log(source.destination_odds(found.rows))
        design = source.destination_design(source.guess[found.rows], offsets)
        return cls(source, errors, Calibration.fit(design, found.truth, rng))

    def error_probability(self, rng: np.random.Generator) -> Floats:
        """Return P(z_i != y_i) for every row."""
        return self._mean_over(self.errors.draw(_AVERAGED_DRAWS, rng))

    def typical_error_probability(self) -> Floats:
        """Return the same at the mean coefficients, which a wide prior does not blur."""
        return self._mean_over(self.errors.mean[:, None])

    def _mean_over(self, coefficients: Floats) -> Floats:
        """Average the first line over these coefficients at the knots, and interpolate."""
        position = self.source.position
        below = position.astype(np.intp)
        occupied = np.flatnonzero(np.bincount(below))
        knots = np.union1d(occupied, occupied + 1)
        at_knots = [
            self.source.knot_design(knots[block]).probabilities(coefficients)[:, _WRONG].mean(1)
            for block in in_blocks(len(knots), 2, coefficients.shape[1])
        ]
        return np.interp(position, knots, np.concatenate(at_knots))

    def destination_proba(self, rows: Ints, rng: np.random.Generator) -> Floats:
        """Return P(z_i = k | z_i != y_i) for some rows."""
        coefficients = self.destinations.draw(_AVERAGED_DRAWS, rng)
        proba = self.source.destination_odds(rows)
        for label, positions in self._by_label(rows):
            tilts = self._tilts(label, coefficients)
            for block in in_blocks(len(positions), 1, _AVERAGED_DRAWS):
                odds = proba[positions[block]]
                proba[positions[block]] = odds * ((1 / (odds @ tilts)) @ tilts.T) / _AVERAGED_DRAWS
        return proba

    def draw_errors(self, rows: Ints, draws: int, rng: np.random.Generator) -> Ints:
        """Draw how many of these rows are wrong, as given labels by draws."""
        nearest = np.round(self.source.position).astype(np.intp)
        first, sizes = equal_rows(nearest, rows)
        coefficients = self.errors.draw(draws, rng)
        design_of = self.source.knot_design
        counts = np.zeros((len(self.source.classes), draws))
        for block in draw_true_labels(design_of, nearest[first], sizes, 2, coefficients, rng):
            np.add.at(counts, block.rows // _KNOTS, block.counts[:, _WRONG])
        return counts.astype(np.intp)

    def draw_destinations(
        self, rows: Ints, weights: Floats, errors: Ints, rng: np.random.Generator
    ) -> Iterator[tuple[int, Ints]]:
        """Yield each given label, and the true classes of its `errors`, as draws by classes.

        `weights` holds every row's probability of being one of the errors.
        """
        coefficients = self.destinations.draw(errors.shape[1], rng)
        for label, positions in self._by_label(rows):
            some_rows = rng.permutation(rows[positions])[:_AVERAGED_ROWS]
            odds = self.source.destination_odds(some_rows)
            tilts = self._tilts(label, coefficients)
            expected = tilts * (odds.T @ (weights[some_rows, None] / (odds @ tilts)))
            yield label, rng.multinomial(errors[label], (expected / expected.sum(axis=0)).T)

    def _tilts(self, label: int, coefficients: Floats) -> Floats:
        """Return exp(c_k + c_yk) for one given label y, classes by draws."""
        no_offsets = np.zeros((1, len(self.source.classes)))
        design = self.source.destination_design(np.array([label]), no_offsets)
        return np.exp(design.logits(coefficients)[0], dtype=float)

    def _by_label(self, rows: Ints) -> Iterator[tuple[int, Ints]]:
        """Yield each given label among the rows, and its positions among them."""
        labels = self.source.guess[rows]
        for label in np.flatnonzero(np.bincount(labels)):
            yield int(label), np.flatnonzero(labels == label)
