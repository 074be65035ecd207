"""What a posterior gives: predictions, draws, the noise rate, comparisons, warnings, displays."""

import dataclasses
import inspect

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, special, stats

import bayesnoise as bn
from bayesnoise._core.noise.prior import NoisePrior

ETA = np.linspace(0, 1, 200_001)[1:-1]


def tempered_likelihood(k, m, lam):
    return ETA**k * (1 - ETA) ** (m - k) * ((1 - ETA) ** lam + ETA**lam) ** (-m / lam)


@pytest.mark.parametrize("lam", [0.5, 1, 3])
def test_predict_proba_averages_the_rate_jointly_with_the_hypothesis(lam):
    y = np.arange(12) % 2 == 0
    P = y[:, None] ^ (np.arange(12)[:, None] < [2, 4])
    rate, half = special.expit(lam * special.logit(ETA)), ETA <= 0.5
    first, second = (tempered_likelihood(k, 12, lam) * half for k in (2, 4))
    expected = (first @ (1 - rate) + second @ rate) / (first + second).sum()
    post = bn.full_bayes(bn.Columns().tally(P, y), lam=lam)
    assert post.predict_proba([[True, False]])[0, 1] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(("k", "lam"), [(0, 1), (10, 1), (14, 1), (3, 0.7), (3, 5), (14, 2)])
@pytest.mark.parametrize("support", ["half", "full"])
@pytest.mark.parametrize("noise", [None, stats.beta(2, 5)])
def test_draws_of_eta_follow_its_posterior(k, lam, support, noise):
    theta = NoisePrior(20, lam, noise, support).draw_theta(
        np.full(4000, k), np.random.default_rng(0)
    )
    density = tempered_likelihood(k, 20, lam) * (noise.pdf(ETA) if noise else 1)
    cdf = np.cumsum(density * ((support == "full") | (ETA <= 0.5)))
    test = stats.kstest(special.expit(theta), lambda x: np.interp(x, ETA, cdf / cdf[-1]))
    assert test.pvalue > 1e-3


@pytest.mark.parametrize(
    ("errors", "m"), [([0], 5), ([3, 30], 200), ([480, 520], 1000), ([900], 1000)]
)
def test_the_noise_rate_has_the_posterior_quantiles(errors, m):
    errors = np.array(errors)
    log_prior = m * stats.bernoulli(np.minimum(errors / m, 0.5)).entropy()
    rate = bn.noise_rate(bn.tally_errors(errors, m, log_prior=log_prior), prob=0.9)
    eta = np.linspace(0, 0.5, 400_001)[:, None]
    logs = special.xlogy(errors, eta) + special.xlog1py(m - errors, -eta) + log_prior
    density = np.exp(logs - logs.max()).sum(axis=1)
    cdf = integrate.cumulative_trapezoid(density, initial=0)
    ends = np.interp([0.05, 0.95], cdf / cdf[-1], eta[:, 0])
    mean = integrate.trapezoid(density * eta[:, 0]) / cdf[-1]
    assert (rate.mean, rate.lower, rate.upper) == pytest.approx((mean, *ends), abs=1e-7)


def test_the_interval_covers_rates_drawn_from_the_model():
    rng, covered = np.random.default_rng(0), []
    for _ in range(600):
        P, eta = rng.random((40, 6)) < 0.5, rng.uniform(0, 0.5)
        y = P[:, rng.integers(6)] ^ (rng.random(40) < eta)
        rate = bn.noise_rate(bn.tally_errors((y[:, None] != P).sum(0), 40))
        covered.append(rate.lower <= eta <= rate.upper)
    assert 0.93 <= np.mean(covered) <= 0.97


def test_a_comparison_measures_distance_over_hypotheses():
    both = bn.compare(bn.tally_errors([3, 3, 4, 9], 20, prior=[1, 2, 4, 3]), lam=2)
    for one in both:
        q = both[one].probabilities
        assert both.table.loc[one, "probability"] == pytest.approx(q.max())
        assert both.table.loc[one, "hypothesis"] == f"h[{q.argmax()}]"
        assert both.table.loc[one, "effective_hypotheses"] == pytest.approx(
            np.exp(stats.entropy(q))
        )
        for other in both:
            distance = np.abs(q - both[other].probabilities).sum() / 2
            assert both.distances.loc[one, other] == pytest.approx(distance, abs=1e-12)


def test_the_plot_of_a_comparison_keeps_the_mass_when_it_bins():
    ax = bn.compare(bn.tally_errors(np.arange(100, 500), 1000), lam=100).plot()
    assert [line.get_ydata().sum() for line in ax.lines[:3]] == pytest.approx([1] * 3, abs=0.025)


def test_results_are_frozen():
    post = bn.full_bayes(bn.tally_errors([1, 2], 10))
    with pytest.raises(dataclasses.FrozenInstanceError):
        post.eta = 0.1
    with pytest.raises(ValueError, match="read-only"):
        post.error_distribution[0] = 1


ROWS, LABELS = np.arange(6.0)[:, None], np.arange(6) > 2
BOUNDED = bn.Stumps(bounds=(0, 6))
LOGLIK = np.log(np.where(LABELS[:, None], [0.1, 0.9], [0.9, 0.1]))
LACKING = {
    "counts": (
        lambda: bn.full_bayes(bn.tally_errors([1, 2], 10)),
        {"feature_probabilities", "class_probabilities", "beta", "fixed_points"},
    ),
    "too many rows for an array": (
        lambda: bn.empirical_bayes(bn.tally_errors([1, 2], 10**9)),
        {"feature_probabilities", "class_probabilities", "error_distribution"},
    ),
    "their spectrum": (lambda: bn.tally_errors([1, 2], 10**9).spectrum, {"log_mass"}),
    "no list": (
        lambda: bn.empirical_bayes(BOUNDED.tally(ROWS, LABELS)),
        {"probabilities", "log_probabilities", "class_probabilities"},
    ),
    "one hypothesis of a mixture": (
        lambda: bn.mdl(bn.Mixture([bn.Stumps()]).tally(ROWS, LABELS)),
        {"beta", "fixed_points"},
    ),
    "given": (lambda: bn.given(BOUNDED, ROWS, LOGLIK), {"probabilities"}),
    "given a mixture": (lambda: bn.given(bn.Mixture([BOUNDED]), ROWS, LOGLIK), {"probabilities"}),
}


@pytest.mark.parametrize("case", LACKING)
def test_an_attribute_that_a_result_lacks_is_absent(case):
    make, expected = LACKING[case]
    result = make()
    public = {name for name in dir(result) if not name.startswith("_")}
    assert {name for name in public if not hasattr(result, name)} == expected
    assert inspect.getmembers(result)


def test_text_from_the_data_stays_text():
    name, labels = "<script>$x_{$</script>", ["<b>$\\bad{$", "a & b"]
    both = bn.compare(bn.Stumps().tally(pd.DataFrame({name: [1, 2, 3, 4]}), np.repeat(labels, 2)))
    post = both["full_bayes"]
    for page in (result._repr_html_() for result in (both, post, both.table, post.top())):
        assert "&lt;script&gt;" in page
        assert "<script>" not in page
        assert "<b>" not in page
    assert f"{name} <= 2.5 -> {labels[0]}" in repr(post)
    both.plot().figure.canvas.draw()


def noisy_halves(size, flip_first, flip_second, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(size, 3))
    return X, (X[:, 0] > 0) ^ (rng.random(size) < np.where(X[:, 0] > 0, flip_second, flip_first))


@pytest.mark.parametrize("seed", range(8))
def test_symmetric_flips_raise_no_warning(seed):
    rate = 0.04 * seed
    tally = bn.Stumps().tally(*noisy_halves(400, rate, rate, seed))
    assert bn.noise_rate(tally).mean == pytest.approx(rate, abs=0.06)


def test_a_collapse_to_the_prior_is_reported():
    tally = bn.Stumps().tally(*noisy_halves(200, 0.2, 0.2))
    with pytest.warns(bn.BayesNoiseWarning, match="collapsed to the prior"):
        assert bn.empirical_bayes(tally, lam="sqrt").kl_bits == pytest.approx(0)


@pytest.mark.parametrize("hypotheses", [bn.Stumps(), bn.Trees(depth=2)])
def test_a_constant_winner_is_reported(hypotheses):
    rng = np.random.default_rng(0)
    y = rng.random(1000) < 0.02
    tally = hypotheses.tally(rng.normal(size=(1000, 3)) + 0.5 * y[:, None], y)
    with pytest.warns(bn.BayesNoiseWarning, match="constant hypothesis.*True look flipped"):
        bn.full_bayes(tally)


def test_one_sided_flips_are_reported():
    post = bn.full_bayes(bn.Stumps().tally(*noisy_halves(400, 0, 0.3)))
    with pytest.warns(bn.BayesNoiseWarning, match="not symmetric"):
        post.flip_probability()


def test_a_class_that_cannot_fit_is_reported():
    X = np.random.default_rng(0).normal(size=(500, 2))
    with pytest.warns(bn.BayesNoiseWarning, match="fits poorly.*cluster"):
        bn.noise_rate(bn.Stumps().tally(X, X.sum(axis=1) > 0))
    with pytest.warns(bn.BayesNoiseWarning, match="fits poorly.*errs on"):
        bn.noise_rate(bn.Columns().tally(X > 0, X.prod(axis=1) > 0))


def test_a_rare_class_that_was_found_is_no_constant():
    rng = np.random.default_rng(0)
    x = rng.random(5000)
    post = bn.full_bayes(bn.Stumps().tally(x, (x > 0.98) ^ (rng.random(5000) < 0.1)))
    assert post.predict([0.9, 0.99]).tolist() == [False, True]


@pytest.mark.filterwarnings("ignore:.*collapsed to the prior")
@pytest.mark.parametrize(("limit", "near"), [(0, 1e-8), (np.inf, 1e9)])
@pytest.mark.parametrize("rule", [bn.full_bayes, bn.empirical_bayes])
@pytest.mark.parametrize("errors", [1, 6])
def test_predictions_under_a_noise_density_have_limits(rule, limit, near, errors):
    tally = bn.Columns().tally(np.arange(12) < errors, np.zeros(12, bool))
    at, by = (rule(tally, lam=lam, noise=stats.beta(2, 8)) for lam in (limit, near))
    np.testing.assert_allclose(at.predict_proba([True]), by.predict_proba([True]), atol=1e-5)


def test_too_many_draws_are_refused():
    post = bn.full_bayes(bn.tally_errors([1, 2], 10))
    for draw in (lambda: post.sample(10**12), lambda: post.to_arviz(draws=10**12)):
        with pytest.raises(ValueError, match="limit.*batches"):
            draw()
