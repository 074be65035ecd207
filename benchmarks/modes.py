"""The mass that `pm.sample` gives a separated mode, in each chain, against the exact mass.

Two columns fit 600 labels very differently, and the prior leaves 0.7 of the posterior on the first.
Either the first is better at every site, or each is better at every other site. In the case on
trees, two annotators follow different trees of depth 2. Rates are uniform below 1/2, so they
integrate out in closed form. Every run has PyMC's default steps and 2 chains of 600 draws.
"""

import logging
from typing import Any

import arviz as az
import numpy as np
import pymc as pm
from harness import parser, report, verdict
from scipy.special import betainc, betaln, softmax

import bayesnoise as bn

ROWS, MASS = 600, 0.7
RUN = {"tune": 300, "chains": 2, "cores": 1, "random_seed": 0, "progressbar": False}


def log_evidence(wrong: np.ndarray, site: np.ndarray) -> np.ndarray:
    """Return log P(y | h), from errors by hypothesis and row."""
    members = np.equal.outer(site, np.unique(site)).astype(int)
    a = 1 + wrong @ members
    b = 1 + ~wrong @ members
    return (betaln(a, b) + np.log(betainc(a, b, 0.5))).sum(axis=1)


def sample() -> Any:
    return pm.sample(600, compute_convergence_checks=False, **RUN).posterior


def rivals(sites: int, alternate: bool, summed: bool) -> tuple[float, np.ndarray]:
    """Return the exact mass of the first column, and whether each draw is in its mode."""
    rng = np.random.default_rng(0)
    site = np.arange(ROWS) % sites
    y = rng.integers(2, size=ROWS)
    rates = (
        np.where(site % 2, [[0.45], [0.05]], [[0.05], [0.45]]) if alternate else [[0.02], [0.25]]
    )
    wrong = rng.random((2, ROWS)) < rates
    predictions = y[:, None] ^ wrong.T
    columns = bn.Columns(log_prior=np.log([MASS, 1 - MASS]) - log_evidence(wrong, site))
    with pm.Model():
        eta = pm.Uniform("eta", 0, 0.5, shape=sites)[site]
        if not summed:
            h = bn.pymc.CleanLabels("h", columns, predictions)
            bn.pymc.NoisyBernoulli("y", h, eta, observed=y)
            return MASS, (sample()["h"] == predictions[:, 0]).all("h_dim_0").to_numpy()
        label = bn.pymc.NoisyBernoulli.dist([0, 1], eta[:, None])
        bn.pymc.summed_out("h", columns, predictions, pm.logp(label, y[:, None]))
        return MASS, sample()["eta"].to_numpy()[..., ::2].mean(axis=2) < 0.17


def annotators() -> tuple[float, np.ndarray]:
    """Return the mass on which the first annotator is the better, by a grid, and the draws'."""
    rng = np.random.default_rng(0)
    X = np.tile(np.indices((2, 2, 2)).reshape(3, -1).T, (25, 1)).astype(bool)
    Y = np.column_stack([X[:, 0] ^ X[:, 1], X[:, 1] & X[:, 2]]).astype(int)
    for column in Y.T:
        column[rng.permutation(len(X))[:10]] ^= 1
    nodes = (np.arange(50) + 0.5) / 100
    grid = np.reshape(np.meshgrid(nodes, nodes), (2, -1)).T
    given = bn.given(bn.Trees(2), X, np.zeros((len(X), 2)))
    evidences = []
    for eta in grid[:, :, None]:
        loglik = np.log(np.where(Y[:, :, None] == [0, 1], 1 - eta, eta)).sum(axis=1)
        evidences.append(given.given(loglik).log_evidence)
    with pm.Model():
        h = bn.pymc.CleanLabels("h", bn.Trees(2), X)
        bn.pymc.NoisyBernoulli("y", h[:, None], pm.Uniform("eta", 0, 0.5, shape=2), observed=Y)
        eta = sample()["eta"].to_numpy()
    return softmax(evidences) @ (grid[:, 0] < grid[:, 1]), eta[..., 0] < eta[..., 1]


def main() -> None:
    parser(__doc__).parse_args()
    logging.getLogger("pymc").setLevel(logging.CRITICAL)
    cases = {
        "CleanLabels, 1 site": rivals(1, False, False),
        "CleanLabels, 5 sites, alternating": rivals(5, True, False),
        "CleanLabels, 20 sites": rivals(20, False, False),
        "CleanLabels, 20 sites, alternating": rivals(20, True, False),
        "CleanLabels, 2 annotators, trees": annotators(),
        "summed_out, 1 site": rivals(1, False, True),
        "summed_out, 20 sites, alternating": rivals(20, True, True),
    }
    rows = []
    for name, (exact, inside) in cases.items():
        found = inside.mean(axis=1)
        ess = np.array([az.ess(chain[None].astype(float), method="mean") for chain in inside])
        error = np.sqrt(exact * (1 - exact) / ess)
        met = bool(np.all(np.abs(found - exact) < 3 * error))
        rows.append([name, float(exact), *found.tolist(), float(error.mean()), verdict(met)])
    header = ["model", "exact", "chain 1", "chain 2", "Monte Carlo error", "within 3 errors"]
    report("The mass of a separated mode", header, rows)


if __name__ == "__main__":
    main()
