"""Telling random flips from class overlap, given scores that never saw their own row's label.

A row's clean label is k with probability s_k = softmax_k(w . scores_k + b_k). It is then recorded
as j with probability T[k, j], whatever the features. With two classes and one flip rate eta,

    P(given label is the second) = eta + (1 - 2 eta) s_2.

Overlap makes labels disagree with the scores near a boundary, and less and less away from it. Flips
make them disagree at the same rate everywhere. So the flip rate is the level at which the
disagreement stops falling.

The overall rate has a uniform prior, up to the rate at which labels say nothing. The classes either
share it or spread around it, and the evidence weighs the two cases. At each rate of a grid
(`rate_grid`), Laplace's method integrates out the other parameters (`flip_likelihood`). Where the
flips of a class go is read from its anchors (`anchors`).

Only the shape of the softmax separates flips from overlap, so the interval does not rest on it
alone. It reaches up to the disagreement among the anchors, all of which could be flips. It reaches
down to 0 unless the disagreement is seen to level off while the scores keep growing.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from bayesnoise._base.numerics import log
from bayesnoise._base.threads import with_progress
from bayesnoise._base.types import Floats, Ints
from bayesnoise._real_labels.one_label.anchors import (
    anchor_counts,
    anchor_disagreement,
    destination_counts,
    highest_rate,
    undoing_flips,
)
from bayesnoise._real_labels.one_label.flip_likelihood import (
    FlipLikelihood,
    clean_odds,
    confusion_matrix,
)
from bayesnoise._real_labels.one_label.rate_grid import LEAST_RATE, RateGrid

# The prior probability of each deviation of the classes' log odds of a flip.
SPREADS = {0.0: 0.9, 1.5: 0.1}

# The parameters are fitted to a sample of rows: this many for each class, as far as the number of
# rows times classes stays between these limits.
_ROWS_PER_CLASS = 50
_FEWEST_CELLS = 120_000
_MOST_CELLS = 2_000_000
# Rows are scored in blocks whose temporary arrays stay in the cache.
_BLOCK_CELLS = 2**14
_FEWEST_BLOCK_ROWS = 64
# The rates are drawn this often, which leaves a hundred draws beyond each end of a 95% interval.
_DRAWS = 4_000
# A row's probabilities are averaged over at most this many settings of the parameters.
_MOST_COMPONENTS = 24

# Log probabilities are divided by this, to span about as much as probabilities do.
_LOG_SPAN = 4.0
# A smaller probability is taken as this one, so that no single row can decide the fit.
_LEAST_PROBABILITY = 1e-6
# This share of a class's least probability may come from flips, and is taken off before the log.
_FLOOR_SHARE = 0.99
# Undoing flips can push a probability below 0. It stops at this part of the share not taken off.
_LEAST_UNDONE = 0.1

# The log likelihood by which flips must beat overlap alone: a test at the 5% level.
_CLEAR_GAIN = 1.92
# Scores that vary within the predicted classes by less than this share of their variance are too
# coarse to show a levelling off.
_LEAST_VARIANCE = 0.01


def probability_scores(probabilities: Floats, floor_share: float = 0.0) -> Floats:
    """Turn one model's probabilities, rows by classes, into the scores of two voters.

    The first is the probabilities and the second their logarithm, so that the fit decides how far
    to trust the smallest of them. A 0 is read as the least probability that the model can state.
    `floor_share` of the flips that the model has learnt is taken off before the logarithm.
    """
    scores: NDArray[Any] = np.empty((2, *probabilities.shape), np.float32)  # For time and memory.
    plain, logs = scores
    plain[:] = probabilities
    undo = undoing_flips(plain, floor_share) if floor_share else None
    if undo is not None:
        np.maximum(plain @ undo, _LEAST_UNDONE * (1 - floor_share), out=logs)
    else:
        least_stated = plain.min(where=plain > 0, initial=1.0)
        least = max(least_stated, np.float32(_LEAST_PROBABILITY))
        floors = plain.min(axis=0)
        # A class with a floor is lowered by most of it. Any other is raised clear of 0.
        shifts = np.where(floors > _LEAST_PROBABILITY, -floor_share * floors, least)
        np.add(plain, shifts, out=logs)
    np.log(logs, out=logs)
    logs /= _LOG_SPAN
    return scores


def flip_probability(clean_proba: Floats, labels: Ints) -> Floats:
    """Return 1 - P(given label), summed over the other classes so that small values stay apart."""
    others = labels[:, None] != np.arange(clean_proba.shape[1])
    return np.minimum(np.einsum("nk,nk->n", clean_proba, others), 1.0)


@dataclass(frozen=True, eq=False)
class Component:
    """One setting of the parameters, and its share in the average of rows' probabilities."""

    share: float
    weights: Floats
    offsets: Floats
    rates: Floats


@dataclass(frozen=True, eq=False)
class FlipRateModel:
    """The posterior of the flip model. Scores always have the shape (voters, rows, classes).

    Attributes
    ----------
    rate_draws, share_draws : ndarray of shape (draws, classes)
        Joint posterior draws of each clean class's flip rate and of its share of the rows.
    destinations : ndarray of shape (classes, classes)
        The Dirichlet parameters of the label that each class flips to.
    components : tuple of Component
        The modes that the rows' probabilities average over.
    one_rate : float
        The posterior probability that all the classes flip at the same rate.
    levels_off : bool
        Whether flips fit clearly better than overlap alone.
    anchors : ndarray of shape (3, 2)
        For three numbers of anchors, their disagreement and its effective sample size.
    """

    rate_draws: Floats
    share_draws: Floats
    destinations: Floats
    components: tuple[Component, ...]
    one_rate: float
    levels_off: bool
    anchors: Floats

    @classmethod
    def fit_probabilities(
        cls, probabilities: Floats, labels: Ints, rng: np.random.Generator
    ) -> tuple[FlipRateModel, Floats]:
        """Fit to one model's probabilities of the given labels. Return the scores too.

        A well calibrated model has learnt the flips, as a floor under each class's probability.
        The estimate reads that floor as flips, and the interval allows it to be overlap.
        """
        scores = probability_scores(probabilities, _FLOOR_SHARE)
        return cls.fit(scores, labels, rng, probabilities), scores

    @classmethod
    def fit(
        cls,
        scores: Floats,
        labels: Ints,
        rng: np.random.Generator,
        probabilities: Floats | None = None,
    ) -> FlipRateModel:
        """Fit to out-of-sample scores that span about 1, and labels numbered from 0.

        If the scores came from `probabilities`, those are what flips must fit better than.
        """
        _, n_rows, n_classes = scores.shape
        sample = _rows_to_fit(n_rows, n_classes, rng)
        scores = _rows_last(scores[:, sample])
        labels = labels[sample]

        # One score for each class and row, which needs no fitted weights, picks the anchors.
        if probabilities is None:
            mean_score = scores.mean(axis=0)
            stated_log_likelihood = -np.inf
        else:
            mean_score = _rows_last(probability_scores(probabilities[sample])).mean(axis=0)
            stated_log_likelihood = log(probabilities[sample, labels]).sum()
        mean_score -= mean_score.mean(axis=0)
        anchors, destinations = _read_anchors(mean_score, labels)

        # The rate's posterior for each spread, and then the posterior probability of each spread.
        ceiling = highest_rate(anchors, 0.5)
        grids = []
        for spread in SPREADS:
            likelihood = FlipLikelihood(scores, labels, _normalised(destinations), spread)
            grids.append(RateGrid.fit(likelihood, ceiling))
        log_priors = np.log(list(SPREADS.values()))
        chances = softmax(log_priors + [grid.log_evidence for grid in grids])

        sizes = np.round(_DRAWS * chances).astype(int)
        draws = [grid.draw(size, rng) for grid, size in zip(grids, sizes, strict=True)]
        # Each component costs a pass over the rows, and with many rows they hardly differ.
        affordable = _MOST_CELLS // (n_rows * n_classes)
        n_components = int(np.clip(affordable, 1, _MOST_COMPONENTS))
        return cls(
            rate_draws=np.concatenate([rates for rates, _ in draws]),
            share_draws=np.concatenate([shares for _, shares in draws]),
            destinations=destinations,
            components=_components(grids, chances, n_components),
            one_rate=chances[0],
            levels_off=_levels_off(grids[chances.argmax()], mean_score, stated_log_likelihood),
            anchors=anchors,
        )

    @property
    def mean(self) -> float:
        """The posterior mean of the share of labels that flip at random."""
        return float(self._overall_rates().mean())

    @property
    def highest(self) -> float:
        """The one rate at which the given labels would say nothing about the clean ones."""
        return 1 - 1 / len(self.destinations)

    @property
    def confusion(self) -> Floats:
        """The posterior mean of T, clean by given label."""
        return confusion_matrix(self.rate_draws.mean(axis=0), _normalised(self.destinations))

    @property
    def shares(self) -> Floats:
        """The posterior mean of each clean class's share of the rows."""
        return self.share_draws.mean(axis=0)

    @property
    def weights(self) -> Floats:
        """The weight of each voter, in the most probable component."""
        return max(self.components, key=lambda component: component.share).weights

    def posterior_interval(self, prob: float) -> tuple[float, float]:
        """Return the shortest interval that holds the overall rate with this probability."""
        # With 0 among the ends, a posterior that piles up there gets an interval that starts there.
        rates = np.append(0.0, np.sort(self._overall_rates()))
        inside = int(prob * (len(rates) - 1))
        widths = rates[inside:] - rates[: len(rates) - inside]
        first = np.argmin(widths)
        return float(rates[first]), float(rates[first + inside])

    def interval(self, prob: float) -> tuple[float, float]:
        """Return the posterior interval, widened where flips cannot be told from overlap."""
        lower, upper = self.posterior_interval(prob)
        if not self.levels_off:
            lower = 0.0
        among_anchors = highest_rate(self.anchors, (1 + prob) / 2)
        ceiling = min(among_anchors, self.highest)
        return lower, max(upper, ceiling)

    def draw(self, size: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """Return joint draws of T and of the clean classes' shares, one to a row."""
        # The stored draws are in order of their rate, and may be fewer than `size`.
        chosen = np.resize(rng.permutation(len(self.rate_draws)), size)
        destinations = np.stack([rng.dirichlet(row, size) for row in self.destinations], axis=1)
        confusions = confusion_matrix(self.rate_draws[chosen], destinations)
        return confusions, self.share_draws[chosen]

    def clean_proba(self, scores: Floats, labels: Ints | None = None) -> Floats:
        """Return the clean labels' probabilities, rows by classes, given `labels` if any."""
        _, n_rows, n_classes = scores.shape
        result = np.empty((n_rows, n_classes))
        destinations = _normalised(self.destinations)
        confusions = [confusion_matrix(each.rates, destinations) for each in self.components]
        block_rows = max(_FEWEST_BLOCK_ROWS, _BLOCK_CELLS // n_classes)
        starts = range(0, n_rows, block_rows)
        for start in with_progress(starts, len(starts), "Weighing labels"):
            block = slice(start, start + block_rows)
            block_scores = _rows_last(scores[:, block])
            total = np.zeros(block_scores.shape[1:])
            for component, confusion in zip(self.components, confusions, strict=True):
                odds = clean_odds(block_scores, component.weights, component.offsets)
                if labels is not None:  # Bayes' rule multiplies by T[k, given label].
                    odds *= confusion.take(labels[block], axis=1)
                odds *= component.share / odds.sum(axis=0)
                total += odds
            total.clip(0, 1, out=total)
            result[block] = total.T
        return result

    def _overall_rates(self) -> Floats:
        return (self.rate_draws * self.share_draws).sum(axis=1)


def _rows_to_fit(n_rows: int, n_classes: int, rng: np.random.Generator) -> Ints:
    """Return the positions of a random sample that is large enough to fix the parameters."""
    wanted_rows = _ROWS_PER_CLASS * n_classes
    cells = int(np.clip(wanted_rows * n_classes, _FEWEST_CELLS, _MOST_CELLS))
    size = min(n_rows, cells // n_classes)
    return np.sort(rng.choice(n_rows, size, replace=False))


def _read_anchors(mean_score: Floats, labels: Ints) -> tuple[Floats, Floats]:
    """Return the attributes `anchors` and `destinations`, from scores of classes by rows."""
    label_counts = np.bincount(labels, minlength=len(mean_score)).astype(float)
    # Fewer anchors have less overlap, and more have less sampling error, so three sizes are tried.
    many = anchor_counts(mean_score, labels, label_counts)
    half = anchor_counts(mean_score, labels, label_counts / 2)
    few = anchor_counts(mean_score, labels, label_counts ** (2 / 3))
    disagreements = [anchor_disagreement(counts, label_counts) for counts in (many, half, few)]
    return np.array(disagreements), destination_counts(half)


def _components(grids: list[RateGrid], chances: Floats, count: int) -> tuple[Component, ...]:
    """Return at most `count` modes, spaced evenly through the posterior."""
    # Rounding the running total, and not each grid's part, makes the parts sum to `count`.
    running_total = np.round(count * np.cumsum(chances))
    sizes = np.diff(running_total, prepend=0).astype(int)
    components = []
    for grid, size in zip(grids, sizes, strict=True):
        rates, nearest = grid.quantiles(size)
        # Quantiles that lie nearest to one mode make one component.
        for position in np.unique(nearest):
            here = nearest == position
            weights, offsets, effects = grid.likelihood.split(grid.modes[position].point)
            class_rates = grid.likelihood.class_rates(rates[here].mean(), effects)
            components.append(Component(here.sum() / count, weights, offsets, class_rates))
    return tuple(components)


def _levels_off(grid: RateGrid, mean_score: Floats, stated_log_likelihood: float) -> bool:
    """Test the most probable rate against no flips, by the likelihood along the mean score.

    With a weight of its own, a voter that only says yes or no could pass any flips off as overlap.
    Flips must also beat the log likelihood of a model's probabilities as they stand.
    """
    if _is_coarse(mean_score):
        return False
    best = max(grid.modes, key=lambda mode: mode.log_evidence)
    likelihood = replace(grid.likelihood, scores=mean_score[None])
    prior_means, _ = likelihood.prior()
    without_flips = likelihood.mode(LEAST_RATE, prior_means)
    with_flips = likelihood.mode(best.rate, without_flips.point)
    to_beat = max(without_flips.log_likelihood, stated_log_likelihood)
    return bool(with_flips.log_likelihood - to_beat > _CLEAR_GAIN)


def _is_coarse(mean_score: Floats) -> bool:
    """Return whether the scores say little more than which class they predict."""
    predicted = mean_score.argmax(axis=0)
    variance_within = 0.0
    for k in np.unique(predicted):
        is_member = predicted == k
        variance_within += mean_score[:, is_member].var(axis=1).sum() * is_member.mean()
    variance = mean_score.var(axis=1).sum()
    return bool(variance_within <= _LEAST_VARIANCE * variance)


def _rows_last(scores: Floats) -> Floats:
    """Return the scores as voters by classes by rows, as `FlipLikelihood` takes them."""
    return np.ascontiguousarray(scores.transpose(0, 2, 1), dtype=float)


def _normalised(counts: Floats) -> Floats:
    return counts / counts.sum(axis=1, keepdims=True)
