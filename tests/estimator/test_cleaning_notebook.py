"""The central claim of the notebook on cleaning a table, for five labellers."""

import numpy as np
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict
from sklearn.tree import DecisionTreeClassifier

import bayesnoise as bn


def test_the_features_miss_a_labellers_errors_and_checks_count_them():
    X, truth = load_digits(return_X_y=True)
    kept = np.isin(truth, [1, 3, 5, 8, 9])
    X = X[kept] / 16
    truth = truth[kept]
    covered = 0
    for seed in range(5):
        labeller = DecisionTreeClassifier(max_leaf_nodes=6, random_state=0)
        y = labeller.fit(X[seed::5], truth[seed::5]).predict(X)
        share = np.mean(y != truth)
        model = LogisticRegression(max_iter=500)
        noise = bn.label_noise(y, cross_val_predict(model, X, y, method="predict_proba"), rng=seed)
        assert noise.random_rate.upper < share / 3

        for sample in range(3):
            rows = noise.to_check(200, rng=sample).index
            checked = noise.verify(dict(zip(rows, truth[rows], strict=True)))
            assert checked.rate.upper - checked.rate.lower < 0.11
            covered += checked.rate.lower <= share <= checked.rate.upper
    # Intervals that cover 95% of the time fail this once in 200 tries.
    assert covered >= 12
