"""The conditional logit and its draws, against quadrature and enumeration."""

import itertools

import numpy as np
import pytest
from scipy.special import softmax

from bayesnoise._real_labels.calibration import Calibration, Design, Prior, Term
from bayesnoise._real_labels.draws import draw_true_labels

PRIORS = (Prior(1.0, 1.5), Prior(0.0, 0.7))


def problem(rows, slope):
    """Three classes, with a numeric term and an indicator of the first class."""
    rng = np.random.default_rng(rows)
    values, offsets = rng.normal(size=(2, rows, 3))
    truth = (slope * values + offsets + rng.gumbel(size=(rows, 3))).argmax(axis=1)

    def design_of(chosen):
        first = np.zeros(len(chosen), int)
        terms = [Term.numeric(values[chosen], PRIORS[0]), Term.indicator(first, 3, PRIORS[1])]
        return Design(offsets[chosen], terms)

    def chances(beta):
        logits = offsets + beta[:, :1, None] * values + beta[:, 1:, None] * np.eye(3)[0]
        return softmax(logits, axis=2)

    return design_of, chances, truth


@pytest.mark.parametrize(("rows", "slope"), [(0, 1), (1, 1), (15, 1), (60, -2), (200, 3)])
def test_the_fit_matches_quadrature(rows, slope):
    design_of, chances, truth = problem(rows, slope)
    theta = np.array(list(itertools.product(np.linspace(-5, 5, 101), repeat=2)))
    beta = [prior.mean for prior in PRIORS] + theta * [prior.deviation for prior in PRIORS]
    weights = chances(beta)[:, np.arange(rows), truth].prod(axis=1)
    weights *= np.exp(-np.sum(theta**2, axis=1) / 2) * 0.1**2 / (2 * np.pi)
    deviations = np.sqrt(np.cov(beta.T, aweights=weights, ddof=0).diagonal())

    fit = Calibration.fit(design_of(np.arange(rows)), truth, np.random.default_rng(0))
    assert np.abs(fit.mean - weights @ beta / weights.sum()) / deviations == pytest.approx(
        0, abs=0.15
    )
    assert np.linalg.norm(fit.root, axis=1) == pytest.approx(deviations, rel=0.12)
    assert fit.log_evidence == pytest.approx(np.log(weights.sum()), abs=0.4)


def test_mixed_coefficients_have_the_covariance_of_their_prior():
    centring = np.eye(3) - 1 / 3
    term = Term.numeric(np.zeros((0, 2, 3)), Prior(2.0, 0.5, centring))
    rng = np.random.default_rng(0)
    draws = Calibration.fit(Design(np.zeros((0, 2)), [term]), np.zeros(0, int), rng).draw(9000, rng)
    assert draws.mean(axis=0) == pytest.approx(2, abs=1e-5)
    assert np.cov(draws) == pytest.approx(0.25 * centring, abs=0.01)


@pytest.mark.parametrize("sizes", [[1, 1, 1, 1], [3, 1]])
def test_the_count_of_a_class_matches_enumeration(sizes):
    design_of, chances, _ = problem(4, 1)
    rng = np.random.default_rng(0)
    coefficients = rng.normal(size=(2, 20_000)).astype(np.float32)
    rows = np.arange(len(sizes))
    blocks = list(draw_true_labels(design_of, rows, np.array(sizes), 3, coefficients, rng))
    counts = sum(block.counts.sum(axis=0) for block in blocks)
    assert (counts.sum(axis=0) == 4).all()

    of_last = chances(coefficients.T)[:, rows.repeat(sizes), 2]
    expected = np.zeros(5)
    for outcome in itertools.product([False, True], repeat=4):
        expected[sum(outcome)] += np.where(outcome, of_last, 1 - of_last).prod(axis=1).mean()
    assert np.bincount(counts[2].astype(int)) / 20_000 == pytest.approx(expected, abs=0.01)
    for block in blocks:
        assert block.proba == pytest.approx(
            chances(coefficients.T)[:, block.rows].mean(0), abs=1e-4
        )
