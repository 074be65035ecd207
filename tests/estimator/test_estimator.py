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
from sklearn.utils.estimator_checks import check_estimator

import bayesnoise as bn

X, CLEAN, Y = patients(200)


@pytest.fixture(scope="module")
def fitted():
    return bn.NoisyLabelClassifier().fit(X, Y)


@pytest.mark.filterwarnings("ignore::bayesnoise.BayesNoiseWarning")
def test_scikit_learns_checks_pass():
    results = check_estimator(bn.NoisyLabelClassifier(), on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 45


def test_the_flipped_rows_are_found_under_the_frames_index(fitted):
    suspects, flipped = fitted.suspects(), Y != CLEAN
    assert set(suspects.index) == set(X.index[flipped])
    assert suspects["flip_probability"].is_monotonic_decreasing
    assert (suspects["likelier_label"] == pd.Series(CLEAN, X.index)[suspects.index]).all()
    assert len(fitted.suspects(50)) == 50
    assert fitted.noise_interval_[0] < 0.1 < fitted.noise_interval_[1]
    assert fitted.noise_rate_ == pytest.approx(0.1, abs=0.02)
    assert list(fitted.posterior_.class_probabilities.index) == ["trees", "half-spaces"]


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
        (np.resize([1, 2, 3], 200), "Only binary.*1, 2, 3"),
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
    assert np.isfinite(fitted.predict_proba(X.assign(ward="new", age=np.nan, dose=1e300))).all()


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
def test_one_sided_flips_warn(side):
    rows, clean = make_moons(400, noise=0.2, random_state=0)
    y = clean ^ ((clean == side) & (np.random.default_rng(0).random(400) < 0.3))
    with pytest.warns(bn.BayesNoiseWarning, match=f"not symmetric: true {side} rows"):
        bn.NoisyLabelClassifier().fit(rows, y)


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
    assert clone(clf).set_params(models__line__C=3).get_params()["models__line__C"] == 3
    assert clf.get_params()["models__line__C"] == 1
    clf.set_params(models__line__max_depth=2, models__line=DecisionTreeClassifier(), lam=2)
    assert (dict(clf.models)["line"].max_depth, clf.lam) == (2, 2)
    with pytest.raises(ValueError, match="none named 'other'"):
        clf.set_params(models__other__C=1)
