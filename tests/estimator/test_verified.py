"""The share of wrong labels, and checked rows in every form, also through cross-validation."""

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import KFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import bayesnoise as bn

ROWS = 300


def table(rate=0.15, threshold=0.0, index=None):
    """Return a frame, its true labels, and those of a rule at `threshold` with random flips."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(ROWS, 2)), index, ["a", "b"])
    score = X["a"] + X["b"]
    return X, (score > 0).astype(int), ((score > threshold) ^ (rng.random(ROWS) < rate)).astype(int)


def fit(X, y, **options):
    return bn.NoisyLabelClassifier(lam=1).fit(X, y, **options)


def test_only_checks_bound_errors_that_follow_the_features():
    X, truth, y = table(rate=0, threshold=0.7)
    share = np.mean(y != truth)
    clf = fit(X, y)
    assert clf.noise_rate_ < clf.label_noise_.random_rate.upper < 0.05 < share
    assert clf.noise_interval_ == (0, 1)

    checked = truth[clf.label_noise_.to_check(100, rng=0).index]
    expected = clf.label_noise_.verify(checked).rate
    fresh = fit(X, y, verified=checked)
    assert fresh.label_noise_.checks["sampled"].all()
    assert fresh.noise_rate_ == expected.mean
    assert 0.05 < fresh.noise_interval_[0] < share < fresh.noise_interval_[1] < 0.35
    assert (fresh.flip_probability_[checked.index] == (y != truth)[checked.index]).all()
    assert fresh.suspects(ROWS).index.intersection(checked.index).empty


def test_the_features_give_the_lower_end_until_every_row_is_checked():
    X, truth, y = table()
    share = np.mean(y != truth)
    right = truth[y == truth]
    assert 0.07 < fit(X, y).noise_interval_[0] < share
    few = fit(X, y, verified=right[:3])
    assert few.label_noise_.rate.lower == 0 < 0.07 < few.noise_interval_[0] < share
    # The features take these for flips, and the checks know better.
    assert fit(X, y, verified=y).noise_interval_ == (0, 0)


def test_checks_that_are_no_sample_settle_only_their_own_rows():
    X, truth, y = table(rate=0, threshold=0.7)
    hinted = pd.concat([truth[y != truth][:30], truth[y == truth][:15]])
    clf = fit(X, y, verified=hinted, sampled=False)
    assert clf.noise_interval_ == pytest.approx((30 / ROWS, 1 - 15 / ROWS))
    assert clf.noise_rate_ == pytest.approx(30 / ROWS)


def test_a_new_fit_tells_the_offered_rows_from_complaints_and_can_be_saved(tmp_path):
    X, truth, y = table(index=[f"row {j}" for j in range(ROWS)])
    clf = fit(X, y)
    offered = clf.label_noise_.to_check(40, rng=0).index
    complaints = truth.index[y != truth].difference(offered)[:15]
    checks = clf.fit(X, y, verified=truth[offered.union(complaints)]).label_noise_.checks
    assert set(checks.index[checks["sampled"]]) == set(offered)
    assert fit(X, y, verified=checks).noise_interval_ == clf.noise_interval_

    clf.label_noise_.save(tmp_path / "work.nc")
    loaded = bn.load(tmp_path / "work.nc")
    assert loaded.rate.upper == clf.noise_interval_[1]
    pd.testing.assert_frame_equal(loaded.suspects(20), clf.suspects(20))
    pd.testing.assert_frame_equal(loaded.checks, checks)

    # Offers were made for the old labels, so they are forgotten with them.
    others = truth.drop(offered[1:])[:60]
    assert clf.fit(X, 1 - y, verified=1 - others).label_noise_.checks["sampled"].all()


def test_suspects_that_are_passed_back_name_the_same_rows():
    X, truth, y = table(index=np.random.default_rng(1).permutation(ROWS))
    rows = fit(X.to_numpy(), y).suspects(10).index
    assert (y != truth)[rows].all()
    clf = fit(X.to_numpy(), y, verified=truth[rows], sampled=False)
    assert (clf.flip_probability_[y.index.get_indexer(rows)] == 1).all()


def checks_in_folds(X, y, verified, *steps):
    """Return the true label that each fold's fit has recorded, by position in the whole table."""
    folds = cross_validate(
        make_pipeline(*steps, bn.NoisyLabelClassifier(lam=1)),
        X,
        y,
        cv=KFold(2, shuffle=True, random_state=0),
        params={"noisylabelclassifier__verified": verified},
        return_estimator=True,
        return_indices=True,
        error_score="raise",
    )
    recorded = {}
    for pipeline, rows in zip(folds["estimator"], folds["indices"]["train"], strict=True):
        noise = pipeline[-1].label_noise_
        positions = rows[noise.labels.index.get_indexer(noise.checks.index)]
        recorded |= dict(zip(positions, noise.checks["true_label"], strict=True))
    return recorded


@pytest.mark.parametrize(
    ("named", "form"),
    [
        (True, lambda gaps: gaps),
        (True, lambda gaps: gaps.dropna()),
        (True, lambda gaps: gaps.dropna().to_dict()),
        (False, lambda gaps: gaps),
        (False, lambda gaps: gaps.to_numpy()),
        (False, lambda gaps: gaps.to_frame("true_label").assign(sampled=True)),
    ],
)
def test_checks_follow_their_rows_through_cross_validation(named, form):
    X, truth, y = table(index=np.random.default_rng(1).permutation(ROWS))
    verified = form(truth.where(np.arange(ROWS) % 5 == 0))
    inputs = (X, y) if named else (X.to_numpy(), y.to_numpy())
    assert checks_in_folds(*inputs, verified) == {j: truth.iloc[j] for j in range(0, ROWS, 5)}


@pytest.mark.parametrize("steps", [[], [StandardScaler().set_output(transform="pandas")]])
def test_positions_that_cannot_follow_their_rows_are_refused(steps):
    X, truth, y = table()
    with pytest.raises(ValueError, match="an entry for every row"):
        checks_in_folds(X.to_numpy(), y.to_numpy(), truth[:20].to_dict(), *steps)


def test_a_fit_goes_on_when_the_test_fold_holds_every_check():
    X, truth, y = table()
    with pytest.warns(bn.BayesNoiseWarning, match="no checks"):
        folds = cross_validate(
            bn.NoisyLabelClassifier(lam=1),
            X,
            y,
            cv=KFold(2),
            params={"verified": truth[:50]},
            return_estimator=True,
            error_score="raise",
        )
    assert [len(clf.label_noise_.checks) for clf in folds["estimator"]] == [0, 50]


def test_a_shuffled_index_beside_arrays_names_rows_only_if_all_are_checked():
    X, truth, y = (part.to_numpy() for part in table())
    shuffled = pd.Series(truth).sample(frac=1, random_state=0)
    assert fit(X, y, verified=shuffled).noise_rate_ == np.mean(y != truth)
    with pytest.raises(ValueError, match="sort_index"):
        fit(X, y, verified=shuffled.where(shuffled.index < 50))


def test_lazy_inputs_are_computed_in_one_row_order():
    X, truth, y = table()
    frame = X.assign(key=np.arange(ROWS), y=y, checked=truth.where(truth.index < 60))
    with dask.config.set(scheduler="sync"):
        lazy = dd.from_pandas(frame, npartitions=4).shuffle("key", shuffle_method="disk")
        clf = fit(lazy[["a", "b"]], lazy["y"], verified=lazy["checked"])
        assert len(clf.predict(lazy[["a", "b"]])) == ROWS
    assert (y != truth)[clf.suspects(15).index].all()
    assert clf.label_noise_.verified.sort_index().tolist() == truth[:60].tolist()
