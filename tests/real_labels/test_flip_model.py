import pickle

import numpy as np
import pytest
from scipy import stats
from scipy.optimize import approx_fprime
from scipy.special import expit, logit, softmax

from bayesnoise._real_labels.one_label import flip_likelihood
from bayesnoise._real_labels.one_label.flip_likelihood import (
    LOG_WEIGHT_SD,
    OFFSET_SD,
    TOTAL_WEIGHT,
    FlipLikelihood,
)
from bayesnoise._real_labels.one_label.flip_model import (
    SPREADS,
    FlipRateModel,
    flip_probability,
    probability_scores,
)


def fit(scores, labels):
    return FlipRateModel.fit(scores, np.asarray(labels, dtype=int), np.random.default_rng(0))


def two_classes(margins):
    return np.stack([-margins / 2, margins / 2], axis=-1)[None]


def choose(probabilities, rng):
    return (rng.random((len(probabilities), 1)) > probabilities.cumsum(axis=1)[:, :-1]).sum(axis=1)


def simulate(rows, confusion, rng, sharpness=8):
    """Return the clean labels' probabilities, the clean labels and the given ones."""
    probabilities = softmax(sharpness * rng.normal(size=(rows, len(confusion))), axis=1)
    clean = choose(probabilities, rng)
    return probabilities, clean, choose(np.asarray(confusion)[clean], rng)


def uniform_flips(classes, rate):
    return np.where(np.eye(classes), 1 - rate, rate / (classes - 1))


@pytest.mark.parametrize("most_free", [2, 100])
def test_derivatives_match_finite_differences(monkeypatch, most_free):
    monkeypatch.setattr(flip_likelihood, "_MOST_FREE_CLASSES", most_free)
    rng = np.random.default_rng(0)
    destinations = np.array([[0, 0.3, 0.7], [0.5, 0, 0.5], [0.9, 0.1, 0]])
    model = FlipLikelihood(rng.normal(size=(2, 3, 40)), rng.integers(3, size=40), destinations, 1.5)
    point = rng.normal(size=len(model.prior()[0])) / 2

    def derivatives(at):
        return model.derivatives(0.2, at, *model.evaluate(0.2, at)[1:])

    gradient, information = derivatives(point)
    slopes = approx_fprime(point, lambda at: model.evaluate(0.2, at)[0])
    np.testing.assert_allclose(gradient, slopes, atol=1e-4)
    curvatures = approx_fprime(point, lambda at: derivatives(at)[0])
    np.testing.assert_allclose(information, -curvatures, atol=1e-4)


@pytest.mark.parametrize("rates", [(0.15, 0.15), (0.03, 0.3)])
def test_the_posterior_matches_brute_force_integration(rates):
    rng = np.random.default_rng(0)
    levels = np.linspace(-1, 1, 12)
    level = rng.integers(12, size=600)
    clean = rng.random(600) < expit(8 * levels[level])
    y = clean ^ (rng.random(600) < np.take(rates, clean))
    model = fit(two_classes(levels[level]), y)

    # With two classes, only the differences of the offsets and of the effects matter.
    rate, log_w, b, u = np.ogrid[0.005:0.495:50j, 0.5:5:24j, -5:5:25j, -4.5:4.5:31j]
    log_prior = stats.norm(np.log(TOTAL_WEIGHT), LOG_WEIGHT_SD).logpdf(log_w)
    log_prior = log_prior + stats.norm(0, OFFSET_SD * 2**0.5).logpdf(b) - u**2 / 4
    second = expit(np.exp(log_w)[..., None] * levels + b[..., None])
    ones, zeros = np.bincount(level, y), np.bincount(level, ~y)
    log_joint, values = [], []
    for spread, probability in SPREADS.items():
        log_odds = logit(rate) - np.log(1 - y.mean() + y.mean() * np.exp(spread * u))
        up, down = expit(log_odds)[..., None], expit(log_odds + spread * u)[..., None]
        one = (1 - second) * up + second * (1 - down)
        log_likelihood = np.log(one) @ ones + np.log(1 - one) @ zeros
        log_joint.append(np.log(probability) + log_prior + log_likelihood)
        values.append(np.broadcast_arrays(up, down, (1 - second) * up / one))
    joint = softmax(log_joint)
    up, down, flipped = np.einsum("srwbu,sqrwbul->ql", joint, np.array(values))

    found = model.confusion[[0, 1], [1, 0]]
    np.testing.assert_allclose(found, [up[0], down[0]], atol=0.01)
    given_one = model.clean_proba(two_classes(levels), np.ones(12, int))
    # Single rows take w, b and u at their modes, which shows only next to the boundary.
    assert np.abs(given_one[:, 0] - flipped).mean() < 0.03


def test_the_intervals_cover_rates_drawn_from_the_prior():
    rng, covered = np.random.default_rng(0), []
    for _ in range(120):
        margins, rate = rng.uniform(-1, 1, 300), rng.uniform(0, 0.5)
        weight = TOTAL_WEIGHT * rng.lognormal(0, LOG_WEIGHT_SD)
        clean = rng.random(300) < expit(weight * margins + rng.normal())
        model = fit(two_classes(margins), clean ^ (rng.random(300) < rate))
        intervals = model.posterior_interval(0.8), model.interval(0.95)
        covered.append([lower <= rate <= upper for lower, upper in intervals])
    posterior, widened = np.mean(covered, axis=0)
    assert 0.72 <= posterior <= 0.88
    assert widened >= 0.95


def test_a_narrow_posterior_is_resolved():
    signs = np.resize([-1.0, 1.0], 40_000)
    y = (signs > 0) ^ (np.arange(40_000) % 5 == 0)
    found = fit(two_classes(signs * np.linspace(0.1, 1, 40_000)), y).interval(0.95)
    counted = stats.beta(8001, 32_001).interval(0.95)
    np.testing.assert_allclose(found, counted, atol=0.001)
    assert np.ptp(found) == pytest.approx(np.ptp(counted), rel=0.1)


@pytest.mark.parametrize(
    "confusion",
    [
        [[1, 0], [0.6, 0.4]],
        uniform_flips(4, 0.2),
        0.75 * np.eye(4) + 0.25 * np.roll(np.eye(4), 1, axis=1),
        [[1, 0, 0], [0, 1, 0], [0.4, 0, 0.6]],
    ],
)
def test_the_confusion_is_recovered_with_its_uncertainty(confusion):
    rng = np.random.default_rng(0)
    probabilities, clean, y = simulate(3000, confusion, rng)
    model = fit(probability_scores(probabilities), y)
    np.testing.assert_allclose(model.confusion, confusion, atol=0.04)
    np.testing.assert_allclose(model.shares, np.bincount(clean) / 3000, atol=0.02)
    lower, upper = model.interval(0.95)
    assert upper - 0.06 < lower < np.mean(clean != y) < upper
    matrices, shares = model.draw(500, rng)
    np.testing.assert_allclose(matrices.sum(axis=2), 1)
    np.testing.assert_allclose(shares.sum(axis=1), 1)
    assert (np.abs(matrices.mean(axis=0) - confusion) < 4 * matrices.std(axis=0)).all()


def test_flip_probabilities_match_bayes_rule_with_the_true_parameters():
    confusion = uniform_flips(3, 0.2)
    probabilities, _, y = simulate(3000, confusion, np.random.default_rng(0), sharpness=4)
    scores = probability_scores(probabilities)
    model = pickle.loads(pickle.dumps(fit(scores, y)))
    joint = probabilities * confusion.T[y]
    expected = 1 - joint[np.arange(3000), y] / joint.sum(axis=1)
    assert np.abs(flip_probability(model.clean_proba(scores, y), y) - expected).mean() < 0.015
    assert np.abs(model.clean_proba(scores) - probabilities).mean() < 0.015


@pytest.mark.parametrize("sharpness", [3, 1000])
def test_probabilities_that_include_the_flips_cannot_tell_them_from_overlap(sharpness):
    confusion = uniform_flips(2, 0.2)
    probabilities, _, y = simulate(5000, confusion, np.random.default_rng(0), sharpness)
    lower, upper = fit(probability_scores(probabilities @ confusion), y).interval(0.95)
    assert lower == 0
    assert 0.2 < upper < 0.25


@pytest.mark.parametrize("sharpness", [2, 8])
@pytest.mark.parametrize(
    "confusion", [uniform_flips(2, 0.15), np.array([[1, 0], [0.3, 0.7]]), uniform_flips(3, 0.2)]
)
def test_a_floor_under_calibrated_probabilities_is_read_as_flips(confusion, sharpness):
    rng = np.random.default_rng(0)
    probabilities, clean, y = simulate(4000, confusion, rng, sharpness)
    model, _ = FlipRateModel.fit_probabilities(probabilities @ confusion, y, rng)
    np.testing.assert_allclose(model.confusion, confusion, atol=0.06)
    lower, upper = model.interval(0.95)
    assert 0 == lower < np.mean(clean != y) < upper


def test_overlap_alone_gives_a_rate_near_0():
    probabilities, _, y = simulate(3000, np.eye(3), np.random.default_rng(0), sharpness=2)
    model = fit(probability_scores(probabilities), y)
    assert 0 == model.interval(0.95)[0] < model.mean < 0.01


def test_many_classes_and_more_rows_than_are_fitted(monkeypatch):
    monkeypatch.setattr(flip_likelihood, "_MOST_FREE_CLASSES", 10)
    probabilities, clean, y = simulate(5000, uniform_flips(30, 0.1), np.random.default_rng(0))
    scores = probability_scores(probabilities)
    model = fit(scores, y)
    assert model.mean == pytest.approx(0.1, abs=0.015)
    assert np.mean((flip_probability(model.clean_proba(scores, y), y) > 0.5) == (clean != y)) > 0.98


@pytest.mark.parametrize(
    ("probabilities", "y"),
    [
        (np.eye(3)[[0, 0, 1, 1, 1, 0]], [0, 0, 1, 1, 2, 1]),
        (np.eye(3)[[0, 1]], [0, 1]),
        (np.eye(2)[[1, 0, 1, 0]], [0, 1, 0, 1]),
        (np.full((5, 2), 0.5), [0, 0, 0, 0, 0]),
        (np.array([[0.3, 0.7]]), [1]),
    ],
)
def test_degenerate_input_gives_finite_answers(probabilities, y):
    scores = probability_scores(probabilities)
    model = fit(scores, y)
    np.testing.assert_allclose(model.clean_proba(scores, np.array(y)).sum(axis=1), 1)
    np.testing.assert_allclose(model.draw(10, np.random.default_rng(0))[0].sum(axis=2), 1)
    lower, upper = model.interval(0.95)
    assert 0 == lower < model.mean < upper < 1
