"""The default rule of `consensus`, on crowds whose truth is known."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from crowds import checked, covered, error, hard_rows, independent, log_loss, long_form, misled
from scipy.special import softmax

import bayesnoise as bn


def fit(labels, **options):
    return bn.consensus(labels, missing=-1, rng=0, **options)


def width(crowd):
    return crowd.annotators.eval("upper - lower").mean()


def model_of(truth, gap, classes=3):
    """Return the calibrated probabilities of a model whose signal is `gap` deviations."""
    noise = np.random.default_rng(7).normal(size=(len(truth), classes))
    return softmax(gap * (noise + gap * np.eye(classes)[truth]), axis=1)


@pytest.mark.parametrize(
    ("accuracy", "shares"),
    [([0.8] * 5, [0.97, 0.03]), ([0.98] + [0.65] * 4, None), ([0.92] * 3 + [0.5] * 8, None)],
    ids=["rare class", "expert", "guessers"],
)
def test_independent_annotators_get_nearly_the_oracles_answer(accuracy, shares):
    labels, truth = independent(accuracy, 2000, shares=shares)
    log_odds = (2 * labels - 1) @ np.log(np.divide(accuracy, np.subtract(1, accuracy)))
    log_odds += np.log(truth.mean() / (1 - truth.mean()))
    crowd = fit(labels)
    assert error(crowd, truth) < np.mean((log_odds > 0) != truth) + 0.01
    assert log_loss(crowd, truth) < np.logaddexp(0, (1 - 2 * truth) * log_odds).mean() + 0.02
    assert crowd.prevalence.loc[1, "mean"] == pytest.approx(truth.mean(), abs=0.02)


@pytest.mark.parametrize("kind", ["constant", "guessing", "copy", "copy with gaps", "two copies"])
@pytest.mark.parametrize("make", [independent, hard_rows])
def test_annotators_who_add_nothing_change_nothing(make, kind):
    labels, _ = make([0.9, 0.85, 0.85, 0.8, 0.65], rows=1500)
    rng = np.random.default_rng(1)
    extra = {
        "constant": np.ones((1500, 6), int),
        "guessing": rng.integers(2, size=(1500, 6)),
        "copy": labels[:, 4],
        "copy with gaps": np.where(rng.random(1500) < 0.4, -1, labels[:, 4]),
        "two copies": labels[:, [4, 4]],
    }
    change = fit(np.column_stack([labels, extra[kind]])).clean_proba - fit(labels).clean_proba
    assert change.abs().to_numpy().mean() < 0.02


def test_copies_are_named_and_rated_alike():
    labels, _ = independent([0.9, 0.85, 0.85, 0.65], rows=1000)
    crowd = fit(pd.DataFrame(labels, columns=list("abcd")).assign(twin=labels[:, 3]))
    assert "'d' = 'twin'" in str(crowd)
    np.testing.assert_allclose(crowd.annotators["accuracy"][["d", "twin"]], 0.65, atol=0.04)


@pytest.mark.parametrize(
    ("copies", "slips", "guessers"), [(2, 0.001, 0), (4, 0.02, 0), (2, 0.01, 7)]
)
def test_near_copies_count_once(copies, slips, guessers):
    labels, truth = independent([0.6] + [0.85] * 3 + [0.5] * guessers, rows=2000)
    near = labels[:, :1] ^ (np.random.default_rng(1).random((2000, copies)) < slips)
    crowd = fit(np.column_stack([near, labels[:, 1:]]))
    assert error(crowd, truth) < error(fit(labels), truth) + 0.01
    assert "0 = 1" in str(crowd)


@pytest.mark.parametrize("make", [independent, hard_rows])
def test_two_excellent_annotators_are_not_near_copies(make):
    labels, truth = make([0.8] * 5, rows=2000)
    experts = truth[:, None] ^ (np.random.default_rng(1).random((2000, 2)) < 0.005)
    crowd = fit(np.column_stack([labels, experts]))
    assert "copies" not in str(crowd)
    assert error(crowd, truth) < 0.006


def test_two_good_judges_are_not_merged_on_the_word_of_two_who_err_together():
    weak, truth = misled([0.88] * 2, share=0.45, rows=2000)
    good = truth[:, None] ^ (np.random.default_rng(1).random((2000, 2)) < 0.02)
    assert error(fit(np.column_stack([weak, good])), truth) < 0.05


def test_checks_overturn_a_first_guess_that_is_sure_and_wrong():
    # With one outsider, nothing shows that the two who agree are copies, and not excellent.
    labels, truth = independent([0.95, 0.6], rows=2000)
    near = labels[:, 1] ^ (np.random.default_rng(1).random(2000) < 0.005)
    crowd = fit(np.column_stack([labels, near]))
    assert error(crowd, truth) > 0.35
    assert error(checked(crowd, truth, 60), truth) < 0.07


def test_good_annotators_who_agree_by_merit_are_not_copies():
    labels, _ = independent([0.99] * 6 + [0.7] * 2, rows=40)
    assert np.unique(labels, axis=1).shape[1] < 8
    assert "copies" not in str(fit(labels))


def test_perfect_annotators_prevail_although_they_look_like_copies():
    labels, truth = independent([1, 1, 1, 0.7])
    assert error(fit(labels), truth) == 0


def test_a_workers_repeats_count_as_one_label():
    lines = long_form(independent([0.9, 0.85, 0.85, 0.65], rows=500)[0])
    again = lines[lines["worker"] == 3]
    once = fit(lines)
    thrice = fit(pd.concat([lines, again, again]))
    np.testing.assert_allclose(thrice.clean_proba, once.clean_proba, atol=0.01)
    assert width(thrice) == pytest.approx(width(once), rel=0.1)


@pytest.mark.parametrize(("annotators", "classes", "per_row"), [(3, 2, None), (15, 3, 5)])
def test_intervals_cover(annotators, classes, per_row):
    hits = []
    for seed in range(45 // annotators):
        accuracy = np.random.default_rng([seed, 1]).uniform(0.65, 0.9, annotators)
        labels, _ = independent(accuracy, 1000, classes, per_row, seed)
        hits.append(covered(fit(labels), accuracy))
    assert np.mean(hits) >= 0.88


def test_three_annotators_keep_a_rare_class_rare():
    found = []
    for seed in range(12):
        labels, truth = independent([0.8] * 3, 2000, seed=seed, shares=[0.97, 0.03])
        mean, lower, upper = fit(labels).prevalence.loc[1]
        found.append([mean, lower <= truth.mean() <= upper])
    mean, coverage = np.mean(found, axis=0)
    assert mean < 0.06
    assert coverage > 0.8


def test_intervals_shrink_as_the_root_of_the_rows():
    few, many = (fit(independent([0.8] * 3, rows)[0]) for rows in (1000, 100_000))
    assert width(many) == pytest.approx(width(few) / 10, rel=0.4)


def test_intervals_of_the_confusion_cover():
    labels, _ = independent([0.85, 0.8, 0.75, 0.7] * 3, rows=1500, classes=3, per_row=4)
    crowd = fit(labels)
    lower, upper = crowd.confusion_interval
    assert ((lower <= crowd.confusion) & (crowd.confusion <= upper)).all(axis=None)
    accuracy = np.array([0.85, 0.8, 0.75, 0.7] * 3)[:, None, None]
    chance = np.where(np.eye(3), accuracy, (1 - accuracy) / 2).reshape(-1, 3)
    assert ((lower < chance) & (chance < upper)).mean(axis=None) > 0.88
    assert (upper - lower).mean(axis=None) < 0.16


def test_two_classes_have_a_sensitivity_and_a_specificity():
    labels, truth = independent([0.9] * 4, rows=2000)
    alarmist = truth | (np.random.default_rng(1).random(2000) < 0.4)
    rated = fit(np.column_stack([labels, alarmist])).annotators.loc[4]
    assert rated["sensitivity_lower"] > 0.97
    assert rated["specificity_lower"] < 0.6 < rated["specificity_upper"] < 0.66
    assert "sensitivity" not in fit(independent([0.9] * 3, classes=3)[0]).annotators


def test_correlated_errors_are_noticed_and_discounted():
    assert "correlated" not in str(fit(independent([0.75] * 7, rows=1000)[0]))
    labels, truth = hard_rows([0.85] * 9, rows=1000)
    crowd = fit(labels)
    assert "correlated" in str(crowd)
    assert log_loss(crowd, truth) < 0.75 * log_loss(fit(labels, rule="empirical_bayes"), truth)


def test_three_annotators_whose_shared_errors_cannot_show_leave_room_for_them():
    labels, truth = misled([0.97] * 3, share=0.1, rows=5000)
    crowd = fit(labels)
    assert "with three annotators a row, that cannot be seen" in str(crowd)
    assert log_loss(crowd, truth) < 0.6 * log_loss(fit(labels, rule="empirical_bayes"), truth)


def test_a_sparse_crowd_is_not_taken_for_a_correlated_one():
    labels, truth = independent(np.linspace(0.55, 0.9, 150), 600, per_row=3)
    crowd = fit(labels)
    assert "correlated" not in str(crowd)
    assert crowd.clean_proba.max(axis=1).mean() == pytest.approx(1 - error(crowd, truth), abs=0.05)


def test_many_classes_are_not_taken_for_a_misfit():
    labels, truth = independent([0.8, 0.7, 0.7, 0.6], rows=900, classes=30)
    crowd = fit(labels)
    right = np.mean(labels == truth[:, None], axis=0)
    np.testing.assert_allclose(crowd.annotators["accuracy"], right, atol=0.025)
    assert "look independent" in str(crowd)


def test_checks_reveal_errors_that_all_annotators_share():
    after = []
    for seed in range(6):
        labels, truth = misled([0.97] * 4, share=0.25, seed=seed)
        accuracy = (labels == truth[:, None]).mean(axis=0)
        crowd = fit(labels)
        assert not covered(crowd, accuracy).any()
        crowd = checked(crowd, truth, 100, seed)
        after.append(covered(crowd, accuracy))
        assert 1 - crowd.clean_proba.max(axis=1).mean() == pytest.approx(0.225, abs=0.1)
    assert np.mean(after) > 0.8


def test_checks_correct_a_lean_that_all_annotators_share():
    labels, apparent = independent([0.9] * 5, rows=2000, classes=3)
    truth = np.where(apparent == 2, 1, apparent)
    crowd = fit(labels, verified=dict(enumerate(truth[:100])))
    assert error(fit(labels), truth) > 0.3
    assert error(crowd, truth) < 0.05


def test_checks_find_an_expert_whom_a_bloc_outvotes():
    labels, truth = misled([0.95] * 5, share=0.3)
    crowd = fit(np.column_stack([labels, truth]))
    assert crowd.annotators["accuracy"].idxmin() == 5
    assert checked(crowd, truth, 100).annotators["accuracy"].idxmax() == 5


def test_checks_that_bear_the_model_out_leave_its_intervals_narrow():
    labels, truth = independent([0.8] * 5, rows=5000)
    crowd = fit(labels)
    assert width(checked(crowd, truth, 100)) < 1.2 * width(crowd)


def test_rows_with_one_label_say_nothing_of_their_annotator():
    labels, truth = independent([0.9, 0.8, 0.7], rows=3000)
    alone = np.arange(3000)[:, None] % 3 == np.arange(3)
    labels[300:] = np.where(alone, labels, -1)[300:]
    crowd = fit(labels)
    np.testing.assert_allclose(crowd.clean_proba[:300], fit(labels[:300]).clean_proba, atol=0.04)
    np.testing.assert_allclose(crowd.annotators["accuracy"], [0.9, 0.8, 0.7], atol=0.07)
    assert error(crowd, truth) < 0.21


@pytest.mark.parametrize("rule", ["tempered", "full_bayes", "empirical_bayes"])
def test_rows_with_no_label_get_the_class_shares(rule):
    labels, truth = independent([0.9] * 4, rows=500, shares=[0.8, 0.2])
    labels[::5] = -1
    silent = fit(labels, rule=rule).clean_proba[1][::5]
    np.testing.assert_allclose(silent, truth.mean(), atol=0.04)


def test_rules_that_abstain():
    rng = np.random.default_rng(0)
    truth = rng.integers(2, size=1500)
    says = np.arange(9) % 2
    chance = np.where(truth[:, None] == says, 0.4, 0.04)
    chance[:, 8] = 0.5  # This rule fires whatever the class.
    labels = np.where(rng.random(chance.shape) < chance, says, -1)
    crowd = fit(labels)
    assert np.mean((crowd.labels == truth)[labels.max(axis=1) >= 0]) > 0.85
    assert crowd.annotators["accuracy"][:8].min() > crowd.annotators["accuracy"][8] + 0.15
    with pytest.warns(bn.BayesNoiseWarning, match="keyword rules"):
        fit(labels, rule="empirical_bayes")


def test_rules_that_only_say_yes_are_not_certified():
    rng = np.random.default_rng(0)
    fired = rng.random((2000, 5)) < np.where(rng.random((2000, 1)) < 0.1, 0.6, 0.02)
    with pytest.warns(bn.BayesNoiseWarning, match="Every label is 1"):
        fit(np.where(fired, 1, -1), classes=[0, 1])


@pytest.mark.parametrize(
    ("accuracy", "gap", "gain"),
    [([0.7], 2, 0.02), ([0.7] * 2, 1.5, 0.05), ([0.7], 3, -0.015), ([0.85] * 3, 0.1, -0.01)],
    ids=["one label", "two labels", "strong model", "useless model"],
)
def test_a_model_and_annotators_do_as_well_as_the_better_or_better(accuracy, gap, gain):
    labels, truth = independent(accuracy, 2000, classes=3)
    model = model_of(truth, gap)
    voted = (labels[:, :, None] == np.arange(3)).sum(axis=1).argmax(axis=1)
    best = min(np.mean(model.argmax(axis=1) != truth), np.mean(voted != truth))
    assert error(fit(labels, probabilities=model), truth) < best - gain


def test_a_confident_model_that_knows_nothing_does_not_overturn_lone_labels():
    labels, truth = independent([0.8], 1000, classes=3)
    model = np.random.default_rng(1).dirichlet([1, 1, 1], size=1000)
    assert error(fit(labels, probabilities=model), truth) < np.mean(labels[:, 0] != truth) + 0.01


def test_an_overconfident_model_is_recalibrated():
    labels, truth = independent([0.75] * 3, 2000, classes=3)
    model = model_of(truth, 1)
    sharp = model**2 / (model**2).sum(axis=1, keepdims=True)
    losses = [log_loss(fit(labels, probabilities=each), truth) for each in (model, sharp)]
    assert losses[1] < losses[0] + 0.01


def test_rows_with_no_label_follow_the_model():
    labels, truth = independent([0.8] * 3, 1000, classes=3)
    labels[::4] = -1
    crowd = fit(labels, probabilities=model_of(truth, 3))
    assert np.mean((crowd.labels == truth)[::4]) > 0.93


@pytest.mark.parametrize("kind", ["random", "reversed"])
def test_good_lone_labels_survive_a_useless_model(kind):
    for seed in range(4):
        labels, truth = independent([0.95], 2000, seed=seed)
        if kind == "random":
            crowd = fit(labels, probabilities=np.random.default_rng([seed, 1]).random(2000))
        else:
            with pytest.warns(bn.BayesNoiseWarning, match="look permuted"):
                crowd = fit(labels, probabilities=model_of(truth, 2, classes=2)[:, ::-1])
        assert error(crowd, truth) < np.mean(labels[:, 0] != truth) + 0.01


@pytest.mark.parametrize("vector", [np.array, list, partial(pd.Series, name="label")])
def test_a_vector_of_labels_goes_with_probabilities(vector):
    labels, truth = independent([0.8], classes=3)
    model = model_of(truth, 2)
    crowd = fit(vector(labels[:, 0]), probabilities=model)
    np.testing.assert_allclose(crowd.clean_proba, fit(labels, probabilities=model).clean_proba)
