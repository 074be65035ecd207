"""`consensus` as users meet it: its options, its checking loop, its displays and its export."""

import pickle
import tracemalloc

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from crowds import independent

import bayesnoise as bn

RULES = ["tempered", "full_bayes", "empirical_bayes"]
CODES, TRUTH = independent([0.9, 0.9, 0.8, 0.8, 0.7], rows=80, classes=3, per_row=4)
NAMES = np.array(["cat", "dog", "fox", None], dtype=object)
WIDE = pd.DataFrame(NAMES[CODES], [f"row {i:02}" for i in range(80)], list("abcde"))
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


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rule": "em"}, "rule"),
        ({"draws": 3}, "draws"),
        ({"rule": "full_bayes", "probabilities": np.full((80, 3), 1 / 3)}, "default rule"),
        ({"classes": ["cat", "dog"]}, "'fox'"),
        ({"verified": {"row 99": "cat"}}, "do not exist"),
        ({"verified": {"row 00": "hen"}}, "'hen'"),
        ({"verified": pd.Series(["cat", "dog"], ["row 00"] * 2)}, "conflicting"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        fit(WIDE, **options)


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
    lower, upper = crowd.annotators.loc[3, ["lower", "upper"]]
    if case == "always wrong":
        # The default takes the three who never disagree for copies, so it cannot be as sure.
        assert upper < (0.7 if rule == "tempered" else 0.5)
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
    assert twice.clean_proba.equals(fit(WIDE, rule=rule, verified=twice.checks).clean_proba)


def test_a_check_overrules_every_annotator(crowd):
    row = crowd.clean_proba["cat"].idxmax()
    assert crowd.verify({row: "fox"}).clean_proba.loc[row].tolist() == [0, 0, 1]


def test_doubtful_rows_are_checked_more_often():
    crowd = fit(WIDE)
    chosen = pd.concat([crowd.to_check(10, rng=seed) for seed in range(100)])
    assert chosen["probability"].mean() < crowd.clean_proba.max(axis=1).mean() - 0.02
    assert chosen.index.nunique() == 80


def test_suspects_are_the_rows_most_worth_another_label():
    labels, truth = independent([0.8] * 3, rows=1000)
    suspects = fit(labels).suspects(200)
    assert np.ptp(labels[suspects.index], axis=1).all()
    assert np.mean(suspects["label"] != truth[suspects.index]) > 0.15


def test_labels_that_never_overlap_warn_until_rows_are_checked():
    with pytest.warns(bn.BayesNoiseWarning, match="No row has labels from two"):
        crowd = fit(TRUTH[:, None])
    rows = crowd.to_check(40, rng=0).index
    assert crowd.verify(pd.Series(TRUTH[rows], rows)).annotators.loc[0, "lower"] > 0.8


@pytest.mark.parametrize("rule", RULES)
def test_errors_alone_settle_their_own_rows_and_no_others(rule):
    labels, truth = independent([0.9, 0.7, 0.6, 0.6], rows=200)
    crowd = fit(labels, rule=rule, draws=100)
    errors = pd.Series(truth)[crowd.labels != truth]
    with pytest.warns(bn.BayesNoiseWarning, match="found an error"):
        mended = crowd.verify(errors)
    assert (mended.labels == truth).all()
    assert mended.clean_proba.drop(errors.index).equals(crowd.clean_proba.drop(errors.index))
    assert mended.annotators.loc[0, "accuracy"] < crowd.annotators.loc[0, "accuracy"] + 0.05


@pytest.mark.parametrize(
    "options",
    [{"probabilities": np.eye(3)[TRUTH] * 0.4 + 0.2}, *({"rule": rule} for rule in RULES)],
    ids=["probabilities", *RULES],
)
def test_order_batches_and_a_save_change_nothing(options, tmp_path):
    start = fit(WIDE, **options)
    rows = start.to_check(20, rng=0).index
    start.verify(TRUE[rows[12:]], sampled=True).save(tmp_path / "crowd.nc")
    resumed = bn.load(tmp_path / "crowd.nc").verify(TRUE[rows[11::-1]])
    at_once = start.verify(TRUE[rows])
    for table in ("clean_proba", "annotators", "confusion", "prevalence"):
        pd.testing.assert_frame_equal(getattr(resumed, table), getattr(at_once, table))


@pytest.mark.parametrize("rule", RULES)
def test_probabilities_and_draws_agree(rule):
    labels, truth = independent([0.8, 0.8, 0.7, 0.7], rows=400, classes=3)
    crowd = fit(labels, rule=rule, verified=dict(enumerate(truth[:60])), draws=100)
    proba = crowd.clean_proba.to_numpy()
    np.testing.assert_allclose(crowd.prevalence["mean"], proba.mean(axis=0), atol=0.005)
    right = np.take_along_axis(proba, labels, axis=1).mean(axis=0)
    np.testing.assert_allclose(crowd.annotators["accuracy"], right, atol=0.01)


def test_draws_in_batches_agree_with_draws_at_once(crowd, monkeypatch):
    at_once = np.array(crowd.confusion_interval)
    monkeypatch.setattr("bayesnoise._real_labels.annotators.rules._MOST_CELLS", 45 * 50)
    change = np.array(fit(WIDE).confusion_interval) - at_once
    assert 0 < np.abs(change).mean() < 0.01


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
    assert crowd.to_arviz(draws=7, chains=3, rng=1).posterior["accuracy"].shape == (3, 7, 5)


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
    str(fit(labels, rule=rule, draws=20))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20_000 * 5000  # A byte for each row and annotator.
