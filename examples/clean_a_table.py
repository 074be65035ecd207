"""Count a table's wrong labels by checking a few: python clean_a_table.py [FILE.csv [LABEL]].

Given a file, it lists rows to check in FILE.checks.csv. Fill in their true_label, and run it again.
Without one, a small decision tree mislabels handwritten digits, and the real labels answer.
"""

import sys
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import pandas as pd
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict
from sklearn.tree import DecisionTreeClassifier

import bayesnoise as bn


def check_digits() -> Any:
    X, truth = load_digits(return_X_y=True, as_frame=True)
    truth = truth[truth.isin([1, 3, 5, 8, 9])]
    X = X.loc[truth.index] / 16
    labeller = DecisionTreeClassifier(max_leaf_nodes=6, random_state=0).fit(X[::5], truth[::5])
    y = pd.Series(labeller.predict(X), X.index)

    model = LogisticRegression(max_iter=500)
    noise = bn.label_noise(y, cross_val_predict(model, X, y, method="predict_proba"), rng=0)
    for batch in range(3):
        print(noise)
        rows = noise.to_check(50, rng=batch).index
        noise = noise.verify(truth[rows])
    print(f"In truth, {(y != truth).mean():.1%} of the labels are wrong.")
    return noise


def check_file(path: str, label: str | None = None) -> Any:
    label = label or pd.read_csv(path, nrows=0).columns[-1]
    X = pd.read_csv(path, dtype={label: str})
    y = X.pop(label)
    noise = bn.NoisyLabelClassifier().fit(X, y).label_noise_

    sheet = Path(path).with_suffix(".checks.csv")
    checks = pd.read_csv(sheet, dtype=str) if sheet.exists() else None
    if checks is not None:
        noise = noise.verify(checks.set_index(checks["row"].astype(int))["true_label"].dropna())
    if checks is None or checks["true_label"].notna().all():
        # The given label is left out, so that it cannot sway the person who checks.
        rows = X.loc[noise.to_check(50).index].assign(true_label=None, row=lambda new: new.index)
        pd.concat([checks, rows]).to_csv(sheet, index=False)
    print(f"Fill in true_label in {sheet}, and run this again.")
    return noise


noise = check_file(*sys.argv[1:]) if sys.argv[1:] else check_digits()
print(noise, noise.suspects(5), sep="\n")
if noise.rate is not None:
    noise.plot("rate")
noise.plot("confusion")
plt.show()
