"""The share of wrong labels and the confusion after checks, in simulations with a known truth."""

import numpy as np
import pytest
from noisy_tables import answers, checked, covers, hard_rows, random_flips
from sklearn.metrics import average_precision_score

import bayesnoise as bn


def _useless_model():
    y, truth, _ = hard_rows(seed=1)
    return y, truth, np.random.default_rng(1).dirichlet([20] * 3, len(y))


NOISE = {
    "hard rows": lambda: hard_rows(),
    "a biased rule": lambda: hard_rows(classes=2, sharpness=8, bias=1),
    "few errors": lambda: hard_rows(classes=2, sharpness=25),
    "half are wrong": lambda: hard_rows(classes=6, sharpness=1.3),
    "random flips": lambda: random_flips([[0.8, 0.2], [0.05, 0.95]], 1000),
    "a useless model": _useless_model,
}


@pytest.mark.parametrize("kind", NOISE)
def test_the_interval_covers_and_narrows(kind):
    y, truth, probabilities = NOISE[kind]()
    noise, rate = bn.label_noise(y, probabilities, rng=0), np.mean(y != truth)
    for checks, runs, least in [(50, 20, 17), (200, 8, 6)]:
        rates = [checked(noise, truth, checks, seed).rate for seed in range(runs)]
        assert sum(covers(each, rate) for each in rates) >= least
        binomial_width = 2 * 1.96 * np.sqrt(rate * (1 - rate) / checks)
        assert np.mean([each.upper - each.lower for each in rates]) < 1.15 * binomial_width


def test_the_confusion_is_covered_after_checks():
    y, truth, probabilities = hard_rows(bias=0.7)
    noise = bn.label_noise(y, probabilities, rng=0)
    counts = np.bincount(3 * truth + y).reshape(3, 3)
    expected, inside, errors = counts / counts.sum(axis=1, keepdims=True), [], []
    for seed in range(15):
        result = checked(noise, truth, 150, seed)
        lower, upper = result.confusion_interval
        inside.append((lower <= expected) & (expected <= upper))
        errors.append(np.abs(result.confusion - expected))
    assert np.mean(inside) >= 0.9
    assert np.mean(errors) < 0.04 < np.abs(noise.confusion - expected).to_numpy().mean()


def test_checks_reveal_a_bias_that_the_model_shares():
    y, truth, probabilities = NOISE["a biased rule"]()
    before = bn.label_noise(y, probabilities, rng=0)
    after = checked(before, truth, 100)
    rows = after.suspects(len(y)).index
    wrong = (y != truth)[rows]
    old, new = (average_precision_score(wrong, n.flip_probability()[rows]) for n in (before, after))
    assert new > max(old + 0.2, 0.8)


def test_clean_labels_keep_zero_in_the_interval():
    y, _, probabilities = hard_rows()
    rate = checked(bn.label_noise(y, probabilities, rng=0), y, 200).rate
    assert rate.lower == 0
    assert rate.upper < 0.02


def test_checking_every_row_gives_the_exact_answer():
    y, truth, probabilities = hard_rows(150)
    noise = bn.label_noise(y, probabilities, verified=answers(truth, range(150)), rng=0)
    assert noise.rate.exact
    assert noise.rate.lower == noise.rate.mean == noise.rate.upper == np.mean(y != truth)
    counts = np.bincount(3 * truth + y).reshape(3, 3)
    for matrix in (noise.confusion, *noise.confusion_interval):
        assert matrix.to_numpy() == pytest.approx(counts / counts.sum(axis=1, keepdims=True))
    assert noise.suspects().empty
    assert noise.to_check(5).empty
    assert "exact" in repr(noise)


def test_checks_find_a_class_that_the_labeller_never_gave():
    _, truth, probabilities = hard_rows()
    probabilities[:, 2] = 0
    probabilities /= probabilities.sum(axis=1, keepdims=True)
    y = (np.random.default_rng(1).random(len(truth)) < probabilities[:, 1]).astype(int)
    noise = checked(bn.label_noise(y, probabilities, classes=range(3), rng=0), truth, 200)
    assert covers(noise.rate, np.mean(y != truth))
    assert noise.clean_proba[2].mean() == pytest.approx(np.mean(truth == 2), abs=0.08)


def test_the_interval_covers_when_three_labels_in_a_thousand_are_wrong():
    y, truth, probabilities = random_flips([[0.997, 0.003], [0.003, 0.997]], 5000)
    noise = bn.label_noise(y, probabilities, rng=0)
    rate = np.mean(y != truth)
    assert sum(covers(checked(noise, truth, 50, seed).rate, rate) for seed in range(30)) >= 27
