"""How often the 95% intervals hold the true noise rate, in data drawn from the model.

The rate is uniform on [0, 1/2], and the clean labels come from a tree or a half-space that is drawn
from its prior. The estimator's floor does not know that these classes have no overlap.
"""

import warnings

import numpy as np
from harness import parser, report, verdict

import bayesnoise as bn

ROWS, COLUMNS = 300, 4


def clean_labels(X: np.ndarray, tree: bool, rng: np.random.Generator) -> np.ndarray:
    if not tree:
        return X @ rng.normal(size=COLUMNS) + np.sqrt(COLUMNS) * rng.normal() > 0
    # With any labels, a count from the spectrum and then a tree with it is a draw from the prior.
    tally = bn.Trees(cuts=100).tally(X, X[:, 0] > 0)
    count = rng.choice(tally.spectrum.counts, 1, p=np.exp(tally.spectrum.log_masses))
    return tally.sample(count, rng)[0](X)


def covered(tree: bool, rng: np.random.Generator) -> tuple[bool, bool]:
    X = rng.normal(size=(ROWS, COLUMNS))
    clean, rate = clean_labels(X, tree, rng), rng.uniform(0, 0.5)
    clf = bn.NoisyLabelClassifier().fit(X, clean ^ (rng.random(ROWS) < rate))
    (lower, upper), plain = clf.noise_interval_, bn.noise_rate(clf.posterior_.tally)
    return lower <= rate <= upper, plain.lower <= rate <= plain.upper


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--simulations", type=int, default=300)
    size, rng = arguments.parse_args().simulations, np.random.default_rng(0)
    warnings.simplefilter("ignore", bn.BayesNoiseWarning)
    shares = np.mean([covered(number % 2 == 1, rng) for number in range(size)], axis=0)
    names = ["NoisyLabelClassifier.noise_interval_", "noise_rate of its mixture"]
    report(
        f"Coverage in {size} simulations of {ROWS} rows",
        ["interval", "coverage", "standard error", "93 to 97%"],
        [
            [name, share, np.sqrt(share * (1 - share) / size), verdict(0.93 <= share <= 0.97)]
            for name, share in zip(names, shares, strict=True)
        ],
    )
