"""Count a table's wrong labels by checking a few: python clean_a_table.py [FILE.csv [LABEL]].

The file has a header, and commas, semicolons or tabs between its cells. The labels are in its last
column, unless LABEL names another. The rows to check are listed in FILE.checks.csv: fill in their
true_label, and run this again. The work so far is kept in FILE.checks.nc, so only the first run
fits a model. Delete that file to fit afresh, or after correcting a check of a finished batch.

Without a file, a small decision tree mislabels handwritten digits, and the real labels answer.
"""

import csv
import io
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict
from sklearn.tree import DecisionTreeClassifier

import bayesnoise as bn

BATCH = 50
# The header alone can mislead about the separator, as "dose, in mg;site" does.
SAMPLE_CHARACTERS = 20_000


def check_digits() -> bn.LabelNoise:
    X, truth = load_digits(return_X_y=True, as_frame=True)
    truth = truth[truth.isin([1, 3, 5, 8, 9])]
    X = X.loc[truth.index] / 16
    labeller = DecisionTreeClassifier(max_leaf_nodes=6, random_state=0).fit(X[::5], truth[::5])
    y = pd.Series(labeller.predict(X), X.index)

    model = LogisticRegression(max_iter=500)
    probabilities = cross_val_predict(model, X, y, method="predict_proba")
    noise = bn.label_noise(y, probabilities, rng=0)
    for batch in range(3):
        print(noise)
        rows = noise.to_check(BATCH, rng=batch).index
        noise = noise.verify(truth[rows])
    print(f"In truth, {(y != truth).mean():.1%} of the labels are wrong.")
    return noise


def read_csv(path: Path) -> pd.DataFrame:
    """Read every cell as it is written. The library decides which columns are numbers."""
    text = path.read_text(encoding="utf-8-sig")
    separator = csv.Sniffer().sniff(text[:SAMPLE_CHARACTERS], delimiters=",;\t").delimiter
    table = pd.read_csv(
        io.StringIO(text), sep=separator, skipinitialspace=True, dtype=str, keep_default_na=False
    )
    # Spreadsheets leave empty rows, and empty columns without a name.
    filled = table != ""
    return table.loc[filled.any(axis=1), filled.any() | ~table.columns.str.startswith("Unnamed")]


def resume(saved: Path, y: pd.Series) -> bn.LabelNoise:
    """Load the saved result, if it is about these labels."""
    noise = bn.load(saved)
    given = noise.suspects(len(y))["label"]
    if len(noise.labels) != len(y) or not given.eq(y.reindex(given.index)).all():
        sys.exit(f"The labels have changed since {saved} was saved. Delete it and the checks.")
    return noise


def check_file(path: Path, label: str | None = None) -> bn.LabelNoise:
    X = read_csv(path)
    label = label or X.columns[-1]
    if label not in X:
        sys.exit(f"{path} has no column {label!r}. Its columns are {list(X)}.")
    y = X.pop(label).str.strip()
    print(f"The labels are in the column {label!r}.")

    saved = path.with_suffix(".checks.nc")
    noise = resume(saved, y) if saved.exists() else bn.NoisyLabelClassifier().fit(X, y).label_noise_

    sheet = path.with_suffix(".checks.csv")
    listed = pd.DataFrame()
    if sheet.exists():
        listed = read_csv(sheet)
        listed.index = listed.pop("row").astype(int)
        # Every row of the sheet came from to_check. A blank is a row that is still to be checked.
        noise = noise.verify(listed["true_label"], sampled=True)

    # Until a batch is finished nothing is saved, so its checks can still be corrected.
    if listed.index.isin(noise.checks.index).all():
        rows = noise.to_check(BATCH).index
        noise.save(saved)
        # The given label is left out, so that it cannot sway the person who checks.
        batch = X.loc[rows].assign(true_label="")
        pd.concat([listed, batch]).to_csv(sheet, index_label="row", encoding="utf-8-sig")
    if len(noise.checks) < len(y):
        print(f"Fill in true_label in {sheet}, and run this again.")
    return noise


if __name__ == "__main__":
    noise = check_file(Path(sys.argv[1]), *sys.argv[2:]) if sys.argv[1:] else check_digits()
    print(noise, noise.suspects(5), sep="\n")
    if noise.rate is not None:
        noise.plot("rate")
    noise.plot("confusion")
    plt.show()
