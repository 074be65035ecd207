"""`NoisyRatings` against sums over the true class, written out in loops."""

from itertools import product

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from pymc.logprob.utils import ParameterValueError
from pymc_cases import QUIET, assert_mean
from scipy import stats

from bayesnoise.pymc import NoisyBernoulli, NoisyRatings

RNG = np.random.default_rng(0)
ROWS, RATERS, CLASSES, KINDS = 30, 2, 3, 4
SHARES = RNG.dirichlet(np.ones(CLASSES), ROWS)
CONFUSION = RNG.dirichlet(np.ones(KINDS), (ROWS, RATERS, CLASSES))
RATINGS = np.vstack([[-1, -1], RNG.integers(-1, KINDS, (ROWS - 1, RATERS))])
TESTS = np.array([[[0.9, 0.1], [0.2, 0.8]], [[0.95, 0.05], [0.3, 0.7]]])


def joint(shares, confusion, ratings):
    """Return P(true class, ratings), rows by classes."""
    result = np.array(np.broadcast_to(shares, (len(ratings), np.shape(shares)[-1])))
    confusion = np.broadcast_to(confusion, (len(ratings), *confusion.shape[-3:]))
    for (row, rater), rating in np.ndenumerate(ratings):
        if rating >= 0:
            result[row] *= confusion[row, rater, :, rating]
    return result


@pytest.mark.parametrize("shares", [SHARES[0], SHARES])
@pytest.mark.parametrize("confusion", [CONFUSION[0], CONFUSION])
@pytest.mark.parametrize("wrap", [np.asarray, pytensor.shared])
def test_the_likelihood_and_the_posterior_class_sum_over_one_truth(shares, confusion, wrap):
    expected = joint(shares, confusion, RATINGS)
    with pm.Model() as model:
        NoisyRatings("y", shares, confusion, observed=wrap(RATINGS))
    np.testing.assert_allclose(np.exp(model.logp(sum=False)[0].eval()), expected.sum(axis=1))
    found = NoisyRatings.clean_proba(shares, confusion, wrap(RATINGS)).eval()
    np.testing.assert_allclose(found, expected / expected.sum(axis=1, keepdims=True))


def test_one_rater_of_two_classes_is_a_noisy_bernoulli():
    ratings = NoisyRatings.dist([0.7, 0.3], TESTS[:1])
    label = NoisyBernoulli.dist(0.3, eta0=0.1, eta1=0.2)
    found = pm.logp(ratings, [[0], [1], [2], [-2]]).eval()
    np.testing.assert_allclose(found, pm.logp(label, [0, 1, 2, -2]).eval())


@pytest.mark.parametrize("shares", [[0.5, 0.6], [1.2, -0.2]])
def test_shares_that_are_no_probabilities_are_ruled_out_while_sampling(shares):
    y = NoisyRatings.dist(pytensor.shared(np.array(shares)), TESTS)
    with pytest.raises(ParameterValueError):
        pm.logp(y, [[0, 1]]).eval()


def test_gaps_are_read_in_every_form_and_never_imputed():
    codes = np.array([[1, -1], [0, 1], [-1, 0]])
    floats = np.where(codes < 0, np.nan, codes)
    forms = [
        floats,
        np.ma.masked_array(codes + 9 * (codes < 0), codes < 0),
        [[True, None], [False, True], [None, False]],
        pd.DataFrame(floats).astype("Int64"),
        pd.DataFrame(floats).astype("boolean"),
    ]
    for form in forms:
        with pm.Model() as model:
            y = NoisyRatings("y", [0.5, 0.5], TESTS, observed=form)
        assert model.rvs_to_values[y].data.tolist() == codes.tolist()
        assert not model.free_RVs


def test_forward_draws_share_a_truth_within_a_row_and_not_between_rows():
    patterns = np.array(list(product(range(KINDS), repeat=RATERS)))
    for shares, confusion in ((SHARES[:2], CONFUSION[0]), (SHARES[0], CONFUSION[:2])):
        draws = pm.draw(NoisyRatings.dist(shares, confusion, size=(3000, 2)), random_seed=0)
        cells = draws @ [KINDS, 1]
        for row in range(2):
            own = np.broadcast_to(shares, (2, CLASSES))[row]
            matrices = np.broadcast_to(confusion, CONFUSION[:2].shape)[row]
            expected = 3000 * joint(own, matrices, patterns).sum(axis=1)
            assert stats.chisquare(np.bincount(cells[:, row]), expected).pvalue > 0.001
    perfect = np.broadcast_to(np.eye(2), (500, 3, 2, 2))
    first, second = pm.draw(NoisyRatings.dist([0.5, 0.5], perfect), draws=2, random_seed=0)
    assert (first == first[:, :1]).all()
    assert 0.4 < first.mean() < 0.6
    assert 0.4 < (first != second).mean() < 0.6


def test_an_unobserved_variable_starts_at_possible_ratings():
    with pm.Model() as model:
        NoisyRatings("y", [0.2, 0.8], np.stack([np.eye(2), np.eye(2)[::-1]]), shape=(3, 2))
    assert model.initial_point()["y"].tolist() == [[1, 0]] * 3


def test_a_perfect_test_and_a_certain_class_leave_the_gradient_finite():
    ratings = np.array([[1, 1], [0, 1], [-1, 0]])
    slope = pt.scalar("slope")
    p = pt.sigmoid(slope * np.array([1.0, -1.0, 100.0]))
    confusion = np.stack([np.eye(2), TESTS[0]])
    y = NoisyRatings.dist(pt.stack([1 - p, p], axis=-1), confusion)
    gradient = pt.grad(pm.logp(y, ratings).sum(), slope).eval({slope: 1.0})
    assert gradient == pytest.approx(2 / (1 + np.e))


def test_sampling_gives_the_exact_posterior_and_works_with_arviz_and_new_rows():
    ratings = pm.draw(NoisyRatings.dist([0.7, 0.3], TESTS, size=60), random_seed=0)
    ratings[::5, 1] = -1
    grid = (np.arange(200) + 0.5) / 200
    joints = np.array([joint([1 - p, p], TESTS, ratings) for p in grid])
    weights = joints.sum(axis=2).prod(axis=1)
    weights /= weights.sum()
    with pm.Model(coords={"row": range(60), "test": ["a", "b"]}):
        shares = pm.Dirichlet("shares", [1, 1])
        data = pm.Data("ratings", ratings, dims=("row", "test"))
        NoisyRatings("y", shares, TESTS, observed=data, dims=("row", "test"))
        pm.Deterministic("clean", NoisyRatings.clean_proba(shares, TESTS, data))
        idata = pm.sample(200, tune=100, chains=1, random_seed=0, **QUIET)
        pm.compute_log_likelihood(idata, progressbar=False)
        pm.set_data({"ratings": ratings[:7]}, coords={"row": range(7)})
        new = pm.sample_posterior_predictive(idata, random_seed=0, progressbar=False)
    assert_mean(idata.posterior["shares"][..., 1], weights @ grid)
    assert_mean(
        idata.posterior["clean"][..., 0, 1], weights @ (joints[:, 0, 1] / joints[:, 0].sum(1))
    )
    assert idata.log_likelihood["y"].shape == (1, 200, 60)
    assert az.loo(idata, pointwise=True).pareto_k.max() < 0.7
    assert new.posterior_predictive["y"].shape == (1, 200, 7, 2)


@pytest.mark.parametrize(
    ("shares", "confusion", "ratings", "message"),
    [
        (0.3, TESTS, [[0, 1]], "For a prevalence"),
        ([0.7, 0.3], TESTS[0], [[0, 1]], "three axes"),
        ([0.7, 0.3], TESTS.transpose(0, 2, 1), [[0, 1]], "sum to 1"),
        ([0.5, 0.3, 0.2], TESTS, [[0, 1]], "3 classes"),
        ([0.7, 0.3], TESTS, [0, 1], "rows by raters"),
        ([0.7, 0.3], TESTS, [[0], [1]], "rows by raters"),
        ([[0.7, 0.3]] * 2, TESTS, [[0, 1]] * 3, "population"),
        ([0.7, 0.3], TESTS, [[1, 2]], "Subtract 1"),
        ([0.7, 0.3], TESTS, [[0.05, 0.95]], "whole numbers"),
        ([0.7, 0.3], TESTS, [["no", "yes"]], "map text"),
        ([0.7, 0.3], TESTS, pytensor.shared(np.array([[0.5, 1]])), "whole numbers"),
    ],
)
def test_mistakes_are_named_when_the_model_is_built(shares, confusion, ratings, message):
    with pm.Model(), pytest.raises(ValueError, match=message):
        NoisyRatings("y", shares, confusion, observed=ratings)


def test_parameters_with_dims_are_checked_without_being_drawn():
    with pm.Model(coords={"rater": range(3), "true": range(2), "given": range(2)}):
        logits = pm.Flat("logits", dims=("rater", "true", "given"))
        with pytest.raises(ValueError, match="each of the 3 matrices"):
            NoisyRatings("y", [0.5, 0.5], pt.special.softmax(logits, axis=-1), observed=[[0, 1]])
