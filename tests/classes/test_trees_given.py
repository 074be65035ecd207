"""`given` on trees, against every tree listed one by one, and against the tally."""

import pickle

import numpy as np
import pandas as pd
import pytest
from all_trees import list_trees, position
from exact_sums import enumerate_posterior, hard_logliks
from scipy import stats

import bayesnoise as bn
from bayesnoise._base import threads
from bayesnoise._classes.trees.summed import draws

rng = np.random.default_rng(0)
X, NEW = rng.normal(size=(2, 24, 2))
X[3, 0] = NEW[5, 1] = np.nan
# The cuts at 0.8 are answered yes by most rows, and so are reversed.
SMALL = {
    "depth 1": bn.Trees(1, cuts={0: [-0.5, 0, 0.8], 1: [0.1]}),
    "depth 2": bn.Trees(2, 0.6, cuts={0: [-0.5, 0, 0.8], 1: [0.1, None]}),
    "depth 3": bn.Trees(3, cuts={0: [0.8], 1: [-0.2]}),
    "no early leaves": bn.Trees(3, 1.0, cuts={0: [0.8], 1: [-0.2]}),
}


def listed(trees):
    """Return the questions, and all the trees with their predictions on X and then NEW."""
    questions = trees.tally(X, np.arange(24) % 2).questions
    answers = np.array([q.ask(np.vstack([X, NEW])[:, q.column]) for q in questions])
    return questions, list_trees(answers, [q.column for q in questions], trees.depth, trees.split)


def flips(y, rate):
    return np.where(np.asarray(y)[:, None] == [0, 1], np.log1p(-rate), np.log(rate))


@pytest.mark.parametrize("name", SMALL)
def test_evidence_and_votes_match_enumeration(name):
    every = listed(SMALL[name])[1]
    codes = every.predictions @ 2 ** np.arange(48)[::-1]
    _, first, which = np.unique(codes, return_index=True, return_inverse=True)
    predictions = every.predictions[first]
    log_prior = np.log(np.bincount(which, every.prior))
    for case, loglik in hard_logliks(predictions[len(predictions) // 3, :24]).items():
        log_evidence, weights = enumerate_posterior(predictions[:, :24], log_prior, loglik)
        given = bn.given(SMALL[name], X, loglik)
        assert given.log_evidence == pytest.approx(log_evidence, rel=1e-14, abs=1e-11), case
        votes = np.append(given.label_mass(given.prepared.rows)[:, 1], given.vote(NEW))
        np.testing.assert_allclose(votes, weights @ predictions, 0, 1e-11, err_msg=case)


@pytest.mark.parametrize("name", ["depth 1", "depth 2", "depth 3"])
def test_each_tree_is_drawn_as_often_as_it_should_be(name):
    trees, n = SMALL[name], 8000
    questions, every = listed(trees)
    loglik = hard_logliks(every.predictions[7, :24])["mild"] / 3
    loglik[0, 0] = -np.inf
    weights = enumerate_posterior(every.predictions[:, :24], np.log(every.prior), loglik)[1]
    given = bn.given(trees, X, loglik)
    drawn = given.sample(n, rng=0)
    places = [position(tree.root, questions, trees.depth) for tree in drawn]
    assert (weights[places] > 0).all()
    np.testing.assert_allclose([tree.log_prior for tree in drawn], np.log(every.prior[places]))
    # Trees in order of probability are pooled into groups of about equal mass.
    order = np.argsort(weights, kind="stable")
    group = np.empty(len(order), int)
    group[order] = np.unique((weights[order].cumsum() * 59.9).astype(int), return_inverse=True)[1]
    expected, observed = n * np.bincount(group, weights), np.bincount(group[places])
    assert stats.chisquare(observed[expected > 0], expected[expected > 0]).pvalue > 1e-3
    labels = given.draw_labels(50, np.random.default_rng(1))
    np.testing.assert_array_equal(labels, [tree(X) for tree in given.sample(50, rng=1)])


@pytest.mark.parametrize("depth", [1, 2, 4])
def test_one_draw_is_the_same_whether_or_not_visits_share_their_nodes(depth, monkeypatch):
    given = bn.given(bn.Trees(depth, 0.7, cuts=5), X, NEW[::-1, :1] * [0, 1])
    alone = [given.sample(1, rng=seed) for seed in range(30)]
    monkeypatch.setattr(draws, "_FEW_VISITS", 0)
    assert [given.sample(1, rng=seed) for seed in range(30)] == alone


@pytest.mark.parametrize(("depth", "cuts", "m"), [(3, 40, 3000), (4, 9, 130), (5, 5, 65)])
def test_one_flip_rate_gives_full_bayes_at_that_rate(depth, cuts, m):
    rng = np.random.default_rng(depth)
    rows = pd.DataFrame(rng.normal(size=(m + 20, 3)), columns=list("abc"))
    rows["d"] = rng.choice(["red", "green", None], m + 20)
    y = ((rows["a"] > 0) ^ (rows["d"] == "red") ^ (rng.random(m + 20) < 0.2))[:m]
    trees = bn.Trees(depth, cuts=cuts)
    post = bn.full_bayes(trees.tally(rows[:m], y), noise=0.2)
    given = bn.given(trees, rows[:m], flips(y, 0.2))
    assert given.log_evidence == pytest.approx(post.log_evidence, abs=1e-10)
    np.testing.assert_allclose(given.vote(rows.iloc[:, ::-1]), post.vote(rows), 0, 1e-10)


def test_columns_that_never_vary_leave_the_two_constants():
    given = bn.given(bn.Trees(3), np.ones((2, 1)), np.log([[0.2, 0.6], [0.5, 0.5]]))
    assert given.log_evidence == pytest.approx(np.log(0.2))
    np.testing.assert_allclose(given.vote([[7.0]]), 0.75)
    assert set(map(str, given.sample(40, rng=0))) == {"always 0", "always 1"}


def test_the_number_of_threads_changes_no_bit(monkeypatch):
    rng = np.random.default_rng(0)
    rows, loglik = rng.normal(size=(300, 20)), rng.normal(size=(300, 2)) / 5
    results = []
    for count in "13":
        monkeypatch.setenv("NUMBA_NUM_THREADS", count)
        given = pickle.loads(pickle.dumps(bn.given(bn.Trees(), rows, loglik)))
        results.append((given.log_evidence, given.vote(rows).tolist(), given.sample(500, rng=0)))
    assert results[0] == results[1]


def test_a_long_run_shows_progress(monkeypatch, capsys):
    monkeypatch.setattr(threads, "_QUIET_SECONDS", -1)
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    rows = np.random.default_rng(0).normal(size=(300, 20))
    bn.given(bn.Trees(), rows, np.zeros((300, 2))).vote(rows)
    shown = capsys.readouterr()
    assert "Summing over trees" in shown.err
    assert "Voting" in shown.err
    assert not shown.out


def test_the_cost_limit_allows_depth_five_and_refuses_more_at_once():
    rows = np.random.default_rng(0).integers(2, size=(10_000, 30))
    assert bn.Trees(5).prepare(rows, np.arange(2)).m == 10_000
    with pytest.raises(ValueError, match=r"depth 8 with 30 cuts.*max_cost"):
        bn.given(bn.Trees(8), rows, np.zeros((10_000, 2)))


def test_the_depth_that_a_refusal_offers_is_the_deepest_that_fits():
    with pytest.raises(ValueError, match=r"max_cost is 1\.0e\+09.*Lower depth to \d") as refusal:
        bn.Trees(8, cuts=20, max_cost=1e9).prepare(X, np.arange(2))
    depth = int(str(refusal.value).split("depth to ")[1][0])
    bn.Trees(depth, cuts=20, max_cost=1e9).prepare(X, np.arange(2))
    with pytest.raises(ValueError, match="max_cost"):
        bn.Trees(depth + 1, cuts=20, max_cost=1e9).prepare(X, np.arange(2))
