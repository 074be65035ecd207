"""Prediction matrices and labels as users bring them."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.linear_model import LogisticRegression

import bayesnoise as bn
from bayesnoise._classes.matrix import columns, storage


def bits(text):
    return np.array([digit == "1" for digit in text])


Y = bits("00011111")
P = np.column_stack([bits(h) for h in ("00001111", "00011110", "00111100", "11110000")])
Q = [0.469786, 0.469786, 0.051070, 0.009358]
FLIPS = [0.009358, 0.009358, 0.060428, 0.469786, 0.009358, 0.009358, 0.060428, 0.530214]
NAMES = list("abcd")


def assert_fixture(tally):
    post = bn.full_bayes(tally)
    np.testing.assert_allclose(post.probabilities, Q, atol=1e-6)
    np.testing.assert_allclose(post.flip_probability(), FLIPS, atol=1e-6)
    assert post.eta == pytest.approx(0.202353, abs=1e-6)
    return post


@pytest.mark.parametrize(
    "pair", [(0, 1), (1, 2), (2, 4), (-1, 1), ("n", "y"), (False, True), (0.0, 1.0)]
)
@pytest.mark.parametrize(
    "container",
    [
        np.asarray,
        np.ndarray.tolist,
        pd.Categorical,
        pl.Series,
        pd.DataFrame,
        lambda y: y[:, None],
        lambda y: y.astype(object),
        lambda y: pd.Series(y).convert_dtypes(),
        lambda y: pd.Series(y, index=range(7, -1, -1)),
    ],
)
def test_any_coding_of_the_labels_gives_the_same_answer(pair, container):
    coded = np.array(pair)
    for matrix in (P, coded[P * 1], coded[P * 1].tolist()):
        post = assert_fixture(bn.Columns().tally(matrix, container(coded[Y * 1])))
        assert post.predict(matrix).tolist() == coded[bits("00011110") * 1].tolist()


@given(
    st.lists(st.integers(-99, 99) | st.floats(-9, 9, width=16), min_size=2, max_size=2, unique=True)
)
def test_swapping_or_renaming_the_labels_changes_nothing(pair):
    coded = np.array(pair)
    assert_fixture(bn.Columns().tally(coded[P * 1], coded[Y * 1]))


@pytest.mark.parametrize(
    "matrix",
    [
        P.astype(np.float32),
        P.astype(np.uint8),
        P.astype(object),
        np.asfortranarray(P),
        np.repeat(P, 2, axis=0)[::2],
        np.broadcast_to(P, P.shape),
        sparse.csr_array(P * 1),
        pd.DataFrame(P).astype("boolean"),
        pd.DataFrame(P * 1, index=[0] * 8).astype("int8[pyarrow]"),
        pl.DataFrame(P),
        pa.table(dict(zip(NAMES, P.T, strict=True))),
    ],
)
def test_any_container_of_predictions_gives_the_same_answer(matrix):
    post = assert_fixture(bn.Columns().tally(matrix, Y * 1))
    np.testing.assert_allclose(post.vote(matrix), P @ Q, atol=1e-5)


@pytest.mark.parametrize(
    ("matrix", "y", "message"),
    [
        (P, ["Yes", "yes ", "no", "no"] * 2, "'Yes', 'yes ', 'no'"),
        (P, ["Yes", "yes "] * 4, "spelled two ways"),
        (P, [0, 1, 2, 0] * 2, "3 distinct values: 0, 1, 2"),
        (P, [0, 1, np.nan, 0] * 2, "missing label.*2, 6.*values 0, 1"),
        (P, ["a", np.nan] * 4, "missing label.*'a'"),
        (P, pd.array([1, 0, None, 0] * 2), "missing label"),
        (P, np.ma.masked_array(Y, Y), "missing label"),
        (P, ["a"] * 8, "only one class"),
        (P, P, "one label a row"),
        (P.T, Y, "transposed"),
        (P * 0.8 + 0.1, Y, "probabilities"),
        (P * 2 - 1, Y, "-1, 1 are coded unlike y"),
        (P * 1, Y + 1, "coded unlike y"),
        (P * 1, np.where(Y, "y", "n"), "coded unlike y.*True for 'y'"),
        (np.where(P, np.nan, 0), Y, "missing"),
        (P[:, :0], Y, "no columns"),
        (pd.DataFrame(P, columns=list("abca")), Y, "duplicate column names: 'a'"),
        (pd.DataFrame(P), pd.Series(Y)[::-1], "another order"),
    ],
)
def test_bad_input_is_named(matrix, y, message):
    with pytest.raises(ValueError, match=message):
        bn.Columns().tally(matrix, y)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_new_frames_are_matched_by_name(frame):
    data = dict(zip(NAMES, P.T, strict=True))
    post = assert_fixture(bn.Columns().tally(frame(data), Y))
    assert list(map(str, post.top(3)["hypothesis"])) == ["a", "b", "c"]
    shuffled = frame({"extra": np.arange(8)} | {name: data[name] for name in "dbca"})
    np.testing.assert_array_equal(post.vote(shuffled), post.vote(P))
    with pytest.raises(ValueError, match="lacks columns.*'d'"):
        post.vote(frame({name: data[name] for name in "abc"}))
    with pytest.raises(ValueError, match="3 columns, but the fit had 4"):
        post.vote(P[:, :3])


def test_a_prior_is_matched_by_name():
    frame, weights = pd.DataFrame(P, columns=NAMES), {"d": 4, "c": 3, "b": 2, "a": 1}
    expected = bn.full_bayes(bn.Columns([1, 2, 3, 4]).tally(P, Y)).probabilities
    for prior in (weights, pd.Series(weights)):
        np.testing.assert_allclose(
            bn.full_bayes(bn.Columns(prior).tally(frame, Y)).probabilities, expected
        )
    with pytest.raises(ValueError, match="prior.*'d'"):
        bn.Columns({"a": 1, "b": 1, "c": 1}).tally(frame, Y)


@pytest.mark.parametrize(
    ("matrix", "y", "prior"),
    [
        (P[3:], Y[3:], None),
        (P[3:4], Y[3:4], None),
        (np.column_stack([Y, ~Y]), Y, None),
        (np.column_stack([Y, P]), Y, [0, 1, 1, 1, 0]),
        (np.column_stack([P, P]), Y, None),
        (np.tile(np.column_stack([Y, ~Y]), (500, 1)), np.tile(Y, 500), None),
    ],
)
def test_degenerate_problems_stay_finite(matrix, y, prior):
    both = bn.compare(bn.Columns(prior).tally(matrix, y))
    assert "full_bayes" in repr(both)
    assert len(both.plot().lines) == 4
    for post in both.values():
        numbers = [post.eta, post.kl_bits, post.log_evidence, *post.flip_probability()]
        assert np.isfinite([*numbers, *post.predict_proba(matrix).ravel()]).all()
        assert post.probabilities.sum() == pytest.approx(1)
        assert post.predict(matrix[:0]).shape == (0,)


@pytest.fixture
def nothing_is_copied(monkeypatch):
    monkeypatch.setattr(columns, "MAX_COPIED_CELLS", 0)
    monkeypatch.setattr(storage, "_TASK_CELLS", 2**19)


@pytest.mark.usefixtures("nothing_is_copied")
@pytest.mark.parametrize("shape", [(1031, 613), (70_001, 3), (5, 70_001)])
@pytest.mark.parametrize(
    "layout", [np.asarray, np.asfortranarray, lambda P: P[::-1].copy()[::-1], np.float32]
)
def test_large_matrices_are_counted_in_place(shape, layout):
    rng = np.random.default_rng(0)
    y = rng.random(shape[0]) < 0.5
    matrix = y[:, None] ^ (rng.random(shape) < np.r_[1, 0, rng.random(shape[1] - 2)])
    tally = bn.Columns().tally(layout(matrix), y)
    np.testing.assert_array_equal(tally.errors, (matrix != y[:, None]).sum(0))
    np.testing.assert_array_equal(tally.positives(), matrix.sum(0))
    post = pickle.loads(pickle.dumps(bn.profile(tally, lam=shape[0] / 5)))
    np.testing.assert_allclose(post.vote(post.tally.rows), matrix @ post.probabilities)


@pytest.mark.usefixtures("nothing_is_copied")
@pytest.mark.parametrize("order", "CF")
def test_a_change_to_a_large_matrix_is_noticed(order):
    matrix = np.array(P, order=order)
    tally = bn.Columns().tally(matrix, Y)
    assert_fixture(tally)
    matrix[[6, 7]] = matrix[[7, 6]]  # Every error count stays as it was.
    for rule in (bn.full_bayes, bn.mdl):
        with pytest.raises(ValueError, match="changed since it was tallied"):
            rule(tally).flip_probability()


def test_predictors_equal_their_columns_and_ignore_later_refits():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(60, 2)), columns=["u", "v"])
    y = np.where((X["u"] > 0) ^ (rng.random(60) < 0.1), "y", "n")
    model = LogisticRegression().fit(X[:10], y[:10])
    matrix = np.column_stack([model.predict(X) == "y", X["u"] > 0.1])
    post = bn.full_bayes(bn.Predictors([model, lambda X: X["u"] > 0.1], prior=[5, 1]).tally(X, y))
    model.fit(X, y[::-1])
    expected = bn.full_bayes(bn.Columns([5, 1]).tally(matrix, y))
    np.testing.assert_allclose(post.vote(X[["v", "u"]]), expected.vote(matrix))
    assert set(map(str, post.top()["hypothesis"])) == {"LogisticRegression", "lambda"}


@pytest.mark.parametrize(
    ("predictor", "message"),
    [
        (lambda X: np.full((8, 2), 0.5), "odd returned shape"),
        (lambda X: np.full(8, 0.5), "odd: found probabilities"),
        (lambda X: X[0].sort_values(), "odd has the index of X in another order"),
        ("a", "odd has no predict method"),
    ],
)
def test_a_bad_predictor_is_named(predictor, message):
    with pytest.raises((ValueError, TypeError), match=message):
        bn.Predictors({"odd": predictor}).tally(pd.DataFrame(~P), Y)


def test_each_column_of_a_frame_has_its_own_coding():
    data = {"labels": [1, 2, 2], "flags": [True] * 3}
    for frame in (pd.DataFrame, pl.DataFrame, pa.table):
        assert bn.Columns().tally(frame(data), [1, 2, 2]).errors.tolist() == [0, 1]


@pytest.mark.parametrize("offset", [-1e300, -1e18, 1e18])
def test_log_priors_far_from_zero_are_normalised(offset):
    tally = bn.Columns(log_prior=[offset] * 4).tally(np.ones((5, 4), bool), [1, 1, 1, 1, 0])
    np.testing.assert_allclose(bn.full_bayes(tally).probabilities, 0.25)


def test_a_prior_is_matched_to_integer_names():
    errors, prior = pd.Series([10, 20, 30], index=[7, 3, 5]), pd.Series({3: 0, 5: 0, 7: 1})
    assert bn.tally_errors(errors, 100, prior=prior).log_prior.argmax() == 0
    frame = pd.DataFrame({1: [1, 0], 0: [0, 1]})
    assert bn.Columns(pd.Series([1.0, 0])).tally(frame, [0, 1]).log_prior.argmax() == 1
    with pytest.raises(ValueError, match="keyed by name"):
        bn.tally_errors([10, 20, 30], 100, prior=prior)


@pytest.mark.parametrize(
    ("container", "place"),
    [
        (pd.DataFrame, lambda X: X.iloc),
        (pl.DataFrame, lambda X: X),
        (sparse.csr_array, lambda X: X),
        (np.ma.masked_array, lambda X: X),
    ],
)
def test_a_predictor_changes_only_its_own_copy_of_a_table(container, place):
    def overwrite(X):
        place(X)[0, 0] = 9.0
        return Y

    rows = container(np.ones((8, 2)))
    after = bn.Predictors([overwrite, lambda X: Y ^ (place(X)[0, 0] != 1)]).tally(rows, Y)
    assert place(rows)[0, 0] == 1
    assert after.errors.tolist() == [0, 0]


def test_only_its_own_categories_complete_a_single_label():
    both = pl.Series(["no", "yes"], dtype=pl.Categorical)
    with pytest.raises(ValueError, match="only one class"):
        bn.Labels.read(both[1:])
    for y in (
        pd.Categorical(["yes"], ["no", "yes"]),
        pl.Series(["yes"], dtype=pl.Enum(["no", "yes"])),
    ):
        assert bn.Labels.read(y).classes.tolist() == ["no", "yes"]


def test_a_predictor_cannot_change_the_rows():
    rows = np.arange(8.0)
    with pytest.raises(ValueError, match="read-only"):
        bn.Predictors([lambda x: np.subtract(x, 5, out=x) > 0]).tally(rows, Y)
    assert rows.tolist() == list(range(8))
