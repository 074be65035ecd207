"""Labels, probabilities and checks as users bring them."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from noisy_tables import hard_rows
from scipy import sparse
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import cross_val_predict
from sklearn.tree import DecisionTreeClassifier

import bayesnoise as bn
from bayesnoise._real_labels.probabilities import read_labels_and_probabilities, warn_if_misleading

CODES, _, P = hard_rows(200)
NAMES = np.array(["ant", "bee", "cow"])
Y = NAMES[CODES]
SHUFFLED = [2, 0, 1]


@pytest.fixture(scope="module")
def noise():
    return bn.label_noise(Y, P, rng=0)


SAME = {
    "lists": (Y.tolist(), P.tolist(), None),
    "a column": (Y[:, None], P, None),
    "categorical": (pd.Series(pd.Categorical(Y, NAMES[::-1])), P, None),
    "named columns": (pd.Series(Y), pd.DataFrame(P[:, SHUFFLED], columns=NAMES[SHUFFLED]), None),
    "unnamed columns": (Y, pd.DataFrame(P), None),
    "unnamed polars": (Y, pl.DataFrame(P), None),
    "reversed range": (CODES, pd.DataFrame(P).iloc[:, ::-1], None),
    "nullable": (pd.Series(CODES, dtype="Int64"), pd.DataFrame(P, dtype="Float64"), None),
    "polars": (pl.Series(CODES), pl.DataFrame(P[:, SHUFFLED], ["2", "0", "1"], orient="row"), None),
    "sparse": (Y, sparse.csr_array(P), None),
    "rounded": (Y, P.round(2), None),
    "half precision": (10.0 * CODES, P.astype(np.float16), None),
}


@pytest.mark.parametrize("form", SAME)
def test_every_form_is_read_alike(form):
    _, labels, _, probabilities = read_labels_and_probabilities(*SAME[form])
    assert (labels == CODES).all()
    assert probabilities == pytest.approx(P, abs=0.015)


def test_classes_name_the_columns(noise):
    other = bn.label_noise(Y, P[:, SHUFFLED], classes=NAMES[SHUFFLED], rng=0)
    assert other.clean_proba[NAMES].to_numpy() == pytest.approx(
        noise.clean_proba.to_numpy(), abs=0.01
    )


def test_one_column_is_the_second_class_unless_it_is_named():
    y, p = ["no", "yes"], np.array([0.2, 0.9])
    named = pd.DataFrame({"yes": p}), pd.DataFrame({"no": 1 - p}), pd.Series(1 - p, name="no")
    for column in (p, pd.Series(p), pl.Series(p), *named):
        assert read_labels_and_probabilities(y, column, None)[3][:, 1] == pytest.approx(p)


def test_the_inputs_are_copied():
    y, probabilities = CODES.copy(), P.copy()
    noise = bn.label_noise(y, probabilities, rng=0)
    expected = noise.verify({0: 1}).clean_proba
    y[:], probabilities[:] = 0, 1 / 3
    assert noise.verify({0: 1}).clean_proba.equals(expected)


BAD = {
    "transposed": (Y, P.T),
    "looks transposed": (NAMES, np.array([[0.8, 0.6, 0.5], [0.1, 0.3, 0.1], [0.1, 0.1, 0.4]])),
    "never negative": (Y, P - 0.1),
    "logits or logarithms": (Y, np.log(P)),
    "softmax to logits": (Y, np.log(P) + 100),
    "expit": (CODES == 0, 1 + 5 * P[:, 0]),
    "NaN": (Y, np.where(P > 0.99, np.nan, P)),
    "wrong width": (Y, P[:, :2]),
    "lengths differ": (Y[1:], P),
    "rows by classes": (Y, P[None]),
    "only numbers": (Y, Y),
    "do not match the classes": (Y, pd.DataFrame(P, columns=list("xyz"))),
    "probabilities has duplicate column": (CODES, pd.DataFrame(P, columns=[0, 1, 1])),
    "index of probabilities": (pd.Series(Y)[::-1], pd.DataFrame(P)),
    "missing label": ([None, *Y[1:]], P),
    "of one type": (np.array([1, *Y[1:]], object), P),
    "only one class": (["ant"] * 200, P),
    "empty": ([], []),
}


@pytest.mark.parametrize("cause", BAD)
def test_bad_input_names_its_cause(cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        bn.label_noise(*BAD[cause])


@pytest.mark.parametrize(
    ("classes", "cause"),
    [(["ant", "bee", "dog"], "not among"), (["ant", "ant", "cow"], "once"), (3, "a list")],
)
def test_bad_classes_name_their_cause(classes, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        bn.label_noise(Y, P, classes=classes)


def test_a_later_check_may_repeat_but_not_contradict(noise):
    once = noise.verify({3: "ant"})
    assert len(once.verify({3: "ant"}).verified) == 1
    with pytest.raises(ValueError, match="conflicting"):
        once.verify({3: "bee"})


def test_checks_follow_the_index_and_not_the_position():
    noise = bn.label_noise(pd.Series(Y, np.arange(200)[::-1]), P, rng=0)
    assert noise.verify({0: Y[-1]}).flip_probability()[-1] == 0


def test_a_repeated_index_can_be_ranked_but_not_checked():
    noise = bn.label_noise(pd.Series(Y, np.arange(200) // 2), P, rng=0)
    assert len(noise.suspects(5)) == 5
    for call in (lambda: noise.to_check(5), lambda: noise.verify({0: "ant"})):
        with pytest.raises(ValueError, match="reset_index"):
            call()


@pytest.mark.parametrize("n", [-1, 2.5, "3"])
def test_bad_counts_are_refused(noise, n):
    for method in (noise.suspects, noise.to_check):
        with pytest.raises((ValueError, TypeError), match="n must"):
            method(n)


def test_permuted_columns_are_warned_about_with_their_order():
    with pytest.warns(bn.BayesNoiseWarning, match="far better as 'cow', 'ant', 'bee'"):
        bn.label_noise(Y, P[:, SHUFFLED])
    y, _, probabilities = hard_rows(200, 2)
    with pytest.warns(bn.BayesNoiseWarning, match="permuted"):
        bn.label_noise(y, probabilities[:, 0])


@pytest.mark.parametrize(
    "model", [DecisionTreeClassifier(random_state=0), RandomForestClassifier(30, random_state=0)]
)
def test_in_sample_probabilities_are_warned_about_and_the_advice_works(model):
    X, y = make_classification(200, 5, flip_y=0.3, random_state=0)
    with pytest.warns(bn.BayesNoiseWarning, match="in-sample"):
        bn.label_noise(y, model.fit(X, y).predict_proba(X))
    bn.label_noise(y, cross_val_predict(model, X, y, cv=2, method="predict_proba"))


def test_a_network_that_has_learnt_the_labels_by_heart_is_warned_about():
    with pytest.warns(bn.BayesNoiseWarning, match="in-sample"):
        warn_if_misleading(NAMES, CODES, 0.995 * np.eye(3)[CODES] + 0.005 * P)
    warn_if_misleading(NAMES, CODES, 0.995 * np.eye(3)[[CODES[0] - 1, *CODES[1:]]] + 0.005 * P)


def test_two_spellings_of_a_class_are_refused():
    with pytest.raises(ValueError, match="'Ant' and 'ant ' are one label spelled two ways"):
        read_labels_and_probabilities(["Ant", "ant ", "bee"], np.eye(3), None)


def test_a_long_table_is_screened_too():
    labels, probabilities = np.tile(CODES, 300), np.tile(P, (300, 1))
    warn_if_misleading(NAMES, labels, probabilities)
    with pytest.warns(bn.BayesNoiseWarning, match="permuted"):
        warn_if_misleading(NAMES, labels, probabilities[:, SHUFFLED])
