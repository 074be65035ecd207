"""Certificates: their arithmetic, their refusals, and how often they fail."""

import functools
import itertools
import pickle

import numpy as np
import pytest
from scipy import stats

import bayesnoise as bn
from bayesnoise import bounds
from bayesnoise._posterior.certificate import _unspent_share, certify, certify_choice, refusal

DATA_SETS = 1_000
# x is uniform on these cells, so that every true error is a finite sum.
CELLS = 64


def columns_problem(kind):
    """Return each hypothesis's prediction and the clean label on each cell, and the flip rate."""
    rng = np.random.default_rng(0)
    truth = rng.random(CELLS) < 0.5
    if kind == "coins":  # Every hypothesis is useless, so all that a rule finds is luck.
        return rng.random((CELLS, 300)) < 0.5, truth, 0.45
    if kind == "one":  # With KL = 0 the bound is at its tightest.
        return (truth ^ (rng.random(CELLS) < 0.1))[:, None], truth, 0.1
    return truth[:, None] ^ (rng.random((CELLS, 40)) < 0.2), truth, 0.02


@pytest.mark.filterwarnings("ignore::bayesnoise.BayesNoiseWarning")
@pytest.mark.parametrize(("kind", "m"), [("coins", 60), ("one", 300), ("committee", 1_500)])
def test_certificates_fail_no_more_often_than_delta(kind, m):
    predictions, truth, eta = columns_problem(kind)
    wrong, rng, delta = predictions != truth[:, None], np.random.default_rng(1), 0.05
    rules = itertools.cycle([bn.full_bayes, bn.empirical_bayes, bn.profile, bn.mdl])
    lams = itertools.cycle([0.3, 1, 5, "sqrt", 2_000])
    failures, slack, methods = 0, [], set()
    for _, rule, lam in zip(range(DATA_SETS), rules, lams, strict=False):
        cells = rng.integers(CELLS, size=m)
        y = truth[cells] ^ (rng.random(m) < eta)
        post = rule(bn.Columns().tally(predictions[cells], y), lam=lam)
        promise = post.certificate(delta=delta, least_noise=eta / 2)
        share = wrong @ post.probabilities
        clean = np.array([share.mean(), np.mean(share >= 0.5)])
        truths = np.r_[eta + (1 - 2 * eta) * clean, clean]
        gaps = [promise.gibbs, promise.vote, promise.clean_gibbs, promise.clean_vote] - truths
        failures += gaps.min() < 0
        slack.append(gaps[0])
        methods.add(promise.vote_method)
    assert failures <= delta * DATA_SETS
    # The test is not passed by a vacuous bound.
    assert np.median(slack) < 2 / np.sqrt(m)
    assert kind != "committee" or len(methods) > 1


def test_the_pilots_bound_fails_almost_as_often_as_delta_allows_and_no_more():
    m, truth = 150, 0.2

    @functools.cache
    def bound(fewest):
        fit = bn.mdl(bn.tally_errors([fewest, *[m // 2] * 4], m))._solution.fit
        return certify_choice(fit, grouped=False, delta=0.05, least_noise=None).vote

    # Five equally good hypotheses, of which MDL takes the luckiest.
    errors = np.random.default_rng(0).binomial(m, truth, (DATA_SETS, 5))
    failures = sum(bound(fewest) < truth for fewest in errors.min(axis=1))
    assert 0.02 * DATA_SETS < failures <= 0.05 * DATA_SETS


def test_the_exact_failure_probability_for_one_hypothesis():
    m, delta = 80, 0.2
    promised = np.array(
        [bn.mdl(bn.tally_errors([k], m)).certificate(delta=delta).gibbs for k in range(m + 1)]
    )
    for truth in np.linspace(0.01, 0.99, 99):
        assert stats.binom.pmf(np.flatnonzero(promised < truth), m, truth).sum() <= delta


@pytest.mark.parametrize("m", [1, 2, 7, 8, 30, 1_000, 100_000])
def test_the_binomial_tail_spends_only_what_maurers_inequality_leaves(m):
    k = np.arange(m + 1)
    moment = stats.binom.pmf(k, m, k / m).sum()  # E exp(m kl), at any true error.
    assert moment / (2 * np.sqrt(m)) + max(_unspent_share(m), 0) <= 1 + 1e-12


def test_mdl_gets_the_binomial_tail_and_pays_for_its_choice():
    found = bn.mdl(bn.tally_errors([50, 300, 310, 320], 1_000)).certificate()
    spent = 4 * stats.binom.cdf(50, 1_000, found.vote)
    assert spent == pytest.approx(0.05 * _unspent_share(1_000))
    assert found.gibbs == found.vote < bounds.maurer(0.05, np.log(4), 1_000) - 0.008


def test_delta_is_shared_between_the_bounds():
    tally, m = bn.tally_errors([1], 5_000), 5_000
    alone = certify(tally, 0.1, 3.0, None, delta=0.04)
    assert alone.gibbs == bounds.maurer(0.1, 3, m, delta=0.04)
    assert (alone.vote, alone.vote_method) == (2 * alone.gibbs, "first-order")
    assert alone.clean_gibbs is None

    agreed = certify(tally, 0.1, 3.0, np.repeat([1.0, 0.0], [500, 4_500]), delta=0.04)
    assert agreed.gibbs == pytest.approx(bounds.maurer(0.1, 3, m, delta=0.02))
    assert (agreed.vote, agreed.vote_method) == (2 * agreed.gibbs, "first-order")

    diverse = certify(tally, 0.05, 3.0, np.full(m, 0.05), delta=0.04)
    assert diverse.vote_method == "tandem"
    assert diverse.vote == pytest.approx(bounds.tandem(0.05**2, 3, m, delta=0.01))

    m = 10**6
    weak = certify(bn.tally_errors([1], m), 0.4, 3.0, np.full(m, 0.4), delta=0.04)
    split = bounds.kl_lower(0.48, (6 + np.log(2_000 / 0.01)) / m)
    assert weak.vote_method == "C-bound"
    assert weak.vote == pytest.approx(1 - (1 - 2 * weak.gibbs) ** 2 / (1 - 2 * split))


@pytest.mark.parametrize("error", [0.15, 0.24, 0.45, 0.6])
def test_clean_bounds_are_the_worst_over_all_allowed_rates(error):
    found = certify(bn.tally_errors([1], 10**5), error, 0.0, None, least_noise=0.1)
    eta = np.linspace(0.1, 0.4999, 1_000)
    worst = min(((found.gibbs - eta) / (1 - 2 * eta)).max(), 1)
    assert found.clean_gibbs == pytest.approx(worst)
    assert found.clean_vote == pytest.approx(min(2 * worst, 1))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"least_noise": 0.3}, "contradicts the data"),
        ({"least_noise": 0.5}, "below 1/2"),
        ({"least_noise": -0.1}, "least_noise must lie in"),
        ({"delta": 1}, "delta must lie in"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        bn.profile(bn.tally_errors([100], 1_000)).certificate(**options)


def test_a_fitted_prior_is_refused_with_its_remedy():
    tally = bn.Stumps().tally([[1], [2], [3], [4]], [0, 0, 1, 1])
    assert "has seen the rows" in refusal(tally)
    assert tally.spectrum.remedy in refusal(tally)
    with pytest.raises(ValueError, match="has seen the rows"):
        certify(tally, 0.0, 1.0, None)


def test_an_estimate_is_refused():
    tally = bn.tally_errors([1], 10)
    assert refusal(tally) is None
    tally.spectrum = bn.Spectrum.from_errors([1], 10, exact=False, independence="fixed")
    assert "is an estimate" in refusal(tally)


def test_it_says_what_it_rests_on_and_prints_safe_numbers():
    promised = bn.profile(bn.tally_errors([100], 1_000)).certificate()
    fixed = bn.profile(
        bn.Stumps(bounds=(0, 50)).tally(np.arange(50), np.arange(50) > 20)
    ).certificate()
    assert "your promise" in repr(promised)
    assert "your promise" in promised._repr_html_()
    assert "promise" not in repr(fixed)
    clean = bn.profile(bn.tally_errors([100], 1_000)).certificate(least_noise=0.05)
    assert "every row" in repr(clean)
    printed = float(repr(promised).splitlines()[1].split()[-1])
    assert promised.gibbs <= printed < promised.gibbs + 1e-4
    assert pickle.loads(pickle.dumps(promised)) == promised
