"""The simulated infinite class against an explicit one, and the finite problems."""

import pickle

import numpy as np
import pytest
from scipy import special, stats

import bayesnoise as bn
from bayesnoise import theory
from bayesnoise.theory._infinite import log_binomial, log_blurred

TOTAL_PRIOR = 0.673135
SIZE = 10**5
INDEX = np.arange(1, SIZE)
PRIOR = np.r_[0.1, 1 / (INDEX * np.log2(INDEX) ** 2 + 10)]

# lambda, L', and the range of the four rules' mean errors at m = 100, 1,000 and 10,000.
TABLE = [
    (0.5, 0.42, [(0.26, 0.31), (0.40, 0.41), (0.42, 0.42)]),
    (1, 0.25, [(0.18, 0.20), (0.24, 0.24), (0.25, 0.25)]),
    (1, 0.31, [(0.11, 0.14), (0.10, 0.10), (0.10, 0.10)]),
    (2, 0.15, [(0.13, 0.14), (0.14, 0.15), (0.15, 0.15)]),
    ("sqrt", 0.25, [(0.10, 0.16), (0.10, 0.10), (0.10, 0.10)]),
]


def explicit_spectrum(m, rest, rng):
    """Return the masses and largest priors of 10^5 listed hypotheses plus the analytic tail."""
    errors = np.r_[rng.binomial(m, 0.1), rng.binomial(m, rest, SIZE - 1)]
    tail = np.log(2) ** 2 / np.log(SIZE) * stats.binom.pmf(np.arange(m + 1), m, rest)
    mass, largest = np.bincount(errors, PRIOR, m + 1) + tail, np.zeros(m + 1)
    np.maximum.at(largest, errors, PRIOR)
    return mass / mass.sum(), largest / mass.sum()


def test_spectra_agree_in_distribution_with_an_explicit_class():
    # The rarest count has chance 6e-5: often missing in the simulator's head, seldom in the list.
    m, rest, rng = 14, 0.5, np.random.default_rng(0)
    listed = np.array([explicit_spectrum(m, rest, rng) for _ in range(300)])
    spectra = [theory.WorstCase(0.1, rest).tally(m, rng=rng).spectrum for _ in range(600)]
    drawn = np.exp([(spectrum.log_masses, spectrum.log_largest) for spectrum in spectra])
    # Largest priors lie on a lattice, which rounding in the total must not split.
    listed[:, 1], drawn[:, 1] = (np.log(x[:, 1] + 1e-8).round(1) for x in (listed, drawn))
    assert stats.ks_2samp(listed, drawn, method="asymp").pvalue.min() > 0.01 / listed[0].size


def test_the_whole_prior_is_there_and_the_first_arrival_is_geometric():
    m, world = 300, theory.WorstCase(0.1, 0.25)
    spectra = [world.tally(m, rng=seed) for seed in range(200)]
    for tally in spectra[:5]:
        assert np.exp(tally.spectrum.log_largest.max()) == pytest.approx(0.1 / TOTAL_PRIOR, 1e-4)
    log_indices = np.array([tally.best(0).log_index for tally in spectra])
    assert stats.kstest(np.exp(log_indices + m * np.log(0.75)), "expon").pvalue > 0.01
    paper = -log_indices - 2 * np.log(log_indices / np.log(2)) - np.log(TOTAL_PRIOR)
    np.testing.assert_allclose([t.spectrum.log_largest[0] for t in spectra], paper, atol=1e-4)


@pytest.mark.parametrize(("lam", "rest", "ranges"), TABLE)
def test_mean_errors_of_all_four_rules(lam, rest, ranges):
    world = theory.WorstCase(0.1, rest)
    for m, replicates, (low, high) in zip((100, 1_000, 10_000), (40, 25, 3), ranges, strict=True):
        table = theory.learning_curve(world, m, lam=lam, replicates=replicates, rng=0)
        # The ranges are rounded means of a few dozen samples, with an error like this run's.
        share = np.clip(((low + high) / 2 - 0.1) / (rest - 0.1), 0, 1)
        error = (rest - 0.1) * np.sqrt(2 * share * (1 - share) / replicates)
        assert table["risk"].between(low - 2.5 * error - 0.003, high + 2.5 * error + 0.003).all()


def test_only_the_infinite_and_misspecified_problem_overfits():
    worst = theory.WorstCase(0.1, 0.25)
    worlds = [worst, worst.truncated(SIZE), theory.WellSpecified(0.1, 0.25)]
    risks = [world.risk(bn.full_bayes(world.tally(5_000, rng=0))) for world in worlds]
    assert risks == pytest.approx([0.25, 0.1, 0.1], abs=0.002)


@pytest.mark.parametrize(("m", "errors"), [(1, 0), (1, 1), (2, 1), (9, 0), (9, 9), (700, 61)])
@pytest.mark.parametrize("p", [1e-6, 0.2, 0.5, 0.93])
def test_the_recurrence_is_the_convolution_far_into_the_tails(m, errors, p):
    k, kept = np.ix_(np.arange(m + 1), np.arange(errors + 1))
    terms = stats.binom.logpmf(kept, errors, 1 - p) + stats.binom.logpmf(k - kept, m - errors, p)
    np.testing.assert_allclose(log_blurred(m, errors, p), special.logsumexp(terms, 1), 1e-11, 1e-10)
    np.testing.assert_allclose(log_binomial(m, p), stats.binom.logpmf(k[:, 0], m, p), 1e-11, 1e-10)


def test_well_specified_hypotheses_have_the_stated_error():
    tally = theory.WellSpecified(0.1, 0.3).tally(20_000, rng=0)
    expected = 0.3 - 0.2 * 0.1 / TOTAL_PRIOR
    assert np.exp(tally.spectrum.log_mass) @ np.arange(20_001) == pytest.approx(
        expected * 2e4, 0.02
    )


@pytest.mark.parametrize("rule", [bn.full_bayes, bn.empirical_bayes, bn.profile, bn.mdl, bn.gibbs])
def test_risk_is_the_mean_error_of_the_posteriors_own_draws(rule):
    world = theory.WorstCase(0.1, 0.25)
    for seed in range(4):
        post = rule(world.tally(25, rng=seed))
        good = np.mean([str(h) == "x[0]" for h in post.sample(3_000, rng=0)])
        assert world.risk(post) == pytest.approx(0.25 - 0.15 * good, abs=0.005)


def test_draws_follow_the_heavy_tail_of_the_prior():
    tally, rng = theory.WorstCase().tally(10, rng=0), np.random.default_rng(0)
    counts = rng.choice(11, 50_000, p=np.exp(tally.spectrum.log_mass))
    beyond = np.mean([h.log_index > 30 for h in tally.sample(counts, rng)])
    assert beyond == pytest.approx(np.log(2) ** 2 / 30 / TOTAL_PRIOR, rel=0.1)


def test_an_infinite_tally_behaves_as_any_other():
    world = theory.WorstCase()
    tally = world.tally(100_000, rng=0)
    both = bn.compare(tally)
    assert "x[10^" in repr(both)
    assert [world.risk(post) for post in both.values()] == pytest.approx([0.25] * 4)
    copy = pickle.loads(pickle.dumps(both["profile"]))
    assert repr(copy.top(3)) == repr(both["profile"].top(3))
    assert bn.bounds.maurer(
        copy.train_error, copy.kl_bits * np.log(2), tally.spectrum.m
    ) > world.risk(copy)
    with pytest.raises(ValueError, match="estimate"):
        copy.certificate()
    with pytest.raises(ValueError, match="counts alone"):
        copy.predict([[0, 1]])
    with pytest.raises(ValueError, match="holds the column"):
        tally.best(0)([[0, 1]])
    assert bn.mdl(tally, lam="sqrt").sample()[0]([[1, 0], [0, 1]]).tolist() == [1, 0]
    assert world.risk(bn.mdl(world.tally(1, rng=0))) in (0.1, 0.25)


def test_finite_rows_have_the_stated_independent_errors():
    world = theory.WorstCase(0.1, 0.3).truncated(4)
    X, y = world.data(40_000, rng=0)
    wrong = np.c_[y[:, None] != X, y]
    np.testing.assert_allclose(wrong.mean(axis=0), [0.1, 0.3, 0.3, 0.3, 0.5], atol=0.01)
    np.testing.assert_allclose(np.corrcoef(wrong.T), np.eye(5), atol=0.02)
    np.testing.assert_allclose(world.prior, PRIOR[:4] / PRIOR[:4].sum())
    assert world.risk(bn.profile(bn.Columns(prior=world.prior).tally(X, y))) == pytest.approx(0.1)


def test_a_problem_keeps_its_own_copy():
    errors = np.array([0.05, 0.2, 0.3])
    world = theory.FiniteProblem(errors, prior=[0, 1, 1])
    errors[:] = 1
    assert (world.errors.tolist(), world.best) == ([0.05, 0.2, 0.3], 0.2)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: theory.WorstCase(0.3, 0.2), ValueError, "best must not exceed rest"),
        (lambda: theory.WorstCase(0.1, 1), ValueError, "rest must lie in"),
        (lambda: theory.WellSpecified(0.1, 0.95), ValueError, "strictly between"),
        (lambda: theory.TwoHypotheses("0.1"), TypeError, "best must be a number"),
        (lambda: theory.FiniteProblem([]), ValueError, "one rate for each"),
        (lambda: theory.WorstCase().tally(0), ValueError, "m must be"),
        (lambda: theory.WorstCase().tally(10**9), ValueError, "past the limit"),
        (lambda: theory.WorstCase().truncated(10**12), ValueError, "past the limit"),
        (lambda: theory.TwoHypotheses().data(10**10), ValueError, "Use tally"),
        (lambda: theory.WorstCase().risk(0.3), TypeError, "result of a rule"),
        (
            lambda: theory.WellSpecified().risk(bn.profile(theory.WorstCase().tally(9, rng=0))),
            ValueError,
            "not fitted to a tally of WellSpecified",
        ),
        (
            lambda: theory.TwoHypotheses().risk(bn.profile(bn.tally_errors([1, 2, 3], 9))),
            ValueError,
            "2 hypotheses",
        ),
    ],
)
def test_bad_arguments_are_named(call, error, message):
    with pytest.raises(error, match=message):
        call()
