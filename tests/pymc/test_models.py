"""The files of models/, each against an exact or simulated truth."""

import numpy as np
import pymc as pm
import pytest
from pymc_cases import QUIET, enumerated, script, thresholds
from scipy import stats

import bayesnoise as bn

P, Y = thresholds()
TALLY = bn.Columns().tally(P, Y)
RUN = {"tune": 200, "chains": 1, "random_seed": 0, **QUIET}


def build(name, *args):
    return script(f"models/{name}.py")["build_model"](*args)


def assert_matches_enumeration(draws, **prior):
    q, eta = enumerated(TALLY.errors, 40, **prior)
    np.testing.assert_allclose(np.bincount(draws["h"][0], minlength=9) / 1000, q, atol=0.06)
    assert float(draws["eta"].mean()) == pytest.approx(eta, abs=0.008)


def test_fixed_prior():
    # The collapsed step accepts a model only if its density is that of the exact posterior.
    noise, model = stats.beta(2, 20), build("fixed_prior", P, Y, 2, 20)
    draws = bn.pymc.sample(TALLY, noise=noise, model=model, chains=1, rng=0).posterior
    assert_matches_enumeration(draws, noise=noise)


def test_m_dependent_prior_under_pymcs_own_steps():
    draws = pm.sample(1000, model=build("m_dependent_prior", P, Y, 3), **RUN).posterior
    assert_matches_enumeration(draws, lam=3)


def test_marginal():
    draws = pm.sample(600, model=build("marginal", TALLY, 2.0), **RUN).posterior
    assert float(draws["eta"].mean()) == pytest.approx(enumerated(TALLY.errors, 40, 2)[1], abs=0.01)


def test_empirical_bayes_climbs_to_the_analytic_answer():
    names = script("models/empirical_bayes.py")
    found = names["climb"](names["build_model"](TALLY, 2.0), [0.2])
    assert found == pytest.approx([bn.empirical_bayes(TALLY, lam=2).eta], abs=1e-5)


def test_class_conditional():
    draws = pm.sample(600, model=build("class_conditional", P, Y), **RUN).posterior
    exact = bn.class_conditional(TALLY)
    np.testing.assert_allclose([draws["eta0"].mean(), draws["eta1"].mean()], exact.rates, atol=0.02)


def test_logistic_flip_tells_overlap_from_flips():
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
