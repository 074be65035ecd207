"""What a fit shows of the annotators, and of the model's claim that they err independently.

**Weights.** A voice's weight is the mutual information between its label and the truth, up to 1 at
a fifth of the truth's entropy. Constant and guessing annotators have none.

**Misfit.** Given the true class k, a label's residual is its one-hot vector less row k of its
annotator's matrix. Under the model, residuals are independent. The misfit r is their correlation
within rows, with each pair of voices weighted by the product of their weights.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import entr, rel_entr

from bayesnoise._base.types import Floats, Ints
from bayesnoise._real_labels.annotators.anchored import Fit
from bayesnoise._real_labels.annotators.dawid_skene import given_truth
from bayesnoise._real_labels.annotators.voices import Voices

# A voice has full weight if it tells this share of the entropy: 76% right on two even classes.
_FULL_INFORMATION = 0.2
# Classes less likely than this are left out of a row's residuals, so that many classes stay quick.
_NEGLIGIBLE = 1e-3
# From this many weighted triples of voices within rows, the labels count as a test of the model.
_ENOUGH_TRIPLES = 20


class Misfit(NamedTuple):
    """The correlation r, its standard error, and how far the model went `untested`, up to 1.

    Two voices fit the model whatever they say, so it takes rows with three to test or identify it.
    """

    correlation: float
    error: float
    untested: float


def weigh_voices(voices: Voices, fit: Fit, errors: float = 0) -> Floats:
    """Return each voice's weight, from 0 to 1, with its information raised by standard `errors`."""
    joint = fit.confusion * fit.shares
    after_label = joint / joint.sum(axis=2, keepdims=True)
    gain = rel_entr(after_label, fit.shares).sum(axis=2)
    usage = voices.usage()
    given = np.maximum(usage.sum(axis=1), 1)
    information = np.maximum((usage * gain).sum(axis=1), 0) / given
    # From n labels, the root of the information has a standard error of about 1 / sqrt(2 n).
    information = (np.sqrt(information) + errors / np.sqrt(2 * given)) ** 2
    enough = _FULL_INFORMATION * entr(fit.shares).sum()
    return np.clip(information / max(enough, np.finfo(float).tiny), 0, 1)


def measure_misfit(voices: Voices, fit: Fit) -> Misfit:
    """Return the misfit. Voices that only give one class have no residuals, and are left out."""
    # Weights that rose with every chance agreement would select a correlation into being.
    weights = weigh_voices(voices, fit, errors=2) * ~voices.abstains
    pairs, _ = _count_groups(voices, weights)
    _, triples = _count_groups(voices, weigh_voices(voices, fit) * ~voices.abstains)
    freedom = pairs * (voices.classes - 1)
    if freedom < 1:
        return Misfit(0.0, 1.0, 1.0)

    covariance = 0.0
    variance = 0.0
    for true in range(voices.classes):
        likely = np.flatnonzero(fit.proba[:, true] > _NEGLIGIBLE)
        rows = voices.rows[likely] * fit.proba[likely, true]
        products, squares = _over_pairs(voices, fit, weights, likely, true)
        covariance += rows @ products
        variance += rows @ squares
    untested = np.clip(1 - triples / _ENOUGH_TRIPLES, 0, 1)
    return Misfit(covariance / variance, freedom**-0.5, untested)


def _count_groups(voices: Voices, weights: Floats) -> tuple[float, float]:
    """Return the numbers of pairs and of triples of voices within rows, times their weights."""
    total, squares, cubes = (voices.present @ weights**power for power in (1, 2, 3))
    pairs = voices.rows @ (total**2 - squares) / 2
    triples = voices.rows @ (total**3 - 3 * total * squares + 2 * cubes) / 6
    return pairs, triples


def _over_pairs(
    voices: Voices, fit: Fit, weights: Floats, rows: Ints, true: int
) -> tuple[Floats, Floats]:
    """Return the sums over each row's pairs of voices of the residuals' products and squares."""
    labels = voices.labels[rows].tocoo()
    voice, label = np.divmod(labels.col, voices.classes)
    chances = given_truth(fit.confusion[:, :, [true]])[:, :, 0]
    # A matrix that has seen the row lies too near its label. Leaving the row out stretches the
    # residual by this factor.
    support = fit.support[voice, true]
    stretch = support / (support - fit.proba[rows[labels.row], true])
    weight = weights[voice]

    scaled = labels.data * weight * stretch
    given = sparse.coo_array((scaled, (labels.row, label)), (len(rows), voices.classes))
    speakers = sparse.coo_array((scaled, (labels.row, voice)), (len(rows), len(weights)))
    summed = given.toarray() - speakers.tocsr() @ chances

    length = 1 - 2 * chances[voice, label] + (chances**2).sum(axis=1)[voice]
    square = scaled * stretch * length
    with_itself = np.bincount(labels.row, square * weight, len(rows))
    with_all = np.bincount(labels.row, square, len(rows)) * (voices.present[rows] @ weights)
    return np.einsum("il,il->i", summed, summed) - with_itself, with_all - with_itself
