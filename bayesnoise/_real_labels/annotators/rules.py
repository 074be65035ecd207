"""The three rules, each as a way from labels and checks to draws of the true labels."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, Protocol

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from bayesnoise._base.threads import with_progress
from bayesnoise._base.types import Floats, Ints
from bayesnoise._real_labels.annotators.annotations import Annotations
from bayesnoise._real_labels.annotators.copies import once_each
from bayesnoise._real_labels.annotators.dawid_skene import (
    PRIOR_LABELS,
    fit_by_em,
    given_truth,
    incidence,
    plain_prior,
)
from bayesnoise._real_labels.annotators.first_guess import FirstGuess, first_guess
from bayesnoise._real_labels.annotators.ratings import Counts, Ratings
from bayesnoise._real_labels.annotators.sampler import run_chains
from bayesnoise._real_labels.annotators.terms import Calibrated, calibrate
from bayesnoise._real_labels.annotators.voices import find_patterns
from bayesnoise._real_labels.calibration import Design, Prior, Term
from bayesnoise._real_labels.checks import Checks
from bayesnoise._real_labels.draws import draw_true_labels, equal_rows
from bayesnoise._real_labels.true_labels import CHAINS, DRAWING, FITTING

Rule = Literal["tempered", "full_bayes", "empirical_bayes"]

# The cells of confusion matrices that are held at once, over all draws: 16 MB.
_MOST_CELLS = 2**22
# EM has no prior. Its intervals take Jeffreys's, or a count of 0 would give a certainty.
_JEFFREYS = 0.5


class Posterior(Protocol):
    """What a rule makes of the labels and some checks."""

    @property
    def proba(self) -> Floats:
        """The probabilities of each row's true class. Those of checked rows mean nothing."""

    @property
    def ratings(self) -> Ratings:
        """The draws that are reported."""

    def rate(self, chains: int, length: int, rng: np.random.Generator) -> Ratings:
        """Return new draws."""


@dataclass(frozen=True, eq=False)
class Crowd:
    """The arguments of `consensus`, and what follows from them before any check."""

    data: Annotations
    model: Floats | None
    rule: Rule
    draws: int
    seed: int

    @property
    def classes(self) -> NDArray[Any]:
        return self.data.classes

    @property
    def index(self) -> pd.Index:
        return self.data.index

    @cached_property
    def guess(self) -> Ints:
        return self.before_checks.proba.argmax(axis=1)

    @cached_property
    def doubt(self) -> Floats:
        return 1 - self.before_checks.proba.max(axis=1)

    @cached_property
    def pattern(self) -> Ints:
        """A number that rows share if nothing that was given tells them apart."""
        return find_patterns(self.data) if self.model is None else np.arange(len(self.index))

    @cached_property
    def first_guess(self) -> FirstGuess:
        return first_guess(self.data, self.pattern, self.model, self.stream(FITTING).spawn(1)[0])

    @cached_property
    def before_checks(self) -> Posterior:
        return self.posterior(Checks(), Checks())

    def posterior(self, checks: Checks, sampled: Checks) -> Posterior:
        """Return the rule's answer given `checks`, of which those `sampled` may inform it."""
        if self.rule == "full_bayes":
            return _FullBayes(self, checks, sampled)
        if self.rule == "empirical_bayes":
            return _EmpiricalBayes(self, checks, sampled)
        return _Tempered(self, checks, sampled)

    def stream(self, use: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, use])


@dataclass(frozen=True, eq=False)
class _Given:
    crowd: Crowd
    checks: Checks
    sampled: Checks


class _FullBayes(_Given):
    @property
    def proba(self) -> Floats:
        return self._run[0]

    @property
    def ratings(self) -> Ratings:
        return self._run[1]

    def rate(self, chains: int, length: int, rng: np.random.Generator) -> Ratings:
        return run_chains(self.crowd.data, self.sampled, self.checks, chains, length, rng)[1]

    @cached_property
    def _run(self) -> tuple[Floats, Ratings]:
        rng = self.crowd.stream(DRAWING)
        return run_chains(self.crowd.data, self.sampled, self.checks, CHAINS, self.crowd.draws, rng)


class _Logit(_Given):
    """A rule under which rows are independent, given the coefficients of a conditional logit."""

    def _design(self, rows: Ints) -> Design:
        raise NotImplementedError

    def _coefficients(self, size: int, rng: np.random.Generator) -> Floats:
        raise NotImplementedError

    def _labels(self) -> sparse.csr_array:
        """Return what each row adds to the count of each pair of an annotator and a label."""
        raise NotImplementedError

    def _prior(self, counts: Counts) -> Floats:
        """Return the pseudo-labels that each annotator's matrix gets."""
        raise NotImplementedError

    @cached_property
    def ratings(self) -> Ratings:
        return self.rate(CHAINS, self.crowd.draws, self.crowd.stream(DRAWING))

    def rate(self, chains: int, length: int, rng: np.random.Generator) -> Ratings:
        labels = self._labels().astype(np.float32)
        coefficients = self._coefficients(chains * length, rng)
        step = max(1, _MOST_CELLS // (labels.shape[1] * len(self.crowd.classes)))
        starts = range(0, chains * length, step)
        batches = (self._count(labels, coefficients[:, at : at + step], rng) for at in starts)
        parts = (Ratings.of(counts, self._prior(counts), rng) for counts in batches)
        return Ratings.joined(with_progress(parts, len(starts), "Drawing"))

    def _count(
        self, labels: sparse.csr_array, coefficients: Floats, rng: np.random.Generator
    ) -> Counts:
        """Draw the true labels once for each column of `coefficients`, and count them."""
        classes = len(self.crowd.classes)
        draws = coefficients.shape[1]
        known = np.eye(classes, dtype=np.float32)[self.checks.truth]
        said = np.repeat(labels[self.checks.rows].T @ known, draws, axis=1)
        rows = np.repeat(known.sum(axis=0, dtype=float)[:, None], draws, axis=1)

        unchecked = np.flatnonzero(self.checks.unchecked(labels.shape[0]))
        first, sizes = equal_rows(self.crowd.pattern, unchecked)
        for block in draw_true_labels(self._design, first, sizes, classes, coefficients, rng):
            said += labels[block.rows].T @ block.counts.reshape(len(block.rows), -1)
            rows += block.counts.sum(axis=0)
        return Counts(np.moveaxis(said.reshape(-1, classes, classes, draws), 3, 0), rows.T)


class _EmpiricalBayes(_Logit):
    @cached_property
    def proba(self) -> Floats:
        return fit_by_em(self.crowd.data, self.sampled)

    def _design(self, rows: Ints) -> Design:
        offsets = np.log(self.proba[rows] + np.finfo(float).tiny)
        return Design(offsets, [Term.numeric(np.zeros_like(offsets), Prior(0, 0))])

    def _coefficients(self, size: int, rng: np.random.Generator) -> Floats:
        return np.zeros((1, size), np.float32)

    def _labels(self) -> sparse.csr_array:
        return incidence(self.crowd.data)

    def _prior(self, counts: Counts) -> Floats:
        return np.array(_JEFFREYS, np.float32)


class _Tempered(_Logit):
    @cached_property
    def proba(self) -> Floats:
        return self._calibrated.proba(self.crowd.stream(DRAWING))

    @cached_property
    def _calibrated(self) -> Calibrated:
        return calibrate(self.crowd.first_guess, self.sampled, self.crowd.stream(FITTING))

    def _design(self, rows: Ints) -> Design:
        return self._calibrated.terms.design(rows)

    def _coefficients(self, size: int, rng: np.random.Generator) -> Floats:
        return self._calibrated.draw(size, rng)

    def _labels(self) -> sparse.csr_array:
        return once_each(self.crowd.data, np.arange(len(self.crowd.data.names)))[0]

    def _prior(self, counts: Counts) -> Floats:
        crowd = counts.labels.sum(axis=1, keepdims=True) + plain_prior(len(self.crowd.classes))
        return (PRIOR_LABELS * given_truth(crowd)).astype(np.float32)
