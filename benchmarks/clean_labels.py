"""The time of the README's noise model, and `az.loo` on noise models against exact refits.

The README's model has all trees of depth 2 on the breast-cancer data, and a rate for each of three
sites. Its time is the CPU time of the whole default call, search for modes included, after a short
call that fills PyTensor's caches. With --against, another checkout runs it too.

For leave-one-out, 150 rows have three sites with Beta(1, 4) rates, and the class is all stumps. The
exact refits enumerate the stumps, with the rates integrated out in closed form.
"""

import logging
import os
import subprocess
import sys
import time
from pathlib import Path

import arviz as az
import numpy as np
import pymc as pm
from harness import parser, report, verdict
from scipy.special import betaln, logsumexp
from sklearn.datasets import load_breast_cancer

import bayesnoise as bn

RUN = {"cores": 1, "random_seed": 0, "progressbar": False, "compute_convergence_checks": False}
RATES, MOST_GAP = np.array([0.02, 0.1, 0.3]), 0.3


def readme_seconds() -> float:
    logging.getLogger("pymc").setLevel(logging.CRITICAL)
    X, truth = load_breast_cancer(return_X_y=True, as_frame=True)
    site = np.arange(len(X)) % 3
    y = truth ^ (np.random.default_rng(0).random(len(X)) < RATES[site])
    for draws in (5, 1000):
        start = time.process_time()
        with pm.Model():
            h = bn.pymc.CleanLabels("h", bn.Trees(depth=2), X)
            eta = pm.Beta("eta", 1, 4, shape=3)
            bn.pymc.NoisyBernoulli("y", h, eta[site], observed=y)
            pm.sample(draws, tune=draws, **RUN)
    return time.process_time() - start


def readme_seconds_in(checkout: Path) -> float:
    path = os.pathsep.join([str(checkout.resolve()), str(Path(__file__).resolve().parent)])
    code = "import clean_labels; print(clean_labels.readme_seconds())"
    command = [sys.executable, "-P", "-c", code]
    return float(subprocess.check_output(command, env=os.environ | {"PYTHONPATH": path}))


def exact_refits(X: np.ndarray, y: np.ndarray, site: np.ndarray) -> float:
    cuts = np.sort(X, axis=0)[:-1]
    above = (cuts.T[:, :, None] < X.T[:, None, :]).reshape(-1, len(y))
    wrong = np.vstack([above, ~above]) != y
    members = np.equal.outer(site, np.unique(site)).astype(int)

    def log_evidence(kept: np.ndarray) -> float:
        a = 1 + wrong[:, kept] @ members[kept]
        b = 4 + ~wrong[:, kept] @ members[kept]
        return logsumexp(betaln(a, b).sum(axis=1))

    rows = np.arange(len(y))
    return sum(log_evidence(rows >= 0) - log_evidence(rows != row) for row in rows)


def leave_one_out() -> list[list]:
    rng = np.random.default_rng(0)
    X = rng.random((150, 3))
    site = np.arange(150) % 3
    y = ((X[:, 0] > 0.5) ^ (rng.random(150) < RATES[site])).astype(int)
    exact = exact_refits(X, y, site)
    rows = []
    for route in ("CleanLabels", "summed_out"):
        with pm.Model():
            eta = pm.Beta("eta", 1, 4, shape=3)[site]
            if route == "CleanLabels":
                h = bn.pymc.CleanLabels("h", bn.Stumps(), X)
                bn.pymc.NoisyBernoulli("y", h, eta, observed=y)
            else:
                label = bn.pymc.NoisyBernoulli.dist([0, 1], eta[:, None])
                bn.pymc.summed_out("h", bn.Stumps(), X, pm.logp(label, y[:, None]))
            idata = bn.pymc.compute_log_likelihood(pm.sample(1000, tune=300, **RUN))
        loo = az.loo(idata, pointwise=True)
        found = float(loo.elpd if hasattr(loo, "elpd") else loo.elpd_loo)  # ArviZ 1 or 0.23.
        met = verdict(abs(found - exact) < MOST_GAP)
        rows.append([route, f"{exact:.2f}", f"{found:.2f}", float(loo.pareto_k.max()), met])
    return rows


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--against", type=Path, help="another checkout of bayesnoise")
    against = arguments.parse_args().against
    ours = readme_seconds()
    rows = [["this checkout", ours, 1.0]]
    if against is not None:
        theirs = readme_seconds_in(against)
        rows.append(["the other", theirs, theirs / ours])
    report("The README's model", ["version", "CPU seconds", "ratio"], rows)
    header = ["route", "exact refits", "az.loo", "largest Pareto k", f"within {MOST_GAP} nats"]
    report("Leave-one-out", header, leave_one_out())


if __name__ == "__main__":
    main()
