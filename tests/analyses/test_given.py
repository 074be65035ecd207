"""`given` on lists and mixtures against exact enumeration, and how it reads its arguments."""

import dataclasses

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from all_trees import list_trees
from exact_sums import enumerate_posterior, hard_logliks
from sklearn.tree import DecisionTreeClassifier

import bayesnoise as bn
from bayesnoise._classes.matrix import columns
from bayesnoise._classes.stumps import stumps
from bayesnoise._core.conditional import Conditional, Prepared

rng = np.random.default_rng(0)
M = 16
X, NEW = rng.uniform(-2, 2, (2, M, 2)).round(1)
BOTH = np.vstack([X, NEW])
LOGLIK = rng.normal(-1, 1, (M, 2))
SLOPES = np.linspace(-3, 3, 9)
LINES = bn.Predictors(
    [lambda X, s=s: X[:, 0] > s * X[:, 1] for s in SLOPES], prior=np.arange(1.0, 10)
)
P = BOTH[:, :1] > SLOPES * BOTH[:, 1:]


def assert_matches(hypotheses, rows, new, predictions, log_prior, *, listed=True):
    """Compare with the hypotheses whose predictions on `rows` and then `new` are given."""
    predictions = np.asarray(predictions, float)
    training = predictions[:, :M]
    for case, loglik in hard_logliks(training[len(training) // 2]).items():
        log_evidence, weights = enumerate_posterior(training, log_prior, loglik)
        given = bn.given(hypotheses, rows, loglik)
        assert given.log_evidence == pytest.approx(log_evidence, rel=1e-14, abs=1e-11), case
        votes = np.append(given.vote(given.prepared.rows), given.vote(new))
        np.testing.assert_allclose(votes, weights @ predictions, 0, 1e-11, err_msg=case)
        if listed:
            np.testing.assert_allclose(given.probabilities, weights, 1e-10, 1e-300, err_msg=case)


def every_stump(rows, both):
    tally = bn.Stumps().tally(rows, np.arange(M) % 2)
    size = len(tally.errors)
    return [tally.hypothesis(j)(both) for j in range(size)], np.full(size, -np.log(size))


def test_columns_match_enumeration_even_under_an_extreme_prior():
    log_prior = np.array([0, -1, -np.inf, -2, -1e6, -3, 0, -700, -1])
    normalised = log_prior - np.log(np.exp(log_prior).sum())
    assert_matches(bn.Columns(log_prior=log_prior), P[:M], P[M:], P.T, normalised)


def test_predictors_match_enumeration():
    assert_matches(LINES, X, NEW, P.T, LINES.log_prior)


def test_stumps_match_enumeration_with_ties_categories_and_gaps():
    both = pd.DataFrame(BOTH, columns=["a", "b"]).mask(BOTH > 1.4)
    both["c"] = np.random.default_rng(0).choice(["red", "green", "blue", None], 2 * M)
    both.loc[M + 1, "c"] = "unseen"
    new = both[M:].iloc[:, ::-1]
    assert_matches(bn.Stumps(), both[:M], new, *every_stump(both[:M], both))


def test_bounded_stumps_match_an_integral_over_the_threshold():
    # All values are multiples of 0.1, so a threshold acts like the middle of its tenth.
    thresholds = np.arange(-1.45, 2.5, 0.1)
    yes = (BOTH.T[:, None] <= thresholds[:, None]).reshape(-1, 2 * M)
    log_prior = np.full(2 * len(yes), -np.log(2 * len(yes)))
    bounded = bn.Stumps(bounds=(-1.5, 2.5))
    assert_matches(bounded, X, NEW, np.vstack([yes, ~yes]), log_prior, listed=False)


def test_mixtures_match_enumeration():
    predictions, log_prior = every_stump(X, BOTH)
    lists = bn.Mixture([bn.Stumps(), LINES], weights=[1, 3])
    predictions = np.vstack([predictions, P.T])
    log_prior = np.append(log_prior + np.log(0.25), LINES.log_prior + np.log(0.75))
    assert_matches(lists, X, NEW, predictions, log_prior)
    trees = list_trees(BOTH.T <= 0.05, [0, 1], 2, 0.9)
    classes = [lists, bn.Trees(2, cuts={0: [0.05], 1: [0.05]}), bn.Stumps(bounds=(-2, 2))]
    predictions = np.vstack([predictions, trees.predictions])
    log_prior = np.append(log_prior, np.log(trees.prior)) - np.log(2)
    assert_matches(bn.Mixture(classes, [1, 1, 0]), X, NEW, predictions, log_prior, listed=False)


def test_every_storage_of_a_matrix_gives_the_same_result(monkeypatch):
    expected, values = bn.given(bn.Columns(), P[:M], LOGLIK), P[:M].copy()
    chunked = bn.given(bn.Columns(), da.from_array(P[:M], chunks=(10, 5)), LOGLIK)
    monkeypatch.setattr(columns, "MAX_COPIED_CELLS", 10)
    borrowed = bn.given(bn.Columns(), values, LOGLIK)
    for given in (chunked, borrowed):
        np.testing.assert_allclose(given.probabilities, expected.probabilities)
        assert given.prepared.fingerprint == expected.prepared.fingerprint
    values[0, 0] ^= True
    with pytest.raises(ValueError, match="has changed"):
        borrowed.given(LOGLIK)


def barrier(partition):
    """Stand for a shuffle that never gives the same order twice."""
    return partition.sample(frac=1, random_state=rng).reset_index(drop=True)


@pytest.fixture
def in_process():
    with dask.config.set(scheduler="synchronous"):
        yield


@pytest.mark.usefixtures("in_process")
def test_a_mixture_reads_dask_rows_in_one_order_or_refuses_them():
    table = pd.DataFrame({"a": P[:M, 2], "b": P[:M, 6], "y": LOGLIK[:, 0] < LOGLIK[:, 1]})
    both = bn.Mixture([bn.Columns(), bn.Predictors([lambda X: X["a"] ^ X["b"]])])
    ordered = dd.from_pandas(table, npartitions=2)
    shuffled = ordered.shuffle("a", shuffle_method="disk")
    shuffled = shuffled.map_partitions(barrier, meta=table.dtypes.to_dict())
    rows, in_memory = shuffled[["a", "b"]], table[["a", "b"]]

    post = bn.full_bayes(both.tally(rows, shuffled["y"]), lam=5)
    flips = bn.full_bayes(both.tally(in_memory, table["y"]), lam=5).flip_probability()
    np.testing.assert_allclose(np.sort(post.flip_probability()), np.sort(flips))
    wrong = np.abs(post.vote(rows) - post.tally.labels.bits)
    np.testing.assert_allclose(wrong, post.flip_probability())

    given = bn.given(both, ordered[["a", "b"]], LOGLIK)
    np.testing.assert_allclose(given.probabilities, bn.given(both, in_memory, LOGLIK).probabilities)
    with pytest.raises(ValueError, match="index of X in another order"):
        given.given(pd.DataFrame(LOGLIK)[::-1])
    with pytest.raises(ValueError, match=r"rows of X .* cannot be paired.*persist"):
        bn.given(both, rows, LOGLIK)
    with pytest.raises(ValueError, match=r"rows of loglik .* cannot be paired"):
        given.given(-1.0 * rows)
    kept = ordered[["a", "b"]].shuffle("a", shuffle_method="disk").persist()
    expected = bn.given(both, kept.compute(), LOGLIK).probabilities
    np.testing.assert_allclose(bn.given(both, kept, -1.0 * kept).loglik, -1.0 * kept.compute())
    np.testing.assert_allclose(bn.given(both, kept, LOGLIK).probabilities, expected)


def test_work_on_the_rows_is_done_once_and_never_goes_stale(monkeypatch):
    built, build = [], stumps.PreparedStumps
    monkeypatch.setattr(stumps, "PreparedStumps", lambda *a, **k: built.append(1) or build(*a, **k))
    hypotheses, rows = bn.Stumps(), X.copy()
    bn.given(hypotheses, rows, LOGLIK).given(2 * LOGLIK)
    bn.given(hypotheses, rows.copy(), 3 * LOGLIK)
    assert len(built) == 1
    rows[0] = 9
    fresh = bn.given(bn.Stumps(), rows, LOGLIK)
    assert bn.given(hypotheses, rows, LOGLIK).log_evidence == fresh.log_evidence
    assert bn.given(hypotheses, rows, LOGLIK, classes=[False, True]).predict(X).dtype == bool


def test_predictors_run_once_for_a_result_and_again_after_a_refit():
    calls, model = [], DecisionTreeClassifier().fit(X, P[:M, 0])
    hypotheses = bn.Predictors([model, lambda X: calls.append(1) or X[:, 0] > 0])
    before = bn.given(hypotheses, X, LOGLIK)
    model.fit(X, ~P[:M, 0])
    assert before.given(LOGLIK).log_evidence == before.log_evidence
    assert len(calls) == 1
    assert bn.given(hypotheses, X, LOGLIK).log_evidence != before.log_evidence


def test_fingerprints_are_fixed_and_tell_classes_and_rows_apart():
    rows = pd.DataFrame({"a": [0.0, 1.5, np.nan, 3.0], "b": ["x", "y", "x", None]})
    bits = pd.DataFrame({"a": [0, 1, 1, 0], "b": [1, 1, 0, 0]})
    pinned = [(bn.Stumps(), rows), (bn.Trees(2), rows), (bn.Columns([1, 2]), bits)]
    others = [
        (bn.Stumps(), rows.rename(columns={"a": "c"})),
        (bn.Stumps(), rows.assign(a=rows["a"] * 2)),
        (bn.Stumps(bounds={"a": (0, 3)}), rows),
        (bn.Stumps(bounds={"a": (0, 4)}), rows),
        (bn.Trees(3), rows),
        (bn.Trees(2, 0.5), rows),
        (bn.Trees(2, cuts=2), rows),
        (bn.Columns(), bits),
        (bn.Columns([1, 2]), bits[["b", "a"]]),
        (bn.Mixture([bn.Stumps(), bn.Trees(2)]), rows),
        (bn.Mixture([bn.Stumps(), bn.Trees(2)], [1, 2]), rows),
    ]
    found = [bn.given(*pair, np.zeros((4, 2))).prepared.fingerprint for pair in pinned + others]
    assert len(set(found)) == len(found)
    # Stored draws carry these, so they may never change.
    assert [fingerprint[:8] for fingerprint in found[:3]] == ["b3c2ad77", "525a0c04", "9cca7075"]


def test_classes_name_the_columns_of_loglik_and_the_predictions():
    words, expected = np.where(P, "ham", "spam"), bn.given(bn.Columns(), P[:M], LOGLIK)
    by_name = pd.DataFrame({"ham": LOGLIK[:, 1], "spam": LOGLIK[:, 0]})
    for loglik in (LOGLIK, by_name, LOGLIK.tolist()):
        given = bn.given(bn.Columns(), words[:M], loglik, classes=["spam", "ham"])
        np.testing.assert_array_equal(given.probabilities, expected.probabilities)
        np.testing.assert_array_equal(given.predict(words) == "ham", expected.predict(P))
    for names in ([1, 0], [True, False], [1.0, 0.0], ["1", "0"]):
        given = bn.given(bn.Columns(), P[:M], by_name.set_axis(names, axis=1))
        np.testing.assert_array_equal(given.probabilities, expected.probabilities)
    for miscoded in (words[:M], 2 * P[:M] - 1):
        with pytest.raises(ValueError, match="coded unlike"):
            bn.given(bn.Columns(), miscoded, LOGLIK)
    for classes in ("ab", [1, 1], [0, 1, 2], [0, None]):
        with pytest.raises(ValueError, match="classes must be two different labels"):
            bn.given(bn.Stumps(), X, LOGLIK, classes=classes)


def with_row(values):
    return np.vstack([LOGLIK[:3], [values], LOGLIK[4:]])


@pytest.mark.parametrize(
    ("loglik", "error", "message"),
    [
        (LOGLIK.T, ValueError, r"shape \(16, 2\).*transposed"),
        (LOGLIK[:, 0], ValueError, r"has shape \(16,\)"),
        (LOGLIK[1:], ValueError, r"has shape \(15, 2\)"),
        (with_row([0, np.nan]), ValueError, "is NaN on the rows at 3"),
        (np.ma.masked_invalid(with_row([0, np.inf])), ValueError, "is NaN on the rows at 3"),
        (with_row([0, np.inf]), ValueError, r"is \+inf.*rows at 3"),
        (with_row([-np.inf, -np.inf]), ValueError, "no hypothesis can explain.*rows at 3"),
        (LOGLIK > 0, TypeError, "type bool"),
        (with_row([0, pd.NA]), TypeError, "a number in every cell"),
        (pd.DataFrame(LOGLIK)[::-1], ValueError, "index of X in another order"),
    ],
)
def test_bad_log_likelihoods_are_refused(loglik, error, message):
    with pytest.raises(error, match=message):
        bn.given(bn.Stumps(), pd.DataFrame(X), loglik)
    with pytest.raises(error, match=message):
        bn.given(bn.Stumps(), pd.DataFrame(X), LOGLIK).given(loglik)


def test_probabilities_in_place_of_their_logs_get_a_warning():
    with pytest.warns(bn.BayesNoiseWarning, match="looks like probabilities"):
        bn.given(bn.Stumps(), X, np.where(P[:M, :1], [0.1, 0.9], [0.9, 0.1]))


def test_the_most_negative_float_counts_as_impossible():
    loglik = with_row([0, -np.inf])
    expected = bn.given(bn.Stumps(), X, loglik).log_evidence
    assert bn.given(bn.Stumps(), X, np.nan_to_num(loglik)).log_evidence == expected


@pytest.mark.parametrize("hypotheses", [bn.Columns(), LINES, bn.Stumps(), bn.Trees(2)])
def test_no_rows_are_refused_for_training_and_get_no_votes(hypotheses):
    rows = P[:M] if isinstance(hypotheses, bn.Columns) else X
    with pytest.raises(ValueError, match="no rows"):
        bn.given(hypotheses, rows[:0], LOGLIK[:0])
    given = bn.given(hypotheses, rows, LOGLIK)
    assert given.vote(rows[:0]).shape == (0,)
    with pytest.raises(dataclasses.FrozenInstanceError):
        given.log_evidence = 0


class OnlyTallies:
    def tally(self, X, y, *, rng=None):
        return bn.Stumps().tally(X, y)


def test_what_cannot_be_summed_out_is_refused_with_the_reason():
    for hypotheses in (OnlyTallies(), bn.Mixture([bn.Stumps(), OnlyTallies()])):
        with pytest.raises(TypeError, match="OnlyTallies has no prepare method"):
            bn.given(hypotheses, X, LOGLIK)
    for hypotheses in (bn.Stumps, bn.Stumps().tally(X, P[:M, 0]), None):
        with pytest.raises(TypeError, match="must be a hypothesis class"):
            bn.given(hypotheses, X, LOGLIK)


class AnyLabels(OnlyTallies, Prepared):
    """A user's class that is too large to list: each group of rows has a fair coin as its label."""

    def prepare(self, X, classes):
        self.rows, self.classes = np.asarray(X)[:, 0] > 0, classes
        return self

    def condition(self, loglik):
        groups = np.array([loglik[self.rows == side].sum(axis=0) for side in (False, True)])
        totals = np.logaddexp(*groups.T)
        result = GroupLabels(self, loglik, totals.sum() - np.log(4))
        result.mass = np.exp(groups - totals[:, None])
        return result


class GroupLabels(Conditional):
    def label_mass(self, X):
        return self.mass[1 * (X if X.ndim == 1 else X[:, 0] > 0)]

    def draw(self, n, rng):
        drawn = rng.random((n, 2)) < self.mass[:, 1]
        return [lambda rows, labels=labels: 1 * labels[1 * rows] for labels in drawn]


def test_a_class_of_ones_own_needs_only_the_abstract_methods():
    side = BOTH[:, :1] > 0
    matrix = np.hstack([side, ~side, side | True, side & False])
    expected = bn.given(bn.Columns(), matrix[:M], LOGLIK)
    given = bn.given(bn.Mixture([AnyLabels(), AnyLabels()]), X, LOGLIK)
    assert given.log_evidence == pytest.approx(expected.log_evidence)
    np.testing.assert_allclose(given.vote(NEW), expected.vote(matrix[M:]))
    drawn = given.draw_labels(2000, np.random.default_rng(0))
    np.testing.assert_allclose(drawn.mean(axis=0), given.vote(X), atol=0.04)
    fingerprints = [bn.given(AnyLabels(), x, LOGLIK).prepared.fingerprint for x in (X, X, NEW)]
    assert fingerprints[0] == fingerprints[1] != fingerprints[2]
