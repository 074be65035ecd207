"""Predictions and verdicts as users bring them."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from leaderboards import judged, leaderboard
from sklearn.metrics import get_scorer

import bayesnoise as bn

P, Y, TRUTH = leaderboard(60)
VERDICTS, SYSTEM, PASSES = judged(60)
WORDS = np.array(["ant", "bee", "cow"])
CHANCES = np.random.default_rng(0).random((60, 4))


def numbers(result):
    return result.table.to_numpy()


FORMS = {
    "array": (P.to_numpy(), Y),
    "floats": (P.astype(float), list(Y)),
    "dict": (dict(P.items()), pd.Series(Y)),
    "polars": (pl.from_pandas(P), pl.Series(Y)),
    "dask": (dd.from_pandas(P, npartitions=3), Y),
    "words": (pd.DataFrame(WORDS[P]), WORDS[Y]),
    "other spellings": (pd.DataFrame(np.char.upper(WORDS[P])), WORDS[Y]),
    "categories": (pd.DataFrame(WORDS[P]).astype("category"), pd.Categorical(WORDS[Y])),
    "a column of text": (P.astype({"poor": str}), Y),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_is_read_alike(form):
    assert (numbers(bn.evaluate(*FORMS[form], rng=0)) == numbers(bn.evaluate(P, Y, rng=0))).all()


@pytest.mark.parametrize(("gap", "missing"), [(np.nan, None), (-1, -1), ("refused", "refused")])
def test_a_missing_prediction_counts_as_wrong(gap, missing):
    answers = np.array([*[gap] * 15, *TRUTH[15:]], object)
    scores = bn.evaluate({"a": answers}, Y, missing=missing, verified=TRUTH, target="table")
    assert scores.table.loc["a", "mean"] == 0.75
    assert "15, counted as wrong" in repr(scores)


def test_checks_may_hold_a_class_that_no_model_predicts():
    scores = bn.evaluate(P % 2, verified=TRUTH, target="table")
    assert scores.table["mean"].to_numpy() == pytest.approx((P % 2).eq(TRUTH, axis=0).mean())


@pytest.mark.parametrize(
    ("fail", "passed", "positive"),
    [(0, 1, None), ("No", "Yes", None), ("incorrect", "correct", None), ("unsafe", "safe", "safe")],
)
def test_a_pass_is_the_class_that_means_one(fail, passed, positive):
    rates = bn.pass_rates(np.where(VERDICTS, passed, fail), positive=positive)
    assert rates.table.loc["all", "naive"] == VERDICTS.mean()


def test_a_judge_who_passes_everything_is_not_believed():
    assert bn.pass_rates(np.ones(50, bool), rng=0).table.loc["all", "lower"] < 0.7


BAD = {
    "probabilities or scores": lambda: bn.evaluate(CHANCES, Y),
    "holds probabilities": lambda: bn.pass_rates(CHANCES[:, 0]),
    "likeliest class": lambda: bn.evaluate(np.ones((60, 4, 3)) / 3, Y),
    r"transposed.*y has 60 rows": lambda: bn.evaluate(P.T, Y),
    r"transposed.*60 columns": lambda: bn.evaluate(P.to_numpy().T),
    r"transposed.*groups has": lambda: bn.pass_rates(np.array([VERDICTS] * 2), groups=SYSTEM),
    "lengths differ": lambda: bn.evaluate(P[:50], Y),
    "differ in length": lambda: bn.evaluate({"a": Y, "b": Y[1:]}),
    "index of y does not match": lambda: bn.evaluate(P, pd.Series(Y)[::-1]),
    r"index of predictions\['b'\]": lambda: bn.evaluate({"a": P.poor, "b": P.fair[::-1]}),
    "not in the coding of y": lambda: bn.evaluate(P + 1, Y),
    "coding of y.*'ant'": lambda: bn.evaluate(WORDS[P], Y),
    "coding differs between models": lambda: bn.evaluate(P.assign(poor=P.poor + 1)),
    "pass missing=-1": lambda: bn.evaluate(P.mask(CHANCES < 0.1, -1)),
    "'gone' have only missing": lambda: bn.evaluate(P.assign(gone=np.nan), Y),
    "function cannot count": lambda: bn.evaluate(P.mask(CHANCES < 0.1), Y, metric=max),
    "one finite number": lambda: bn.evaluate(P, Y, metric=np.equal),
    "not a scorer": lambda: bn.evaluate(P, Y, metric=get_scorer("accuracy")),
    "y holds missing=-1": lambda: bn.evaluate(P, Y - (Y == 0), missing=-1, classes=[-1, 0, 1, 2]),
    "needs at least 200 rows": lambda: bn.evaluate(range(20), range(20), metric="f1"),
    "positive must be one class": lambda: bn.pass_rates(Y, positive=[1, 2]),
    "metric must be one of": lambda: bn.evaluate(P, Y, metric="auc"),
    "target must be one of": lambda: bn.evaluate(P, Y, target="test"),
    "aim must be one of": lambda: bn.evaluate(P, Y).to_check(5, aim="worst"),
    "no model 'worst'": lambda: bn.evaluate(P, Y).difference("poor", "worst"),
    "positive= goes only with": lambda: bn.evaluate(P, Y, positive=1),
    "positive has labels that are not": lambda: bn.evaluate(P, Y, metric="f1", positive=7),
    "is a pass": lambda: bn.pass_rates(np.where(VERDICTS, "safe", "unsafe")),
    "classes 1, 2 is": lambda: bn.pass_rates(VERDICTS + 1),
    "groups is missing": lambda: bn.pass_rates(VERDICTS, groups=[None, *SYSTEM[1:]]),
    "no verdict at all": lambda: bn.pass_rates([np.nan, 1, 0], groups=list("abb")),
    "is empty": lambda: bn.evaluate(P[[]], Y),
    "only one class": lambda: bn.evaluate(["a", "a"]),
    "1,001 models": lambda: bn.evaluate(np.zeros((60, 1001), int), Y),
    "101 classes": lambda: bn.evaluate(np.arange(101), np.arange(101)),
    "501 systems": lambda: bn.pass_rates(np.arange(501) % 2, groups=np.arange(501)),
}


@pytest.mark.parametrize("cause", BAD)
def test_bad_input_names_its_cause(cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        BAD[cause]()
