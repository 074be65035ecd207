"""Rows that belong together: how they are held out, how much they count, and who is told."""

import numpy as np
import pandas as pd
import pytest
from patients import noisy
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import AdaBoostClassifier
from sklearn.feature_selection import RFECV
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

import bayesnoise as bn
from bayesnoise._estimator.groups import Groups

X, Y = noisy(200)


def test_groups_undo_the_harm_of_copies():
    subject = np.arange(600) % 150
    rows, y = X.to_numpy()[subject], Y[subject]
    clf = bn.NoisyLabelClassifier(models=[DecisionTreeClassifier()], pilot=0.3, lam=2)
    with pytest.warns(bn.BayesNoiseWarning, match="copies"):
        assert clf.fit(rows, y).label_noise_.random_rate.upper < 0.1
    with pytest.raises(ValueError, match="copies"):
        clf.certificate()

    rate = clf.fit(rows, y, groups=[f"s{j}" for j in subject]).label_noise_.random_rate
    assert rate.lower < 0.15 < rate.upper
    assert rate.upper - rate.lower > 0.11  # Flips that were counted on 600 rows would give 0.06.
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
    folds = Groups(subject).folds(codes, np.random.default_rng(0)).splits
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


@pytest.mark.parametrize("rate", [0, 0.15])
@pytest.mark.parametrize("sites_per_class", [1, 2])
def test_classes_that_come_from_few_sites_are_not_called_flipped(rate, sites_per_class, recwarn):
    rng = np.random.default_rng(0)
    site = np.arange(300) % 9
    clean = np.where(site < 3 * sites_per_class, site % 3, rng.integers(3, 5, size=300))
    y = (clean + (rng.random(300) < rate) * rng.integers(1, 5, size=300)) % 5
    rows = 3 * rng.normal(size=(5, 12))[clean] + rng.normal(size=(300, 12))
    clf = bn.NoisyLabelClassifier(lam=1).fit(rows, y, groups=site)
    assert np.sum(clf.flip_probability_[y == clean] > 0.5) <= 2
    assert clf.noise_rate_ == pytest.approx(np.mean(y != clean), abs=0.05)
    assert "labelled 0, 1, 2 come mostly from" in str(recwarn.pop(bn.BayesNoiseWarning).message)


@pytest.mark.parametrize(("sites_per_class", "rate"), [(2, 0), (4, 0.1)])
def test_single_flips_are_found_where_each_class_is_a_few_unlike_sites(sites_per_class, rate):
    rng = np.random.default_rng(3)
    site = np.arange(3 * sites_per_class).repeat(100 // sites_per_class)
    rows = rng.normal(size=(300, 4)) + 4 * rng.normal(size=(3 * sites_per_class, 4))[site]
    is_flipped = rng.random(300) < rate
    y = (site // sites_per_class + is_flipped) % 3
    with pytest.warns(bn.BayesNoiseWarning, match="0, 1, 2 come mostly from a few groups"):
        clf = bn.NoisyLabelClassifier(lam=1).fit(rows, y, groups=site)
    assert np.sum((clf.flip_probability_ > 0.5) != is_flipped) <= 10
    assert clf.noise_interval_[0] <= is_flipped.mean()


def test_a_table_that_is_worth_few_independent_rows_is_named():
    rng = np.random.default_rng(0)
    site = np.arange(12).repeat(15)
    rows = rng.normal(size=(180, 4)) + 4 * rng.normal(size=(12, 4))[site]
    with pytest.warns(bn.BayesNoiseWarning, match="independent rows"):
        bn.NoisyLabelClassifier(lam=1).fit(rows, site % 2, groups=site)


def test_a_large_group_with_the_usual_classes_stays_whole():
    rng = np.random.default_rng(0)
    site = rng.choice(3, size=600, p=[0.8, 0.1, 0.1])
    folds = Groups(site).folds(rng.integers(3, size=600), rng)
    assert pd.crosstab(site, folds.of_row).gt(0).sum(axis=1).tolist() == [1, 1, 1]


class WatchedFolds(GroupKFold):
    """Fails unless it is given the subjects, which the first column also holds."""

    def split(self, X, y=None, groups=None):
        assert len(set(zip(groups, X[:, 0], strict=True))) == len(set(groups)) < len(groups)
        return super().split(X, y, groups)


def test_a_model_that_splits_by_group_is_given_the_groups():
    subject = np.random.default_rng(0).permutation(90) % 30
    rows = np.column_stack([subject, X[:90]])
    tree = DecisionTreeClassifier(max_depth=2)
    search = GridSearchCV(tree, {"max_depth": [2]}, cv=WatchedFolds(2))
    models = {
        "search": search,
        "nested": make_pipeline(StandardScaler(), search),
        "calibrated": CalibratedClassifierCV(tree, cv=WatchedFolds(2)),
        "selecting": RFECV(tree, step=3, cv=WatchedFolds(2)),
        "plain": LogisticRegression(),
        "without routing": AdaBoostClassifier(n_estimators=2),
    }
    clf = bn.NoisyLabelClassifier(models=models, lam=1).fit(rows, Y[:90], groups=subject)
    assert (clf.voter_weights_[[f"model {name}" for name in models]] > 0).all()
