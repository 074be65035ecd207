"""The models of checked rows, against quadrature, enumeration and simulations."""

import itertools

import numpy as np
import pytest
from noisy_tables import answers, checked, covers, hard_rows, random_flips
from scipy.special import expit, softmax
from sklearn.metrics import average_precision_score

import bayesnoise as bn
from bayesnoise._real_labels.checking import PRIOR_SHARES, ErrorModel, Suspicion, TrueClassModel
from bayesnoise._real_labels.inputs import Checks
from bayesnoise._real_labels.logistic import LogisticPosterior


@pytest.mark.parametrize(("rows", "level"), [(0, 0), (1, 0), (12, 0), (40, -3), (40, -9), (40, 4)])
def test_expectation_propagation_matches_quadrature(rows, level):
    rng = np.random.default_rng(rows)
    features = np.column_stack([np.full(rows, 2.2), 0.65 * rng.normal(size=rows)])
    offsets, outcomes = np.full(rows, -1.0), rng.random(rows) < expit(level + features[:, 1])
    grid = np.array(list(itertools.product(np.linspace(-6, 6, 121), repeat=2)))
    likelihood = expit((2 * outcomes - 1) * (offsets + grid @ features.T)).prod(axis=1)
    weights = likelihood * np.exp(-(grid**2).sum(axis=1) / 2)
    evidence = weights.sum() * 0.1**2 / (2 * np.pi)
    weights /= weights.sum()

    posterior = LogisticPosterior.fit(features, offsets, outcomes, np.ones(2))
    assert posterior.log_evidence == pytest.approx(np.log(evidence), abs=0.05)
    assert posterior.mean == pytest.approx(weights @ grid, abs=0.02)
    deviations = np.sqrt(np.cov(grid.T, aweights=weights, ddof=0).diagonal())
    # Without any error the posterior has a long tail, of which a Gaussian misses an eighth.
    tolerance = 0.1 if outcomes.any() else 0.15
    assert np.sqrt(posterior.covariance.diagonal()) == pytest.approx(deviations, rel=tolerance)
    new = np.array([[2.2, -1.0], [2.2, 0.0], [2.2, 1.0]])
    expected = weights @ expit(grid @ new.T - 1)
    assert posterior.probability(new, np.full(3, -1.0)) == pytest.approx(expected, abs=0.01)


def test_the_count_of_unseen_errors_matches_enumeration():
    y, truth, probabilities = hard_rows(14, 2, sharpness=1.0, seed=3)
    suspicion = Suspicion.of(y, probabilities, 1 - probabilities[np.arange(14), y])
    model = ErrorModel.fit(suspicion, Checks(np.arange(9), truth[:9]))

    # Weigh draws from the prior by their likelihood, and list the other rows' 32 outcomes.
    rng = np.random.default_rng(0)
    coefficients = rng.normal(size=(100_000, suspicion.features.shape[1]))
    coefficients *= rng.choice(suspicion.deviations, len(coefficients), p=PRIOR_SHARES)
    log_odds = coefficients @ suspicion.interpolate(suspicion.features.T)
    wrong = expit(log_odds + suspicion.interpolate(suspicion.offsets))
    weights = np.where(y[:9] != truth[:9], wrong[:, :9], 1 - wrong[:, :9]).prod(axis=1)
    weights /= weights.sum()
    expected = np.zeros(6)
    for outcome in itertools.product([False, True], repeat=5):
        chances = np.where(outcome, wrong[:, 9:], 1 - wrong[:, 9:]).prod(axis=1)
        expected[sum(outcome)] += weights @ chances

    counts = model.draw_unseen_errors(2, 40_000, rng).sum(axis=1)
    assert np.bincount(counts, minlength=6) / len(counts) == pytest.approx(expected, abs=0.02)
    assert model.probability[9:] == pytest.approx(weights @ wrong[:, 9:], abs=0.01)


def test_checks_teach_where_wrong_labels_belong():
    rng = np.random.default_rng(0)
    labels, probabilities = np.zeros(3000, int), rng.dirichlet(np.ones(3), 3000)
    expected = softmax(1.5 * np.log(probabilities[:, 1:]) + [1, 0], axis=1)
    truth = 1 + (rng.random(3000) < expected[:, 1])
    model = TrueClassModel.fit(labels, probabilities, Checks(np.arange(3000), truth))
    fitted = model.probability(labels, probabilities)
    assert (fitted[:, 0] == 0).all()
    assert np.abs(fitted[:, 1:] - expected).mean() < 0.02


def _useless_model():
    y, truth, _ = hard_rows(seed=1)
    return y, truth, np.random.default_rng(1).dirichlet([20] * 3, len(y))


NOISE = {
    "hard rows": lambda: hard_rows(),
    "a biased rule": lambda: hard_rows(classes=2, sharpness=8, bias=1),
    "few errors": lambda: hard_rows(classes=2, sharpness=25),
    "half are wrong": lambda: hard_rows(classes=6, sharpness=1.3),
    "random flips": lambda: random_flips([[0.8, 0.2], [0.05, 0.95]], 1000),
    "a useless model": _useless_model,
}


@pytest.mark.parametrize("kind", NOISE)
def test_the_interval_covers_and_narrows(kind):
    y, truth, probabilities = NOISE[kind]()
    noise, rate = bn.label_noise(y, probabilities, rng=0), np.mean(y != truth)
    for checks, runs, least in [(50, 40, 35), (200, 20, 17)]:
        rates = [checked(noise, truth, checks, seed).rate for seed in range(runs)]
        assert sum(covers(each, rate) for each in rates) >= least
        binomial_width = 2 * 1.96 * np.sqrt(rate * (1 - rate) / checks)
        assert np.mean([each.upper - each.lower for each in rates]) < 1.15 * binomial_width


def test_the_confusion_is_covered_after_checks():
    y, truth, probabilities = hard_rows(bias=0.7)
    noise = bn.label_noise(y, probabilities, rng=0)
    counts = np.bincount(3 * truth + y).reshape(3, 3)
    expected, inside, errors = counts / counts.sum(axis=1, keepdims=True), [], []
    for seed in range(15):
        result = checked(noise, truth, 150, seed)
        lower, upper = result.confusion_interval
        inside.append((lower <= expected) & (expected <= upper))
        errors.append(np.abs(result.confusion - expected))
    assert np.mean(inside) >= 0.9
    assert np.mean(errors) < 0.04 < np.abs(noise.confusion - expected).to_numpy().mean()


def test_checks_reveal_a_bias_that_the_model_shares():
    y, truth, probabilities = NOISE["a biased rule"]()
    before = bn.label_noise(y, probabilities, rng=0)
    after = checked(before, truth, 100)
    rows = after.suspects(len(y)).index
    wrong = (y != truth)[rows]
    old, new = (average_precision_score(wrong, n.flip_probability()[rows]) for n in (before, after))
    assert new > max(old + 0.2, 0.8)


def test_clean_labels_keep_zero_in_the_interval():
    y, _, probabilities = hard_rows()
    rate = checked(bn.label_noise(y, probabilities, rng=0), y, 200).rate
    assert rate.lower == 0
    assert rate.upper < 0.02


def test_checking_every_row_gives_the_exact_answer():
    y, truth, probabilities = hard_rows(150)
    noise = bn.label_noise(y, probabilities, verified=answers(truth, range(150)), rng=0)
    assert noise.rate.exact
    assert noise.rate.lower == noise.rate.mean == noise.rate.upper == np.mean(y != truth)
    counts = np.bincount(3 * truth + y).reshape(3, 3)
    for matrix in (noise.confusion, *noise.confusion_interval):
        assert matrix.to_numpy() == pytest.approx(counts / counts.sum(axis=1, keepdims=True))
    assert noise.suspects().empty
    assert noise.to_check(5).empty
    assert "exact" in repr(noise)


def test_checks_find_a_class_that_the_labeller_never_gave():
    _, truth, probabilities = hard_rows()
    probabilities[:, 2] = 0
    probabilities /= probabilities.sum(axis=1, keepdims=True)
    y = (np.random.default_rng(1).random(len(truth)) < probabilities[:, 1]).astype(int)
    noise = checked(bn.label_noise(y, probabilities, classes=range(3), rng=0), truth, 200)
    assert covers(noise.rate, np.mean(y != truth))
    assert noise.clean_proba[2].mean() == pytest.approx(np.mean(truth == 2), abs=0.08)
