import inspect
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from patients import patients
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_moons
from sklearn.exceptions import DataConversionWarning
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils import get_tags
from sklearn.utils.estimator_checks import check_estimator

import bayesnoise as bn
from bayesnoise._base import threads
from bayesnoise._estimator import voters

X, CLEAN, Y = patients(200)


@pytest.fixture(scope="module")
def fitted():
    return bn.NoisyLabelClassifier().fit(X, Y)


@pytest.mark.filterwarnings("ignore::bayesnoise.BayesNoiseWarning")
def test_scikit_learns_checks_pass():
    results = check_estimator(bn.NoisyLabelClassifier(), on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 45
    assert get_tags(bn.NoisyLabelClassifier()).classifier_tags.multi_class


def test_the_flipped_rows_are_found_under_the_frames_index(fitted):
    suspects, flipped = fitted.suspects(), Y != CLEAN
    assert set(suspects.index) == set(X.index[flipped])
    assert suspects["flip_probability"].is_monotonic_decreasing
    assert (suspects["likelier_label"] == pd.Series(CLEAN, X.index)[suspects.index]).all()
    assert len(fitted.suspects(50)) == 50
    assert 0.03 < fitted.noise_interval_[0] < 0.1 < fitted.label_noise_.random_rate.upper < 0.2
    assert fitted.noise_rate_ == pytest.approx(0.1, abs=0.02)
    assert list(fitted.posterior_.class_probabilities.index) == ["trees", "half-spaces"]


def test_the_posterior_is_fitted_once_on_demand_and_follows_a_new_fit(monkeypatch):
    sampled = []
    tally = bn.HalfSpaces.tally
    monkeypatch.setattr(bn.HalfSpaces, "tally", lambda *a, **k: sampled.append(1) or tally(*a, **k))
    clf = bn.NoisyLabelClassifier()
    assert not hasattr(clf, "posterior_")
    copy = pickle.loads(pickle.dumps(clf.fit(X, Y)))
    inspect.getmembers(clf)  # As a notebook's display does.
    assert not sampled
    assert (clf.posterior_.predict(X) == CLEAN).all()
    np.testing.assert_array_equal(clf.posterior_.vote(X), copy.posterior_.vote(X))
    assert len(sampled) == 2
    assert clf.fit(X[:50], Y[:50]).posterior_.tally.spectrum.m == 50


def test_the_trees_vote_finds_a_rule_that_the_ridges_miss():
    rng = np.random.default_rng(0)
    rows = rng.uniform(-1, 1, (500, 8))
    clean = rows[:, 0] * rows[:, 1] > 0
    y = clean ^ (rng.random(500) < 0.15)
    clf = bn.NoisyLabelClassifier().fit(rows, y)
    assert clf.voter_weights_.idxmax() == "posterior vote"
    assert average_precision_score(clean != y, clf.flip_probability_) > 0.9


def test_new_rows_get_clean_labels_and_both_probabilities(fitted):
    new, clean, _ = patients(100, seed=1)
    assert (fitted.predict(new) == clean).all()
    truth = np.arange(100), (clean == "well").astype(int)
    assert fitted.predict_clean_proba(new)[truth].mean() > 0.97
    assert fitted.predict_proba(new)[truth].mean() == pytest.approx(0.9, abs=0.03)


def test_overlap_is_not_counted_as_noise():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(1000, 1))
    y = rng.random(1000) < expit(3 * rows[:, 0])
    clf = bn.NoisyLabelClassifier().fit(rows, y)
    assert clf.noise_rate_ < 0.03 < 0.14 < clf.posterior_.train_error


@pytest.mark.parametrize(
    "coding",
    [
        lambda bits: 2 + 2 * bits,
        lambda bits: 2.0 * bits - 1,
        lambda bits: bits,
        lambda bits: pd.Series(np.where(bits, "y", "n"), X.index, dtype="category"),
    ],
)
def test_the_coding_of_the_labels_changes_nothing(fitted, coding):
    clf = bn.NoisyLabelClassifier().fit(X, coding(Y == "well"))
    np.testing.assert_allclose(clf.flip_probability_, fitted.flip_probability_)
    np.testing.assert_array_equal(clf.predict(X), coding(CLEAN == "well"))


def test_a_column_of_labels_and_a_polars_frame_change_nothing(fitted):
    frame = pl.from_pandas(X)
    with pytest.warns(DataConversionWarning):
        clf = bn.NoisyLabelClassifier().fit(frame, Y[:, None])
    np.testing.assert_allclose(clf.predict_proba(frame), fitted.predict_proba(X))
    assert X.index[clf.suspects().index].tolist() == fitted.suspects().index.tolist()


def test_constant_and_empty_columns_change_nothing(fitted):
    clf = bn.NoisyLabelClassifier().fit(X.assign(site="A", empty=np.nan), Y)
    np.testing.assert_allclose(clf.flip_probability_, fitted.flip_probability_)


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (np.resize(["Yes", "yes ", "no"], 200), "'Yes', 'yes ', 'no'"),
        (np.linspace(0, 1, 200), "continuous"),
        (np.resize([0, 1, 2, np.nan], 200), "missing label"),
        (np.resize([0, 1, 2], 199), "lengths differ"),
        (pd.Series(np.resize([0, 1, 2], 200), X.index)[::-1], "another order"),
        (np.resize([0, 1, np.nan], 200), "missing label"),
        (np.full(200, "ill"), "only one class"),
        (pd.Series(Y, X.index)[::-1], "another order"),
    ],
)
def test_bad_labels_are_named(y, message):
    with pytest.raises(ValueError, match=message):
        bn.NoisyLabelClassifier().fit(X, y)


def test_one_class_is_finite_and_one_row_is_refused():
    clf = bn.NoisyLabelClassifier().fit(X, np.ones(200, int))
    assert (clf.predict(X) == 1).all()
    assert 0 == clf.noise_interval_[0] < clf.noise_rate_ < 0.02
    with pytest.raises(ValueError, match="1 sample"):
        bn.NoisyLabelClassifier().fit(X[:1], [1])


def test_new_rows_are_read_by_column_name(fitted):
    expected = fitted.predict_proba(X)
    for n in (0, 1, 3, 8):
        shuffled = X[:n][["dose", "ward", "age"]].assign(extra=1)
        np.testing.assert_allclose(fitted.predict_proba(shuffled), expected[:n])
    with pytest.raises(ValueError, match="'ward'"):
        fitted.predict(X.drop(columns="ward"))
    with pytest.warns(bn.BayesNoiseWarning, match="'ward' of X has none of its categories"):
        strange = fitted.predict_proba(X.assign(ward="new", age=np.nan, dose=1e300))
    assert np.isfinite(strange).all()


def test_a_new_process_gives_identical_predictions(fitted):
    code = (
        "import pickle, sys; clf, X = pickle.load(sys.stdin.buffer); "
        "pickle.dump(clf.predict_proba(X), sys.stdout.buffer)"
    )
    done = subprocess.run(
        [sys.executable, "-c", code],
        input=pickle.dumps((fitted, X)),
        capture_output=True,
        check=True,
    )
    np.testing.assert_array_equal(pickle.loads(done.stdout), fitted.predict_proba(X))


def test_pipelines_and_grid_searches_work():
    rows, y = X[["age"]].assign(west=X["ward"] == "west"), Y
    pipeline = make_pipeline(StandardScaler(), clone(bn.NoisyLabelClassifier()))
    grid = {"noisylabelclassifier__lam": [2, "sqrt"]}
    search = GridSearchCV(pipeline, grid, cv=2, scoring="neg_log_loss").fit(rows, y)
    assert search.score(rows, y) > -0.35
    assert search.best_estimator_[-1].posterior_.lam in (2, 200**0.5)


def test_rare_positives_warn_that_a_constant_has_won():
    rng = np.random.default_rng(0)
    y = rng.permutation(1000) < 20
    with pytest.warns(bn.BayesNoiseWarning, match="constant hypothesis"):
        bn.NoisyLabelClassifier().fit(rng.normal(size=(1000, 1)) + y[:, None], y)


@pytest.mark.parametrize("side", [0, 1])
def test_one_sided_flips_are_found(side):
    rows, clean = make_moons(400, noise=0.2, random_state=0)
    y = clean ^ ((clean == side) & (np.random.default_rng(0).random(400) < 0.3))
    clf = bn.NoisyLabelClassifier().fit(rows, y)
    rates = 1 - np.diag(clf.label_noise_.confusion)
    np.testing.assert_allclose(rates, 0.3 * (np.arange(2) == side), atol=0.07)
    assert average_precision_score(clean != y, clf.flip_probability_) > 0.9
    assert clf.predict_proba(rows)[:, 1].mean() == pytest.approx(y.mean(), abs=0.02)


def test_overlap_that_looks_like_flips_widens_the_interval():
    rng = np.random.default_rng(0)
    rows = rng.integers(0, 2, (1000, 2))
    clf = bn.NoisyLabelClassifier().fit(rows, rng.random(1000) < np.where(rows[:, 0], 0.8, 0.2))
    assert clf.noise_interval_[0] == 0
    assert 0.2 < clf.label_noise_.random_rate.upper < 0.26


def quadrants(m, seed=0):
    """Return rows, their four clean classes by a tree, and those with 15% flipped."""
    rng = np.random.default_rng(seed)
    rows, names = rng.integers(4, size=(m, 5)), np.array(["a", "b", "c", "d"])
    clean = np.where(rows[:, 0] > 1, 2 + (rows[:, 1] > 0), rows[:, 2] > 1)
    shifts = rng.integers(1, 4, m) * (rng.random(m) < 0.15)
    return rows, names[clean], names[(clean + shifts) % 4]


def test_many_classes():
    rows, clean, y = quadrants(600)
    clf = bn.NoisyLabelClassifier().fit(rows, y)
    assert clf.noise_interval_[0] < np.mean(y != clean) < clf.label_noise_.random_rate.upper < 0.25
    assert average_precision_score(clean != y, clf.flip_probability_) > 0.99
    assert (clf.suspects(50)["likelier_label"] == clean[clf.suspects(50).index]).all()
    assert clf.voter_weights_["posterior vote"] > 1
    new, new_clean, _ = quadrants(200, seed=1)
    assert (clf.predict(new) == new_clean).all()
    assert clf.predict_proba(new).max(axis=1).mean() == pytest.approx(np.mean(y == clean), abs=0.03)
    with pytest.raises(ValueError, match="pilot, but y has 4 classes"):
        bn.NoisyLabelClassifier(pilot=0.3).fit(rows, y)


def test_many_classes_with_models_groups_and_a_class_of_one_row():
    rows, clean, y = quadrants(300)
    y[0] = "e"
    clf = bn.NoisyLabelClassifier(models=[LogisticRegression(), LinearSVC()], lam=2)
    clf.fit(rows, y, groups=np.arange(300) // 2)
    assert average_precision_score(clean != y, clf.flip_probability_) > 0.9
    np.testing.assert_allclose(clf.predict_proba(rows).sum(axis=1), 1)


def test_a_class_that_the_features_do_not_show_warns():
    rows, _, y = quadrants(600)
    y[::12] = "e"
    with pytest.warns(bn.BayesNoiseWarning, match="labelled 'e' look flipped"):
        bn.NoisyLabelClassifier().fit(rows, y)


@pytest.mark.parametrize("by_tree", [False, True])
def test_trees_vote_on_a_wide_table_only_if_they_beat_the_ridges(monkeypatch, by_tree):
    monkeypatch.setattr(voters, "_TRIAL_ROWS", 200)
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(500, 160))
    rows += 0 if by_tree else 0.3 * rng.choice([-1, 1], (500, 1))
    clean = rows[:, 0] * rows[:, 1] > 0 if by_tree else rows.sum(axis=1) > 0
    y = clean ^ (rng.random(500) < 0.1)
    clf = bn.NoisyLabelClassifier().fit(rows, y)
    assert (clf.voter_weights_["posterior vote"] > 0) == by_tree
    assert np.mean(clf.predict(rows) == clean) > 0.92


def test_unequal_classes_that_overlap_do_not_warn():
    rng = np.random.default_rng(0)
    y = rng.random(1500) < 0.12
    bn.NoisyLabelClassifier().fit(rng.normal(size=(1500, 1)) + 2 * y[:, None], y)


def test_labels_that_ignore_the_features_warn():
    with pytest.warns(bn.BayesNoiseWarning, match="say too little"):
        bn.NoisyLabelClassifier().fit(X, np.random.default_rng(0).permutation(200) < 100)


def test_rows_past_max_rows_are_still_ranked():
    rows, clean, y = patients(1000)
    clf = bn.NoisyLabelClassifier(max_rows=200).fit(rows, y)
    assert clf.posterior_.tally.spectrum.m == len(clf.posterior_rows_) == 200
    assert average_precision_score(clean != y, clf.flip_probability_) > 0.99


class Memoriser(ClassifierMixin, BaseEstimator):
    """Knows the hidden rule in the second column, and fails if it meets a row it was fitted to."""

    def fit(self, X, y):
        self.classes_, self.seen_ = np.unique(y), set(X[:, 0])
        return self

    def predict(self, X):
        assert not self.seen_ & set(X[:, 0])
        return self.classes_[X[:, 1].astype(int) % 2]


def test_the_users_models_are_cross_fitted_and_get_a_say():
    rng = np.random.default_rng(0)
    rows = np.column_stack([rng.random(400), rng.integers(10**6, size=400)])
    clean = rows[:, 1] % 2 == 1
    y = clean ^ (rng.random(400) < 0.1)
    clf = bn.NoisyLabelClassifier(models={"parity": Memoriser()}).fit(rows[:300], y[:300])
    assert clf.voter_weights_.idxmax() == "model parity"
    assert (clf.predict(rows[300:]) == clean[300:]).all()


def test_models_that_refuse_text_get_numbers():
    models = [LogisticRegression(), LinearSVC(), DecisionTreeClassifier()]
    clf = bn.NoisyLabelClassifier(models=models).fit(X, Y)
    assert (clf.predict(X[["dose", "ward", "age"]]) == CLEAN).all()
    assert not hasattr(models[0], "coef_")


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"lam": "best"}, ValueError),
        ({"lam": -1}, ValueError),
        ({"pilot": 1}, ValueError),
        ({"pilot": 0.001}, ValueError),
        ({"pilot": True}, TypeError),
        ({"max_rows": 1}, ValueError),
        ({"models": LogisticRegression()}, TypeError),
        ({"models": [StandardScaler()]}, TypeError),
        ({"random_state": "one"}, ValueError),
    ],
)
def test_bad_options_are_named(options, error):
    with pytest.raises(error, match=next(iter(options))):
        bn.NoisyLabelClassifier(**options).fit(X, Y)


def test_a_model_that_takes_only_codes_gets_them_and_others_get_the_labels():
    class Strict(DecisionTreeClassifier):
        def fit(self, X, y):
            return super().fit(X, np.asarray(y, int))

    models = [Strict(), LogisticRegression(class_weight={"ill": 2, "well": 1})]
    assert (bn.NoisyLabelClassifier(models=models).fit(X, Y).predict(X) == CLEAN).all()


@pytest.mark.parametrize("pilot", [None, 0.5])
def test_text_that_only_a_model_reads_raises_no_alarm(pilot):
    notes = pd.DataFrame({"note": [f"feels {word} on day d{j}" for j, word in enumerate(CLEAN)]})
    model = make_pipeline(make_column_transformer((CountVectorizer(), "note")), LinearSVC(C=0.05))
    clf = bn.NoisyLabelClassifier(models=[model], pilot=pilot).fit(notes, Y)
    assert clf.score(notes, CLEAN) == 1


def test_an_array_after_a_frame_warns_and_so_does_the_reverse(fitted):
    with pytest.warns(UserWarning, match="X does not have valid feature names"):
        assert (fitted.predict(X.to_numpy()) == CLEAN).all()
    with pytest.warns(UserWarning, match="fitted without feature names"):
        bn.NoisyLabelClassifier().fit(X.to_numpy(), Y).predict(X)


@pytest.mark.parametrize("container", [dict, list])
def test_named_models_are_reached_by_their_parameters(container):
    clf = bn.NoisyLabelClassifier(models=container([("line", LogisticRegression())]))
    assert (
        clone(clf).set_params(models__line__max_iter=3).get_params()["models__line__max_iter"] == 3
    )
    assert clf.get_params()["models__line__max_iter"] == 100
    clf.set_params(models__line__max_depth=2, models__line=DecisionTreeClassifier(), lam=2)
    assert (dict(clf.models)["line"].max_depth, clf.lam) == (2, 2)
    with pytest.raises(ValueError, match="none named 'other'"):
        clf.set_params(models__other__C=1)


def test_a_long_fit_shows_progress_on_a_terminal(monkeypatch, capsys):
    monkeypatch.setattr(threads, "_QUIET_SECONDS", -1.0)
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    clf = bn.NoisyLabelClassifier(models=[LogisticRegression()])
    clf.fit(X[:60], Y[:60], groups=np.arange(60) // 2)
    shown = capsys.readouterr().err
    for step in ("Fitting ridges", "Holding out groups", "Fitting Logistic"):
        assert step in shown
