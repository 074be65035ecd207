"""How the default consensus may be wrong: its terms in the calibration.

Let q be the first guess, and a row's *favourite* its likeliest class. Then

    P(z_i = k | beta)  is proportional to  (q_ik + 0.002 s) exp(sum of the terms)

    term, with [..] an indicator                                     mean      deviation
    log(q_k + 0.002)                                                 -0.1 s    0.35 s
    [k], and [k is the favourite]                                    0         0.7 s
    [k is the favourite], by level of confidence                     0         0.5 s
    [k], by favourite                                                0         0.6 s
    ([voice j said k] - q_k) times j's weight, on j's rows           0         0.4 s
    the same for a model's probabilities                             0         0.4 s
    [k is the row's only label], by voice, fading with its overlap   0         0.7
    each refit's wobble                                              0         1

The last two lines are what the labels leave unknown even if Dawid and Skene's model holds. The
others are ways in which it may fail, and have the *scale* s. Before checks, s is 0.75 times the
first guess's leeway. Sampled checks choose between that scale and s = 1: the likelier is taken,
where the prior chance of s = 1 is the doubt, and at least a quarter.

That quarter is for failures that no misfit shows: three annotators of two classes fit the model
whatever they say. Where the small scale is taken, the draws take it as true, or no number of rows
would narrow an interval. But each row's probabilities still *hedge*: they give the tempered guess
the chance that the failure has left after the checks, times 1 - doubt, and less if rows have many
voices.

The first guess may also be plain wrong, and sure of it. So the checks have a third choice, with a
prior chance of 1 in 100, which starts *afresh*. It drops the offset log q, and has the terms

    log(q_k + 0.002)                                                 0         0.35
    [k]                                                              0         0.7
    [voice j said k], whatever j's weight                            0.5       1
    the share of all the voices that said k                          0         1
    the logarithm of a model's probability of k                      0.5       0.5
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import expit, logit

from bayesnoise._base.types import Floats, Ints
from bayesnoise._real_labels.annotators.first_guess import FirstGuess
from bayesnoise._real_labels.calibration import Calibration, Design, Prior, Term, commonest_first
from bayesnoise._real_labels.checks import Checks
from bayesnoise._real_labels.draws import in_blocks

_SCALE_BEFORE_CHECKS = 0.75
# The prior chance that the model fails although the labels show no misfit.
_CHANCE_OF_FAILURE = 0.25
# The prior chance that the first guess is of no use.
_CHANCE_AFRESH = 0.01
# A voice with less weight than this is no witness to a failure.
_LEAST_WEIGHT = 0.1
# The draws of the coefficients over which probabilities are averaged.
_DRAWS = 64
# No class is ruled out more firmly than this, at full scale. Many classes share the total.
_FLOOR = 0.002
_TOTAL_FLOOR = 0.02
_CONFIDENCE_LEVELS = (0.6, 0.8, 0.95)
# Only so many classes, favourites and voices get terms of their own, which bounds the work.
_MOST_CLASSES = 30
_MOST_FAVOURITES = 5
_MOST_VOICES = 40
_MOST_LONE_VOICES = 200
# So many labels on shared rows halve the variance of the term for a voice's lone labels.
_HALVING_LABELS = 2


@dataclass(frozen=True, eq=False)
class Calibrated:
    """The terms, their coefficients' posterior, and the `hedge`: the chance of unseen failure."""

    terms: Terms
    calibration: Calibration
    hedge: float

    def draw(self, size: int, rng: np.random.Generator) -> Floats:
        """Return draws of the coefficients, features by draws."""
        # All rows share the coefficients, so their errors would not average out. Opposites cancel.
        half = self.calibration.draw((size + 1) // 2, rng)
        opposite = 2 * self.calibration.mean[:, None].astype(half.dtype) - half
        return np.hstack([half, opposite])[:, :size]

    def proba(self, rng: np.random.Generator) -> Floats:
        """Return the probabilities of each row's true class."""
        guess = self.terms.guess
        classes = guess.voices.classes
        coefficients = self.draw(_DRAWS, rng)
        _, rows = np.unique(guess.voices.pattern, return_index=True)
        designs = (self.terms.design(rows[each]) for each in in_blocks(len(rows), classes, _DRAWS))
        means = [design.probabilities(coefficients).mean(axis=2) for design in designs]
        proba = np.concatenate(means, dtype=float)
        proba += self.hedge * (guess.tempered + self.terms.floor - proba)
        proba /= proba.sum(axis=1, keepdims=True)
        return proba[guess.voices.pattern]


def calibrate(guess: FirstGuess, sampled: Checks, rng: np.random.Generator) -> Calibrated:
    """Return the terms at the scale that the checks favour, and their coefficients' posterior."""

    def fit(terms: Terms) -> Calibration:
        return Calibration.fit(terms.design(sampled.rows), sampled.truth, rng)

    terms = Terms(guess, _SCALE_BEFORE_CHECKS * guess.leeway)
    trusting = fit(terms)
    gain = 0.0
    if len(sampled):
        wary, afresh = (
            Calibrated(each, fit(each), hedge=0.0) for each in (Terms(guess, 1), _Afresh(guess, 1))
        )
        best = max(wary.calibration.log_evidence, trusting.log_evidence)
        if logit(_CHANCE_AFRESH) + afresh.calibration.log_evidence > best:
            return afresh
        gain = wary.calibration.log_evidence - trusting.log_evidence
        if logit(max(guess.doubt, _CHANCE_OF_FAILURE)) + gain > 0:
            return wary
    hedge = (1 - guess.doubt) * blindness(guess) * expit(logit(_CHANCE_OF_FAILURE) + gain)
    return Calibrated(terms, trusting, hedge)


def blindness(guess: FirstGuess) -> float:
    """Return how much of a failure the misfit would miss: 3 over a row's pairs of voices, up to 1.

    The model can match the agreement within three pairs, whatever it is.
    """
    voices = guess.voices.present @ (guess.weights > _LEAST_WEIGHT)
    pairs = np.average(voices * (voices - 1) / 2, weights=guess.voices.rows)
    return 3 / max(pairs, 3)


@dataclass(frozen=True, eq=False)
class Terms:
    """The terms at one scale."""

    guess: FirstGuess
    scale: float

    @property
    def floor(self) -> float:
        return min(_FLOOR, _TOTAL_FLOOR / self.guess.voices.classes)

    def design(self, rows: Ints) -> Design:
        """Return the offsets and the terms of these rows."""
        patterns = self.guess.voices.pattern[rows]
        proba = self.guess.proba[patterns]
        terms = [self._lone_term(patterns)]
        if len(self.guess.wobble):
            wobble = np.moveaxis(self.guess.wobble[:, patterns], 0, 2)
            terms.append(Term.numeric(wobble, Prior(0, 1)))
        if self.scale > 0:
            terms += self._failures(patterns)
        return Design(np.log(proba + self.floor * self.scale + np.finfo(float).tiny), terms)

    def _lone_term(self, patterns: Ints) -> Term:
        voice, label, unknown = self._lone_labels
        return Term.indicator(
            label[patterns],
            self.guess.voices.classes,
            Prior(0, 0.7),
            by=voice[patterns],
            levels=voice.max(initial=0) + 1,
            times=unknown[patterns],
        )

    def _failures(self, patterns: Ints) -> list[Term]:
        def prior(deviation: float, mean: float = 0) -> Prior:
            return Prior(mean * self.scale, deviation * self.scale)

        proba = self.guess.proba[patterns]
        rows, classes = proba.shape
        favourite = proba.argmax(axis=1)
        confidence = np.digitize(proba.max(axis=1), _CONFIDENCE_LEVELS)
        levels = len(_CONFIDENCE_LEVELS) + 1

        rank = self._class_ranks
        ranks = rank.max() + 1
        every = np.broadcast_to(np.arange(classes), (rows, classes))
        favourites = min(ranks, _MOST_FAVOURITES)
        of_favourite = rank[favourite, None]
        has_term = (rank >= 0) & (of_favourite >= 0) & (of_favourite < favourites)
        pair = np.where(has_term, of_favourite * ranks + rank, -1)
        return [
            Term.numeric(np.log(proba + self.floor), prior(0.35, mean=-0.1)),
            Term.indicator(every, classes, prior(0.7), by=rank, levels=ranks),
            Term.indicator(favourite, classes, prior(0.7)),
            Term.indicator(favourite, classes, prior(0.5), by=confidence, levels=levels),
            Term.indicator(every, classes, prior(0.6), by=pair, levels=favourites * ranks),
            Term.numeric(self._dissent(patterns), prior(0.4)),
        ]

    def _dissent(self, patterns: Ints) -> Floats:
        """Return how each busy voice, and any model, departs from q: rows by classes by voices."""
        guess = self.guess
        proba = guess.proba[patterns]
        said = self._said(patterns) * guess.weights[self._busiest]
        if guess.model is not None:
            said = np.dstack([said, guess.model[patterns]])
        return said - said.sum(axis=1, keepdims=True) * proba[:, :, None]

    def _said(self, patterns: Ints) -> Floats:
        """Return the busy voices' labels: rows by classes by voices."""
        voices = self.guess.voices
        columns = (self._busiest * voices.classes + np.arange(voices.classes)[:, None]).ravel()
        said = voices.labels[patterns][:, columns].toarray()
        return said.reshape(len(patterns), voices.classes, len(self._busiest))

    @cached_property
    def _class_ranks(self) -> Ints:
        favourites = self.guess.proba.argmax(axis=1)[self.guess.voices.pattern]
        return commonest_first(favourites, self.guess.voices.classes, _MOST_CLASSES)

    @cached_property
    def _busiest(self) -> Ints:
        told = self.guess.weights * self.guess.voices.usage().sum(axis=1)
        return np.argsort(-told, kind="stable")[:_MOST_VOICES]

    @cached_property
    def _lone_labels(self) -> tuple[Ints, Ints, Floats]:
        """Each pattern's lone voice as a level or -1, its label, and how little is known of it."""
        voices = self.guess.voices
        is_lone = np.diff(voices.present.indptr) == 1
        pair = np.zeros(len(is_lone), np.intp)
        pair[is_lone] = voices.labels.indices[voices.labels.indptr[:-1][is_lone]]
        voice, label = np.divmod(pair, voices.classes)
        shared = (voices.rows * ~is_lone) @ voices.present
        lone = np.repeat(voice[is_lone], voices.rows[is_lone].astype(int))
        rank = commonest_first(lone, len(shared), _MOST_LONE_VOICES)
        unknown = (1 + shared[voice] / _HALVING_LABELS) ** -0.5
        return np.where(is_lone, rank[voice], -1), label, unknown


class _Afresh(Terms):
    """The terms of a regression on the labels themselves, which owes the first guess nothing."""

    def design(self, rows: Ints) -> Design:
        guess = self.guess
        patterns = guess.voices.pattern[rows]
        proba = guess.proba[patterns]
        classes = guess.voices.classes
        every = np.broadcast_to(np.arange(classes), proba.shape)
        rank = self._class_ranks
        terms = [
            Term.numeric(np.log(proba + self.floor), Prior(0, 0.35)),
            Term.indicator(every, classes, Prior(0, 0.7), by=rank, levels=rank.max() + 1),
            Term.numeric(self._said(patterns), Prior(0.5, 1)),
            Term.numeric(self._vote[patterns], Prior(0, 1)),
        ]
        if guess.model is not None:
            terms.append(Term.numeric(np.log(guess.model[patterns] + self.floor), Prior(0.5, 0.5)))
        return Design(np.zeros_like(proba), terms)

    @cached_property
    def _vote(self) -> Floats:
        votes = self.guess.voices.votes(np.ones_like(self.guess.weights))
        return votes / np.maximum(votes.sum(axis=1, keepdims=True), 1)

    @cached_property
    def _busiest(self) -> Ints:
        return np.argsort(-self.guess.voices.usage().sum(axis=1), kind="stable")[:_MOST_VOICES]
