"""Models with known true scores, and one small result of each kind."""

import numpy as np
import pandas as pd
from noisy_tables import hard_rows

import bayesnoise as bn


def noisy_copy(labels, accuracy, classes, rng):
    shift = rng.integers(1, classes, len(labels))
    return (labels + shift * (rng.random(len(labels)) > accuracy)) % classes


def leaderboard(rows=1000, classes=3, seed=0):
    """Return predictions, y and the truth. The mimic copies y, and so tops the naive ranking."""
    rng = np.random.default_rng(seed)
    truth = rng.integers(classes, size=rows)
    y = noisy_copy(truth, 0.78, classes, rng)
    predictions = {
        "mimic": noisy_copy(y, 0.95, classes, rng),
        "sound": noisy_copy(truth, 0.9, classes, rng),
        "fair": noisy_copy(truth, 0.8, classes, rng),
        "poor": noisy_copy(truth, 0.6, classes, rng),
    }
    return pd.DataFrame(predictions), y, truth


def judged(rows=1500, seed=0):
    """Return verdicts, systems and the truth. The judge passes most of the wordy one's failures."""
    rng = np.random.default_rng(seed)
    system = rng.integers(3, size=rows)
    truth = rng.random(rows) < np.array([0.7, 0.4, 0.5])[system]
    lenience = np.array([0.1, 0.1, 0.7])[system]
    verdicts = rng.random(rows) < np.where(truth, 0.95, lenience)
    return verdicts, np.array(["best", "weak", "wordy"])[system], truth


def starter(kind, rows=120):
    """Return a function that makes a result of this kind from options, and the truth."""
    if kind == "label_noise":
        y, truth, probabilities = hard_rows(rows)
        return lambda **options: bn.label_noise(y, probabilities, rng=0, **options), truth
    if kind == "pass_rates":
        verdicts, system, truth = judged(rows)
        return lambda **options: bn.pass_rates(verdicts, groups=system, rng=0, **options), truth
    predictions, y, truth = leaderboard(rows)
    if kind == "consensus":
        return lambda **options: bn.consensus(predictions, rng=0, **options), truth
    return lambda **options: bn.evaluate(predictions, y, rng=0, **options), truth


KINDS = ("label_noise", "consensus", "evaluate", "pass_rates")


def assert_same(one, other):
    assert type(one) is type(other)
    assert repr(one) == repr(other)
    for name in ("checks", "clean_proba", "prevalence"):
        pd.testing.assert_frame_equal(getattr(one, name), getattr(other, name))
