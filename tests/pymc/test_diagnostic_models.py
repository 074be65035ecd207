"""The scripts for diagnostic tests, each against its likelihood written in NumPy."""

import numpy as np
import pandas as pd
import pytest
from pymc.model.transform.conditioning import remove_value_transforms
from pymc_cases import script
from scipy import special, stats


def log_density(name, point, *args):
    model = script(f"models/{name}.py")["build_model"](*args)
    return remove_value_transforms(model).compile_logp()(point)


def test_prevalence():
    point = {"prevalence": 0.2, "sensitivity": 0.8, "specificity": 0.9}
    positive = 0.2 * 0.8 + 0.8 * 0.1
    panels = stats.binom.logpmf([7, 1], [9, 20], [0.8, 0.1]).sum()
    expected = panels + 3 * np.log(positive) + 9 * np.log(1 - positive)
    assert log_density("prevalence", point, (3, 12), (7, 9), (1, 20)) == pytest.approx(expected)


def test_two_tests():
    results = pd.DataFrame({"rapid": [1, 0], "culture": [0, np.nan]})
    point = {"prevalence": [0.1, 0.4], "sensitivity": [0.9, 0.7], "specificity": [0.8, 0.95]}
    in_b = 0.4 * 0.9 * 0.3 + 0.6 * 0.2 * 0.95
    in_a = 0.1 * 0.1 + 0.9 * 0.8
    priors = 2**4
    found = log_density("two_tests", point, results, ["b", "a"])
    assert found == pytest.approx(np.log(priors * in_a * in_b))


def test_dawid_skene_with_a_repeat_and_a_gap():
    lines = [(7, "bo", "low"), (7, "bo", "high"), (7, "al", "low"), (9, "bo", "high")]
    table = pd.DataFrame([*lines, (9, "al", None)], columns=["item", "rater", "rating"])
    shares = np.array([0.3, 0.7])
    al = np.array([[0.9, 0.1], [0.2, 0.8]])
    bo = np.array([[0.6, 0.4], [0.3, 0.7]])
    likelihood = (shares @ (bo[:, 1] * bo[:, 0] * al[:, 1])) * (shares @ bo[:, 0])
    priors = stats.beta.pdf(0.3, 3, 3) * stats.beta.pdf([0.9, 0.8, 0.6, 0.7], 4.8, 3.2).prod()
    found = log_density("dawid_skene", {"shares": shares, "confusion": np.stack([al, bo])}, table)
    assert found == pytest.approx(np.log(likelihood * priors))


def test_misclassified_outcome():
    X = np.array([[0.5], [-1.0]])
    point = {"intercept": 0.2, "slopes": [2.0], "sensitivity": 0.8, "specificity": 0.9}
    first, second = 0.1 + 0.7 * special.expit([1.2, -1.8])
    priors = stats.norm.pdf([0.2, 2], 0, 2.5) * stats.beta.pdf([0.8, 0.9], [8, 20], [3, 2])
    found = log_density("misclassified_outcome", point, X, [1, 0], (7, 9), (1, 20))
    assert found == pytest.approx(np.log(first * (1 - second) * priors.prod()), abs=1e-4)
