"""Each way in which a label reaches its own score, and sound tables that resemble it."""

import numpy as np
import pandas as pd
import pytest
from patients import noisy
from sklearn.datasets import load_iris, make_moons

import bayesnoise as bn
from bayesnoise._estimator.groups import Groups
from bayesnoise._estimator.leaks import find_leaks
from bayesnoise._inputs.table import read_table


def messages(X, y, groups=None):
    found = find_leaks(read_table(X), np.asarray(y, int), Groups.read(groups, X, len(y)))
    return " ".join(leak.message for leak in found)


def place_in_sorted_file(y):
    return np.argsort(np.argsort(y, kind="stable"))


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize(
    "column",
    [
        lambda y, rng: np.array(list("dbca"))[y],
        lambda y, rng: y + rng.normal(scale=0.15, size=len(y)),
        lambda y, rng: (y == 1) * rng.exponential(size=len(y)),
        lambda y, rng: np.where(y == 1, np.nan, rng.normal(size=len(y))),
        lambda y, rng: y + 4 * rng.integers(3, size=len(y)),
        lambda y, rng: np.where(np.arange(len(y)) < 3, 0, y),
        lambda y, rng: place_in_sorted_file(y),
        lambda y, rng: pd.to_datetime(place_in_sorted_file(y), unit="h"),
    ],
    ids=["text", "blurred", "amount", "gap", "codes", "nearly", "counter", "time"],
)
def test_a_column_that_gives_the_label_away_is_named(column, classes):
    X, y = noisy(classes=classes)
    assert "single column: 'q'." in messages(X.assign(q=column(y, np.random.default_rng(1))), y)


def test_a_clock_in_a_sorted_file_is_named_where_no_other_column_says_anything():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"noise": rng.normal(size=300), "clock": rng.random(300).cumsum()})
    assert "'clock'" in messages(X, np.arange(300) > 120)


@pytest.mark.parametrize(("classes", "width"), [(2, 3), (3, 10), (2, 100)])
@pytest.mark.parametrize(("extra", "blur"), [(0.3, 0), (1, 0), (3, 0.02), (19, 0.02)])
def test_copied_rows_are_found_unless_they_are_declared(classes, width, extra, blur):
    X, y = noisy(round(800 / (1 + extra)), classes, width)
    subject = np.arange(800) % len(y)
    rows = X.to_numpy()[subject] + blur * np.random.default_rng(1).normal(size=(800, width))
    assert "groups=" in messages(rows, y[subject])
    assert not messages(rows, y[subject], subject)


@pytest.mark.parametrize(("m", "classes"), [(60, 2), (500, 100)])
@pytest.mark.parametrize("column", [np.array, place_in_sorted_file])
def test_a_column_is_named_where_each_class_has_few_rows(m, classes, column):
    X, y = noisy(m, classes)
    assert "single column: 'q'." in messages(X.assign(q=column(y)), y)


@pytest.mark.parametrize(
    "column",
    [np.arange(800), np.arange(800) // 400, np.random.default_rng(0).permutation(800)],
    ids=["counter", "source", "id"],
)
def test_copies_are_found_though_a_counter_tells_them_apart(column):
    X, y = noisy()
    assert "groups=" in messages(pd.concat([X, X]).assign(q=column), np.tile(y, 2))


@pytest.mark.parametrize(
    "column",
    [np.arange(800) % 4, np.tile(list("abcd"), 200), np.random.default_rng(0).random(800)],
    ids=["visit", "site", "measurement"],
)
def test_copies_are_found_though_any_one_column_tells_them_apart(column):
    X, y = noisy(200)
    assert "groups=" in messages(X.loc[X.index.repeat(4)].assign(q=column), y.repeat(4))


@pytest.mark.parametrize("sites", [3, 10, 25])
def test_a_few_large_groups_do_not_hide_a_column(sites):
    X, y = noisy()
    site = np.arange(len(y)) % sites
    assert "single column: 'q'." in messages(X.assign(q=y), y, site)
    assert not messages(X.assign(site=site), y, site)


@pytest.mark.parametrize("blur", [0, 0.02])
def test_copies_are_found_only_if_they_lie_in_different_groups(blur):
    X, y = noisy(200)
    subject = np.arange(200).repeat(3)
    rows = X.to_numpy()[subject] + blur * np.random.default_rng(1).normal(size=(600, 4))
    assert "repeat another row" in messages(rows, y[subject], np.arange(600) % 10)
    assert not messages(rows, y[subject], subject % 10)


def test_subjects_with_a_hundred_rows_each_are_found():
    X, y = noisy(50, width=8)
    blur = 0.01 * np.random.default_rng(1).normal(size=(5_000, 8))
    assert "groups=" in messages(X.to_numpy().repeat(100, axis=0) + blur, y.repeat(100))


@pytest.mark.parametrize("blur", [0, 0.01])
@pytest.mark.parametrize(("subjects", "copies"), [(6, 20), (15, 30), (20, 50), (10, 300)])
def test_a_few_subjects_that_fill_the_table_are_found(subjects, copies, blur):
    rng = np.random.default_rng(0)
    subject = np.arange(subjects).repeat(copies)
    rows = rng.normal(size=(subjects, 4))[subject] + blur * rng.normal(size=(len(subject), 4))
    assert "groups=" in messages(rows, subject % 2)
    assert not messages(rows, subject % 2, subject)


@pytest.mark.filterwarnings("ignore:The labels can be read")  # Each column names the subject.
def test_a_few_rows_copied_many_times_get_no_certificate():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(15, 4)).repeat(30, axis=0)
    with pytest.warns(bn.BayesNoiseWarning, match="copies"):
        clf = bn.NoisyLabelClassifier(pilot=0.3, lam=1).fit(
            rows, rng.integers(2, size=15).repeat(30)
        )
    with pytest.raises(ValueError, match="copies"):
        clf.certificate()


def sound_tables():
    rng = np.random.default_rng(0)
    normal, grid = rng.normal(size=(600, 3)), rng.integers(9, size=(600, 3))
    yield "a clean threshold", normal, normal[:, 0] > 0.3
    yield "classes far apart", *load_iris(return_X_y=True)
    yield "two columns", *make_moons(600, noise=0.3, random_state=0)
    yield "a clean rule on a coarse grid", grid, grid.sum(axis=1) % 4 < 2
    yield "a rare class", normal, np.arange(600) < 4
    yield "nothing varies", np.ones((600, 2)), normal[:, 0] > 0
    kinds = np.arange(600) % 60
    tight = 3 * rng.normal(size=(60, 30))[kinds] + rng.normal(size=(600, 30))
    yield "many tight classes", tight, (kinds + (rng.random(600) < 0.1)) % 60
    clusters = 4 * np.random.default_rng(1).normal(size=(6, 3))[kinds % 6] + normal
    yield "a few clusters in each class", clusters, kinds % 2
    design = np.indices((5, 5, 5, 5)).reshape(4, -1).T
    yield "a factorial design in order", design, design @ [1, 2, -1, -2] > 0
    switches = np.indices((2,) * 9).reshape(9, -1).T
    yield "every setting of nine switches", switches, switches[:, :3].sum(axis=1) > 1
    shops = rng.normal(size=(60, 8))[kinds]
    sales = (shops[:, 0] > 0) ^ (rng.random(600) < 0.1)
    yield "a shop's features beside a measurement", np.column_stack([shops, normal[:, 0]]), sales
    extreme = rng.normal(size=(6_000, 5)) * 1e-10
    np.fill_diagonal(extreme, 1e308)
    yield "a few huge values", extreme, rng.random(6_000) < 0.5
    repeated = np.repeat(normal[:200], 3, axis=0)
    yield "repeats, each labelled afresh", repeated, (repeated[:, 0] > 0) ^ (rng.random(600) < 0.2)


def test_sound_tables_raise_no_alarm():
    assert [name for name, X, y in sound_tables() if messages(X, y)] == []


@pytest.mark.parametrize("rate", [0.05, 0.2])
@pytest.mark.parametrize(("products", "m"), [(10, 300), (30, 800), (30, 3_000), (150, 800)])
@pytest.mark.parametrize("as_text", [False, True])
def test_products_that_are_each_labelled_afresh_are_no_copies(products, m, rate, as_text):
    rng = np.random.default_rng(0)
    rows = rng.integers(4, size=(products, 6))[rng.integers(products, size=m)]
    y = (rows[:, 0] + rows[:, 1] + (rng.random(m) < rate)) % 3
    assert messages(np.array(list("abcd"))[rows] if as_text else rows, y) == ""


@pytest.mark.parametrize("gaps", [3, 60])
def test_gaps_in_the_measurement_that_the_label_cuts_are_no_leak(gaps):
    X, _ = noisy(600)
    X["x1"] += X["x0"]
    y = X["x0"] > 0.3
    X.loc[np.flatnonzero(~y)[:gaps], "x0"] = np.nan
    assert messages(X, y) == ""


def test_a_certificate_repeats_the_warning_about_a_column():
    X, Y = noisy(200)
    with pytest.warns(bn.BayesNoiseWarning, match="'outcome'"):
        clf = bn.NoisyLabelClassifier(pilot=0.3).fit(X.assign(outcome=Y), Y)
    with pytest.warns(bn.BayesNoiseWarning, match="'outcome'"):
        clf.certificate()


@pytest.mark.parametrize(("m", "levels"), [(60, (4, 3)), (100, (7, 2)), (200, (6, 3))])
def test_a_coarse_grid_repeats_its_rows_without_copies(m, levels):
    for rng in np.random.default_rng(0).spawn(20):
        X = rng.integers(levels, size=(m, 2)).astype(float)
        assert messages(X, (X.sum(axis=1) % 2 == 0) ^ (rng.random(m) < 0.1)) == ""
