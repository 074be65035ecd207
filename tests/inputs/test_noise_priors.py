"""Priors on eta as SciPy's random variables."""

import numpy as np
import pytest
from scipy import special, stats

import bayesnoise as bn

TALLY = bn.tally_errors([4, 9], m=50)
BETA = stats.make_distribution(stats.beta)


@pytest.mark.parametrize(
    ("variable", "frozen"),
    [
        (
            stats.truncate(stats.Normal(mu=0.2, sigma=0.1), 0.1, 0.4),
            stats.truncnorm(-1, 2, 0.2, 0.1),
        ),
        (0.5 * BETA(a=2, b=5), stats.beta(2, 5, scale=0.5)),
        (stats.exp(stats.Normal(mu=-2, sigma=1)), stats.lognorm(1, scale=0.1353352832366127)),
        (abs(stats.Normal(mu=0.1, sigma=0.2)), stats.foldnorm(0.5, scale=0.2)),
        (stats.truncate(BETA(a=0.5, b=3), 0, 0.5), stats.beta(0.5, 3)),
    ],
    ids=["truncated", "scaled", "transformed", "folded", "unbounded density"],
)
def test_a_transformed_variable_is_its_frozen_distribution(variable, frozen):
    found, expected = (bn.full_bayes(TALLY, noise=noise).eta for noise in (variable, frozen))
    assert found == pytest.approx(expected)


def test_a_mixture_of_variables_is_the_mixture_of_their_posteriors():
    parts = [stats.Uniform(a=0.0, b=0.1), stats.Uniform(a=0.1, b=0.3)]
    mixed = bn.full_bayes(TALLY, noise=stats.Mixture(parts, weights=[0.25, 0.75]))
    # Given h, the evidence of a uniform prior is a difference of two Beta distribution functions.
    errors = np.array([4, 9])
    below = special.betainc(errors + 1, 51 - errors, [[0.1], [0.3]])
    evidence = special.beta(errors + 1, 51 - errors) * (
        2.5 * below[0] + 3.75 * (below[1] - below[0])
    )
    np.testing.assert_allclose(mixed.probabilities, evidence / evidence.sum(), rtol=1e-6)


def test_a_discrete_variable_is_refused():
    # Before SciPy 1.16, there are only frozen discrete distributions.
    newer = [stats.Binomial(n=1, p=0.2)] if hasattr(stats, "Binomial") else []
    for noise in (stats.bernoulli(0.2), *newer):
        with pytest.raises(TypeError, match="discrete"):
            bn.full_bayes(TALLY, noise=noise)
