"""Stumps against an explicit matrix of every stump's predictions."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_breast_cancer

import bayesnoise as bn

pytestmark = pytest.mark.filterwarnings("ignore::bayesnoise.BayesNoiseWarning")


def frame(rng, size, colours):
    return pd.DataFrame(
        {
            "size": rng.integers(0, 6, size).astype(float),
            "age": np.where(rng.random(size) < 0.25, np.nan, rng.normal(size=size).round(1)),
            "colour": rng.choice(np.array([*colours, None]), size),
        }
    )


rng = np.random.default_rng(0)
X, NEW = frame(rng, 30, ["red", "blue"]), frame(rng, 50, ["red", "blue", "green"])
NEW["size"] += rng.choice([0, 0.5, 0.25, np.nan], 50)
Y = (~(X["age"] > 0) ^ (rng.random(30) < 0.2)).to_numpy()


def with_negations(answers):
    return np.column_stack([side for yes in answers for side in (~yes, yes)])


def all_stumps(rows):
    def middles(name):
        return [(a + b) / 2 for a, b in pairwise(np.unique(X[name].dropna()))]

    answers = [rows["size"] <= t for t in middles("size")]
    answers += [rows["age"] <= t for t in [*middles("age"), np.inf]]
    answers += [~(rows["age"] > t) for t in middles("age")]
    answers += [rows["colour"].isna(), rows["colour"] == "blue", rows["colour"] == "red"]
    return with_negations(answers)


@pytest.mark.parametrize("rule", [bn.full_bayes, bn.empirical_bayes, bn.profile, bn.mdl])
@pytest.mark.parametrize("lam", [0.1, 3])
def test_stumps_equal_their_matrix(rule, lam):
    tally = bn.Stumps().tally(X, Y)
    post, expected = rule(tally, lam=lam), rule(bn.Columns().tally(all_stumps(X), Y), lam=lam)
    np.testing.assert_allclose(post.probabilities, expected.probabilities)
    np.testing.assert_allclose(post.vote(NEW), expected.vote(all_stumps(NEW)), rtol=1e-11)
    np.testing.assert_allclose(post.loo().pointwise_elpd, expected.loo().pointwise_elpd)
    assert post.feature_probabilities["colour"] == pytest.approx(expected.probabilities[-6:].sum())


def test_each_stump_predicts_its_column_of_the_matrix():
    tally, matrix = bn.Stumps().tally(X, Y), all_stumps(NEW)
    for j in range(matrix.shape[1]):
        np.testing.assert_array_equal(tally.hypothesis(j)(NEW), matrix[:, j])
    np.testing.assert_array_equal(tally.positives(), all_stumps(X).sum(0))
    printed = {str(tally.hypothesis(j)) for j in range(matrix.shape[1])}
    assert len(printed) == matrix.shape[1]
    assert {"size <= 2.5 -> True", "age is present -> False", "colour is red -> True"} <= printed


def test_bounds_equal_a_grid_that_is_finer_than_the_data():
    bounds = {"size": (1, 8), "age": (-1, 1), "colour": ["red", "green"]}

    def grid(rows):
        answers, prior = [], []
        for name in ("size", "age"):
            low, high = bounds[name]
            thresholds = np.arange(low + 0.025, high, 0.05)
            answers += [yes for t in thresholds for yes in (rows[name] <= t, ~(rows[name] > t))]
            prior += [1 / (2 * len(thresholds))] * (2 * len(thresholds))
        answers += [rows["colour"].isna(), rows["colour"] == "red", rows["colour"] == "green"]
        return with_negations(answers), np.repeat(prior + [1 / 3] * 3, 2)

    post = bn.full_bayes(bn.Stumps(bounds=bounds).tally(X, Y), lam=2)
    matrix, prior = grid(X)
    expected = bn.full_bayes(bn.Columns(prior).tally(matrix, Y), lam=2)
    np.testing.assert_allclose(post.error_distribution, expected.error_distribution)
    np.testing.assert_allclose(post.vote(NEW), expected.vote(grid(NEW)[0]))
    assert post.certificate().gibbs == pytest.approx(expected.certificate().gibbs)


def test_categories_found_in_the_rows_void_the_certificate():
    post = bn.full_bayes(bn.Stumps(bounds=(-3, 6)).tally(X, Y))
    with pytest.raises(ValueError, match="categories of 'colour'"):
        post.certificate()
    with pytest.raises(AttributeError, match="class that is a list"):
        _ = post.probabilities


def test_a_stump_reads_as_a_rule():
    data = load_breast_cancer(as_frame=True)
    post = bn.mdl(bn.Stumps().tally(data.data, data.target_names[data.target]))
    assert str(post.top(1)["hypothesis"].item()) == "worst radius <= 16.8 -> benign"
    assert len(post.probabilities) == 2 * (data.data.nunique() - 1).sum()


def test_neighbouring_floats_are_told_apart():
    x = np.array([1.0, np.nextafter(1.0, 2), -1e308, 1e308])
    post = bn.mdl(bn.Stumps().tally(x, [0, 1, 0, 1]))
    assert post.predict(x).tolist() == [0, 1, 0, 1]


def test_threads_give_the_counts_of_brute_force():
    rng = np.random.default_rng(1)
    rows, y = rng.integers(0, 4, (25_000, 3)), rng.random(25_000) < 0.5
    rows = np.column_stack([rows, np.where(rows[:, 0] > 1, np.nan, 7)])
    answers = [rows[:, j] <= t for j in range(3) for t in range(3)] + [rows[:, 3] <= np.inf]
    matrix = with_negations(answers)
    np.testing.assert_array_equal(bn.Stumps().tally(rows, y).errors, (matrix != y[:, None]).sum(0))


@pytest.mark.parametrize(
    ("bounds", "message"),
    [
        ((1, 1), "low < high"),
        ((0, np.inf), "finite"),
        ([(0, 1)] * 4, "each of the 3 columns"),
        ({"size": (0, 1)}, "no .low, high. for the column 'age'"),
        ({"weight": (0, 1)}, "no column 'weight'"),
        ({"size": 3, "age": (0, 1)}, "'size'"),
    ],
)
def test_bad_bounds_are_named(bounds, message):
    with pytest.raises(ValueError, match=message):
        bn.Stumps(bounds=bounds).tally(X, Y)


def test_one_row_gets_a_plain_message_or_works_with_bounds():
    with pytest.raises(ValueError, match="no threshold"):
        bn.Stumps().tally([[1.0]], [1])
    assert bn.full_bayes(bn.Stumps(bounds=(0, 2)).tally([[1.0]], [1])).vote(
        [[1.0]]
    ) == pytest.approx(0.75)
