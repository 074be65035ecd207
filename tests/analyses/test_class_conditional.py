"""The posterior with two flip rates, against integration on a grid and simulated truth."""

import pickle
from math import comb, log

import arviz as az
import numpy as np
import pytest
from pymc_cases import thresholds
from scipy import stats

import bayesnoise as bn
from bayesnoise._core.noise import beta_pair


def on_a_grid(P, y, prior, noise, support):
    """Return P(h, S), and the two rates with their weights, by Gauss-Legendre quadrature."""
    nodes, weights = np.polynomial.legendre.leggauss(80)
    eta0, share = np.meshgrid((nodes + 1) / 2, (nodes + 1) / 2, indexing="ij")
    room = 1 - eta0 if support == "half" else 1
    eta0, eta1, weight = (
        eta0.ravel(),
        (share * room).ravel(),
        (np.outer(weights, weights) * room).ravel(),
    )
    weight = weight * noise[0].pdf(eta0) * noise[1].pdf(eta1)
    one = np.where(P[..., None], 1 - eta1, eta0)
    joint = (
        np.where(y[:, None, None], one, 1 - one).prod(0) * weight / weight.sum() * prior[:, None]
    )
    return joint, np.array([eta0, eta1]), one


@pytest.mark.parametrize("support", ["half", "full"])
@pytest.mark.parametrize("shapes", [((1, 1), (1, 1)), ((2, 8), (3, 2))])
def test_agrees_with_integration(shapes, support):
    P, y = thresholds(m=25, size=4, rate=0.3)
    P = np.column_stack([P, ~P[:, 1], np.ones(25, bool), P[:, 0]])
    prior, noise = np.array([1, 2, 3, 4, 5, 5, 0]) / 20, [stats.beta(*s) for s in shapes]
    post = bn.class_conditional(bn.Columns(prior).tally(P, y), noise=noise, support=support)
    joint, rates, one = on_a_grid(P, y, prior, noise, support)
    assert post.log_evidence == pytest.approx(np.log(joint.sum()), abs=1e-9)
    joint /= joint.sum()
    q, means = joint.sum(1), rates @ joint.sum(0)
    np.testing.assert_allclose(post.probabilities, q, rtol=1e-9)
    np.testing.assert_allclose(post.rates, means, rtol=1e-9)
    np.testing.assert_allclose(post.rates_sd**2, rates**2 @ joint.sum(0) - means**2, rtol=1e-8)
    np.testing.assert_allclose(post.vote(P), P @ q, rtol=1e-9)
    np.testing.assert_allclose(post.flip_probability(), (y[:, None] != P) @ q, rtol=1e-9)
    np.testing.assert_allclose(post.predict_proba(P)[:, 1], (one * joint).sum((1, 2)), rtol=1e-9)
    draws = post.draws(20_000, rng=0)
    np.testing.assert_allclose(draws[["eta0", "eta1"]].mean(), means, atol=0.008)
    np.testing.assert_allclose(draws[["eta0", "eta1"]].std(), post.rates_sd, atol=0.008)
    assert post.top(9).index.tolist() == np.argsort(-q)[:6].tolist()


@pytest.mark.parametrize("pair", [(900, 3, 1200, 2), (50, 51, 4000, 4000), (1, 1, 3, 900)])
def test_chance_of_the_restriction_keeps_relative_accuracy(pair):
    # For whole shapes the variables are order statistics, and the chance is a count of orders.
    a, b, c, d = pair
    first, second, drawn = a + b - 1, c + d - 1, a + d - 1
    orders = sum(comb(first, j) * comb(second, drawn - j) for j in range(a, min(first, drawn) + 1))
    expected = log(orders) - log(comb(first + second, drawn))
    found = beta_pair.log_chance(np.array(pair, float)[:, None])
    assert found == pytest.approx([expected], abs=1e-9)


def test_chance_of_the_restriction_for_fractional_shapes():
    expected = stats.beta(2.5, 1.5).expect(lambda v: stats.beta(0.5, 0.7).cdf(1 - v))
    assert np.exp(beta_pair.log_chance(np.c_[[0.5, 0.7, 2.5, 1.5]])) == pytest.approx([expected])


def test_a_hypothesis_far_worse_than_chance_has_exact_draws():
    y = np.arange(4000) % 4 == 0
    post = bn.class_conditional(bn.Columns().tally(~y[:, None], y))
    draws = post.draws(4000, rng=0)
    assert (draws["eta0"] + draws["eta1"] <= 1).all()
    np.testing.assert_allclose(draws[["eta0", "eta1"]].mean(), post.rates, atol=5e-4)
    np.testing.assert_allclose(draws[["eta0", "eta1"]].std(), post.rates_sd, rtol=0.05)


@pytest.mark.parametrize("truth", [(0.0, 0.3), (0.27, 0.48), (0.1, 0.6)])
def test_recovers_the_rates_and_the_stump(truth):
    rng = np.random.default_rng(0)
    X = rng.random((3000, 3))
    clean = X[:, 1] > 0.4
    y = np.where(clean ^ (rng.random(3000) < np.take(truth, clean.astype(int))), "yes", "no")
    post = pickle.loads(pickle.dumps(bn.class_conditional(bn.Stumps().tally(X, y))))
    assert (np.abs(post.rates - truth) < 3 * post.rates_sd).all()
    assert np.mean((post.predict(X) == "yes") != clean) < 0.02
    assert "rate of yes flipped to no" in repr(post)


def test_refusals():
    x, y = np.arange(4.0)[:, None], [0, 0, 1, 1]
    with pytest.raises(ValueError, match="needs rows"):
        bn.class_conditional(bn.tally_errors([1], 4))
    with pytest.raises(ValueError, match="a class that is a list"):
        bn.class_conditional(bn.Stumps(bounds=(0, 4)).tally(x, y))
    for noise in (
        0.1,
        stats.norm(),
        stats.beta(2, 2, scale=0.5),
        stats.beta(-1, 2),
        [stats.beta(1, 1)],
    ):
        with pytest.raises(TypeError, match="noise must be a Beta"):
            bn.class_conditional(bn.Stumps().tally(x, y), noise=noise)


def test_ties_and_draws_are_those_of_a_posterior():
    P, y = np.array([[1, 1, 0, 1, 1], [1, 1, 0, 1, 1]]).T, [1, 1, 0, 1, 1]
    tally = bn.Columns().tally(P, y)
    post = bn.class_conditional(tally)
    assert post.predict([[0, 1]]).tolist() == bn.full_bayes(tally).predict([[0, 1]]).tolist() == [1]
    names = [str(h) for h in post.sample(2000, rng=0)]
    assert names.count("h[0]") / 2000 == pytest.approx(0.5, abs=0.04)
    for call in (post.draws, post.sample):
        with pytest.raises(ValueError, match="past the limit"):
            call(10**8)


def test_a_very_sharp_prior_is_integrated_or_refused():
    # Both rates are 1/2 - s, with s half-normal, and the labels then say next to nothing.
    y, noise = np.array([0, 1, 1, 0]), stats.beta(4e8, 4e8)
    post = bn.class_conditional(bn.Columns().tally(np.c_[y, 1 - y], y), noise=noise)
    np.testing.assert_allclose(0.5 - post.rates, noise.std() / np.sqrt(np.pi), rtol=1e-3)
    np.testing.assert_allclose(post.rates_sd, noise.std() * np.sqrt(1 - 1 / np.pi), rtol=1e-3)
    np.testing.assert_allclose(post.probabilities, 0.5, atol=1e-3)
    X = np.random.default_rng(0).random((1000, 20))
    with pytest.raises(ValueError, match="too sharp"):
        bn.class_conditional(bn.Stumps().tally(X, X[:, 0] > 0.5), noise=noise)
    with pytest.raises(ValueError, match="too sharp"):
        bn.class_conditional(post.tally, noise=stats.beta(1e14, 9e14))


@pytest.mark.parametrize("support", ["half", "full"])
def test_the_export_scores_and_replicates_rows_as_refits_do(support):
    P, y = thresholds(m=25, size=4, rate=0.3)
    P = np.column_stack([P, np.ones(25, bool)])
    options = {"noise": (stats.beta(0.5, 2), stats.beta(3, 2)), "support": support}
    post = bn.class_conditional(bn.Columns().tally(P, y), **options)
    idata = post.to_arviz(draws=2000, rng=0)
    without = [
        bn.class_conditional(bn.Columns().tally(np.delete(P, i, 0), np.delete(y, i)), **options)
        for i in range(25)
    ]
    scores = [post.log_evidence - other.log_evidence for other in without]
    np.testing.assert_allclose(idata.log_likelihood["y"].mean(("chain", "draw")), scores, rtol=1e-8)
    replicated = idata.posterior_predictive["y"].mean(("chain", "draw"))
    np.testing.assert_allclose(replicated, post.predict_proba(P)[:, 1], atol=0.025)
    means = [idata.posterior[name].mean() for name in ("eta0", "eta1")]
    np.testing.assert_allclose(means, post.rates, atol=0.01)
    assert (idata.posterior["errors"] == post.tally.errors[idata.posterior["h"]]).all()


def test_arviz_ranks_two_rates_above_one_when_flips_are_one_sided(tmp_path):
    truth, y = np.repeat([0, 1], 100), np.repeat([0, 1, 0, 1], [99, 1, 35, 65])
    tally = bn.Columns().tally(np.column_stack([truth, np.roll(truth, 1)]), y)
    bn.class_conditional(tally).to_arviz(draws=200, rng=0).to_netcdf(str(tmp_path / "two.nc"))
    one = bn.full_bayes(tally).to_arviz(draws=200, rng=0)
    assert az.compare({"one": one, "two": az.from_netcdf(tmp_path / "two.nc")}).index[0] == "two"
