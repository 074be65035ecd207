"""The choice of rows, and users who choose or report them in their own way."""

import itertools
import warnings

import numpy as np
import pytest
from matplotlib.figure import Figure
from noisy_tables import answers, checked, covers, hard_rows

import bayesnoise as bn
from bayesnoise._real_labels.selection import systematic_sample

Y, TRUTH, PROBABILITIES = hard_rows(2000)
WRONG = Y != TRUTH
RATE = WRONG.mean()


@pytest.fixture(scope="module")
def noise():
    return bn.label_noise(Y, PROBABILITIES, rng=0)


def report_errors(noise, rows):
    with pytest.warns(bn.BayesNoiseWarning, match="Every one of these checks found an error"):
        return noise.verify(answers(TRUTH, rows[WRONG[rows]]))


def test_chances_are_proportional_to_the_weights_up_to_one():
    rng, weights = np.random.default_rng(0), np.array([1.0, 2, 50, 3, 4])
    samples = np.array([systematic_sample(weights, 3, rng) for _ in range(3000)])
    assert (samples.sum(axis=1) == 3).all()
    assert samples.mean(axis=0) == pytest.approx([0.2, 0.4, 1, 0.6, 0.8], abs=0.03)


def test_rows_are_new_distinct_and_seeded(noise):
    first = checked(noise, TRUTH, 60)
    rows = first.to_check(300, rng=1).index
    assert len(set(rows) - set(first.verified.index)) == 300
    assert rows.equals(first.to_check(300, rng=1).index)
    assert not rows.equals(first.to_check(300, rng=2).index)
    assert len(first.to_check(10**6)) == len(Y) - 60
    assert first.to_check(0).empty


def test_doubtful_rows_are_preferred_in_no_order(noise):
    rows = noise.to_check(400, rng=0).index
    given = PROBABILITIES[np.arange(len(Y)), Y]
    is_chosen = np.isin(np.arange(len(Y)), rows)
    assert is_chosen[given < 0.5].mean() > 1.3 * is_chosen[given > 0.99].mean()
    assert abs(np.corrcoef(np.arange(400), Y[rows])[0, 1]) < 0.15


def test_a_pattern_in_the_table_does_not_keep_step_with_the_sample():
    y = np.repeat([0, 1], 200)
    noise = bn.label_noise(y, np.full((400, 2), 0.5), rng=0)
    assert 0.35 < np.mean(noise.to_check(100, rng=0).index % 2) < 0.65


def test_samples_from_different_seeds_are_unrelated(noise):
    samples = [set(noise.to_check(200, rng=seed).index) for seed in range(20)]
    assert max(len(one & other) for one, other in itertools.combinations(samples, 2)) < 50


def test_fair_checks_are_not_warned_about(noise):
    for seed in range(20):
        rows = np.random.default_rng(seed).choice(len(Y), 10 + 10 * seed, replace=False)
        checked(noise.verify(answers(TRUTH, rows)), TRUTH, 20, seed)
    for row in noise.to_check(60, rng=0).index:
        noise = noise.verify({row: TRUTH[row]})


@pytest.mark.parametrize("n", [10, 50, 300])
def test_top_suspects_alone_are_warned_about_and_the_advice_works(noise, n):
    with pytest.warns(bn.BayesNoiseWarning, match=r"to_check\(50\)"):
        top = noise.verify(answers(TRUTH, noise.suspects(n).index))
    assert covers(top.rate, RATE)
    assert "caution" in repr(top)
    assert "unrepresentative" in top.plot("confusion", ax=Figure().subplots()).get_title()
    mended = [checked(top, TRUTH, 50, seed) for seed in range(10)]
    # The errors end in a step just below the 300th suspect, which is the hardest case for a curve.
    assert sum(covers(each.rate, RATE) for each in mended) >= (8 if n == 300 else 9)
    assert all(each.rate.upper - each.rate.lower < 0.2 for each in mended)
    assert "caution" not in repr(mended[0])


def test_checks_of_one_label_are_warned_about(noise):
    with pytest.warns(bn.BayesNoiseWarning, match="share one label"):
        noise.verify(answers(TRUTH, np.flatnonzero(Y == 0)[:150]))


def test_errors_alone_widen_the_intervals(noise):
    result = report_errors(noise, noise.to_check(100, rng=0).index)
    assert covers(result.rate, RATE)
    assert result.rate.mean < 2 * RATE
    lower, upper = result.confusion_interval
    kept = [np.mean(Y[np.equal(TRUTH, k)] == k) for k in range(3)]
    assert (np.diag(lower) < kept).all()
    assert (np.diag(upper) > kept).all()


def test_errors_alone_do_not_bias_a_later_sample(noise):
    errors = report_errors(noise, np.arange(600))
    rates = [checked(errors, TRUTH, 50, seed).rate for seed in range(20)]
    assert sum(covers(rate, RATE) for rate in rates) >= 18
    assert np.mean([rate.mean for rate in rates]) == pytest.approx(RATE, abs=0.02)


@pytest.mark.filterwarnings("ignore:The checked rows do not represent")
def test_errors_alone_do_not_bias_a_sample_that_comes_row_by_row(noise):
    errors = result = report_errors(noise, np.arange(600))
    rows = errors.to_check(40, rng=0).index
    for row in np.roll(rows, -WRONG[rows].argmin()):  # The first one is right.
        result = result.verify({row: TRUTH[row]})
    assert result.rate.mean == pytest.approx(errors.verify(answers(TRUTH, rows)).rate.mean)


def test_errors_alone_are_not_quietly_handed_back_as_part_of_a_sample(noise):
    result = checked(report_errors(noise, np.arange(200)), TRUTH, 50)
    with pytest.warns(bn.BayesNoiseWarning, match="would inflate its rate"):
        assert len(result.verified) == 50 + WRONG[:200].sum()


def test_errors_alone_do_not_bias_an_earlier_sample(noise):
    fair = checked(noise, TRUTH, 200)
    result = report_errors(fair, fair.to_check(300, rng=1).index)
    assert covers(result.rate, RATE)
    assert result.rate.mean == pytest.approx(RATE, abs=0.05)


def test_errors_that_come_one_at_a_time_are_noticed(noise):
    result = checked(noise, TRUTH, 50)
    rows = result.to_check(100, rng=1).index
    with warnings.catch_warnings(action="ignore", category=bn.BayesNoiseWarning):
        for row in rows[WRONG[rows]]:
            result = result.verify({row: TRUTH[row]})
    assert "found an error" in repr(result)
    assert covers(result.rate, RATE)


def test_the_right_rows_may_follow_the_errors(noise):
    rows = noise.to_check(100, rng=0).index
    together = noise.verify(answers(TRUTH, rows))
    apart = report_errors(noise, rows).verify(answers(TRUTH, rows))
    assert apart.rate.mean == pytest.approx(together.rate.mean)
    assert covers(apart.rate, RATE)


def test_a_clean_sample_after_known_errors_keeps_the_truth_in_the_interval(noise):
    truth = np.where(np.arange(len(Y)) < 100, TRUTH, Y)
    errors = report_errors(noise, np.arange(100))
    assert covers(checked(errors, truth, 50).rate, np.mean(truth != Y))


def test_labels_that_really_are_all_wrong_are_covered(noise):
    with pytest.warns(bn.BayesNoiseWarning, match="found an error"):
        result = checked(noise, (Y + 1) % 3, 200)
    assert result.rate.upper > 0.99
