"""Dawid and Skene's model with the confusion matrices and the class shares integrated out.

**Plain Bayes.** Each row of each matrix, and the shares, have a Dirichlet prior. They then
integrate out in closed form, and a Gibbs sampler draws one true class at a time:

    P(z_i = k | the other z)  is proportional to  N[k] prod_j n_j[k, label_ij] / sum_l n_j[k, l]

where N counts the other rows of each class, n_j counts annotator j's labels of them, and both
include the prior. Nothing is stored for a label that was not given.

**The tempered rule.** Real annotators err on the same rows, so the model is wrong. Plain Bayes
then takes a bloc that agrees for the truth, and is sure of it. The default departs from it:

1. The prior has seen the labels. It is centred on the whole crowd's confusion with the vote shares.
   It also grows with the data: each annotator's own confusion with the vote shares is added to it,
   a row of n labels having the weight log(n) / 3. This *anchor* holds the chain near the vote.
2. A row's n labels count as n / (1 + rho (n - 1)) independent ones, as in a cluster sample with
   correlation rho. The likelihood is tempered by that factor in what is reported, but not inside
   the chain. The labels alone cannot reveal rho, so it is 0 with probability 0.6 and otherwise
   uniform, until checked rows say more. Each draw has its own rho.
3. The anchor understates an annotator who is far better than the vote. So where rho is 0, and the
   model is taken as true, the annotators are judged by a second chain that has no anchor.
4. A row with one annotator and no check cannot show an error, so it is left out of the counts.
5. An annotator who only gives one class, such as a keyword rule, has the same matrix row for every
   class, and speaks through where it abstains. Its count is divided by N[k], all the rows of the
   class, and not by those that it labelled.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy.special import log_softmax, softmax

from bayesnoise._base.threads import run_tasks, with_progress
from bayesnoise._base.types import Floats, Ints
from bayesnoise._real_labels.annotators.annotations import Annotations
from bayesnoise._real_labels.annotators.counts import Counts, Layout
from bayesnoise._real_labels.annotators.dawid_skene import (
    QUANTILES,
    Estimate,
    confusion_counts,
    given_truth,
    incidence,
    vote_shares,
)
from bayesnoise._real_labels.inputs import Checks

CHAINS = 4
# The values of rho, and their prior.
_DEPENDENCE = np.linspace(0, 1, 21)
_DEPENDENCE_PRIOR = np.append(0.6, np.full(20, 0.4 / 20))
# More checks than this tell little more about the one number rho, and would slow every draw.
_MOST_CHECKS = 1000
# The labels that the prior on each row of a matrix is worth, and the growth of the anchor.
_PRIOR_LABELS, _GROWTH = 3, 1 / 3
# Labels times classes in one task: few enough for a prompt Ctrl-C, and enough to repay a thread.
_BATCH = 5 * 10**7


@dataclass(frozen=True, eq=False)
class Sampled(Estimate):
    """An estimate with its draws, each array by chain and draw."""

    draws: dict[str, Floats]

    @property
    def r_hat(self) -> float:
        """The worst split R-hat of the counts that describe the chains' own state."""
        return max(r_hat(self.draws[name]) for name in ("class_size", "agreements"))


@dataclass(frozen=True, eq=False)
class _Model:
    """What the chains share. Arrays of counts are by annotator, given label and true class.

    `anchor` holds the weighted vote shares of the tempered rule, and is None under plain Bayes.
    """

    data: Annotations
    checks: Checks
    layout: Layout
    prior: Floats
    anchor: Floats | None


def sample(data: Annotations, checks: Checks, *, tempered: bool, draws: int, seed: int) -> Sampled:
    """Run the chains, each for `draws` sweeps after a quarter as many to warm up."""
    model = _tempered_model(data, checks) if tempered else _plain_model(data, checks)
    chains = [_Chain(model, draws, rng) for rng in np.random.default_rng(seed).spawn(CHAINS)]
    steps = range(-(draws // 4), draws)
    length = max(1, _BATCH // (len(data.row) * len(data.classes)))
    batches = [steps[start : start + length] for start in range(0, len(steps), length)]
    for batch in with_progress(batches, len(batches), "Sampling"):
        run_tasks(partial(_Chain.advance, steps=batch), chains)

    drawn = {name: np.array([chain.draws[name] for chain in chains]) for name in chains[0].draws}
    proba = np.mean([chain.proba_sum for chain in chains], axis=0) / draws
    mean, spread = np.mean([chain.confusion_sums for chain in chains], axis=0) / draws
    # A Beta distribution from n labels has E[p (1 - p)] = n Var(p).
    support = spread / np.maximum(mean * (1 - mean) - spread, np.finfo(float).eps)
    accuracy = np.quantile(drawn["accuracy"], QUANTILES, axis=(0, 1))
    return Sampled(proba.T, mean.swapaxes(1, 2), support.swapaxes(1, 2), accuracy, drawn)


def _plain_prior(size: int) -> Floats:
    """Return a prior that leans to the diagonal, or else renamed classes would fit as well."""
    return np.eye(size) + (_PRIOR_LABELS - 1) / size


def _plain_model(data: Annotations, checks: Checks) -> _Model:
    every_row, no_one = np.ones(len(data.index), bool), np.zeros(len(data.names), bool)
    layout = Layout.of(data, every_row, ~checks.unchecked(len(data.index)), no_one)
    return _Model(data, checks, layout, _plain_prior(len(data.classes)), anchor=None)


def _tempered_model(data: Annotations, checks: Checks) -> _Model:
    checked, single_class = ~checks.unchecked(len(data.index)), data.single_class()
    layout = Layout.of(data, data.overlapping() | checked, checked, single_class)
    pairs, shares = incidence(data).T, vote_shares(data, checks) * layout.counted[:, None]
    crowd = _plain_prior(len(data.classes)) + confusion_counts(pairs, shares).sum(axis=0)
    # Divided by the rows of the class, a count stands for P(true | given), not P(given | true).
    centre = np.where(single_class[:, None, None], given_truth(crowd.T).T, given_truth(crowd))
    anchor = shares * _GROWTH * np.log(np.diff(layout.starts))[:, None]
    return _Model(data, checks, layout, _PRIOR_LABELS * centre, anchor)


class _State:
    """A class for every row, and the counts that follow. It starts from a draw of the vote shares.

    Arrays over classes and rows have the classes first, over which NumPy then reduces far faster.
    """

    def __init__(self, model: _Model, anchor: Floats | None, rng: np.random.Generator) -> None:
        self.model, self.rng = model, rng
        shares, pairs = vote_shares(model.data, model.checks), incidence(model.data).T
        anchor = np.zeros_like(shares) if anchor is None else anchor
        self.truth = _draw_classes(shares.T, rng)
        members = np.eye(shares.shape[1])[self.truth] * model.layout.counted[:, None] + anchor
        said = confusion_counts(pairs, members) + model.prior
        self.counts = Counts.of(said, 1 + members.sum(axis=0))
        self.anchor_counts = confusion_counts(pairs, anchor)
        self.factor, self.scale = np.empty((2, *shares.T.shape))

    def sweep(self) -> None:
        from bayesnoise._real_labels.annotators.kernels import sweep

        uniforms = self.rng.random(len(self.truth))
        sweep(self.model.layout, self.counts, self.truth, uniforms, self.factor, self.scale)

    def log_likelihood(self) -> Floats:
        """Return each row's log-likelihood of each class in the last sweep, less the largest."""
        values = np.log(self.factor) + self.scale
        return values - values.max(axis=0)

    def proba(self, log_likelihood: Floats) -> Floats:
        """Return each row's probabilities, with the classes of the other rows as its prior."""
        checks, sizes = self.model.checks, self.counts.chances[-1]
        classes = np.arange(len(sizes))[:, None]
        own = (self.truth == classes) & self.model.layout.counted
        joint = (sizes[:, None] - own) * np.exp(log_likelihood)
        joint[:, checks.rows] = checks.truth == classes
        return joint / joint.sum(axis=0)

    def said(self) -> Floats:
        """Return the counts without the anchor, which would blur each matrix towards the vote."""
        return self.counts.said.reshape(self.anchor_counts.shape) - self.anchor_counts


def _draw_classes(proba: Floats, rng: np.random.Generator) -> Ints:
    """Draw a class from each column of `proba`."""
    left, drawn = rng.random(proba.shape[1]), np.zeros(proba.shape[1], np.intp)
    for of_class in proba[:-1]:
        left -= of_class
        drawn += left >= 0
    return drawn


class _Chain:
    """One chain's states, running sums and draws."""

    def __init__(self, model: _Model, draws: int, rng: np.random.Generator) -> None:
        data, size = model.data, len(model.data.classes)
        self.model, self.rng, self.tempered = model, rng, model.anchor is not None
        self.state = _State(model, model.anchor, rng)
        self.unanchored = _State(model, None, rng) if self.tempered else self.state
        self.further_labels = np.diff(model.layout.starts) - 1.0
        counted = model.layout.counted[data.row]
        self.labels_counted = np.bincount(data.annotator[counted], minlength=len(data.names))
        self.proba_sum = np.zeros((size, len(data.index)))
        self.confusion_sums = np.zeros((2, len(data.names), size, size))  # Of p, and of p (1 - p).
        # Evenly spread quantiles of rho leave less Monte Carlo error than random ones.
        self.quantiles = (rng.permutation(draws) + rng.random()) / draws
        self.draws: defaultdict[str, list[Any]] = defaultdict(list)

    def advance(self, steps: range) -> None:
        """Make one sweep for each step, and record those that are not negative."""
        for step in steps:
            self.state.sweep()
            if step >= 0:
                self._record(step)
            elif self.tempered:
                self.unanchored.sweep()

    def _record(self, step: int) -> None:
        state, log_likelihood = self.state, self.state.log_likelihood()
        self.draws["class_size"].append(np.bincount(state.truth, minlength=len(log_likelihood)))
        self.draws["agreements"].append(np.einsum("jkk->", state.said() - self.model.prior).round())
        dependence = self._dependence(log_likelihood, step) if self.tempered else 0.0
        proba = state.proba(log_likelihood / (1 + dependence * self.further_labels))
        self.proba_sum += proba
        if self.tempered:
            self.draws["dependence"].append(dependence)

        if dependence > 0:
            self._judge_annotators(_draw_classes(proba, self.rng), state.said())
            return
        if self.tempered:
            self.unanchored.sweep()
        self._judge_annotators(self.unanchored.truth, self.unanchored.said())

    def _judge_annotators(self, truth: Ints, said: Floats) -> None:
        from bayesnoise._real_labels.annotators.kernels import matches

        annotators, size, _ = said.shape
        right = matches(self.model.layout, truth, annotators, size)
        self.draws["accuracy"].append(self.rng.beta(1 + right, 1 + self.labels_counted - right))
        self.draws["class_share"].append(self.rng.dirichlet(1 + np.bincount(truth, minlength=size)))
        totals = np.einsum("jlk->jk", said)[:, None]
        mean = said / totals
        self.confusion_sums[0] += mean
        self.confusion_sums[1] += mean * (totals - said) / (totals + 1)

    def _dependence(self, log_likelihood: Floats, step: int) -> float:
        """Return this step's quantile of rho, given how well each value predicts the checks."""
        checks, weights = self.model.checks, _DEPENDENCE_PRIOR
        if len(checks):
            rows, truth = checks.rows[:_MOST_CHECKS], checks.truth[:_MOST_CHECKS]
            divisor = 1 + _DEPENDENCE[:, None] * self.further_labels[rows]
            log_prior = np.log(self.state.counts.chances[-1])[:, None, None]
            log_joint = log_prior + log_likelihood.take(rows, axis=1)[:, None] / divisor
            fit = log_softmax(log_joint, axis=0)[truth, :, np.arange(len(rows))].sum(axis=0)
            weights = softmax(np.log(weights) + fit)
        return float(_DEPENDENCE[weights.cumsum()[:-1].searchsorted(self.quantiles[step])])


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
