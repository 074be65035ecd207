import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from angular_sweep import noisy_plane, wedges
from scipy import stats

import bayesnoise as bn
from bayesnoise._classes.halfspaces import directions
from bayesnoise._classes.halfspaces.encoding import Encoding
from bayesnoise._inputs.table import read_table

SMALL = {"particles": 32, "replicates": 2}


@pytest.fixture(scope="module")
def people():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "age": np.where(rng.random(80) < 0.1, np.nan, rng.normal(40, 10, 80)),
            "town": rng.choice(["Ayr", "Bude", None], 80),
        }
    )
    return X, np.where((X["age"] > 45) | (X["town"] == "Ayr"), "yes", "no")


@pytest.mark.parametrize(("m", "rate"), [(60, 0.1), (200, 0.1), (400, 0.25)])
def test_the_posterior_matches_the_angular_sweep(m, rate):
    X, y = noisy_plane(m, rate, seed=m)
    normals, prior = wedges(X)
    exact = bn.Columns(prior=prior).tally(X @ normals.T > 0, y)
    tally = bn.HalfSpaces(intercept=False).tally(X, y, rng=0)
    for lam, limit in [(1, 0.01), ("sqrt", 0.05)]:
        truth, post = bn.full_bayes(exact, lam=lam), bn.full_bayes(tally, lam=lam)
        assert np.abs(truth.error_distribution - post.error_distribution).sum() / 2 < limit
        assert post.log_evidence == pytest.approx(truth.log_evidence, abs=0.25)
        np.testing.assert_allclose(post.vote(X), truth.vote(X @ normals.T > 0), atol=0.04)


def test_the_far_tail_matches_a_closed_form_in_twelve_dimensions():
    # Each axis holds 3 rows, so the errors are 3 times a Binomial(12, 1/2).
    X = np.repeat(np.eye(12), 3, axis=0)
    spectrum = bn.HalfSpaces(intercept=False).tally(X, np.ones(36, int), rng=0).spectrum
    assert spectrum.counts.tolist() == list(range(0, 37, 3))
    np.testing.assert_allclose(
        spectrum.log_masses, stats.binom(12, 0.5).logpmf(range(13)), atol=0.2
    )


def test_the_prior_is_the_documented_gaussian():
    rng = np.random.default_rng(1)
    X = rng.normal(size=(15, 3)) * [1, 10, 100] + 5
    y = X[:, 0] > 5.5
    scores = stats.zscore(X) @ rng.normal(size=(3, 200_000)) + rng.normal(0, 3**0.5, 200_000)
    expected = np.bincount(((scores > 0) != y[:, None]).sum(axis=0), minlength=16) / 200_000
    found = np.exp(bn.HalfSpaces().tally(X, y, rng=0).spectrum.log_mass)
    np.testing.assert_allclose(found, expected, atol=0.006)


@pytest.mark.parametrize("intercept", [True, False])
def test_draws_and_votes_have_the_errors_they_claim(intercept):
    X, y = noisy_plane(21, 0.2, seed=0)
    X[:3], y[:3] = 0, [True, True, False]
    tally = bn.HalfSpaces(intercept=intercept, **SMALL).tally(X, y, rng=0)
    counts = tally.spectrum.counts
    draws = tally.sample(counts, np.random.default_rng(0))
    assert [(h(X) != y).sum() for h in draws] == counts.tolist()
    mass = tally.label_mass(X, np.eye(22)[counts])
    np.testing.assert_allclose(mass.sum(axis=2), 1)
    np.testing.assert_allclose(mass[:, np.arange(21), 1 - y].sum(axis=1), counts, atol=1e-12)


def test_a_half_space_reads_in_the_users_units(people):
    X, y = people
    (h,) = bn.full_bayes(bn.HalfSpaces().tally(X, y, rng=0)).sample(1, rng=0)
    edge = -(h.intercept + h.coefficients["[town is Bude]"]) / h.coefficients["age"]
    assert h(pd.DataFrame({"age": [edge - 0.01, edge + 0.01], "town": "Bude"})).tolist() == [
        "no",
        "yes",
    ]
    assert "[town is Ayr]" in repr(h)
    assert repr(h).endswith("-> yes")


def test_constant_and_empty_columns_change_nothing(people):
    X, y = people
    padded = X.assign(one=0.1, word="same", empty=np.nan, nothing=None)
    plain, other = (bn.HalfSpaces(**SMALL).tally(rows, y, rng=0) for rows in (X, padded))
    np.testing.assert_array_equal(plain.spectrum.log_mass, other.spectrum.log_mass)
    q = np.exp(plain.spectrum.log_mass)
    np.testing.assert_array_equal(plain.vote(X, q), other.vote(padded, q))


def test_huge_units_do_not_overflow():
    X, y = noisy_plane(40, 0.1, seed=0)
    plain, huge = (bn.HalfSpaces(**SMALL).tally(X * unit, y, rng=0) for unit in (1, 2.0**1000))
    np.testing.assert_array_equal(plain.spectrum.log_mass, huge.spectrum.log_mass)


def test_reference_rows_fix_the_scaling_and_the_categories(people):
    X, y = people
    reference = X[X["town"] != "Bude"].copy()
    prior = bn.HalfSpaces(reference=reference, **SMALL)
    reference["town"] = "changed later"
    tally = prior.tally(X, y, rng=0)
    (h,) = tally.sample(tally.spectrum.counts[:1], np.random.default_rng(0))
    assert {name for name in h.coefficients if "town" in name} == {
        "[town is Ayr]",
        "[town is missing]",
    }
    assert tally.spectrum.independence == "promised"
    assert bn.HalfSpaces(**SMALL).tally(X, y, rng=0).spectrum.independence == "fitted"


def test_results_depend_on_the_seed_and_not_on_the_threads(people, monkeypatch):
    def spectrum(seed, threads):
        monkeypatch.setenv("NUMBA_NUM_THREADS", threads)
        return bn.HalfSpaces(**SMALL).tally(*people, rng=seed).spectrum.log_mass

    bn.HalfSpaces(**SMALL).tally(*people)  # Numba reads the variable when it compiles.
    np.testing.assert_array_equal(spectrum(0, "1"), spectrum(0, "2"))
    assert not np.array_equal(spectrum(0, "1"), spectrum(1, "1"))


def test_an_estimate_says_so_and_survives_pickling(people):
    X, y = people
    tally = bn.HalfSpaces().tally(X, y, rng=0)
    post = bn.full_bayes(tally)
    assert "stimate" in repr(post)
    assert post.spread["log_evidence"] > 0
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(post)).vote(X), post.vote(X))
    with pytest.raises(ValueError, match=r"discrete|continuous"):
        bn.mdl(tally)
    with pytest.raises(ValueError, match="estimate"):
        post.certificate()


def test_a_rule_colder_than_the_sampler_gets_a_warning():
    tally = bn.HalfSpaces().tally(*noisy_plane(100, 0.2, seed=0), rng=0)
    bn.full_bayes(tally)
    with pytest.warns(bn.BayesNoiseWarning, match=r"colder.*Raise lam"):
        bn.full_bayes(tally, lam=0.05)


def test_no_warning_when_no_errors_are_left_to_remove():
    tally = bn.HalfSpaces().tally(*noisy_plane(100, 0.0, seed=0), rng=0)
    with warnings.catch_warnings(action="error"):
        assert bn.full_bayes(tally, lam=0.05).train_error < 1e-6


def test_runs_that_disagree_get_a_warning():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 40))
    y = (X.sum(axis=1) > 0) ^ (rng.random(300) < 0.05)
    with pytest.warns(bn.BayesNoiseWarning, match="Raise particles"):
        bn.full_bayes(bn.HalfSpaces(particles=8).tally(X, y, rng=0))


@pytest.mark.parametrize(("X", "y"), [([[1.0]], [1]), ([[1.0], [1.0]], [0, 1])])
def test_with_one_row_or_no_varying_column_the_prior_votes_evenly(X, y):
    tally = bn.HalfSpaces(**SMALL).tally(X, y, rng=0)
    assert tally.vote([[2.0]], np.exp(tally.spectrum.log_mass))[0] == pytest.approx(0.5)


@pytest.mark.parametrize(
    ("options", "X", "message"),
    [
        ({"replicates": 1}, np.eye(2), "replicates"),
        ({"particles": 2.5}, np.eye(2), "particles"),
        ({"intercept": "no"}, np.eye(2), "intercept"),
        ({"intercept": False}, np.ones((2, 2)), "No column of X varies"),
        ({"particles": 10**7}, np.eye(2), "Lower particles"),
        ({}, np.arange(2400).reshape(2, -1), "1,201 weights"),
    ],
)
def test_bad_requests_are_refused(options, X, message):
    with pytest.raises(ValueError, match=message):
        bn.HalfSpaces(**options).tally(X, [0, 1])


def test_a_printed_half_space_is_the_same_classifier():
    x = 51.5 + np.random.default_rng(0).random(200) / 100
    line = bn.full_bayes(bn.HalfSpaces().tally(x, x > 51.505, rng=0)).sample(1, rng=0)[0]
    weight, _, _, constant, *_ = str(line).split()
    assert np.mean((float(weight) * x > float(constant)) == line(x)) >= 0.99


def test_batches_between_checks_for_ctrl_c_change_nothing(monkeypatch):
    X = np.random.default_rng(3).normal(size=(40, 3))
    hypotheses, checks = bn.HalfSpaces(particles=16, replicates=2), []
    whole = hypotheses.tally(X, X[:, 0] > 0, rng=0)
    monkeypatch.setattr(directions, "_BATCH_CELLS", 3 * 40 * 4)
    monkeypatch.setattr(directions, "stop_if_interrupted", lambda: checks.append(None))
    batched = hypotheses.tally(X, X[:, 0] > 0, rng=0)
    assert checks
    np.testing.assert_array_equal(batched.spectrum.log_masses, whole.spectrum.log_masses)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_column_that_varies_only_by_rounding_is_constant(dtype):
    parts = np.random.default_rng(0).dirichlet(np.ones(5), 200).astype(dtype)
    total = parts.sum(axis=1)
    assert total.min() < total.max()
    steps = np.arange(200) % 2
    X = pd.DataFrame({"total": total, "id": 2**23 + steps, "clock": 1.7e9 + steps / 10})
    X["tiny"] = 1e-30 * steps
    terms = Encoding.of(read_table(X)).terms
    assert list(map(str, terms)) == ["id", "clock", "tiny"]


def test_cancellation_and_mixed_precision_are_rounding_too():
    price = np.random.default_rng(0).uniform(1, 3000, 200)
    X = pd.DataFrame({"fee": (price + 0.7) - price, "joined": [0.7, float(np.float32(0.7))] * 100})
    assert (X.nunique() > 1).all()
    terms = Encoding.of(read_table(X.assign(far=1e13 + price / 1000))).terms
    assert list(map(str, terms)) == ["far"]


@pytest.mark.parametrize("gap", [5e-324, 1e-320, 1e308])
def test_columns_at_the_ends_of_the_floats(gap):
    y = np.arange(30) % 3 == 0
    tally = bn.HalfSpaces(particles=64).tally(gap * y[:, None], y, rng=0)
    best = tally.sample(np.array([0]), np.random.default_rng(0))[0]
    assert best([[-1e308], [0], [gap], [1e308]]).tolist() == [False, False, True, True]
    assert "x[0]" in str(best)
