"""The one regression by which checked rows correct a first guess at the true labels.

Row i has the true label z_i. A source of labels supplies an offset o_ik and features x_ik for each
class k, and the model is a conditional logit:

    P(z_i = k | beta)  is proportional to  exp(o_ik + x_ik . beta),
    beta = mu + L theta,    theta_j ~ Normal(0, 1), in some terms with heavier tails.

The features come in named terms, each with its prior's mean and deviation. Only the checks of a
fair sample enter the likelihood. The choice of those rows may depend on the features and on earlier
checks, but on nothing else that tells of the true labels.

The posterior of theta is approximated by the Gaussian that maximises the evidence lower bound. At
that optimum the expected gradient of the log posterior is 0, and the precision is its expected
curvature. So the fit takes Newton steps, with the gradient and the
curvature averaged over draws from the current Gaussian. Laplace's method takes them at the mode
alone, and gives needlessly wide intervals when a sample holds few errors.

A prior with heavy tails lets the checks prove one coefficient far larger than its peers. It is
standard normal between -1 and 1, and falls as Student's t does beyond.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.linalg import block_diag

from bayesnoise._base.types import Floats, Ints

# Pairs of opposite draws over which each step averages.
_PAIRS = 24
# No logit of a checked row moves further in one step, or a surprising check would overshoot.
_LONGEST_STEP = 2.0
# The fit ends when no logit moves by more than this, which moves a probability by about 0.01.
_TOLERANCE = 0.05
_MOST_STEPS = 40
# Far out, a heavy tail curves the wrong way, which would leave a step without a bound.
_LEAST_STIFFNESS = 0.1


@dataclass(frozen=True, eq=False)
class Prior:
    """The prior of a term's coefficients: mean + deviation * mixing @ theta.

    Without `mixing`, the coefficients are independent. Each theta is standard normal, with the
    `tails` of Student's t with that many degrees of freedom.
    """

    mean: float
    deviation: float
    mixing: Floats | None = None
    tails: float = np.inf


@dataclass(frozen=True, eq=False)
class Term:
    """`width` features with one prior, as the entries of a sparse matrix that are not 0.

    That matrix has a line for each row and class, row after row, and a column for each feature.
    """

    lines: Ints
    columns: Ints
    values: Floats
    width: int
    prior: Prior

    @classmethod
    def numeric(cls, values: Floats, prior: Prior) -> Term:
        """Return the term whose features are `values`: rows by classes, or by features too."""
        rows, classes = values.shape[:2]
        width = values.shape[2] if values.ndim == 3 else 1
        matrix = values.reshape(rows * classes, width)
        lines, columns = matrix.nonzero()
        return cls(lines, columns, matrix[lines, columns], width, prior)

    @classmethod
    def indicator(
        cls,
        named: Ints,
        classes: int,
        prior: Prior,
        *,
        by: Ints | int = 0,
        levels: int = 1,
        times: Floats | float = 1.0,
    ) -> Term:
        """Return the term ``[k is the named class] * times``, with a coefficient for each level.

        `named` has a class for each row, or several. `by` gives the level, from 0, and broadcasts
        against it, as `times` does. A class or a level of -1 leaves that entry out.
        """
        rows = np.arange(len(named)).reshape(-1, *[1] * (named.ndim - 1))
        lines, columns, values = np.broadcast_arrays(rows * classes + named, by, times)
        present = (named >= 0) & (columns >= 0)
        return cls(lines[present], columns[present], values[present], levels, prior)


def commonest_first(labels: Ints, classes: int, most: int) -> Ints:
    """Return each class's rank by its count in `labels`, or -1 if it is not among the `most`."""
    order = np.argsort(-np.bincount(labels, minlength=classes), kind="stable")
    rank = np.argsort(order)
    return np.where(rank < most, rank, -1)


@dataclass(frozen=True, eq=False)
class Design:
    """Some rows' offsets, rows by classes, and their terms. An offset of -inf rules a class out."""

    offsets: Floats
    terms: Sequence[Term]

    @cached_property
    def features(self) -> sparse.csr_array:
        """The features of all the terms, side by side."""
        starts = np.cumsum([0, *(term.width for term in self.terms)])
        lines = np.concatenate([term.lines for term in self.terms])
        columns = np.concatenate([t.columns + s for t, s in zip(self.terms, starts, strict=False)])
        values = np.concatenate([term.values for term in self.terms], dtype=np.float32)
        return sparse.csr_array((values, (lines, columns)), (self.offsets.size, starts[-1]))

    def logits(self, coefficients: Floats) -> Floats:
        """Return rows by classes by draws, as precise as `coefficients`: features by draws."""
        logits = (self.features @ coefficients).reshape(*self.offsets.shape, coefficients.shape[1])
        if self.offsets.any():
            logits += self.offsets[:, :, None].astype(coefficients.dtype)
        return logits

    def probabilities(self, coefficients: Floats) -> Floats:
        """Return P(z_i = k | beta), rows by classes by draws."""
        # SciPy's softmax would make three more arrays of this size.
        odds = self.logits(coefficients)
        odds -= odds.max(axis=1, keepdims=True)
        np.exp(odds, out=odds)
        odds *= 1 / odds.sum(axis=1, keepdims=True)
        return odds


@dataclass(frozen=True, eq=False)
class Calibration:
    """The Gaussian posterior of the coefficients: beta = mean + root @ Normal(0, I).

    Attributes
    ----------
    log_evidence : float
        The evidence lower bound for the checks, in nats, with all the priors taken as normal.
    """

    mean: Floats
    root: Floats
    log_evidence: float

    @classmethod
    def fit(cls, design: Design, truth: Ints, rng: np.random.Generator) -> Calibration:
        """Fit to the true codes of the design's rows. Without any row, return the prior."""
        prior_mean, loading, inverse_tails = _prior(design.terms)
        size = loading.shape[1]
        if not len(truth):
            return cls(prior_mean, loading, 0.0)

        # The same noise serves every step, so that the steps converge.
        noise = rng.standard_normal((size, _PAIRS))
        noise /= np.sqrt(np.mean(noise**2, axis=1, keepdims=True))
        noise = np.hstack([noise, -noise])
        theta = np.zeros(size)
        precision = np.eye(size)
        # The first step is taken at the prior's mean alone: its draws would saturate the logits.
        spread = np.zeros_like(noise)
        for step_number in range(_MOST_STEPS):
            coefficients = prior_mean[:, None] + loading @ (theta[:, None] + spread)
            chances = design.probabilities(coefficients)
            pull, stiffness = _prior_derivatives(theta[:, None] + spread, inverse_tails)
            gradient = loading.T @ _mean_gradient(design, chances, truth) - pull
            curvature = np.diag(stiffness) + loading.T @ _mean_curvature(design, chances) @ loading
            # Keeping some of the last precision stops the width from swinging to and fro.
            precision = (precision + 2 * curvature) / 3 if step_number else curvature

            # SciPy's solvers have their own BLAS threads, which would fight NumPy's for the cores.
            root = np.linalg.inv(np.linalg.cholesky(precision, upper=True))
            step = root @ (root.T @ gradient)
            longest = np.abs(design.features @ (loading @ step)).max()
            theta += step * _LONGEST_STEP / max(longest, _LONGEST_STEP)
            spread = root @ noise
            if step_number and longest < _TOLERANCE:
                break

        of_truth = chances[np.arange(len(truth)), truth]
        log_likelihood = np.log(np.maximum(of_truth, np.finfo(float).tiny)).sum(axis=0).mean()
        divergence = (np.sum(root**2) + theta @ theta - size) / 2 - np.log(root.diagonal()).sum()
        return cls(prior_mean + loading @ theta, loading @ root, log_likelihood - divergence)

    def draw(self, size: int, rng: np.random.Generator) -> NDArray[Any]:
        """Return draws of beta, features by draws. Single precision halves the later work.

        The second half mirrors the first about the mean, so that averages have far less error.
        """
        noise = rng.standard_normal((self.root.shape[1], (size + 1) // 2), np.float32)
        spread = self.root.astype(np.float32) @ noise
        return self.mean[:, None].astype(np.float32) + np.hstack([spread, -spread])[:, :size]


def _prior(terms: Sequence[Term]) -> tuple[Floats, Floats, Floats]:
    """Return mu, L, and 1 / nu for each theta."""
    means = []
    blocks = []
    inverse_tails = []
    for term in terms:
        prior = term.prior
        means.append(np.full(term.width, float(prior.mean)))
        mixing = np.eye(term.width) if prior.mixing is None else prior.mixing
        blocks.append(prior.deviation * mixing)
        inverse_tails.append(np.full(mixing.shape[1], 1 / prior.tails))
    return np.concatenate(means), block_diag(*blocks), np.concatenate(inverse_tails)


def _prior_derivatives(theta: Floats, inverse_tails: Floats) -> tuple[Floats, Floats]:
    """Return the first two derivatives of minus the log prior, averaged over draws of theta.

    They are written in 1 / nu, so that a normal prior gives theta and 1.
    """
    inverse = inverse_tails[:, None]
    square = np.maximum(theta**2, 1)
    shrinkage = (1 + inverse) / (1 + inverse * square)
    in_tails = shrinkage * (1 - inverse * square) / (1 + inverse * square)
    stiffness = np.where(square > 1, in_tails, 1).mean(axis=1)
    return np.mean(shrinkage * theta, axis=1), np.maximum(stiffness, _LEAST_STIFFNESS)


def _mean_gradient(design: Design, chances: Floats, truth: Ints) -> Floats:
    """Return the log likelihood's gradient in beta, X' (one-hot truth - p), averaged over draws."""
    residuals = -chances.mean(axis=2)
    residuals[np.arange(len(truth)), truth] += 1
    return design.features.T @ residuals.ravel()


def _mean_curvature(design: Design, chances: Floats) -> Floats:
    """Return minus its Hessian, X' (diag(p) - p p') X summed over rows and averaged over draws."""
    rows, classes, draws = chances.shape
    covariances = -(chances @ chances.transpose(0, 2, 1)) / draws
    diagonal = np.arange(classes)
    covariances[:, diagonal, diagonal] += chances.mean(axis=2)
    by_row = sparse.bsr_array((covariances, np.arange(rows), np.arange(rows + 1))).tocsr()
    return (design.features.T @ (by_row @ design.features)).toarray()
