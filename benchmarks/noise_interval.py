"""How often the 95% intervals hold the true noise rate, in data drawn from the model.

The rate is uniform on [0, 1/2], and the clean labels come from a tree or a half-space that is drawn
from its prior. The estimator does not know that these classes have no overlap, so it widens its
interval, which may then cover more often than it says.
"""

import warnings

import numpy as np
from harness import parser, report, verdict

import bayesnoise as bn

ROWS, COLUMNS = 300, 4
INTERVALS = (
    "NoisyLabelClassifier.noise_interval_",
    "the same, before it is widened",
    "noise_rate of its mixture",
)


def clean_labels(X: np.ndarray, tree: bool, rng: np.random.Generator) -> np.ndarray:
    if not tree:
        return X @ rng.normal(size=COLUMNS) + np.sqrt(COLUMNS) * rng.normal() > 0
    # With any labels, a count from the spectrum and then a tree with it is a draw from the prior.
    tally = bn.Trees(cuts=100).tally(X, X[:, 0] > 0)
    count = rng.choice(tally.spectrum.counts, 1, p=np.exp(tally.spectrum.log_masses))
    return tally.sample(count, rng)[0](X)


def covered(tree: bool, rng: np.random.Generator) -> list[tuple[bool, float]]:
    X = rng.normal(size=(ROWS, COLUMNS))
    clean, rate = clean_labels(X, tree, rng), rng.uniform(0, 0.5)
    clf = bn.NoisyLabelClassifier().fit(X, clean ^ (rng.random(ROWS) < rate))
    plain = bn.noise_rate(clf.posterior_.tally)
    intervals = (
        clf.noise_interval_,
        clf._ensemble.flips.posterior_interval(0.95),
        (plain.lower, plain.upper),
    )
    return [(lower <= rate <= upper, upper - lower) for lower, upper in intervals]


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--simulations", type=int, default=300)
    size, rng = arguments.parse_args().simulations, np.random.default_rng(0)
    warnings.simplefilter("ignore", bn.BayesNoiseWarning)
    results = np.mean([covered(number % 2 == 1, rng) for number in range(size)], axis=0)
    rows = []
    for name, (share, width) in zip(INTERVALS, results, strict=True):
        error, met = np.sqrt(share * (1 - share) / size), 0.93 <= share <= 0.97
        rows.append([name, share, error, width, "93 to 97%", verdict(met)])
    report(
        f"Coverage in {size} simulations of {ROWS} rows",
        ["interval", "coverage", "standard error", "width", "target", "verdict"],
        rows,
    )
