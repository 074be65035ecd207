import numpy as np
import pytest
from scipy import stats
from scipy.special import expit, softmax
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics.pairwise import rbf_kernel

from bayesnoise._classes.halfspaces.encoding import Encoding
from bayesnoise._estimator import ridge
from bayesnoise._estimator.floor import Floor, prior
from bayesnoise._estimator.hypotheses import sized_mixture
from bayesnoise._inputs.table import read_table


def test_ridge_scores_match_refitting_without_each_row(monkeypatch):
    monkeypatch.setattr(ridge, "_PENALTIES", np.array([0.5]))
    X = np.random.default_rng(0).normal(size=(30, 3))
    table, targets = read_table(X), np.sign(X[:, 0] * X[:, 1])
    space = ridge.Space.of(table, Encoding.of(table), ranked=True)
    fit, held_out = ridge.Ridge.fit(space, 1.0, table, targets > 0, table)
    kernel = rbf_kernel(stats.zscore(stats.rankdata(X, axis=0)), gamma=1 / 3) + 1

    def refitted(seen):
        peer = KernelRidge(alpha=0.5, kernel="precomputed")
        return peer.fit(kernel[seen][:, seen], targets[seen]).predict(kernel[:, seen])

    expected = [refitted(np.arange(30) != row)[row] for row in range(30)]
    np.testing.assert_allclose(held_out, expected, atol=1e-6)
    np.testing.assert_allclose(fit.score(table), refitted(np.arange(30)), atol=1e-6)


def test_the_floor_matches_brute_force_integration():
    rng = np.random.default_rng(0)
    scores = rng.uniform(-1, 1, 500)
    bits = (rng.random(500) < expit(8 * scores)) ^ (rng.random(500) < 0.15)
    floor = Floor.fit(scores[:, None], bits)

    means, deviations = prior(1)
    log_w, b = (grid.reshape(-1, 1) for grid in np.mgrid[0.5:4.5:40j, -4:4:41j])
    agree = expit((np.exp(log_w) * scores + b) * np.where(bits, 1, -1))
    rates = np.linspace(0.005, 0.295, 30)
    log_joint = np.array([np.log(rate + (1 - 2 * rate) * agree).sum(axis=1) for rate in rates])
    joint = softmax(log_joint + stats.norm(means, deviations).logpdf(np.hstack([log_w, b])).sum(1))
    flips = sum(
        p @ (rate * (1 - agree) / (rate + (1 - 2 * rate) * agree))
        for rate, p in zip(rates, joint, strict=True)
    )
    assert floor.mean == pytest.approx(rates @ joint.sum(axis=1), abs=0.004)
    # Single rows take w and b at their mode, which shows only next to the boundary.
    gaps = np.abs(floor.flip_probability(scores[:, None], bits) - flips)
    assert gaps.mean() < 0.005
    assert gaps.max() < 0.06


def test_the_floors_interval_covers_rates_drawn_from_its_prior():
    rng, covered = np.random.default_rng(0), []
    for _ in range(400):
        rate, (log_w, b) = rng.uniform(0, 0.5), rng.normal(*prior(1))
        scores = rng.uniform(-1, 1, (300, 1))
        clean = rng.random(300) < expit(np.exp(log_w) * scores[:, 0] + b)
        lower, upper = Floor.fit(scores, clean ^ (rng.random(300) < rate)).interval(0.95)
        covered.append(lower <= rate <= upper)
    assert 0.93 <= np.mean(covered) <= 0.97


def test_the_floor_resolves_a_narrow_posterior():
    signs = np.resize([-1.0, 1.0], 40_000)
    floor = Floor.fit(
        signs[:, None] * np.linspace(0.1, 1, 40_000)[:, None],
        (signs > 0) ^ (np.arange(40_000) % 5 == 0),
    )
    found, counted = floor.interval(0.95), stats.beta(8001, 32_001).interval(0.95)
    np.testing.assert_allclose(found, counted, atol=0.001)
    assert np.ptp(found) == pytest.approx(np.ptp(counted), rel=0.05)


@pytest.mark.parametrize(
    ("shape", "depth", "classes"), [((10, 2), 4, 2), ((50, 30), 3, 2), ((5, 400), 2, 1)]
)
def test_the_class_is_sized_to_the_table(shape, depth, classes):
    table = read_table(np.random.default_rng(0).normal(size=shape))
    found = sized_mixture(table, Encoding.of(table)).classes
    assert (found["trees"].depth, len(found)) == (depth, classes)
