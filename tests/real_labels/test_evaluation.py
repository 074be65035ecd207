"""Scores of models and judged systems, against scikit-learn, closed forms and simulations."""

import pickle
from functools import partial

import arviz as az
import numpy as np
import pandas as pd
import pytest
from leaderboards import judged, leaderboard, noisy_copy
from matplotlib.figure import Figure
from noisy_tables import checked
from scipy import stats
from sklearn import metrics
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier

import bayesnoise as bn

PREDICTIONS, Y, TRUTH = leaderboard()
ACCURACY = PREDICTIONS.eq(TRUTH, axis=0).mean()


@pytest.fixture(scope="module")
def before():
    return bn.evaluate(PREDICTIONS, Y, target="table", rng=0)


@pytest.fixture(scope="module")
def after(before):
    return checked(before, TRUTH, 100)


def inside(table, values):
    return ((table["lower"] <= values) & (values <= table["upper"])).to_numpy()


def of_class(function, k):
    return partial(function, labels=[k], average="macro", zero_division=0)


SCIKIT_LEARN = {
    ("accuracy", None): metrics.accuracy_score,
    ("balanced_accuracy", None): metrics.balanced_accuracy_score,
    ("precision", 1): of_class(metrics.precision_score, 1),
    ("recall", 0): of_class(metrics.recall_score, 0),
    ("f1", 2): of_class(metrics.f1_score, 2),
    ("precision_macro", None): partial(metrics.precision_score, average="macro", zero_division=0),
    ("recall_macro", None): partial(metrics.recall_score, average="macro"),
    ("f1", None): partial(metrics.f1_score, average="macro"),
}


@pytest.mark.parametrize(("metric", "positive"), SCIKIT_LEARN)
def test_with_every_row_verified_the_scores_are_scikit_learns(metric, positive):
    predictions = PREDICTIONS[:80].assign(timid=PREDICTIONS["poor"] % 2)  # It never predicts 2.
    options = {"metric": metric, "positive": positive, "target": "table"}
    table = bn.evaluate(predictions, Y[:80], verified=TRUTH[:80], **options).table
    function = SCIKIT_LEARN[metric, positive]
    for column, labels in {"mean": TRUTH, "lower": TRUTH, "upper": TRUTH, "naive": Y}.items():
        expected = [function(labels[:80], predictions[name]) for name in predictions]
        assert table[column].to_numpy() == pytest.approx(expected)
    assert table["p_best"].idxmax() == table["mean"].idxmax()


@pytest.mark.parametrize("target", ["table", "population"])
def test_a_function_gives_what_its_named_twin_does_and_may_be_a_loss(after, target):
    def error_rate(true, predicted):
        return np.mean(true != predicted)

    options = {"target": target, "verified": after.checks, "rng": 0}
    named = bn.evaluate(PREDICTIONS, Y, **options).table
    scores = bn.evaluate(PREDICTIONS, Y, metric=error_rate, **options)
    for ours, theirs in [("mean", "mean"), ("lower", "upper"), ("naive", "naive")]:
        assert scores.table[ours].to_numpy() == pytest.approx(1 - named[theirs], abs=0.015)
    assert scores.table["p_best"].idxmax() == "sound"
    assert scores.difference("sound", "poor").p_better == 1


def test_checks_mend_a_leaderboard_that_noisy_labels_put_in_the_wrong_order(before, after):
    assert after.table["naive"].idxmax() == "mimic"
    assert after.table.loc["sound", "p_best"] > 0.9
    assert after.table["mean"].to_numpy() == pytest.approx(ACCURACY, abs=0.05)
    assert (before.table["upper"] - before.table["lower"] > 0.3).all()
    assert before.table["p_best"].max() < 0.9
    assert "to_check(50)" in repr(before)
    assert np.mean((Y != TRUTH)[after.suspects(50).index]) > 0.9


@pytest.mark.parametrize("has_labels", [True, False])
def test_the_intervals_cover_the_tables_own_scores(has_labels):
    covered = []
    for seed in range(40):
        predictions, y, truth = leaderboard(500, seed=seed)
        accuracy = predictions.eq(truth, axis=0).mean()
        start = bn.evaluate(predictions, y if has_labels else None, target="table", rng=seed)
        scores = checked(start, truth, 60, seed)
        gap = scores.difference("sound", "fair")
        covered.append(gap.lower <= accuracy["sound"] - accuracy["fair"] <= gap.upper)
        covered += [*inside(scores.table, accuracy)]
        covered += [*inside(scores.prevalence, np.bincount(truth) / len(truth))]
    assert np.mean(covered) >= 0.9


@pytest.mark.parametrize(("rows", "checks"), [(30, 30), (200, 100)])
def test_the_default_intervals_cover_the_scores_on_new_rows(rows, checks):
    # The mimic is right if it keeps a right label, or leaves a wrong one for the truth.
    expected = np.array([0.78 * 0.95 + 0.22 * 0.05 / 2, 0.9, 0.8, 0.6])
    scores = []
    gaps = []
    for seed in range(40):
        predictions, y, truth = leaderboard(rows, seed=seed)
        result = bn.evaluate(predictions, y, verified=dict(enumerate(truth[:checks])), rng=seed)
        gap = result.difference("sound", "fair")
        scores.append(inside(result.table, expected))
        gaps.append(gap.lower <= 0.1 <= gap.upper)
    assert 0.9 <= np.mean(scores) < 1
    assert np.mean(gaps) >= 0.9


def test_on_trusted_labels_a_score_has_the_posterior_of_a_proportion():
    truth = np.arange(20) % 2
    predictions = {"lucky": truth, "other": np.r_[1 - truth[:1], truth[1:]]}
    table = bn.evaluate(predictions, verified=truth, rng=0).table
    # The two extra rows add 0, 1 or 2 errors, with the chances 1/4, 1/2 and 1/4.
    mass_below = (
        stats.beta.cdf(table.loc["other", "lower"], [21, 20, 19], [1, 2, 3]) @ [1, 2, 1] / 4
    )
    assert mass_below == pytest.approx(0.025, abs=0.01)
    assert table["mean"].to_numpy() == pytest.approx([21 / 22, 20 / 22], abs=0.005)
    assert table["naive"].to_numpy() == pytest.approx([1, 0.95])
    assert 0.6 < table.loc["lucky", "p_best"] < 0.9


def test_a_difference_is_paired(after):
    rng = np.random.default_rng(1)
    twins = PREDICTIONS.assign(twin=noisy_copy(PREDICTIONS["sound"].to_numpy(), 0.99, 3, rng))
    scores = bn.evaluate(twins, Y, verified=after.checks, rng=0)
    gap = scores.difference("sound", "twin")
    own = scores.table.loc["sound"]
    assert gap.upper - gap.lower < (own["upper"] - own["lower"]) / 3
    assert scores.difference("twin", "sound").upper == pytest.approx(-gap.lower)


def test_aiming_at_the_best_checks_where_the_contenders_disagree(after):
    rival = noisy_copy(TRUTH, 0.9, 3, np.random.default_rng(5))
    scores = bn.evaluate(PREDICTIONS.assign(rival=rival), Y, verified=after.checks, rng=0)
    disagree = (PREDICTIONS["sound"] != rival).to_numpy()
    shares = [
        disagree[scores.to_check(100, aim=aim, rng=0).index].mean() for aim in ("scores", "best")
    ]
    assert disagree.mean() < shares[0] < shares[1] - 0.15


def test_pass_rates_see_through_a_judge_who_favours_one_system():
    verdicts, system, truth = judged()
    expected = pd.Series(truth).groupby(system).mean()
    start = bn.pass_rates(verdicts, groups=system, target="table", rng=0)
    assert start.table["naive"].to_numpy() == pytest.approx(
        pd.Series(verdicts).groupby(system).mean()
    )
    assert start.table["naive"].idxmax() == "wordy"
    results = [checked(start, truth, 150, seed).table for seed in range(15)]
    assert np.mean([inside(table, expected) for table in results]) >= 0.9
    assert all(table["p_best"].idxmax() == "best" for table in results)


def test_without_groups_the_one_rate_is_the_prevalence():
    verdicts, _, truth = judged()
    rates = checked(
        bn.pass_rates(np.where(verdicts, "pass", "fail"), rng=0),
        np.where(truth, "pass", "fail"),
        100,
    )
    assert inside(rates.table, truth.mean()).all()
    assert rates.table.loc["all", "mean"] == pytest.approx(rates.prevalence.loc["pass", "mean"])


def test_a_system_without_checks_has_a_wider_interval():
    verdicts, system, truth = judged()
    checks = {row: truth[row] for row in np.flatnonzero(system != "weak")[:200]}
    table = bn.pass_rates(verdicts, groups=system, verified=checks, rng=0).table
    width = table["upper"] - table["lower"]
    assert width["weak"] > 1.5 * width["best"]


@pytest.mark.parametrize("metric", ["accuracy", "precision_macro", "f1"])
@pytest.mark.parametrize(
    "predictions",
    [Y[:40], np.c_[Y[:40], Y[:40]], np.zeros((40, 2), int), PREDICTIONS[:40] % 2],
    ids=["one model, equal to y", "identical", "constant", "a class that no one predicts"],
)
def test_degenerate_tables_give_finite_answers(predictions, metric):
    start = bn.evaluate(predictions, Y[:40], metric=metric, rng=0)
    for scores in (start, checked(start, TRUTH, 10)):
        assert scores.table.stack().between(0, 1).all()
        assert scores.table["p_best"].sum() == pytest.approx(1)
        assert "nan" not in repr(scores)


def test_ties_share_the_probability_of_being_best():
    table = bn.evaluate(np.c_[Y, Y], Y, target="table", rng=0).table
    assert list(table["p_best"]) == [0.5, 0.5]


def test_names_stay_text_and_the_plot_shows_the_table_in_order(after):
    names = ["$a^$", "<b>best</b>", "c", "d"]
    scores = bn.evaluate(PREDICTIONS.set_axis(names, axis=1), Y, verified=after.checks, rng=0)
    assert "&lt;b&gt;best" in scores._repr_html_()
    ax = Figure().subplots()
    assert scores.plot(ax=ax) is ax
    ax.figure.draw_without_rendering()
    ranked = scores.table.sort_values("mean", ascending=False)
    assert [label.get_text().replace("\\", "") for label in ax.get_yticklabels()] == list(
        ranked.index
    )
    for line, column in zip(ax.lines, ["mean", "naive"], strict=True):
        assert line.get_xdata() == pytest.approx(ranked[column].to_numpy())


def test_the_export_holds_the_draws_of_the_table(after):
    idata = pickle.loads(pickle.dumps(after)).to_arviz()
    score = idata.posterior["score"]
    assert list(score["model"].to_numpy()) == list(PREDICTIONS)
    assert score.quantile(0.025, ["chain", "draw"]).to_numpy() == pytest.approx(
        after.table["lower"]
    )
    assert float(az.ess(idata, var_names="score")["score"].min()) > 1000
    fresh = after.to_arviz(draws=50, chains=3, rng=1).posterior["score"]
    assert fresh.shape == (3, 50, 4)
    assert fresh.mean(["chain", "draw"]).to_numpy() == pytest.approx(after.table["mean"], abs=0.01)
    with pytest.raises(ValueError, match="limit"):
        after.to_arviz(draws=10**6)


def test_the_notebooks_leaderboard_is_mended_whatever_the_seed():
    X, digits = load_digits(return_X_y=True)
    given = KNeighborsClassifier(1).fit(X[:30], digits[:30]).predict(X)
    models = [
        KNeighborsClassifier(3).fit(X[:400], given[:400]),
        LogisticRegression().fit(X[:400] / 16, digits[:400]),
        GaussianNB().fit(X[:400], digits[:400]),
    ]
    scales = [1, 16, 1]
    predictions = np.transpose(
        [m.predict(X[400:] / s) for m, s in zip(models, scales, strict=True)]
    )
    start = bn.evaluate(predictions, given[400:], rng=0)
    assert start.table["naive"].idxmax() == 0
    winners = [
        checked(start, digits[400:], 100, seed).table["p_best"].idxmax() for seed in range(6)
    ]
    assert winners == [1] * 6


def test_a_loss_that_counts_one_kind_of_error_is_known_for_a_loss():
    def misses(true, predicted):
        return np.mean((true == 0) & (predicted == 1))

    predictions = {"right": TRUTH[:60], "wrong": PREDICTIONS["poor"][:60]}
    table = bn.evaluate(predictions, metric=misses, verified=TRUTH[:60], target="table").table
    assert list(table["p_best"]) == [1, 0]


def test_a_class_that_never_occurs_does_not_enter_an_average():
    labels = np.arange(1000) % 2
    options = {"classes": [0, 1, 2], "metric": "balanced_accuracy", "rng": 0}
    assert bn.evaluate(labels, verified=labels, **options).table.loc[0, "lower"] > 0.99


def test_checks_can_prove_one_model_right_against_a_crowd_of_imitators():
    rng = np.random.default_rng(0)
    truth = rng.integers(2, size=2000)
    y = noisy_copy(truth, 0.8, 2, rng)
    columns = [noisy_copy(truth, 0.95, 2, rng), *(noisy_copy(y, 0.9, 2, rng) for _ in range(20))]
    start = bn.evaluate(np.transpose(columns), y, rng=0)
    tables = [checked(start, truth, 200, seed).table for seed in range(8)]
    assert sum(inside(table, 0.95)[0] for table in tables) >= 7
