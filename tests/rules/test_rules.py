"""The rules against their definitions, and the properties that follow from the theory."""

import definitions
import mpmath as mp
import numpy as np
import pytest
from definitions import lambdas, problems, supports
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from scipy import special, stats

import bayesnoise as bn

pytestmark = pytest.mark.filterwarnings("ignore:.*collapsed to the prior")

RULES = [bn.full_bayes, bn.empirical_bayes, bn.profile, bn.mdl]
any_lambda = st.sampled_from([0, 1e-200, 1e-8, 1e-3, 0.5, 1, 1.01, 3, 1e3, 1e9, 1e200, np.inf])


def tally_of(problem):
    errors, m, prior = problem
    return bn.tally_errors(errors, m, prior=prior)


@given(problems(), lambdas, supports)
def test_profile_matches_its_definition(problem, lam, support):
    post = bn.profile(tally_of(problem), lam=lam, support=support)
    np.testing.assert_allclose(post.probabilities, definitions.profile(*problem, lam, support))


@given(problems(), lambdas, supports, st.sampled_from(["entropy", "binomial"]))
def test_mdl_has_the_shortest_code(problem, lam, support, code):
    post = bn.mdl(tally_of(problem), lam=lam, support=support, code=code)
    lengths = definitions.mdl_objective(*problem, lam, support, code)
    assert post.probabilities.max() == 1
    assert post.probabilities @ lengths == pytest.approx(lengths.min(), abs=1e-9)
    assert post.kl_bits == pytest.approx(-np.log2(post.probabilities @ problem[2]), abs=1e-9)


@settings(max_examples=12)
@given(problems(max_hypotheses=3), lambdas, supports)
def test_full_bayes_matches_high_precision_integrals(problem, lam, support):
    post = bn.full_bayes(tally_of(problem), lam=lam, support=support)
    q, eta, log_evidence = definitions.full_bayes(*problem, lam, support)
    np.testing.assert_allclose(post.probabilities, q, rtol=1e-8)
    assert (post.eta, post.log_evidence) == pytest.approx((eta, log_evidence), rel=1e-8)


@pytest.mark.parametrize("lam", [0.5, 1, 4])
@pytest.mark.parametrize(
    ("noise", "density", "edges"),
    [
        (stats.uniform(0.05, 0.1), lambda x: 1, [0.05, 0.15]),
        (stats.uniform(0.6, 0.3), lambda x: 1, [0.6, 0.9]),
        (stats.norm(0.2, 0.01), lambda x: mp.npdf(x, 0.2, 0.01), [0.05, 0.15, 0.2, 0.25, 0.35]),
        (stats.Normal(mu=0.4, sigma=0.2), lambda x: mp.npdf(x, 0.4, 0.2), [0, 0.5, 1]),
        (stats.triang(0.25, scale=0.4), lambda x: min(3 * x, 0.4 - x), [0, 0.1, 0.4]),
        (
            stats.rv_histogram(([1, 0, 3], [0, 0.1, 0.2, 0.3]), density=True)(),
            lambda x: 1 if x < 0.1 else 3 * (x > 0.2),
            [0, 0.1, 0.2, 0.3],
        ),
    ],
)
def test_any_scipy_density_is_a_noise_prior(noise, density, edges, lam):
    problem = (np.array([0, 4, 19]), 25, np.array([0.01, 0.5, 0.49]))
    options = {"lam": lam, "noise": noise, "support": "full"}
    post = bn.full_bayes(tally_of(problem), **options)
    q, eta, log_evidence = definitions.full_bayes(*problem, lam, "full", density, edges)
    np.testing.assert_allclose(post.probabilities, q, rtol=1e-7)
    assert (post.eta, post.log_evidence) == pytest.approx((eta, log_evidence), rel=1e-7)

    def height(eta):
        with np.errstate(divide="ignore"):
            return definitions.log_marginal(eta, *problem, lam) + noise.logpdf(eta)

    found = bn.empirical_bayes(tally_of(problem), **options).eta
    nearby = np.clip(found + np.array([-1e-10, 0, 1e-10]), 0, 1)  # The peak may be at a jump.
    assert height(nearby).max() >= height(np.linspace(0, 1, 20_000)).max() - 1e-6


@pytest.mark.parametrize("rule", [bn.full_bayes, bn.empirical_bayes])
@pytest.mark.parametrize("lam", [1, 7])
def test_a_known_rate_gives_plain_bayes(rule, lam):
    errors, prior = np.array([1, 2, 6]), np.array([0.1, 0.3, 0.6])
    post = rule(bn.tally_errors(errors, 10, prior=prior), noise=0.2, lam=lam)
    joint = prior * 0.2**errors * 0.8 ** (10 - errors)
    np.testing.assert_allclose(post.probabilities, joint / joint.sum())
    assert (post.eta, post.log_evidence) == pytest.approx((0.2, np.log(joint.sum())))
    assert rule(bn.tally_errors([0, 1], 10), noise=0).probabilities.tolist() == [1, 0]
    with pytest.raises(ValueError, match="impossible"):
        rule(bn.tally_errors(errors, 10), noise=0)


@settings(max_examples=150)
@given(problems(), lambdas, supports)
def test_empirical_bayes_finds_the_global_maximum(problem, lam, support):
    post = bn.empirical_bayes(tally_of(problem), lam=lam, support=support)
    grid = special.expit(np.linspace(-30, 30 if support == "full" else 0, 4001))
    highest = definitions.log_marginal(grid, *problem, lam).max()
    errors, m, prior = problem
    assert definitions.log_marginal(post.eta, *problem, lam)[0] >= highest - 1e-9
    if abs(post.logit_eta) < 20:
        expected = definitions.normalised(
            prior * stats.binom.pmf(errors, m, post.eta) / special.comb(m, errors)
        )
        np.testing.assert_allclose(post.probabilities, expected, atol=1e-9)


def test_empirical_bayes_wins_near_ties():
    rng = np.random.default_rng(0)
    for _ in range(60):
        m, lam = int(rng.integers(20, 400)), float(rng.choice([0.5, 1, 3]))
        errors = rng.choice(m // 2, 4, replace=False)
        # This prior all but cancels the likelihood, so each count has a peak of the same height.
        log_prior = m / lam * stats.bernoulli(errors / m).entropy() + rng.normal(0, 0.01, 4)
        prior = special.softmax(log_prior)
        post = bn.empirical_bayes(bn.tally_errors(errors, m, prior=prior), lam=lam)
        grid = special.expit(np.linspace(-25, 0, 20_001))
        heights = definitions.log_marginal(np.append(grid, post.eta), errors, m, prior, lam)
        assert heights[-1] >= heights.max() - 1e-9


@pytest.mark.parametrize(
    ("errors", "m", "prior", "lam", "count"),
    [
        ([1, 4], 9, [0.05, 0.95], 1, 3),
        ([1, 6], 12, [0.1, 0.9], 2, 3),
        ([0, 2], 4, [0.1, 0.9], 1, 3),
    ],
)
def test_fixed_points_are_self_consistent_and_ranked(errors, m, prior, lam, count):
    post = bn.empirical_bayes(bn.tally_errors(errors, m, prior=prior), lam=lam)
    points = post.fixed_points
    assert [point.is_maximum for point in points] == [True, True, False][:count]
    assert points[0].eta == pytest.approx(post.eta)
    for point in points:
        assert special.expit(lam * point.logit_eta) == pytest.approx(point.train_error)
        height = definitions.log_marginal(point.eta, np.array(errors), m, prior, lam)[0]
        assert point.log_objective == pytest.approx(height)


@pytest.mark.filterwarnings("ignore:Values in x were outside bounds")
@settings(max_examples=15)
@given(problems(max_hypotheses=3), lambdas, st.booleans())
def test_constrained_rules_minimise_their_objectives(problem, lam, modified):
    errors, m, _ = problem
    assume(errors.min() < m / 2 < errors.max())
    rule = bn.profile if modified else bn.empirical_bayes
    post = rule(tally_of(problem), lam=lam, constrained=True)
    assert post.train_error <= 0.5 + 1e-12
    value = definitions.objective(post.probabilities, *problem, lam, modified=modified)
    assert value <= definitions.constrained_minimum(*problem, lam, modified=modified) + 1e-6


@pytest.mark.parametrize("errors", [[2, 9], [1, 9, 4], [3, 4, 10], [5, 7], [4, 6, 6]])
@pytest.mark.parametrize(("limit", "near"), [(0, 1e-7), (np.inf, 1e9)])
@pytest.mark.parametrize(
    ("rule", "options"),
    [
        (bn.full_bayes, {}),
        (bn.full_bayes, {"support": "full"}),
        (bn.full_bayes, {"noise": stats.beta(2, 8)}),
        (bn.full_bayes, {"noise": stats.uniform(0.1, 0.2)}),
        (bn.empirical_bayes, {"noise": stats.beta(3, 8)}),
        (bn.empirical_bayes, {"constrained": True}),
        (bn.profile, {"constrained": True}),
    ],
)
def test_limits_are_limits(rule, options, limit, near, errors):
    tally = bn.tally_errors(errors, 10, prior=np.arange(1, len(errors) + 1))
    at_limit, nearby = (rule(tally, lam=lam, **options) for lam in (limit, near))
    np.testing.assert_allclose(at_limit.probabilities, nearby.probabilities, atol=5e-3)


@pytest.mark.parametrize("lam", [0.01, 1, 300, np.inf])
@pytest.mark.parametrize("noise", [None, stats.uniform(0.1, 0.2)])
def test_interpolated_weights_equal_direct_ones(lam, noise):
    m = 20_000
    chosen = np.array([0, 1, 40, 777, 2_000, 6_001, 9_950, 10_000, 10_033, 15_000, m])
    dense, few = (
        bn.full_bayes(bn.tally_errors(errors, m), lam=lam, noise=noise).log_probabilities
        for errors in (np.arange(m + 1), chosen)
    )
    np.testing.assert_allclose(dense[chosen] - dense[0], few - few[0], rtol=1e-13, atol=2e-9)


@given(problems(max_rows=3000), any_lambda, supports, st.sampled_from(RULES))
@settings(max_examples=150)
def test_results_are_finite_and_sum_to_one(problem, lam, support, rule):
    post = rule(tally_of(problem), lam=lam, support=support)
    assert post.probabilities.sum() == pytest.approx(1)
    assert post.error_distribution.sum() == pytest.approx(1)
    assert 0 <= post.eta <= (1 if support == "full" else 0.5 + 1e-12)
    assert 0 <= post.kl_bits < np.inf
    assert post.log_evidence <= 1e-9


@given(problems(), lambdas, st.sampled_from(RULES[:3]), st.randoms(use_true_random=False))
def test_reordering_and_splitting_hypotheses_change_nothing(problem, lam, rule, random):
    errors, m, prior = problem
    expected = rule(tally_of(problem), lam=lam).probabilities
    order = random.sample(range(len(errors)), len(errors))
    shuffled = rule(tally_of((errors[order], m, prior[order])), lam=lam).probabilities
    np.testing.assert_allclose(shuffled, expected[order], atol=1e-9)
    halves = np.r_[prior[0] / 2, prior[0] / 2, prior[1:]]
    split = rule(tally_of((np.r_[errors[0], errors], m, halves)), lam=lam).probabilities
    np.testing.assert_allclose(np.r_[2 * split[0], split[2:]], expected, atol=1e-9)


@given(problems(), st.sampled_from([bn.empirical_bayes, bn.profile, bn.mdl]))
def test_kl_falls_and_training_error_rises_with_lambda(problem, rule):
    path = [rule(tally_of(problem), lam=lam) for lam in (0, 0.1, 0.5, 1, 2, 10, 100, np.inf)]
    assert (np.diff([post.kl_bits for post in path]) <= 1e-9).all()
    assert (np.diff([post.train_error for post in path]) >= -1e-9).all()


def test_lambda_can_be_a_schedule():
    tally = bn.tally_errors([10, 14], 100)
    assert bn.profile(tally, lam="sqrt").lam == bn.profile(tally, lam=lambda m: m / 10).lam == 10


@pytest.mark.parametrize("beta", [0.5, 20, 300])
def test_gibbs_is_a_fixed_point_at_its_lambda(beta):
    errors, prior = np.array([10, 14, 30]), np.array([0.2, 0.3, 0.5])
    tally = bn.tally_errors(errors, 100, prior=prior)
    post = bn.gibbs(tally, beta=beta)
    expected = definitions.normalised(prior * np.exp(-beta * errors / 100))
    np.testing.assert_allclose(post.probabilities, expected)
    np.testing.assert_allclose(
        bn.empirical_bayes(tally, lam=post.lam).probabilities, expected, 1e-6
    )


def test_gibbs_minimises_the_bound_over_all_posteriors():
    errors, rng = np.array([50, 52, 60, 90]), np.random.default_rng(0)
    post = bn.gibbs(bn.tally_errors(errors, 500))
    rivals = rng.dirichlet([3, 2, 0.3, 0.01], 20_000)
    bounds = bn.bounds.maurer(rivals @ errors / 500, special.rel_entr(rivals, 0.25).sum(1), 500)
    ours = bn.bounds.maurer(post.train_error, post.kl_bits * np.log(2), 500)
    assert bounds.min() - 1e-4 < ours <= bounds.min()


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda t: bn.profile(t, lam=-1), ValueError, "lam.*negative"),
        (lambda t: bn.profile(t, lam=np.nan), ValueError, "lam"),
        (lambda t: bn.profile(t, lam="root"), ValueError, "lam.*'sqrt'"),
        (lambda t: bn.profile(t, lam=None), TypeError, "lam"),
        (lambda t: bn.profile(t, lam="auto"), ValueError, "auto.*needs rows"),
        (lambda t: bn.profile(t, support="all"), ValueError, "support"),
        (lambda t: bn.profile(t, constrained="no"), ValueError, "constrained"),
        (lambda t: bn.profile([1, 2]), TypeError, "tally must be"),
        (lambda t: bn.mdl(t, code="huffman"), ValueError, "code"),
        (lambda t: bn.gibbs(t, beta=-1), ValueError, "beta"),
        (lambda t: bn.gibbs(t, beta="best"), ValueError, "beta"),
        (lambda t: bn.full_bayes(t, noise=0.7), ValueError, "noise.*support='full'"),
        (lambda t: bn.full_bayes(t, noise=stats.beta), TypeError, "frozen"),
        (lambda t: bn.full_bayes(t, noise=stats.beta(-1, 2)), ValueError, "valid"),
        (lambda t: bn.full_bayes(t, noise=stats.poisson(1)), TypeError, "discrete"),
        (lambda t: bn.full_bayes(t, noise=stats.uniform(0.6, 0.2)), ValueError, "no mass"),
        (lambda t: bn.empirical_bayes(t, noise=stats.beta(0.5, 0.5)), ValueError, "no maximum"),
        (lambda t: bn.empirical_bayes(t, noise=0.1, constrained=True), ValueError, "constrained"),
        (lambda t: bn.noise_rate(t, prob=95), ValueError, "prob"),
        (lambda t: bn.full_bayes(t).vote([[0, 1]]), ValueError, "counts alone"),
        (lambda t: bn.mdl(t).flip_probability(), ValueError, "counts alone"),
        (lambda t: bn.full_bayes(t).loo(), ValueError, "counts alone"),
        (lambda t: bn.tally_errors([11], 10), ValueError, r"errors.*0\.\.m"),
        (lambda t: bn.tally_errors([0.1, -1], 10), ValueError, "errors.*0.1, -1"),
        (lambda t: bn.tally_errors([], 10), ValueError, "errors"),
        (lambda t: bn.tally_errors([0], 0), ValueError, "m must"),
        (lambda t: bn.tally_errors([0], 10**11), ValueError, "limit"),
        (lambda t: bn.tally_errors([1, 2], 10, prior=[1, -1]), ValueError, "prior.*negative"),
        (lambda t: bn.tally_errors([1, 2], 10, prior=[1, np.nan]), ValueError, "prior.*NaN"),
        (lambda t: bn.tally_errors([1, 2], 10, prior=[0, 0]), ValueError, "prior.*all zero"),
        (lambda t: bn.tally_errors([1, 2], 10, prior=[1]), ValueError, "prior.*2 hypotheses"),
        (lambda t: bn.tally_errors([1], 10, prior=[1], log_prior=[0]), ValueError, "not both"),
    ],
)
def test_bad_input_is_named(call, error, message):
    with pytest.raises(error, match=message):
        call(bn.tally_errors([0, 3], 10))


def test_ten_billion_rows_work_until_a_dense_array_is_asked_for():
    post = bn.full_bayes(bn.tally_errors([10**9, 10**9 + 1], 10**10))
    np.testing.assert_allclose(post.probabilities, [0.9, 0.1], rtol=1e-5)
    with pytest.raises(AttributeError, match="limited to m"):
        _ = post.error_distribution
