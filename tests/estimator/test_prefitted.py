"""Models that were fitted beforehand, wherever they hide it, and sound ones that resemble them."""

from functools import cache

import joblib
import numpy as np
import pytest
from patients import noisy
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import RandomForestClassifier, VotingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.tree import DecisionTreeClassifier

import bayesnoise as bn
from bayesnoise._estimator.crossfit import CrossFitted
from bayesnoise._estimator.ensemble import own_verdict
from bayesnoise._estimator.groups import Groups
from bayesnoise._estimator.training import Targets, TrainingSet
from bayesnoise._estimator.voters import OwnVoters
from bayesnoise._inputs.table import read_table

X, Y = noisy(300)
CLEAN = (X["x0"] + X["x1"] > 0).to_numpy(int)
# Exceptions deep inside the classes, by a rule that the estimator's own voters cannot learn.
IS_EXCEPTION = ((X["x2"] * 100 % 1 < 0.2) & ((X["x0"] + X["x1"]).abs() > 0.7)).to_numpy()
LABELS = {"noisy": Y, "clean": CLEAN, "exceptions": CLEAN ^ IS_EXCEPTION}
FOREST = RandomForestClassifier(20, random_state=0).fit(X, Y)
TREE = DecisionTreeClassifier(random_state=0).fit(X, Y)


@cache
def judged(name):
    """Return a training set, and what the estimator's own voters make of it."""
    y = LABELS[name]
    data = TrainingSet(X, read_table(X), Targets(np.arange(2), y), Groups(np.arange(len(y))))
    rng = np.random.default_rng(0)
    _, scores = OwnVoters.fit(data, np.arange(len(y)), 1, rng)
    return data, own_verdict(scores, data, rng)


def leak_of(model, labels="noisy"):
    data, verdict = judged(labels)
    rng = np.random.default_rng(0)
    folds = data.groups.folds(data.targets.codes, rng)
    return CrossFitted.fit("model", model, data, folds, verdict, rng)[0].leak


class TreeScores(BaseEstimator):
    def fit(self, X, y):
        return self

    def transform(self, X):
        return TREE.predict_proba(X)


def then_logistic(step):
    return make_pipeline(step, LogisticRegression())


@pytest.mark.parametrize(
    "model",
    [
        FrozenEstimator(TREE),
        make_pipeline("passthrough", FrozenEstimator(TREE)),
        VotingClassifier([("a", LogisticRegression()), ("b", FrozenEstimator(TREE))]),
        CalibratedClassifierCV(FrozenEstimator(TREE)),
        then_logistic(FunctionTransformer(TREE.predict_proba)),
        then_logistic(FunctionTransformer(lambda X: TREE.predict_proba(X))),
        then_logistic(FunctionTransformer(lambda X: np.c_[X, TREE.predict_proba(X)])),
        make_pipeline(
            FunctionTransformer(lambda X: np.c_[X, FOREST.predict_proba(X)]),
            DecisionTreeClassifier(),
        ),
        then_logistic(FunctionTransformer(lambda X: Y[X.index, None])),
        then_logistic(TreeScores()),
        then_logistic(FrozenEstimator(LinearDiscriminantAnalysis().fit(X, Y))),
    ],
)
def test_a_fit_that_survives_cloning_is_found_at_any_depth(model):
    assert leak_of(model).hides_flips


@pytest.mark.parametrize(
    "model",
    [
        make_pipeline(
            StandardScaler().fit(X), RandomForestClassifier(9, warm_start=True).fit(X, Y)
        ),
        DecisionTreeClassifier(),
        KNeighborsClassifier(25),
    ],
)
@pytest.mark.parametrize("labels", LABELS)
def test_a_model_that_learns_from_its_rows_is_sound(model, labels):
    assert leak_of(model, labels) is None


def test_exceptions_that_only_a_models_own_feature_shows_are_no_leak():
    data, verdict = judged("exceptions")
    digits = FunctionTransformer(lambda X: np.c_[X["x0"] + X["x1"], X["x2"] * 100 % 1])
    model = make_pipeline(digits, DecisionTreeClassifier())
    folds = data.groups.folds(data.targets.codes, np.random.default_rng(0))
    fit, scores = CrossFitted.fit("model", model, data, folds, verdict, np.random.default_rng(0))
    is_right = scores.argmax(axis=1) == data.targets.codes
    assert is_right[verdict.is_sure_flip].sum() > 12
    assert fit.leak is None


def test_a_fitted_scaler_hides_no_flips_but_voids_a_certificate():
    leak = leak_of(then_logistic(FrozenEstimator(StandardScaler().fit(X))))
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
