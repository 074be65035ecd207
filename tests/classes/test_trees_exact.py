"""The tree recursion against a list of every tree, and against a plain recursion."""

import numpy as np
import pandas as pd
import pytest
from all_trees import list_trees, plain_recursion, position
from numpy.testing import assert_allclose
from scipy.special import logsumexp
from scipy.stats import chisquare

import bayesnoise as bn
from bayesnoise._classes.trees import schedule

EXACT = {"rtol": 1e-10, "atol": 0}


def problem(m, seed, noise=0.15):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(m + 12, 3)), columns=["a", "b", "c"])
    y = ((X.a > 0) ^ (X.b > 0.3) ^ (rng.random(m + 12) < noise)).to_numpy()
    X["d"] = rng.choice(["p", "q", "r"], m + 12)
    X.loc[rng.random(m + 12) < 0.1, "b"] = np.nan
    X.loc[m + 11, "d"] = "unseen"
    return X[:m], y[:m], X[m:]


def answers(tally, X):
    table = tally.rows.schema.read(X)
    return np.array([q.ask(table.columns[q.column]) for q in tally.questions])


def columns(tally):
    return [q.column for q in tally.questions]


def weightings(tally, count):
    """Steep tilts each way, single counts in the two tails, and then arbitrary weights."""
    k, rng = tally.spectrum.counts, np.random.default_rng(0)
    steep = 10.0 ** (-250 * (k - k[0]) / max(1, k[-1] - k[0]))
    rows = [steep, steep[::-1], k == k[0], k == k[-1], k == k[len(k) // 2], k < k[0] + 4, 0 * k]
    rows += [rng.random(len(k)) * 10.0 ** rng.integers(-99, 99) for _ in range(count)]
    return tally.spectrum.spread_out(np.array(rows[:count], float))


SMALL = {
    "depth 1": (1, 0.9, {"a": 12, "b": 5, "d": 3}, 70),
    "depth 2": (2, 0.6, {"a": 5, "b": 3, "c": 1, "d": 3}, 65),
    "depth 3": (3, 0.9, {"a": 1, "b": 2}, 41),
    "depth 3, always split": (3, 1.0, {"a": 1, "b": 1, "d": 1}, 24),
    "depth 3, seldom split": (3, 1e-9, {"a": 2, "b": 1}, 30),
    "depth 3, three rows": (3, 0.5, {"a": [0.0], "b": [0.0, None]}, 3),
    "depth 4": (4, 0.7, {"a": 1}, 16),
}


@pytest.fixture(scope="module", params=SMALL)
def listed(request):
    depth, split, cuts, m = SMALL[request.param]
    X, y, new = problem(m, seed=depth)
    tally = bn.Trees(depth, split, cuts=cuts).tally(X, y)
    # Rows that answer alike are predicted once.
    kinds, kind = np.unique(answers(tally, pd.concat([X, new])), axis=1, return_inverse=True)
    kind = kind.ravel()  # NumPy 2.0.0 gives it a second axis.
    trees = list_trees(kinds, columns(tally), depth, split)
    zeros, ones = (np.bincount(kind[:m][y == label], minlength=kinds.shape[1]) for label in (0, 1))
    errors = trees.predictions @ zeros + ~trees.predictions @ ones
    return tally, trees, errors, X, y, new, kind, depth


def test_spectrum_and_largest_prior_match_the_list(listed):
    tally, trees, errors, *_ = listed
    mass, largest = np.zeros((2, tally.spectrum.m + 1))
    np.add.at(mass, errors, trees.prior)
    np.maximum.at(largest, errors, trees.prior)
    assert tally.n_trees == np.count_nonzero(trees.prior)
    assert_allclose(np.exp(tally.spectrum.log_mass), mass, **EXACT)
    assert_allclose(np.exp(tally.spectrum.log_largest), largest[mass > 0], **EXACT)


def test_votes_and_features_match_the_list(listed):
    tally, trees, errors, X, _, new, kind, _ = listed
    q, mass = weightings(tally, 8), np.bincount(errors, trees.prior)
    posterior = q[:, errors] * (trees.prior / np.where(mass > 0, mass, 1)[errors])
    expected = np.stack([posterior @ ~trees.predictions, posterior @ trees.predictions], axis=-1)
    rows, expected = pd.concat([X, new]), expected[:, kind]
    assert_allclose(tally.label_mass(rows, q), expected, **EXACT)
    uses = [1.0 * (trees.uses >> j & 1) for j in range(4)]
    for one, weights, votes in zip(q, posterior, expected, strict=True):
        assert_allclose(tally.vote(rows, one), votes[:, 1], **EXACT)
        used = [weights @ uses_column for uses_column in uses]
        found = tally.feature_mass(one)
        assert_allclose([found[key] for key in "abcd"], used, rtol=1e-10, atol=1e-13 * one.sum())


def test_best_tree_is_the_heaviest_in_the_list(listed):
    tally, trees, errors, X, y, *_, depth = listed
    for k in tally.spectrum.counts:
        tree = tally.best(k)
        index = position(tree.root, tally.questions, depth)
        assert np.sum(tree(X) != y) == errors[index] == k
        assert_allclose(
            [trees.prior[index], np.exp(tree.log_prior)], trees.prior[errors == k].max(), **EXACT
        )
        assert tree.features == tuple(
            key for j, key in enumerate("abcd") if trees.uses[index] >> j & 1
        )


def test_draws_fit_the_list(listed):
    tally, trees, errors, *_, depth = listed
    counts, n = tally.spectrum.counts, 3000
    chosen = np.unique([counts[0], counts[len(counts) // 2]])
    draws = tally.sample(np.tile(chosen, n), np.random.default_rng(0))
    indices = np.array([position(tree.root, tally.questions, depth) for tree in draws])
    assert (errors[indices] == np.tile(chosen, n)).all()
    assert (trees.prior[indices] > 0).all()
    for k in chosen:
        members = np.flatnonzero(errors == k)
        expected = n * trees.prior[members] / trees.prior[members].sum()
        observed = np.bincount(indices, minlength=len(errors))[members]
        # Neighbours in the list are pooled into cells of about 20 draws; so are equal remainders.
        for cells in ((np.cumsum(expected) - expected / 2) // 20, members % 37):
            pooled = [np.bincount(cells.astype(int), x) for x in (observed, expected)]
            large = pooled[1] >= 5
            if large.sum() > 1:
                assert chisquare(*(x[large] for x in pooled), sum_check=False).pvalue > 1e-4


@pytest.mark.parametrize(
    ("depth", "cuts", "m", "noise"),
    [(2, 30, 900, 0.1), (3, 11, 700, 0.02), (3, 14, 60, 0.2), (4, 6, 150, 0.1), (5, 4, 50, 0.1)],
)
def test_larger_problems_match_a_plain_recursion(depth, cuts, m, noise):
    X, y, new = problem(m, seed=cuts, noise=noise)
    tally = bn.Trees(depth, 0.8, cuts=cuts).tally(X, y)
    both = answers(tally, X), columns(tally), y, answers(tally, new)
    mass, largest, by_row = plain_recursion(*both, depth, 0.8)
    assert_allclose(np.exp(tally.spectrum.log_mass), mass, **EXACT)
    assert_allclose(np.exp(tally.spectrum.log_largest), largest[mass > 0], **EXACT)
    q = weightings(tally, 45)
    expected = np.einsum("rk,nlk->rnl", q, by_row / np.where(mass > 0, mass, 1))
    for batch in ([0], [1], [2], [3], [5], [2, 5], [2, 3, 6], slice(7), slice(16), slice(None)):
        assert_allclose(tally.label_mass(new, q[batch]), expected[batch], **EXACT)
    k = tally.spectrum.counts[0]
    assert np.sum(tally.best(k)(X) != y) == k
    assert_allclose(np.exp(tally.best(k).log_prior), largest[k], **EXACT)
    # Steep weights let the recursion for features skip most of its work, and flat ones none.
    flat = np.where(mass > 0, 1e-200, 0)
    assert tally.feature_mass(q[5]) == pytest.approx(tally.feature_mass(q[5] + flat), abs=1e-12)


@pytest.mark.parametrize("depth", [3, 4, 5])
def test_deep_draws_agree_with_the_vote_and_the_features(depth):
    X, y, new = problem(60, seed=1)
    cuts = {"a": [0.0], "b": [0.3, 1.0], "c": 1, "d": 1}
    post = bn.profile(bn.Trees(depth, 0.6, cuts=cuts).tally(X, y))
    draws, rows = post.sample(1500, rng=0), post.tally.rows.schema.read(new)
    seen = [[*tree(rows), *(key in tree.features for key in "abcd")] for tree in draws]
    exact = np.concatenate([post.vote(new), post.feature_probabilities])
    assert (
        np.abs(np.mean(seen, axis=0) - exact) <= 4 * np.sqrt(exact * (1 - exact) / 1500 + 1e-6)
    ).all()


@pytest.mark.parametrize("depth", [2, 3, 4])
def test_pieces_change_only_rounding_and_threads_change_nothing(depth, monkeypatch):
    X, y, new = problem(300, seed=2)

    def results():
        tally = bn.Trees(depth, cuts=40 if depth < 4 else 8).tally(X, y)
        masses = tally.spectrum.log_masses, tally.spectrum.log_largest
        return np.append(np.exp(masses), tally.label_mass(new, weightings(tally, 3)))

    whole = results()
    monkeypatch.setattr(schedule, "_LARGEST_PIECE", 2e3)
    found = []
    for threads in (1, 3):
        for module in (schedule, bn._base.threads):
            monkeypatch.setattr(module, "thread_count", lambda threads=threads: threads)
        found.append(results())
    assert_allclose(found[0], whole, rtol=1e-12)
    assert np.array_equal(*found)


@pytest.fixture(scope="module", params=[0.02, 0.3])
def wide(request):
    """Several strips of questions, of which a few good ones lie far from the rest."""
    rng = np.random.default_rng(3)
    X = rng.random((1600, 37)) < rng.uniform(0.2, 0.8, 37)
    y = (X[:, 35] | (X[:, 2] & X[:, 20] & X[:, 7])) ^ (rng.random(1600) < request.param)
    return bn.Trees(), X[:1200], y[:1200], X[1200:]


@pytest.mark.parametrize("eta", [0.02, 0.3, 0.48])
def test_wide_tables_match_the_recursion_on_single_numbers(wide, eta):
    trees, X, y, new = wide
    tally, k = trees.tally(X, y), np.arange(len(y) + 1)
    given = bn.given(trees, X, np.log(np.where(y[:, None] == [False, True], 1 - eta, eta)))
    joint = tally.spectrum.log_mass + k * np.log(eta) + (len(y) - k) * np.log1p(-eta)
    assert_allclose(logsumexp(joint), given.log_evidence, rtol=1e-12)
    q = np.exp(joint - logsumexp(joint))
    for weights in (q, q * (q > 1e-20)):
        assert_allclose(tally.vote(new, weights), given.vote(new), rtol=1e-9, atol=1e-11)


def test_weightings_side_by_side_match_those_voted_alone(wide):
    trees, X, y, new = wide
    tally = trees.tally(X, y)
    q = weightings(tally, 7)
    counts = np.arange(len(y) + 1) - tally.spectrum.counts[0]
    narrow = (counts < np.arange(4, 14, 2)[:, None]) & (tally.spectrum.log_mass > -np.inf)
    for chosen in (q, 1.0 * narrow):
        alone = [tally.label_mass(new, one[None])[0] for one in chosen]
        assert_allclose(tally.label_mass(new, chosen), alone, **EXACT)


@pytest.mark.parametrize("depth", [1, 2, 3, 4])
def test_many_rows_get_the_votes_that_a_few_do(depth):
    X, y, new = problem(200, seed=4)
    tally = bn.Trees(depth, cuts=40 if depth < 4 else 6).tally(X, y)
    q, rows = weightings(tally, 6)[[0, 4, 5]], pd.concat([X[:28], new])
    many = tally.label_mass(rows.iloc[np.tile(np.arange(40), 1000)], q)
    assert_allclose(many, np.tile(tally.label_mass(rows, q), (1000, 1)), **EXACT)


def test_only_the_vote_leaves_out_improbable_counts():
    rng = np.random.default_rng(0)
    X = rng.random((600, 3)) < 0.5
    y = X[:, 0] ^ (rng.random(600) < 0.05)
    post = bn.full_bayes(bn.Trees().tally(X, y))
    q = post.error_distribution
    whole, kept = post.tally.label_mass(X, np.array([q, q * (q >= 1e-30)]))
    assert 0 < whole.min() < 1e-30
    assert kept.min() == 0
    assert_allclose(post.vote(X), kept[:, 1], **EXACT)
    assert_allclose(post.vote(X), whole[:, 1], rtol=1e-12, atol=1e-28)
    assert_allclose(post.flip_probability(), whole[np.arange(600), 1 - y], **EXACT)
