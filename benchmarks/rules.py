"""The rules on a dense spectrum, a lambda path, and the cost of starting up."""

import subprocess
import sys

import numpy as np
from harness import parser, report, seconds, verdict
from scipy import special, stats

import bayesnoise as bn

SMALL_FIT = (
    "import bayesnoise as bn; bn.full_bayes(bn.Stumps().tally([1, 2, 3], [0, 1, 1])).vote([2])"
)


def dense_rows() -> list[list[object]]:
    m = 10**6
    counts = np.arange(m + 1)
    # Most of the prior guesses at random, and a thin tail reaches every count.
    tail = -50 - 1e-4 * np.abs(counts - m / 2) - np.maximum(m / 10 - counts, 0) ** 2 / 1e3
    log_prior = np.logaddexp(stats.binom.logpmf(counts, m, 0.5), tail)
    tally = bn.tally_errors(counts, m, log_prior=log_prior)
    peer = seconds(lambda: special.logsumexp(log_prior), 9)
    rows = []
    for lam in (1.0, 2.0, "sqrt"):
        ours = seconds(lambda lam=lam: bn.compare(tally, lam=lam))
        rows.append([lam, ours, f"{ours / peer:.1f} ({verdict(ours / peer <= 25)})"])
    return rows


def path_row() -> list[object]:
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1000, 10))
    y = (X[:, 0] > 0) ^ (rng.random(1000) < 0.1)
    calls: list[int] = []
    rules = [lambda X, t=t: calls.append(1) or X[:, 0] > t for t in np.linspace(-2, 2, 200)]
    tally = bn.Predictors(rules).tally(X, y)
    calls.clear()
    time = seconds(lambda: bn.lambda_path(tally, lams=np.geomspace(0.5, 100, 100)), 1)
    return [time, f"{len(calls)} ({verdict(not calls)})"]


def start_up_rows() -> list[list[object]]:
    programs = ["import numpy, scipy.special", "import bayesnoise", SMALL_FIT]

    def launch(code: str) -> float:
        return seconds(
            lambda: subprocess.run([sys.executable, "-c", code], check=True), 1, warm=False
        )

    peer, plain, fit = np.min([list(map(launch, programs)) for _ in range(15)], axis=0).tolist()
    return [
        ["import bayesnoise", plain, f"{plain / peer:.2f} ({verdict(plain / peer <= 1.3)})"],
        ["import, and a small exact fit", fit, f"{fit / peer:.2f}"],
    ]


def main() -> None:
    parser(__doc__).parse_args()
    header = ["lambda", "s", "times one logsumexp (25-)"]
    report("All four rules on a dense spectrum with m = 10^6", header, dense_rows())
    header = ["s", "predictors run again (0)"]
    report("A 100-point lambda path, 200 predictors on 1,000 rows", header, [path_row()])
    header = ["program", "s", "times import numpy, scipy.special (1.3-)"]
    report("A new process", header, start_up_rows())


if __name__ == "__main__":
    main()
