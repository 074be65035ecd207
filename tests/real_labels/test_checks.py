"""Checks are data: the choice of rows, which checks are a sample, and their order."""

import itertools
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from leaderboards import KINDS, assert_same, starter
from noisy_tables import answers, checked, covers, hard_rows

import bayesnoise as bn
from bayesnoise._real_labels.sample import systematic_sample

Y, TRUTH, PROBABILITIES = hard_rows(2000)
WRONG = Y != TRUTH
RATE = WRONG.mean()


@pytest.fixture
def noise(unoffered):
    """A result that has offered no rows yet."""
    return unoffered.verify({})


@pytest.fixture(scope="module")
def unoffered():
    return bn.label_noise(Y, PROBABILITIES, rng=0)


def report_errors(noise, rows):
    with pytest.warns(bn.BayesNoiseWarning, match=r"Every one of \d+ checks found an error"):
        return noise.verify(answers(TRUTH, rows[WRONG[rows]]))


@cache
def session(kind):
    """Return a start that offered 20 rows, those with 8 others, and the result of all at once."""
    make, truth = starter(kind)
    start = make()
    offered = start.to_check(20, rng=0).index
    checks = answers(truth, offered.append(start.labels.index.difference(offered)[:8]))
    return start, checks, start.verify(checks)


@pytest.mark.filterwarnings(
    "ignore::bayesnoise.BayesNoiseWarning"
)  # Of a few errors alone, midway.
@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=6)
@given(
    order=st.permutations(range(28)),
    cuts=st.lists(st.integers(0, 28), min_size=1, max_size=4),
    saved_after=st.integers(0, 1),
)
def test_order_batching_and_a_save_in_between_change_nothing(kind, order, cuts, saved_after):
    result, checks, at_once = session(kind)
    for step, batch in enumerate(np.split(np.array(order), sorted(cuts))):
        result = result.verify(checks.iloc[batch])
        if step == saved_after:
            with tempfile.TemporaryDirectory() as folder:
                result.save(Path(folder) / "work.nc")
                result = bn.load(Path(folder) / "work.nc")
    assert_same(result, at_once)
    assert result.checks["sampled"].sum() == 20


@pytest.mark.parametrize("kind", KINDS)
def test_the_frame_of_checks_carries_them_to_a_new_result(kind):
    at_once = session(kind)[2]
    assert_same(starter(kind)[0](verified=at_once.checks), at_once)
    with pytest.warns(bn.BayesNoiseWarning, match="Use checks instead"):
        assert len(at_once.verified) == 28


@pytest.mark.parametrize("kind", KINDS)
def test_a_hinted_check_settles_its_own_row_and_no_other(kind):
    start, checks, at_once = session(kind)
    sample_alone = start.verify(checks[:20]).clean_proba
    others = at_once.clean_proba.drop(checks.index)
    assert others.to_numpy() == pytest.approx(sample_alone.drop(checks.index).to_numpy(), abs=0.02)
    assert (at_once.labels[checks.index] == checks).all()
    assert "20 sampled, and 8 others" in repr(at_once)


def test_complaints_do_not_inflate_the_rate_or_weaken_the_sample(noise):
    sample = noise.to_check(60, rng=0).index
    others = np.setdiff1d(np.arange(len(Y)), sample)
    complaints = np.r_[others[WRONG[others]][:20], others[~WRONG[others]][:4]]
    alone = noise.verify(answers(TRUTH, sample)).rate
    both = noise.verify(answers(TRUTH, np.r_[complaints, sample])).rate
    assert both.mean == pytest.approx(alone.mean, abs=0.01)
    assert both.upper - both.lower == pytest.approx(alone.upper - alone.lower, abs=0.01)


def test_what_the_user_states_stands(noise):
    offered = noise.to_check(10, rng=0).index
    own = np.setdiff1d(np.arange(40), offered)
    result = noise.verify(answers(TRUTH, offered), sampled=False)
    result = result.verify(answers(TRUTH, own), sampled=True)
    assert list(result.checks.index[result.checks["sampled"]]) == list(own)
    errors = answers(TRUTH, np.flatnonzero(WRONG)[:10])
    assert noise.verify(errors, sampled=True).checks["sampled"].all()
    assert (
        not noise.verify(errors, sampled=True).verify(errors, sampled=False).checks["sampled"].any()
    )
    with pytest.warns(bn.BayesNoiseWarning, match="marked sampled=False before"):
        twice = noise.verify(errors, sampled=False).verify(errors, sampled=True)
    assert not twice.checks["sampled"].any()


def test_without_a_checked_offer_the_checks_are_the_users_own_sample(noise):
    unused = noise.to_check(50, rng=0).index
    own = np.arange(300)
    assert np.isin(own, unused).any()
    assert noise.verify(answers(TRUTH, own)).checks["sampled"].all()
    # Some rows from anywhere in the offer, beside 20 others.
    partly = noise.verify(answers(TRUTH, np.r_[unused[5::5], np.setdiff1d(own, unused)[:20]]))
    assert set(partly.checks.index[partly.checks["sampled"]]) == set(unused[5::5])


def test_answers_that_lost_their_rows_names_are_noticed(noise):
    rows = noise.to_check(20, rng=0).index
    with pytest.warns(bn.BayesNoiseWarning, match="default index"):
        noise.verify(pd.Series(TRUTH[rows]))
    with pytest.raises(ValueError, match="set_index"):
        noise.verify(noise.verify(answers(TRUTH, rows)).checks.reset_index())


def test_fair_checks_are_not_warned_about(noise):
    for seed in range(40):
        rows = np.random.default_rng(seed).choice(len(Y), 10 + 10 * seed, replace=False)
        assert noise.verify(answers(TRUTH, rows)).checks["sampled"].all()
        # The rows of another result's to_check, as when the estimator is fitted again.
        rows = noise.verify({}).to_check(10 + 10 * seed, rng=seed).index if seed < 10 else rows
        assert noise.verify(answers(TRUTH, rows)).checks["sampled"].all()


def test_an_offer_that_is_checked_from_its_top_is_never_doubted(noise):
    all_wrong = (Y + 1) % 3
    rows = noise.to_check(200, rng=0).index
    result = noise.verify(answers(all_wrong, rows[:150]))
    assert result.rate.lower > 0.9


@pytest.mark.parametrize("n", [10, 50, 300])
def test_top_suspects_are_no_sample_and_the_advice_works(noise, n):
    with pytest.warns(bn.BayesNoiseWarning, match=r"to_check\(50\)"):
        top = noise.verify(answers(TRUTH, noise.suspects(n).index))
    assert not top.checks["sampled"].any()
    assert covers(top.rate, RATE)
    assert "caution" in repr(top)
    mended = checked(top, TRUTH, 50)
    assert covers(mended.rate, RATE)
    assert mended.rate.upper - mended.rate.lower < 0.2
    assert "caution" not in repr(mended)


def test_checks_of_one_label_are_no_sample(noise):
    with pytest.warns(bn.BayesNoiseWarning, match="share one label"):
        noise.verify(answers(TRUTH, np.flatnonzero(Y == 0)[:150]))


def test_errors_alone_from_an_offer_bias_nothing_and_the_right_rows_may_follow(noise):
    fair = checked(noise, TRUTH, 200)
    rows = fair.to_check(100, rng=1).index
    errors = report_errors(fair, rows)
    assert errors.checks["sampled"].sum() == 200
    assert_same(errors.verify(answers(TRUTH, rows)), fair.verify(answers(TRUTH, rows)))


def test_a_vector_with_gaps_is_a_form_of_checks(noise):
    expected = noise.verify(answers(TRUTH, range(0, 2000, 40))).checks
    with_gaps = np.where(np.arange(2000) % 40 == 0, TRUTH, np.nan)
    for form in (with_gaps, list(with_gaps), pd.Series(with_gaps)[::-1]):
        pd.testing.assert_frame_equal(noise.verify(form).checks, expected)


BAD_CHECKS = {
    "do not exist: 2000": {2000: 0},
    "do not exist: -1": {-1: 0},
    "do not exist: '3'": {"3": 0},
    "not among the classes": {3: 7},
    "conflicting": pd.Series([0, 1], [3, 3]),
    "booleans": {3: True},
    "booleans, like": pd.Series(np.arange(2000) < 60),
    "like a mask": np.arange(2000) < 60,
    "dict or a pandas Series": [3, 4],
    "needs a column true_label": pd.DataFrame({"label": [0]}),
    "True or False": pd.DataFrame({"true_label": [0], "sampled": ["no"]}),
}


@pytest.mark.parametrize("cause", BAD_CHECKS)
def test_bad_checks_name_their_cause(noise, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        noise.verify(BAD_CHECKS[cause])


def test_sampled_must_be_a_boolean(noise):
    with pytest.raises(ValueError, match="sampled must be one of"):
        noise.verify({0: 0}, sampled="no")


def test_chances_are_proportional_to_the_weights_up_to_one():
    rng = np.random.default_rng(0)
    samples = np.array(
        [systematic_sample(np.array([1.0, 2, 50, 3, 4]), 3, rng) for _ in range(3000)]
    )
    assert (samples.sum(axis=1) == 3).all()
    assert samples.mean(axis=0) == pytest.approx([0.2, 0.4, 1, 0.6, 0.8], abs=0.03)


@pytest.mark.parametrize("kind", KINDS)
def test_offered_rows_are_new_distinct_and_seeded(kind):
    _, checks, result = session(kind)
    rows = result.to_check(30, rng=1).index
    assert len(rows.difference(checks.index)) == 30
    assert rows.equals(result.to_check(30, rng=1).index)
    assert not rows.equals(result.to_check(30, rng=2).index)
    assert len(result.to_check(10**6)) == 120 - 28
    assert result.to_check(0).empty


def test_doubtful_rows_are_preferred_in_no_order(noise):
    rows = noise.to_check(400, rng=0).index
    of_label = PROBABILITIES[np.arange(len(Y)), Y]
    is_chosen = np.isin(np.arange(len(Y)), rows)
    assert is_chosen[of_label < 0.5].mean() > 1.2 * is_chosen[of_label > 0.99].mean()
    assert abs(np.corrcoef(np.arange(400), Y[rows])[0, 1]) < 0.15


def test_a_pattern_in_the_table_does_not_keep_step_with_the_sample():
    noise = bn.label_noise(np.repeat([0, 1], 200), np.full((400, 2), 0.5), rng=0)
    assert 0.35 < np.mean(noise.to_check(100, rng=0).index % 2) < 0.65


def test_samples_from_different_seeds_are_unrelated(noise):
    samples = [set(noise.to_check(200, rng=seed).index) for seed in range(20)]
    assert max(len(one & other) for one, other in itertools.combinations(samples, 2)) < 50
