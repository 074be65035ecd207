"""The result of label_noise: its tables, displays, plots and export."""

import dataclasses
import pickle

import arviz as az
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from noisy_tables import answers, checked, covers, hard_rows, random_flips
from sklearn.metrics import average_precision_score

import bayesnoise as bn

NAMES = np.array(["$a^$", "<b>", "c"])
CODES, TRUE_CODES, PROBABILITIES = hard_rows(600)
INDEX = pd.Index([f"row {i}" for i in range(600)])
Y, TRUTH = pd.Series(NAMES[CODES], INDEX), pd.Series(NAMES[TRUE_CODES], INDEX)


@pytest.fixture(scope="module")
def before():
    return bn.label_noise(Y, PROBABILITIES, rng=0)


@pytest.fixture(scope="module")
def after(before):
    return before.verify(TRUTH[before.to_check(80, rng=0).index])


@pytest.fixture(params=["before", "after"])
def noise(request):
    return request.getfixturevalue(request.param)


@pytest.mark.parametrize(
    "confusion",
    [
        [[0.85, 0.15], [0.15, 0.85]],
        [[1, 0], [0.3, 0.7]],
        [[0.8, 0.1, 0.1], [0.1, 0.8, 0.1], [0.1, 0.1, 0.8]],
    ],
)
def test_random_flips_are_recovered_with_or_without_checks(confusion):
    y, truth, probabilities = random_flips(confusion, 4000)
    noise = bn.label_noise(y, probabilities, rng=0)
    assert covers(noise.random_rate, np.mean(y != truth))
    assert noise.confusion.to_numpy() == pytest.approx(np.array(confusion), abs=0.03)
    after = checked(noise, truth, 400).confusion
    assert after.to_numpy() == pytest.approx(np.array(confusion), abs=0.05)
    assert average_precision_score(y != truth, noise.flip_probability()) > 0.85


@pytest.mark.parametrize("seed", range(3))
def test_flips_to_only_some_classes_are_in_the_intervals_and_checks_recover_them(seed):
    confusion = np.array([[0.8, 0.2, 0], [0, 0.9, 0.1], [0.05, 0.05, 0.9]])
    y, truth, probabilities = random_flips(confusion, 4000, seed=seed)
    noise = bn.label_noise(y, probabilities, rng=0)
    assert covers(noise.random_rate, np.mean(y != truth))
    assert noise.confusion.to_numpy() == pytest.approx(confusion, abs=0.04)
    lower, upper = (end.to_numpy() for end in noise.confusion_interval)
    actual = pd.crosstab(truth, y, normalize="index").to_numpy()
    assert ((lower - 0.002 <= actual) & (actual <= upper)).all()
    assert (upper - lower < 1.1 * np.abs(actual - np.eye(3)) + 0.04).all()
    assert checked(noise, truth, 400).confusion.to_numpy() == pytest.approx(confusion, abs=0.05)
    assert average_precision_score(y != truth, noise.flip_probability()) > 0.85


@pytest.mark.parametrize("classes", [3, 10])
def test_a_calibrated_model_reveals_flips_to_the_next_class(classes):
    confusion = 0.8 * np.eye(classes) + 0.2 * np.roll(np.eye(classes), 1, axis=1)
    y, truth, probabilities = random_flips(confusion, 4000)
    noise = bn.label_noise(y, probabilities, rng=0)
    assert noise.random_rate.mean == pytest.approx(np.mean(y != truth), abs=0.02)
    assert average_precision_score(y != truth, noise.flip_probability()) > 0.95


def test_errors_on_hard_rows_get_no_rate_until_rows_are_checked(before, after):
    assert before.rate is None
    assert before.random_rate.lower == 0
    assert "to_check(50)" in repr(before)
    assert covers(after.rate, np.mean(Y != TRUTH))
    assert after.random_rate == before.random_rate
    assert not after.rate.exact


def test_the_tables_agree(noise):
    clean = noise.clean_proba
    assert clean.index.equals(INDEX)
    assert list(clean) == list(NAMES)
    assert clean.sum(axis=1).to_numpy() == pytest.approx(1)
    assert noise.flip_probability() == pytest.approx(1 - clean.to_numpy()[np.arange(600), CODES])
    counts = clean.groupby(Y).sum().T.to_numpy()
    assert noise.confusion.to_numpy() == pytest.approx(counts / counts.sum(axis=1, keepdims=True))
    lower, upper = noise.confusion_interval
    assert ((lower <= noise.confusion) & (noise.confusion <= upper)).all(axis=None)


def test_suspects_are_the_most_probable_unchecked_errors(noise):
    suspects = noise.suspects(20)
    probability = pd.Series(noise.flip_probability(), INDEX).drop(noise.verified.index)
    assert suspects.index.equals(probability.nlargest(20).index)
    assert list(suspects["label"]) == list(Y[suspects.index])
    likeliest = noise.clean_proba.loc[suspects.index].idxmax(axis=1)
    assert list(suspects["likelier_label"]) == list(likeliest)
    assert len(noise.suspects()) == max(10, np.sum(probability > 0.5))


def test_checked_rows_are_certain(after):
    rows = after.verified.index
    assert after.clean_proba.loc[rows].max(axis=1).eq(1).all()
    assert list(after.clean_proba.loc[rows].idxmax(axis=1)) == list(TRUTH[rows])
    assert after.rate.mean == pytest.approx(after.flip_probability().mean())


def test_checks_may_come_in_any_batches_and_order(before, after):
    checks = after.verified
    for other in (
        before.verify(checks[:30]).verify(checks[20:].to_dict()),
        before.verify(checks.sort_values()),
        bn.label_noise(Y, PROBABILITIES, verified=checks, rng=0),
    ):
        assert other.flip_probability() == pytest.approx(after.flip_probability())
        assert other.rate.upper == pytest.approx(after.rate.upper, abs=0.005)
    assert before.verify({}).rate is None


def test_results_are_frozen_and_picklable(noise):
    copy = pickle.loads(pickle.dumps(noise))
    noise.flip_probability()[:] = 7
    assert repr(copy) == repr(noise)
    assert (copy.flip_probability() == noise.flip_probability()).all()
    assert "wrong labels" in noise._repr_html_()
    with pytest.raises(dataclasses.FrozenInstanceError):
        noise.classes = None


@pytest.mark.parametrize(
    ("y", "probabilities"),
    [
        ([0, 1], [0.5, 0.5]),
        ([0] * 20 + [1] * 20 + [2], np.full((41, 3), 1 / 3)),
        ([0, 1] * 20, np.eye(2)[[0, 1] * 18 + [1, 0] * 2]),
        ([0, 2] * 10, np.full((20, 3), 1 / 3)),
    ],
    ids=["two rows", "a class with one row", "hard predictions", "a class with no row"],
)
def test_degenerate_tables_give_finite_answers(y, probabilities):
    noise = bn.label_noise(y, probabilities, classes=range(max(y) + 1), rng=0)
    for result in (noise, noise.verify({0: 1}), noise.verify({len(y) - 1: y[-1]})):
        for table in (result.clean_proba, result.confusion, *result.confusion_interval):
            assert ((table >= 0) & (table <= 1)).all(axis=None)
        assert "nan" not in repr(result)


def test_very_many_classes_get_a_rate_but_no_draws_of_the_confusion():
    y, truth, probabilities = hard_rows(700, 130, sharpness=8)
    noise = bn.label_noise(y, probabilities, classes=range(130), rng=0)
    noise = checked(noise, truth, 100)
    assert covers(noise.rate, np.mean(y != truth))
    assert set(noise.to_arviz().posterior.data_vars) == {"random_rate", "rate", "prevalence"}
    assert len(noise.plot("confusion", ax=Figure().subplots()).get_xticks()) <= 40
    with pytest.raises(AttributeError, match="at most 128 classes"):
        _ = noise.confusion_interval


def test_the_confusion_plot_shows_the_table_and_keeps_names_as_text(noise):
    ax = Figure().subplots()
    assert noise.plot("confusion", ax=ax) is ax
    ax.figure.draw_without_rendering()
    assert np.array(ax.images[0].get_array()) == pytest.approx(noise.confusion.to_numpy())
    assert ax.get_xticklabels()[0].get_text() == r"\$a^\$"
    assert ("random flips only" in ax.get_title()) == (noise.rate is None)


def test_the_rate_plot_replays_the_checks(before, after):
    line = after.plot(ax=Figure().subplots()).lines[0]
    counts, means = line.get_data()
    assert (counts[-1], means[-1]) == (80, after.rate.mean)
    assert list(counts) == list(range(4, 81, 4))
    with pytest.raises(ValueError, match="no rate to plot yet"):
        before.plot("rate")
    with pytest.raises(ValueError, match="kind"):
        after.plot("pie")


def test_the_export_holds_the_same_posterior(before, after):
    assert "rate" not in before.to_arviz().posterior
    idata = after.to_arviz()
    posterior = idata.posterior
    assert float(posterior["rate"].mean()) == pytest.approx(after.rate.mean, abs=0.004)
    assert float(posterior["random_rate"].mean()) == pytest.approx(
        after.random_rate.mean, abs=0.004
    )
    confusion = posterior["confusion"].mean(["chain", "draw"])
    assert confusion.to_numpy() == pytest.approx(after.confusion.to_numpy(), abs=0.01)
    assert list(confusion["true"].to_numpy()) == list(NAMES)
    assert INDEX[idata.observed_data["checked_row"].to_numpy()].equals(after.verified.index)
    assert float(az.ess(idata, var_names="rate")["rate"]) > 1000


def test_arrays_are_named_by_position():
    noise = bn.label_noise(CODES, PROBABILITIES, verified=answers(TRUE_CODES, range(40)), rng=0)
    assert list(noise.verified.index) == list(range(40))
    assert noise.suspects(600).index.min() == 40
