"""The rules by brute force, written from the paper's definitions and sharing no library code."""

from math import comb

import mpmath as mp
import numpy as np
from hypothesis import strategies as st
from scipy import optimize, special


def bits_entropy(p):
    return (special.entr(p) + special.entr(1 - p)) / np.log(2)


def normalised(weights):
    weights = np.array([float(weight / sum(weights)) for weight in weights])
    return weights


def profile(errors, m, prior, lam, support):
    """Equation (14)."""
    rates = errors / m if support == "full" else np.minimum(errors / m, 0.5)
    return normalised(prior * 2 ** (-m / lam * bits_entropy(rates)))


def mdl_objective(errors, m, prior, lam, support, code):
    """Equation (1), for each hypothesis."""
    if code == "entropy":
        rates = errors / m if support == "full" else np.minimum(errors / m, 0.5)
        return m * bits_entropy(rates) - lam * np.log2(prior)
    capped = errors if support == "full" else np.minimum(errors, m // 2)
    return np.log2([float(comb(m, int(k))) for k in capped]) - lam * np.log2(prior)


def full_bayes(errors, m, prior, lam, support, density=lambda eta: 1, edges=None):
    """Equation (15). Returns the posterior, the mean of eta and the log evidence."""
    top = 1 if support == "full" else 0.5
    edges = edges or mp.linspace(0, top, 5 if top == 1 else 3)

    def integral(ones, zeros):
        def integrand(eta):
            tempering = ((1 - eta) ** lam + eta**lam) ** (-m / lam)
            return eta**ones * (1 - eta) ** zeros * tempering * density(eta)

        # mpmath's tolerance is absolute, so the integrand is brought to a size near 1.
        scale = max(integrand(x) for x in mp.linspace(edges[0], edges[-1], 41)[1:-1])
        return scale * mp.quad(lambda eta: integrand(eta) / scale, edges)

    joint = [p * integral(int(k), m - int(k)) for k, p in zip(errors, prior, strict=True)]
    mean = sum(p * integral(int(k) + 1, m - int(k)) for k, p in zip(errors, prior, strict=True))
    return normalised(joint), float(mean / sum(joint)), float(mp.log(sum(joint) / integral(0, 0)))


def log_marginal(eta, errors, m, prior, lam):
    """The log of P(S | eta) P_lambda(eta) of Theorem 4.3, for an array of eta."""
    eta = np.atleast_1d(eta)[:, None]
    likelihood = special.xlogy(errors, eta) + special.xlog1py(m - errors, -eta)
    tempering = -m / lam * np.log((1 - eta) ** lam + eta**lam)
    return special.logsumexp(likelihood + tempering + np.log(prior), axis=1)


def objective(q, errors, m, prior, lam, *, modified=False):
    """J of equation (4), or of equation (13), in bits."""
    fit = q @ bits_entropy(errors / m) if modified else bits_entropy(min(q @ errors / m, 1))
    return m * fit + lam * special.rel_entr(q, prior).sum() / np.log(2)


def constrained_minimum(errors, m, prior, lam, *, modified):
    """Minimise J over all Q with L_S(Q) <= 1/2, from a start near every corner."""
    values = []
    for start in [prior, *(0.9 * np.eye(len(prior)) + 0.1 * prior)]:
        found = optimize.minimize(
            lambda q: objective(q, errors, m, prior, lam, modified=modified),
            start,
            method="SLSQP",
            bounds=[(1e-12, 1)] * len(prior),
            constraints=[
                {"type": "eq", "fun": lambda q: q.sum() - 1},
                {"type": "ineq", "fun": lambda q: 0.5 - q @ errors / m},
            ],
            options={"ftol": 1e-12},
        )
        if abs(found.x.sum() - 1) < 1e-9 and found.x @ errors / m <= 0.5 + 1e-9:
            values.append(found.fun)
    return min(values, default=np.inf)


@st.composite
def problems(draw, max_rows=40, max_hypotheses=5):
    """Error counts, m and a prior that can span several orders of magnitude."""
    m = draw(st.integers(1, max_rows))
    errors = draw(st.lists(st.integers(0, m), min_size=1, max_size=max_hypotheses))
    logs = draw(st.lists(st.floats(-8, 0), min_size=len(errors), max_size=len(errors)))
    return np.array(errors), m, special.softmax(logs)


lambdas = st.sampled_from([1.0, 0.3, 0.7, 2.0, 5.0, 20.0])
supports = st.sampled_from(["half", "full"])
