"""Frames as people have them give the result of a clean one, or an error that names the column."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

import bayesnoise as bn
from bayesnoise._inputs.frames import take_rows
from bayesnoise._inputs.table import read_table

rng = np.random.default_rng(0)
CLEAN = pd.DataFrame(
    {
        "age": np.where(rng.random(60) < 0.1, np.nan, rng.integers(18, 80, 60)),
        "town": rng.choice(np.array(["Ayr", "Bath", "Cork", None]), 60, p=[0.3, 0.3, 0.3, 0.1]),
        "member": rng.random(60) < 0.5,
    }
)
Y = ((CLEAN["age"] > 50) ^ (rng.random(60) < 0.1)).to_numpy()
AGE_TEXT = CLEAN["age"].map(lambda age: "?" if np.isnan(age) else f" {age:g}")
DAYS = pd.to_datetime(CLEAN["age"].astype("Int64"), unit="D")
CLASSES = [bn.Stumps(), bn.Trees(depth=2), bn.HalfSpaces()]
each_class = pytest.mark.parametrize("hypotheses", CLASSES, ids=lambda c: type(c).__name__)

VARIANTS = {
    "nullable": CLEAN.convert_dtypes(),
    "arrow": CLEAN.convert_dtypes(dtype_backend="pyarrow"),
    "objects": CLEAN.astype(object),
    "object array": CLEAN.to_numpy(dtype=object),
    "lists": CLEAN.to_numpy(dtype=object).tolist(),
    "polars": pl.from_pandas(CLEAN),
    "pyarrow": pa.Table.from_pandas(CLEAN),
    "categorical": CLEAN.astype({"town": pd.CategoricalDtype(["Cork", "Unused", "Bath", "Ayr"])}),
    "float32": CLEAN.astype({"age": np.float32}),
    "decimals": CLEAN.assign(age=CLEAN["age"].map(Decimal)),
    "sparse column": CLEAN.astype({"age": "Sparse[float]"}),
    "text": CLEAN.assign(
        age=AGE_TEXT, member=CLEAN["member"].astype(str), town=CLEAN["town"] + " "
    ),
    "dates": CLEAN.assign(age=DAYS),
    "zoned dates": CLEAN.assign(age=DAYS.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")),
    "date objects": CLEAN.assign(age=DAYS.dt.date),
    "dates as text": CLEAN.assign(age=DAYS.dt.strftime("%Y-%m-%d")),
    "year first": CLEAN.assign(age=DAYS.dt.strftime("%Y/%m/%d")),
    "wide digits": CLEAN.assign(age=AGE_TEXT.str.replace("2", "\uff12")),
    "two spellings of an accent": CLEAN.assign(
        town=(CLEAN["town"] + "\u00e9").where(CLEAN["member"], CLEAN["town"] + "e\u0301")
    ),
    "durations": CLEAN.assign(age=DAYS - pd.Timestamp(0)),
    "useless columns": CLEAN.assign(one=1, word="a", empty=np.nan, nothing=None),
    "odd names": CLEAN.set_axis([7, 2.5, ("a", "b")], axis=1),
    "duplicated index": CLEAN.set_axis([0] * 60),
}


def votes(hypotheses, X):
    return bn.full_bayes(hypotheses.tally(X, Y, rng=0)).vote(X)


@pytest.fixture(scope="module")
def expected():
    return {id(hypotheses): votes(hypotheses, CLEAN) for hypotheses in CLASSES}


# The classes share one reader. Half-spaces, which are slow, see only each new scale and kind.
SCALES = ["polars", "categorical", "text", "dates", "durations", "useless columns", "odd names"]
CASES = [(hypotheses, variant) for hypotheses in CLASSES[:2] for variant in VARIANTS]
CASES += [(CLASSES[2], variant) for variant in SCALES]


@pytest.mark.parametrize(("hypotheses", "variant"), CASES)
def test_a_variant_gives_the_clean_result(hypotheses, variant, expected):
    np.testing.assert_allclose(
        votes(hypotheses, VARIANTS[variant]), expected[id(hypotheses)], atol=1e-9
    )


@each_class
def test_ids_and_free_text_are_left_out_by_name(hypotheses, expected):
    frame = CLEAN.assign(CustomerId=np.argsort(Y), note=[f"call {i} back" for i in range(60)])
    with pytest.warns(bn.BayesNoiseWarning, match="'CustomerId', 'note'") as caught:
        post = bn.full_bayes(hypotheses.tally(frame, Y, rng=0))
    assert caught[0].filename == __file__
    np.testing.assert_allclose(
        post.vote(CLEAN[["member", "town", "age"]]), expected[id(hypotheses)]
    )


@each_class
def test_arrays_in_any_layout_agree(hypotheses):
    array = CLEAN[["age", "member"]].fillna(0).to_numpy(dtype=float)
    expected = votes(hypotheses, array)
    strided, read_only = np.repeat(array, 2, axis=1)[:, ::2], np.broadcast_to(array, array.shape)
    for X in (
        sparse.csr_matrix(array),
        array.astype(np.float32),
        array.astype(">f8"),
        strided,
        read_only,
    ):
        np.testing.assert_array_equal(votes(hypotheses, X), expected)


@pytest.mark.parametrize(
    ("age", "message"),
    [
        (CLEAN["age"].fillna(np.inf), "infinity"),
        (AGE_TEXT.str.replace("?", "unknown"), "'unknown' cannot be read"),
        (
            CLEAN["age"].map("{:.1f}".format).str.replace(".", ","),
            "cannot be read without guessing",
        ),
        (DAYS.dt.strftime("%d/%m/%Y"), "cannot be read without guessing"),
        (DAYS.dt.strftime("%d %b %y"), "cannot be read without guessing"),
        (DAYS.dt.strftime("%B %d, %Y"), "cannot be read without guessing"),
        (pd.array([2**60, 2**60 + 1, None] * 20), "too large"),
        (2**60 + np.arange(60), "too large"),
        ([[1, 2]] * 60, "not single values"),
    ],
)
def test_a_damaged_column_is_named(age, message):
    with pytest.raises((ValueError, TypeError), match=f"'age'.*{message}"):
        bn.Stumps().tally(CLEAN.assign(age=age), Y)


def test_other_faults_are_named():
    post = bn.full_bayes(bn.Stumps().tally(CLEAN, Y))
    with pytest.raises(ValueError, match="'age' of X should hold numbers, but has 'old'"):
        post.vote(CLEAN.assign(age="old"))
    with pytest.raises(ValueError, match="lacks columns.*'town'"):
        post.vote(CLEAN.drop(columns="town"))
    with pytest.raises(ValueError, match="duplicate column names: 'a'"):
        bn.Stumps().tally(CLEAN.set_axis(["a", "a", "b"], axis=1), Y)
    with pytest.raises(ValueError, match="another order"):
        bn.Stumps().tally(CLEAN, pd.Series(Y).sample(frac=1, random_state=0))
    with pytest.raises(TypeError, match="collect"):
        bn.Stumps().tally(pl.from_pandas(CLEAN).lazy(), Y)
    with pytest.raises(ValueError, match="sparse.*limit"):
        bn.Stumps().tally(sparse.csr_array((60, 10**8)), Y)
    with pytest.warns(bn.BayesNoiseWarning, match="'town'.*'AYR' and 'Ayr'"):
        bn.Stumps().tally(CLEAN.assign(town=CLEAN["town"].fillna("AYR")), Y)


def test_dates_and_flags_print_as_themselves():
    def leader(X):
        return str(bn.mdl(bn.Stumps().tally(X, [0, 1])).top(1)["hypothesis"].item())

    days = pd.to_datetime(["2020-01-01", "2020-01-03"])
    assert leader(pd.DataFrame({"day": days})) == "day <= 2020-01-02 -> 0"
    assert leader(pd.DataFrame({"paid": [False, True]})) == "paid is False -> 0"


def test_doubtful_categories_are_reported():
    ratings = pd.DataFrame({"stars": list("12345") * 11 + ["unknown"] * 5})
    with pytest.warns(bn.BayesNoiseWarning, match="'stars'.*'unknown'.*unordered"):
        bn.Stumps().tally(ratings, Y)
    with pytest.warns(bn.BayesNoiseWarning, match="'town'.*none of its categories"):
        bn.Stumps(bounds={"town": np.array(["Hull", "York"])}).tally(CLEAN[["town"]], Y)
    with pytest.raises(ValueError, match="'town'.*Code it as in the fit"):
        bn.full_bayes(bn.Stumps().tally(CLEAN, Y)).vote(CLEAN.assign(town=1))


def test_a_column_that_was_empty_may_hold_anything_later():
    post = bn.full_bayes(bn.Stumps().tally(CLEAN.assign(a=np.nan, b=None), Y))
    votes = post.vote(CLEAN.assign(a="text", b=1.5))
    np.testing.assert_array_equal(votes, post.vote(CLEAN.assign(a=np.nan, b=None)))


def test_bounds_on_dates_may_be_text():
    dated = bn.Stumps(bounds={"age": ("1970-01-01", "1970-04-11")}).tally(DAYS.to_frame(), Y)
    plain = bn.Stumps(bounds=(0, 100)).tally(CLEAN[["age"]], Y)
    np.testing.assert_allclose(dated.spectrum.log_mass, plain.spectrum.log_mass)


def test_new_rows_whose_categories_are_coded_otherwise():
    X = pd.DataFrame({"ward": ["007", "012", "30", "B", "E"] * 10})
    tally = bn.Stumps().tally(X, X["ward"] == "007")
    best = tally.best(0)
    for numbers in ([7], [30, 12], [7.0, np.nan], [7, "B"]):
        with pytest.raises(ValueError, match="'ward'.*Code it as in the fit"):
            best(pd.DataFrame({"ward": numbers}))
    with pytest.warns(bn.BayesNoiseWarning, match="'ward'.*none of its categories"):
        best(pd.DataFrame({"ward": ["7", "b", None]}))
    for sound in (["C"], [30, 31], ["B", "C", "D"], [None, None]):
        assert not best(pd.DataFrame({"ward": sound})).any()


@pytest.mark.parametrize("fitted", [np.float32, np.float64])
@pytest.mark.parametrize("cut", [0.3, 0.7, 1 / 3, -1.1, 98.4])
def test_a_value_in_single_precision_lies_on_its_declared_cut(fitted, cut):
    X, y = np.tile([cut - 0.001, cut, cut + 0.001], 5)[:, None], [1, 1, 0] * 5
    best = bn.Trees(1, cuts={0: [cut]}).tally(X.astype(fitted), y).best(0)
    for rows in (X, X.astype(np.float32), X.astype(np.float32).astype(float)):
        assert best(rows).tolist() == y


def test_a_cut_just_below_a_round_number_stays_below_it():
    tally = bn.Trees(1, cuts={0: [2.99999999]}).tally([[2.0], [3.0]], [1, 0])
    assert tally.best(0)([[2.9], [3.0]]).tolist() == [1, 0]


@pytest.mark.parametrize(
    "container", [np.asarray, list, sparse.coo_array, pd.DataFrame, pl.DataFrame]
)
def test_rows_are_taken_by_position(container):
    matrix, positions = np.arange(8.0).reshape(4, 2), np.array([3, 0, 3])
    taken = take_rows(container(matrix), positions)
    np.testing.assert_array_equal(np.transpose(read_table(taken).columns), matrix[positions])
