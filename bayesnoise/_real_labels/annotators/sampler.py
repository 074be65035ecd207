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
2. What is reported is discounted, as `tempering` describes, with a fresh rho and epsilon for each
   draw. The chain itself is not tempered.
3. The anchor understates an annotator who is far better than the vote. So in the draws that take
   the model as true, the annotators are judged by a second chain that has no anchor. In the other
   draws, checks can correct each annotator's accuracy, as `discrepancy` describes.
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

from bayesnoise._base.threads import run_tasks, with_progress
from bayesnoise._base.types import Bools, Floats, Ints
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
from bayesnoise._real_labels.annotators.discrepancy import draw_shifts
from bayesnoise._real_labels.annotators.tempering import Tempering, err_together, posterior, prior
from bayesnoise._real_labels.inputs import Checks

CHAINS = 4
# More checks than this tell little more about rho and epsilon, and would slow every draw.
_MOST_CHECKS = 500
# The labels that the prior on each row of a matrix is worth, and the growth of the anchor.
_PRIOR_LABELS, _GROWTH = 3, 1 / 3
# Without an anchor the chain moves slowly, so plain Bayes makes several sweeps for each draw.
_PLAIN_SWEEPS = 5
_PILOT_SWEEPS = 20
# A class is inflated if its share is this many times that without the anchor, and this much more.
_INFLATION, _LEAST_EXCESS = 2, 0.02
# Labels times classes in one task: few enough for a prompt Ctrl-C, and enough to repay a thread.
_BATCH = 5 * 10**7


@dataclass(frozen=True, eq=False)
class Sampled(Estimate):
    """An estimate with its draws, by chain and draw, and whether annotators err together.

    `inflated` marks the classes that the anchor makes far commoner than the model alone finds them.
    """

    draws: dict[str, Floats]
    dependent: bool
    inflated: Bools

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
    """Run the chains, each for `draws` steps after a quarter as many to warm up."""
    model = _tempered_model(data, checks) if tempered else _plain_model(data, checks)
    rng = np.random.default_rng(seed)
    dependent = tempered and _model_fails(model, rng)
    chains = [_Chain(model, prior(dependent), draws, own) for own in rng.spawn(CHAINS)]
    steps = range(-(draws // 4), draws)
    length = max(1, _BATCH // (len(data.row) * len(data.classes)))
    batches = [steps[start : start + length] for start in range(0, len(steps), length)]
    for batch in with_progress(batches, len(batches), "Sampling"):
        run_tasks(partial(_Chain.advance, steps=batch), chains)

    drawn = {name: np.array([chain.draws[name] for chain in chains]) for name in chains[0].draws}
    proba = np.mean([chain.proba_sum for chain in chains], axis=0) / draws
    drawn["accuracy"] = _draw_accuracy(model, drawn, proba, rng)
    del drawn["right"]
    proba[:, checks.rows] = checks.truth == np.arange(len(proba))[:, None]
    mean, spread = np.mean([chain.confusion_sums for chain in chains], axis=0) / draws
    # A Beta distribution from n labels has E[p (1 - p)] = n Var(p).
    support = spread / np.maximum(mean * (1 - mean) - spread, np.finfo(float).eps)
    accuracy = np.quantile(drawn["accuracy"], QUANTILES, axis=(0, 1))
    plain = np.mean([chain.unanchored.counts.chances[-1] for chain in chains], axis=0)
    inflated = proba @ model.layout.counted > _INFLATION * plain + _LEAST_EXCESS * plain.sum()
    inflated &= tempered and not dependent
    confusion, support = mean.swapaxes(1, 2), support.swapaxes(1, 2)
    return Sampled(proba.T, confusion, support, accuracy, drawn, dependent, inflated)


def _model_fails(model: _Model, rng: np.random.Generator) -> bool:
    """Return whether a short chain with no anchor finds that annotators err together."""
    if len(model.data.classes) == 1:
        return False
    state = _State(model, None, rng)
    for _ in range(_PILOT_SWEEPS):
        state.sweep()
    return err_together(model.data, state.truth, given_truth(state.said()))


def _draw_accuracy(
    model: _Model, drawn: dict[str, Floats], proba: Floats, rng: np.random.Generator
) -> Floats:
    """Draw each annotator's accuracy under a uniform prior, given each draw's right labels."""
    data, counted, right = model.data, model.layout.counted, drawn["right"]
    labels = np.bincount(data.annotator[counted[data.row]], minlength=len(data.names))
    if model.anchor is not None and len(model.checks):
        doubted = drawn["dependence"] + drawn["uninformative"] > 0
        right[doubted] += draw_shifts(data, model.checks, counted, proba, int(doubted.sum()), rng)
        right = right.clip(0, labels)
    return rng.beta(1 + right, 1 + labels - right)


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
    # The checks stay out of the prior, or they would seem to confirm the model that predicts them.
    pairs, shares = incidence(data).T, vote_shares(data, Checks()) * data.overlapping()[:, None]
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
        values = np.log(self.factor)
        values += self.scale
        values -= values.max(axis=0)
        return values

    def class_sizes(self) -> Floats:
        """Return the size of each class among the other rows, which is each row's prior."""
        sizes = self.counts.chances[-1][:, None]
        return sizes - ((self.truth == np.arange(len(sizes))[:, None]) & self.model.layout.counted)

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

    def __init__(
        self, model: _Model, weights: Floats, draws: int, rng: np.random.Generator
    ) -> None:
        data, size = model.data, len(model.data.classes)
        self.model, self.rng, self.tempered = model, rng, model.anchor is not None
        self.state = _State(model, model.anchor, rng)
        self.unanchored = _State(model, None, rng) if self.tempered else self.state
        self.labels_of_row = np.diff(model.layout.starts).astype(float)
        self.prior_agreements = np.einsum("...kk", model.prior)
        self.prior_weights = self.weights = weights
        # Evenly spread quantiles of the tempering leave less Monte Carlo error than random ones.
        self.quantiles = (rng.permutation(draws) + rng.random()) / draws
        self.proba_sum = np.zeros((size, len(data.index)))
        self.confusion_sums = np.zeros((2, len(data.names), size, size))  # Of p, and of p (1 - p).
        self.draws: defaultdict[str, list[Any]] = defaultdict(list)

    def advance(self, steps: range) -> None:
        """Warm up for each negative step, and record a draw for each other."""
        for step in steps:
            for _ in range(0 if self.tempered else _PLAIN_SWEEPS - 1):
                self.state.sweep()
            if step < 0:
                self.state.sweep()
                self.unanchored.sweep()
                continue
            # The anchor leaves its chain so little to explore that one sweep serves two draws.
            if step % 2 == 0 or not self.tempered:
                self._sweep()
            self._record(self.quantiles[step])

    def _sweep(self) -> None:
        """Move the main chain, and keep what the draws need of it."""
        state, checks = self.state, self.model.checks
        state.sweep()
        self.sizes, self.log_likelihood = state.class_sizes(), state.log_likelihood()
        self.said = state.said()
        self.statistics = {
            "class_size": np.bincount(state.truth, minlength=len(self.sizes)),
            "agreements": self._agreements(self.said).sum(),
        }
        if self.tempered and len(checks):
            stride = 1 + len(checks) // _MOST_CHECKS
            rows, truth = checks.rows[::stride], checks.truth[::stride]
            checked = self.sizes[:, rows], self.log_likelihood[:, rows], self.labels_of_row[rows]
            self.weights = posterior(self.prior_weights, *checked, truth)

    def _record(self, quantile: float) -> None:
        from bayesnoise._real_labels.annotators.kernels import add_confusion, count

        model, said, truth = self.model, self.said, self.state.truth
        tempering = Tempering.at(quantile, self.weights) if self.tempered else Tempering()
        proba = tempering.proba(self.sizes, self.log_likelihood, self.labels_of_row)
        self.proba_sum += proba

        if any(tempering):
            truth = _draw_classes(proba, self.rng)
            truth[model.checks.rows] = model.checks.truth
            said = count(model.layout, truth, *said.shape[:2]) + model.prior
        elif self.tempered:
            self.unanchored.sweep()
            truth, said = self.unanchored.truth, self.unanchored.said()
        # Tempered counts would blur every matrix, so they wait until the model is doubted.
        blurred = any(tempering) and self.weights[0, 0] >= 1 / 2
        add_confusion(self.said if blurred else said, self.confusion_sums)

        shares = self.rng.dirichlet(1 + np.bincount(truth, minlength=len(proba)))
        drawn: dict[str, Any] = {"right": self._agreements(said), "class_share": shares}
        drawn |= self.statistics
        if self.tempered:
            drawn |= {"dependence": tempering.rho, "uninformative": tempering.epsilon}
        for name, value in drawn.items():
            self.draws[name].append(value)

    def _agreements(self, said: Floats) -> Floats:
        """Return how many of each annotator's labels equal their row's class."""
        return (np.einsum("jkk->j", said) - self.prior_agreements).round()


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
