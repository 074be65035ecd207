import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from patients import patients
from scipy import stats
from sklearn.base import clone

import bayesnoise as bn

X, CLEAN, Y = patients(200)


def test_the_certificate_is_about_predict_and_holds():
    rows, _, y = patients(1000)
    clf = bn.NoisyLabelClassifier(pilot=0.2).fit(rows, y)
    new, _, new_y = patients(5000, seed=1)
    np.testing.assert_array_equal(clf.predict(new), clf.posterior_.predict(new))
    assert clf.posterior_.exact
    assert clf.certificate().m == 800
    assert 1 - clf.score(new, new_y) < clf.certificate().vote < 0.2
    np.testing.assert_array_equal(clf.classes_[clf.predict_proba(new).argmax(1)], clf.predict(new))
    assert len(clf.flip_probability_) == 1000
    with pytest.raises(ValueError, match="pilot"):
        bn.NoisyLabelClassifier().fit(X, Y).certificate()


def test_the_pilot_prior_never_sees_the_certified_rows():
    first = bn.NoisyLabelClassifier(pilot=0.5).fit(X, Y)
    other, _, other_y = patients(200, seed=1)
    certified = np.isin(np.arange(200), first.posterior_rows_)
    changed = X.copy()
    changed[certified] = other.assign(age=other["age"] + 1)[certified]
    second = clone(first).fit(changed, np.where(certified, other_y, Y))
    one, two = (clf.posterior_.tally.parts for clf in (first, second))
    assert list(map(str, one["trees"].questions)) == list(map(str, two["trees"].questions))
    grid = X.assign(age=np.linspace(40, 70, 200))
    np.testing.assert_array_equal(*(p["pilot fit"].hypothesis(0)(grid) for p in (one, two)))


def test_a_pilot_warns_about_ids_once_and_asks_for_no_promise():
    rows = pd.DataFrame({"flag": CLEAN == "ill", "name": X.index})
    with pytest.warns(bn.BayesNoiseWarning, match="'name'") as caught:
        clf = bn.NoisyLabelClassifier(pilot=0.5).fit(rows, Y)
    assert len(caught) == 1
    assert "promise" not in repr(clf.certificate())


def test_the_bound_is_the_binomial_tail_with_all_of_delta_also_on_arrow_tables():
    rows = pa.Table.from_pandas(X, preserve_index=False)
    clf = bn.NoisyLabelClassifier(pilot=0.3).fit(rows, Y)
    errors = np.sum((clf.predict(rows) != Y)[clf.posterior_rows_])
    level = 0.02 * 2**-clf.posterior_.kl_bits
    expected = stats.beta.isf(level, errors + 1, 140 - errors)
    assert clf.certificate(delta=0.02).vote == pytest.approx(expected, rel=1e-8)


def test_the_pilot_keeps_a_column_that_looks_like_an_id_in_its_own_rows():
    shop = np.random.default_rng(0).integers(80, size=400)
    rows, clean = pd.DataFrame({"shop": [f"s{j}" for j in shop]}), shop % 3 == 0
    clf = bn.NoisyLabelClassifier(pilot=0.25).fit(rows, clean ^ (np.arange(400) % 10 == 0))
    assert clf.score(rows, clean) > 0.75
