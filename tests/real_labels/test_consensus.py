"""`consensus` as users meet it: its inputs, its checking loop, its displays and its export."""

import pickle
import tracemalloc

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
from crowds import independent
from scipy import sparse

import bayesnoise as bn

RULES = ["tempered", "full_bayes", "empirical_bayes"]
CODES, TRUTH = independent([0.9, 0.9, 0.8, 0.8, 0.7], rows=80, classes=3, per_row=4)
NAMES = np.array(["cat", "dog", "fox", None], dtype=object)
WIDE = pd.DataFrame(NAMES[CODES], [f"row {i:02}" for i in range(80)], list("abcde"))
LONG = WIDE.rename_axis("task").reset_index().melt("task", var_name="worker", value_name="label")
TRUE = pd.Series(NAMES[TRUTH], WIDE.index)
FLOATS = np.where(CODES < 0, np.nan, CODES)


def fit(labels, **options):
    return bn.consensus(labels, **{"draws": 40, "rng": 0} | options)


@pytest.fixture(scope="module")
def crowd():
    return fit(WIDE)


@pytest.fixture
def figures():
    yield
    plt.close("all")


FORMS = {
    "codes": (CODES, -1),
    "lists": (NAMES[CODES].tolist(), None),
    "floats": (FLOATS, None),
    "masked": (np.ma.masked_less(CODES, 0), None),
    "nullable": (pd.DataFrame(FLOATS).astype("Int64"), None),
    "categories": (WIDE.astype("category"), None),
    "blanks": (WIDE.fillna(""), None),
    "markers": (WIDE.fillna({"a": "?"}).fillna("pass"), ["?", "pass"]),
    "dict": (WIDE.to_dict("list"), None),
    "polars": (
        pl.DataFrame({name: NAMES[CODES[:, j]].tolist() for j, name in enumerate(WIDE)}),
        None,
    ),
    "long with gaps": (LONG, None),
    "long shuffled": (LONG.dropna().sample(frac=1, random_state=0).assign(seconds=3.5), None),
    "long polars": (pl.DataFrame(LONG.dropna().to_dict("list")), None),
}


@pytest.mark.parametrize(("labels", "missing"), FORMS.values(), ids=FORMS)
def test_every_form_gives_the_same_answer(crowd, labels, missing):
    other = fit(labels, missing=missing)
    np.testing.assert_array_equal(other.clean_proba, crowd.clean_proba)
    np.testing.assert_array_equal(other.annotators, crowd.annotators)


def test_results_carry_the_users_names(crowd):
    assert (crowd.labels == TRUE).mean() > 0.9
    assert crowd.clean_proba.idxmax(axis=1).tolist() == crowd.labels.tolist()
    assert crowd.annotators["labels"].to_dict() == WIDE.count().to_dict()
    assert crowd.confusion.loc["a"].index.tolist() == ["cat", "dog", "fox"]
    np.testing.assert_allclose(crowd.confusion.sum(axis=1), 1)
    assert fit(FLOATS).labels.dtype.kind == "i"
    assert "hen" in fit(WIDE, classes=["hen", "fox", "dog", "cat"]).clean_proba


@pytest.mark.parametrize("rule", RULES)
def test_confusion_is_true_by_given(rule):
    labels, truth = independent([0.95] * 4, classes=3)
    crowd = fit(np.column_stack([labels, np.minimum(truth, 1)]), rule=rule)
    np.testing.assert_allclose(crowd.confusion.loc[4], np.eye(3)[[0, 1, 1]], atol=0.06)


BAD = {
    "no one labelled.*'row 03'": WIDE.drop("row 03").reindex(WIDE.index),
    "use bn.label_noise": TRUTH,
    "is empty": np.empty((0, 3)),
    "missing=-1": CODES,
    "long form needs the names": LONG.rename(columns={"task": "item"}),
    "move the rows' names": WIDE.rename_axis("task").reset_index(),
    "no worker at the positions": LONG.assign(worker=LONG["worker"].mask(LONG.index == 5)),
    "names, scores or free text": np.random.default_rng(0).random((30, 3)),
    "labels has duplicate column": WIDE.rename(columns={"b": "a"}),
    "workers in the index": LONG.dropna().set_index(["task", "worker"]),
    "sparse matrix": sparse.eye_array(3),
    "labels is a lazy frame": pl.LazyFrame({"a": [0, 1]}),
    "of one type": pd.DataFrame({"a": [0, 1], "b": ["0", "1"]}),
    "The limit is": np.tile(np.arange(1000)[:, None], 21),
}


@pytest.mark.parametrize(("message", "labels"), BAD.items(), ids=BAD)
def test_bad_labels_are_refused(message, labels):
    with pytest.raises((TypeError, ValueError), match=message):
        fit(labels)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rule": "em"}, "rule"),
        ({"draws": 3}, "draws"),
        ({"classes": ["cat", "dog"]}, "'fox'"),
        ({"verified": {"row 99": "cat"}}, "do not exist"),
        ({"verified": {"row 00": "hen"}}, "'hen'"),
        ({"verified": pd.Series(["cat", "dog"], ["row 00"] * 2)}, "conflicting"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        fit(WIDE, **options)


@pytest.mark.filterwarnings("ignore:The chains disagree")
@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (WIDE.fillna("skip"), "missing='skip'"),
        (WIDE.assign(e=WIDE["e"].str[0]), "annotators 'e' often give values"),
        (pd.DataFrame({"id": range(12), "a": [0, 1] * 6, "b": [0, 1] * 6}), "annotators 'id'"),
        (TRUTH[:, None], "No row has labels from two"),
    ],
)
def test_doubtful_labels_warn(labels, message):
    with pytest.warns(bn.BayesNoiseWarning, match=message):
        fit(labels)


def test_a_marker_of_gaps_that_missing_does_not_match_is_noticed():
    with pytest.warns(bn.BayesNoiseWarning, match="missing='-1'"):
        fit(CODES.astype(str), missing=-1, rule="empirical_bayes")


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("case", ["unanimous", "always wrong", "one label", "no label", "rare"])
def test_extreme_annotators_give_finite_answers(rule, case):
    truth = np.arange(40) % 2
    truth[0] += 2 * (case == "rare")
    last = {"always wrong": 1 - truth, "one label": [0] + [-1] * 39, "no label": [-1] * 40}
    labels = np.column_stack([truth, truth, truth, last.get(case, truth)])
    crowd = fit(labels, missing=-1, rule=rule)
    for table in (crowd.clean_proba, crowd.annotators, crowd.confusion):
        assert np.isfinite(table.to_numpy()).all()
    np.testing.assert_array_equal(crowd.labels[1:], truth[1:])
    _, lower, upper, _ = crowd.annotators.loc[3]
    if case == "always wrong":
        assert upper < 0.5
    elif case in last:
        assert upper - lower > 0.6


@pytest.mark.parametrize("rule", RULES)
def test_one_class(rule):
    assert fit([["a", "a"], ["a", None]], rule=rule).clean_proba["a"].tolist() == [1, 1]


@pytest.mark.parametrize("rule", RULES)
def test_checking_loop(rule):
    start = fit(WIDE, rule=rule)
    first = start.to_check(10, rng=0)
    once = start.verify(TRUE[first.index])
    second = once.to_check(100, rng=0)
    assert sorted([*first.index, *second.index]) == WIDE.index.tolist()
    twice = once.verify(TRUE[second.index[:5]].to_dict())
    assert [len(each.verified) for each in (start, once, twice)] == [0, 10, 15]
    assert (twice.clean_proba.loc[twice.verified.index].max(axis=1) == 1).all()
    assert twice.clean_proba.equals(fit(WIDE, rule=rule, verified=twice.verified).clean_proba)


def test_a_check_overrules_every_annotator(crowd):
    row = crowd.clean_proba["cat"].idxmax()
    assert crowd.verify({row: "fox"}).clean_proba.loc[row].tolist() == [0, 0, 1]


def test_doubtful_rows_are_checked_more_often(crowd):
    chosen = pd.concat([crowd.to_check(10, rng=seed) for seed in range(100)])
    assert chosen["probability"].mean() < crowd.clean_proba.max(axis=1).mean() - 0.02
    assert chosen.index.nunique() == 80


def test_reporting_only_errors_warns(crowd):
    with pytest.warns(bn.BayesNoiseWarning, match="Every check overturned"):
        crowd.verify(crowd.clean_proba.idxmin(axis=1)[:12])


def test_reporting_only_the_errors_of_the_consensus_warns():
    labels, truth = independent([0.9, 0.7, 0.6, 0.6], rows=200)
    crowd = fit(labels, rule="empirical_bayes")
    errors = pd.Series(truth)[crowd.labels != truth]
    # Some of these rows have a tied or a right majority, so the vote alone does not show it.
    assert (labels[errors.index] == truth[errors.index, None]).sum(axis=1).max() >= 2
    with pytest.warns(bn.BayesNoiseWarning, match="Every check overturned"):
        crowd.verify(errors)
    with pytest.warns(bn.BayesNoiseWarning, match="Every check overturned"):
        fit(labels, rule="empirical_bayes", verified=errors)


def test_a_rare_class_that_the_default_inflates_is_warned_about_and_the_advice_works():
    rng = np.random.default_rng(0)
    truth = rng.random(1500) < 0.03
    labels = truth[:, None] ^ (rng.random((1500, 5)) < 0.15)
    with pytest.warns(bn.BayesNoiseWarning, match="classes True may be far rarer"):
        fit(labels)
    share = fit(labels, rule="full_bayes").clean_proba.mean()[True]
    assert share == pytest.approx(truth.mean(), abs=0.01)


def test_results_are_frozen_seeded_and_picklable(crowd, monkeypatch):
    with pytest.raises(AttributeError):
        crowd.rule = "full_bayes"
    table = crowd.clean_proba
    table.iloc[:] = 0
    monkeypatch.setattr("bayesnoise._base.threads.thread_count", lambda: 3)
    assert pickle.loads(pickle.dumps(crowd)).clean_proba.equals(fit(WIDE).clean_proba)
    assert not crowd.clean_proba.equals(fit(WIDE, rng=1).clean_proba)


def test_display_says_that_the_default_is_not_plain_bayes(crowd):
    assert "not plain Bayes" in " ".join(str(crowd).split())
    assert "320 from 5 annotators" in crowd._repr_html_()


@pytest.mark.parametrize("rule", RULES)
def test_arviz(rule):
    crowd = fit(WIDE, rule=rule, verified=TRUE[:3])
    idata = crowd.to_arviz()
    median = idata.posterior["accuracy"].median(("chain", "draw")).to_series()
    assert (median - crowd.annotators["accuracy"]).abs().max(skipna=False) < 0.02
    assert float(az.rhat(idata, var_names=["accuracy"])["accuracy"].max()) < 1.1
    assert dict(idata.observed_data.sizes) == {"given": 320, "check": 3}


def test_plot_of_accuracies(figures):
    crowd = fit(WIDE.rename(columns={"a": r"$\oops$"}))
    ax = crowd.plot()
    ax.figure.canvas.draw()
    table = crowd.annotators.sort_values("accuracy", ascending=False)
    ends = np.array(ax.collections[0].get_segments())[:, :, 0]
    np.testing.assert_allclose(ends, table[["lower", "upper"]])
    assert ax.get_yticklabels()[table.index.get_loc("e")].get_text().startswith("e (")
    many = fit(independent([0.8] * 60, rows=20)[0], rule="empirical_bayes")
    assert len(many.plot().get_yticklabels()) < 15


def test_plot_of_one_annotator(crowd, figures):
    ax = plt.subplots()[1]
    assert crowd.plot("b", ax=ax) is ax
    np.testing.assert_allclose(ax.images[0].get_array(), crowd.confusion.loc["b"])
    with pytest.raises(ValueError, match="annotator must be one of"):
        crowd.plot("z")


@pytest.mark.parametrize("rule", ["tempered", "empirical_bayes"])
def test_memory_follows_the_labels(rule, crowd):
    rng, task = np.random.default_rng(0), np.arange(20_000).repeat(3)
    labels = {"task": task, "worker": rng.integers(5000, size=len(task)), "label": task % 2}
    tracemalloc.start()
    fit(labels, rule=rule, draws=20)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20_000 * 5000 / 2  # Half a byte for each row and annotator.
