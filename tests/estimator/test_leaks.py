"""Each way in which a label reaches its own score, and sound tables that resemble it."""

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_iris, make_moons
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import RandomForestClassifier, VotingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.tree import DecisionTreeClassifier

import bayesnoise as bn
from bayesnoise._estimator.groups import Groups
from bayesnoise._estimator.leaks import find_leaks
from bayesnoise._estimator.prefitted import find_prefitted
from bayesnoise._inputs.table import read_table


def noisy(m=400, classes=2, width=4):
    """Return a frame, and labels of which 15% were moved to the next class."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(m, width))).add_prefix("x")
    clean = pd.qcut(X["x0"] + X["x1"], classes, labels=False).to_numpy()
    return X, (clean + (rng.random(m) < 0.15)) % classes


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


X, Y = noisy(200)
TREE = DecisionTreeClassifier(random_state=0).fit(X, Y)


def tree_scores(X):
    """Pickling stores only this function's name, so it does not lead to the tree."""
    return TREE.predict_proba(X)


class TreeScores(BaseEstimator):
    def fit(self, X, y):
        return self

    def transform(self, X):
        return tree_scores(X)


@pytest.mark.parametrize(
    "model",
    [
        make_pipeline("passthrough", FrozenEstimator(TREE)),
        VotingClassifier([("a", LogisticRegression()), ("b", FrozenEstimator(TREE))]),
        CalibratedClassifierCV(FrozenEstimator(TREE)),
        make_pipeline(FunctionTransformer(TREE.predict_proba), LogisticRegression()),
        make_pipeline(FunctionTransformer(tree_scores), LogisticRegression()),
        make_pipeline(TreeScores(), LogisticRegression()),
        make_pipeline(FunctionTransformer(lambda X: TREE.apply(X)[:, None]), LogisticRegression()),
        make_pipeline(
            FrozenEstimator(LinearDiscriminantAnalysis().fit(X, Y)), LogisticRegression()
        ),
    ],
)
def test_a_fit_that_survives_cloning_is_found_at_any_depth(model):
    assert find_prefitted("model", model, Y, 1 - Y, None).hides_flips


def test_a_fit_that_cloning_forgets_is_sound_even_if_it_is_perfect():
    forest = RandomForestClassifier(3, warm_start=True).fit(X, Y)
    model = make_pipeline(FunctionTransformer(np.tanh), StandardScaler().fit(X), forest)
    assert find_prefitted("model", model, Y, Y, lambda taught: taught) is None


def test_a_fitted_scaler_hides_no_flips_but_voids_a_certificate():
    model = make_pipeline(FrozenEstimator(StandardScaler().fit(X)), LogisticRegression())
    leak = find_prefitted("model", model, Y, 1 - Y, None)
    assert (leak.hides_flips, leak.voids_certificate) == (False, True)


class LookUp(ClassifierMixin, BaseEstimator):
    """Holds no estimator, and reads the labels from elsewhere."""

    def fit(self, X, y):
        self.classes_ = np.unique(y)
        return self

    def predict(self, X):
        return Y[X.index]


def test_no_certificate_passes_through_a_model_that_knows_the_rows():
    with pytest.warns(bn.BayesNoiseWarning, match="model LookUp gives the labels back"):
        clf = bn.NoisyLabelClassifier(models=[LookUp()], pilot=0.3).fit(X, Y)
    with pytest.raises(ValueError, match="already fitted"):
        clf.certificate()


class FromFile(ClassifierMixin, BaseEstimator):
    """Holds no estimator until it is asked for scores."""

    def __init__(self, path):
        self.path = path

    def fit(self, X, y):
        self.classes_ = np.unique(y)
        return self

    def predict_proba(self, X):
        return joblib.load(self.path).predict_proba(X)


def test_a_model_read_from_a_file_is_found_though_it_repeats_only_some_flips(tmp_path):
    forest = RandomForestClassifier(5, min_samples_leaf=3, random_state=0).fit(X, Y)
    joblib.dump(forest, tmp_path / "forest")
    models = [FromFile(tmp_path / "forest"), forest]
    with pytest.warns(bn.BayesNoiseWarning, match="FromFile gives the same scores") as caught:
        bn.NoisyLabelClassifier(models=models).fit(X, Y)
    assert len(caught) == 1


def test_a_certificate_repeats_the_warning_about_a_column():
    with pytest.warns(bn.BayesNoiseWarning, match="'outcome'"):
        clf = bn.NoisyLabelClassifier(pilot=0.3).fit(X.assign(outcome=Y), Y)
    with pytest.warns(bn.BayesNoiseWarning, match="'outcome'"):
        clf.certificate()


def test_groups_undo_the_harm_of_copies():
    subject = np.arange(600) % 150
    rows, y = X.to_numpy()[subject], Y[subject]
    clf = bn.NoisyLabelClassifier(models=[DecisionTreeClassifier()], pilot=0.3)
    with pytest.warns(bn.BayesNoiseWarning, match="copies"):
        assert clf.fit(rows, y).noise_interval_[1] < 0.1
    with pytest.raises(ValueError, match="copies"):
        clf.certificate()

    lower, upper = clf.fit(rows, y, groups=[f"s{j}" for j in subject]).noise_interval_
    assert lower < 0.15 < upper
    assert upper - lower > 0.11  # Flips that were counted on 600 rows would give 0.06.
    assert len(set(subject[clf.posterior_rows_])) == clf.certificate().m == 105
    assert clf.certificate().vote > 0.15
    assert "new group" in repr(clf.certificate())


def test_many_classes_and_checked_rows_change_nothing_about_leaks_and_groups():
    X, y = noisy(200, classes=3)
    subject, clean = np.arange(600) % 200, pd.qcut(X["x0"] + X["x1"], 3, labels=False)
    rows, verified = X.to_numpy()[subject], clean[:40].to_dict()
    with pytest.warns(bn.BayesNoiseWarning, match="copies"):
        bn.NoisyLabelClassifier().fit(rows, y[subject], verified=verified)
    clf = bn.NoisyLabelClassifier().fit(rows, y[subject], subject, verified)
    flipped = (y != clean).to_numpy()[subject]
    assert clf.noise_interval_[0] < flipped.mean() < clf.noise_interval_[1]
    assert flipped[clf.suspects(40).index].mean() > 0.8


def test_folds_keep_groups_whole_and_spread_a_rare_class():
    subject = np.random.default_rng(0).permutation(300) % 60
    codes = (subject < 5).astype(int)
    folds = Groups(subject).folds(codes, np.random.default_rng(0))
    assert sorted(np.concatenate([unseen for _, unseen in folds])) == list(range(300))
    for seen, unseen in folds:
        assert not set(subject[seen]) & set(subject[unseen])
        assert codes[unseen].sum() == 5


def test_a_group_is_worth_one_row_only_if_its_rows_err_together():
    rng, groups = np.random.default_rng(0), Groups(np.arange(2000) % 400)
    wrong = rng.random(2000) < 0.2
    assert len(groups.effective_rows(wrong, rng)) == 2000
    assert sorted(groups.codes[groups.effective_rows(wrong[groups.codes], rng)]) == list(range(400))


@pytest.mark.parametrize(
    ("groups", "message"),
    [
        ("x0", "one value for each"),
        (np.arange(199), "one value for each"),
        ([None, *range(199)], "missing"),
        (np.arange(200) % 2, "at least three"),
        (pd.Series(np.arange(200))[::-1], "another order"),
    ],
)
def test_bad_groups_are_named(groups, message):
    with pytest.raises(ValueError, match=f"groups.*{message}"):
        bn.NoisyLabelClassifier().fit(X, Y, groups)


@pytest.mark.parametrize(("m", "levels"), [(60, (4, 3)), (100, (7, 2)), (200, (6, 3))])
def test_a_coarse_grid_repeats_its_rows_without_copies(m, levels):
    for rng in np.random.default_rng(0).spawn(20):
        X = rng.integers(levels, size=(m, 2)).astype(float)
        assert messages(X, (X.sum(axis=1) % 2 == 0) ^ (rng.random(m) < 0.1)) == ""
