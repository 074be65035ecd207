"""The files of models/, each against an exact or simulated truth."""

import numpy as np
import pymc as pm
import pytest
from all_trees import list_trees
from pymc.model.transform.conditioning import remove_value_transforms
from pymc_cases import QUIET, ROOT, assert_mean, enumerated, script, sites, stump_labels, thresholds
from scipy import stats
from scipy.special import expit, logit, softmax

import bayesnoise as bn

P, Y = thresholds()
TALLY = bn.Columns().tally(P, Y)
X, SITE, NOISY = sites()
NEW = sites(7, seed=5)[0]
WRONG, NEW_LABELS = stump_labels(X) != NOISY, stump_labels(X, NEW)
RATES = (np.arange(60) + 0.5) / 120
RUN = {"tune": 100, "chains": 1, "random_seed": 0, **QUIET}


def build(name, *args):
    return script(f"models/{name}.py")["build_model"](*args)


def quantiles(distribution, n=40):
    """Return the nodes of a midpoint rule with equal weights under a prior."""
    return distribution.ppf((np.arange(n) + 0.5) / n)


def density(name, *args):
    """Return a script's log density, whose sum over a grid is a sharper check than any chain."""
    return remove_value_transforms(build(name, *args)).compile_logp()


def assert_integrates_to_enumeration(log_joint, lam):
    """Check a log density over (h, RATES)."""
    joint, (q, eta) = softmax(log_joint), enumerated(TALLY.errors, 40, lam)
    np.testing.assert_allclose(joint.sum(1), q, atol=1e-3)
    assert joint.sum(0) @ RATES == pytest.approx(eta, abs=1e-4)


def assert_matches_enumeration(draws, **prior):
    q, eta = enumerated(TALLY.errors, 40, **prior)
    np.testing.assert_allclose(np.bincount(draws["h"][0], minlength=9) / 1000, q, atol=0.06)
    assert float(draws["eta"].mean()) == pytest.approx(eta, abs=0.008)


def test_fixed_prior():
    # The collapsed step accepts a model only if its density is that of the exact posterior.
    noise, model = stats.beta(2, 20), build("fixed_prior", P, Y, 2, 20)
    draws = bn.pymc.sample(TALLY, noise=noise, model=model, chains=1, rng=0).posterior
    assert_matches_enumeration(draws, noise=noise)


def test_m_dependent_prior():
    logp = density("m_dependent_prior", P, Y, 3)
    found = [[logp({"h": h, "logit_eta": theta}) for theta in logit(RATES)] for h in range(9)]
    assert_integrates_to_enumeration(found - np.log(RATES * (1 - RATES)), lam=3)


def test_marginal():
    logp = density("marginal", TALLY, 2.0)
    found = [logp({"logit_eta": theta}) for theta in logit(RATES)] - np.log(RATES * (1 - RATES))
    assert softmax(found) @ RATES == pytest.approx(enumerated(TALLY.errors, 40, 2)[1], abs=1e-4)


def test_empirical_bayes_climbs_to_the_analytic_answer():
    names = script("models/empirical_bayes.py")
    found = names["climb"](names["build_model"](TALLY, 2.0), [0.2])
    assert found == pytest.approx([bn.empirical_bayes(TALLY, lam=2).eta], abs=1e-5)


def test_class_conditional():
    logp, nodes = density("class_conditional", P[:, 3:6], Y), quantiles(stats.uniform(), 25)
    parts = np.array([[a, b, 1 - a - b] for a in nodes for b in nodes if a + b < 0.99])
    joint = softmax([[logp({"h": h, "parts": part}) for part in parts] for h in range(3)])
    exact = bn.class_conditional(bn.Columns().tally(P[:, 3:6], Y))
    np.testing.assert_allclose(joint.sum(0) @ parts[:, :2], exact.rates, atol=0.003)
    np.testing.assert_allclose(joint.sum(1), exact.probabilities, atol=0.003)


def test_compiled_logistic_flip_tells_overlap_from_flips():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1000, 1))
    y = 3 * X[:, 0] + rng.logistic(size=1000) > 0
    assert bn.noise_rate(bn.Stumps().tally(X, y)).lower > 0.1
    with build("logistic_flip", X, y):
        overlap = pm.sample(150, **RUN).posterior["eta"]
        pm.set_data({"labels": (y ^ (rng.random(1000) < 0.15)).astype(int)})
        flipped = pm.sample(150, **RUN).posterior["eta"]
    assert overlap.mean() < 0.03
    assert flipped.quantile(0.005) < 0.15 < flipped.quantile(0.995)
    assert flipped.mean() > 0.1


def likelihood(wrong, eta):
    """Return P(y | h, eta) over (h, node), from errors over (h, row) and rates over (node, row)."""
    return np.exp(wrong @ np.log(eta).T + ~wrong @ np.log1p(-eta).T)


def test_site_rates():
    priors = stats.norm(-1, 1.5), stats.halfnorm(0, 1.5), stats.norm()
    centre, spread, offset = np.meshgrid(*(quantiles(p, 30) for p in priors), indexing="ij")
    eta = (expit(centre + spread * offset) / 2).reshape(900, 30)
    # Given h, the centre and the spread, each site's offset is an integral of its own.
    errors = [WRONG[:, s == SITE].sum(axis=1)[:, None, None] for s in (0, 1)]
    terms = [eta**k * (1 - eta) ** (15 - k) for k in errors]
    joint = terms[0].sum(axis=2) * terms[1].sum(axis=2)
    joint /= joint.sum()
    rates = [np.sum(joint * (term * eta).sum(axis=2) / term.sum(axis=2)) for term in terms]
    with build("site_rates", bn.Stumps(), X, NOISY, np.array(["north", "south"])[SITE]):
        idata = pm.sample(300, **RUN)
        np.testing.assert_allclose(bn.pymc.vote(idata, NEW), joint.sum(1) @ NEW_LABELS, atol=0.08)
    assert_mean(idata.posterior["eta"].sel(site=["north", "south"]), rates)
    assert_mean(idata.posterior["spread"], joint.sum(0) @ spread[..., 0].ravel())


def test_covariate_rate():
    z = 2.0 * SITE - 1 + np.linspace(-0.5, 0.5, 30)
    nodes = np.meshgrid(quantiles(stats.norm(-1, 1.5)), quantiles(stats.norm(0, 1.5)))
    intercept, slope = (values.reshape(-1, 1) for values in nodes)
    joint = likelihood(WRONG, expit(intercept + slope * z) / 2)
    joint /= joint.sum()
    with build("covariate_rate", bn.Stumps(), X, NOISY, z):
        idata = pm.sample(300, **RUN)
        np.testing.assert_allclose(bn.pymc.vote(idata, NEW), joint.sum(1) @ NEW_LABELS, atol=0.03)
    assert_mean(idata.posterior["intercept"], joint.sum(0) @ intercept)
    assert_mean(idata.posterior["slope"], joint.sum(0) @ slope)


def test_audit_sample():
    # The audit overrules the labels, which favour the other column.
    rows, truth = np.argsort(X["b"].to_numpy())[[1, 9, 20, 28]], [1, 1, 0, 0]
    eta = quantiles(stats.uniform(0, 0.5), 400)[:, None]
    allowed = (stump_labels(X)[:, rows] == truth).all(axis=1)
    joint = likelihood(WRONG, np.tile(eta, 30)) * allowed[:, None]
    joint /= joint.sum()
    with build("audit_sample", bn.Stumps(), X, NOISY, dict(zip(rows, truth, strict=True))) as model:
        idata = pm.sample(300, step=pm.Slice([model["eta"]]), **RUN | {"tune": 20})
        np.testing.assert_allclose(bn.pymc.vote(idata, NEW), joint.sum(1) @ NEW_LABELS, atol=0.08)
    assert (idata.posterior["h"][..., rows] == truth).all()
    assert_mean(idata.posterior["eta"], joint.sum(0) @ eta)


def test_class_rates_trees():
    rng = np.random.default_rng(0)
    rows = rng.random((40, 3)) < 0.5
    clean = rows[:, 0] & ~rows[:, 1]
    y = clean ^ (rng.random(40) < np.where(clean, 0.35, 0.05))
    trees = bn.Trees(2)
    every = list_trees(rows.T, [0, 1, 2], 2, trees.split)
    rates = np.reshape(np.meshgrid(*[quantiles(stats.uniform(), 100)] * 2), (2, -1))
    eta0, eta1 = rates[:, rates.sum(axis=0) < 1]
    chances = {(0, 0): 1 - eta0, (0, 1): eta0, (1, 0): eta1, (1, 1): 1 - eta1}
    joint = every.prior[:, None]
    for (label, seen), chance in chances.items():
        joint = joint * chance ** (every.predictions[:, y == seen] == label).sum(axis=1)[:, None]
    joint /= joint.sum()
    with build("class_rates_trees", trees, rows, y):
        idata = pm.sample(300, **RUN)
        votes = bn.pymc.vote(idata, rows)
    np.testing.assert_allclose(votes, joint.sum(1) @ every.predictions, atol=0.05)
    assert_mean(idata.posterior["eta0"], joint.sum(0) @ eta0)
    assert_mean(idata.posterior["eta1"], joint.sum(0) @ eta1)


def test_pure_pymc():
    assert "import bayesnoise" not in (ROOT / "models" / "pure_pymc.py").read_text()
    logp = density("pure_pymc", P, Y, 3)
    found = [[logp({"h": h, "eta": eta}) for eta in RATES] for h in range(9)]
    assert_integrates_to_enumeration(found, lam=3)
