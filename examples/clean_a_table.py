"""From a raw table to four answers: python clean_a_table.py [FILE.csv [LABEL_COLUMN]]."""

import sys

import pandas as pd
from sklearn.datasets import load_breast_cancer

import bayesnoise as bn

X = pd.read_csv(sys.argv[1]) if sys.argv[1:] else load_breast_cancer(as_frame=True).frame
y = X.pop(sys.argv[2] if sys.argv[2:] else X.columns[-1])
clf = bn.NoisyLabelClassifier(pilot=0.3).fit(X, y)
print("Noise rate: {:.1%} (95%: {:.1%} to {:.1%})".format(clf.noise_rate_, *clf.noise_interval_))
print(clf.suspects(5), f"First predictions: {clf.predict(X[:5])}", clf.certificate(), sep="\n")
