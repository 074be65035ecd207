"""Leave-one-out for noise models, against exact refits without each row."""

import arviz as az
import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
import xarray as xr
from pymc_cases import by_group, sites, stump_labels
from scipy.special import logsumexp, softmax

import bayesnoise as bn
from bayesnoise._base.arviz import pack

X, SITE, Y = sites(60)
LABELS, M = stump_labels(X), len(Y)
pytestmark = pytest.mark.filterwarnings("ignore:These draws carry no fingerprint")


def model_of(site, summed):
    with pm.Model(coords={"row": range(M)}) as model:
        eta = pm.Beta("eta", 1, 4, shape=int(site.max()) + 1)[site]
        if summed:
            label = bn.pymc.NoisyBernoulli.dist([0, 1], eta[:, None])
            bn.pymc.summed_out("h", bn.Stumps(), X, pm.logp(label, Y[:, None]))
        else:
            h = bn.pymc.CleanLabels("h", bn.Stumps(), X, dims="row")
            bn.pymc.NoisyBernoulli("y", h, eta, observed=Y, dims="row")
    return model


def as_draws(**arrays):
    """Return ArviZ data with two chains."""
    variables = {}
    for name, values in arrays.items():
        dims = ("chain", "draw", *(f"{name}_{axis}" for axis in range(1, np.ndim(values))))
        variables[name] = dims, np.reshape(values, (2, -1, *np.shape(values)[1:]))
    coords = {"chain": [0, 1], "draw": np.arange(len(values) // 2)}
    return pack({"posterior": xr.Dataset(variables, coords)})


def exact_draws(site, n=400):
    rng = np.random.default_rng(0)
    h = LABELS[rng.choice(len(LABELS), n, p=by_group(LABELS, Y, site)[0])]
    members = np.equal.outer(site, np.unique(site)).astype(int)
    return as_draws(h=h.astype(int), eta=rng.beta(1 + (h != Y) @ members, 4 + (h == Y) @ members))


def refits(site):
    without = [np.arange(M) != row for row in range(M)]
    evidences = [by_group(LABELS[:, kept], Y[kept], site[kept])[2] for kept in without]
    return by_group(LABELS, Y, site)[2] - np.array(evidences)


# With 400 draws the estimate of k is noisy. The refits are the sharper test.
@pytest.mark.filterwarnings("ignore:Estimated shape parameter")
@pytest.mark.parametrize("summed", [False, True], ids=["CleanLabels", "summed_out"])
def test_loo_and_compare_match_exact_refits(summed, tmp_path):
    groups, fits = {"one rate": 0 * SITE, "by site": SITE}, {}
    for name, site in groups.items():
        fits[name] = exact_draws(site)
        assert (
            bn.pymc.compute_log_likelihood(fits[name], model=model_of(site, summed)) is fits[name]
        )
    fits["by site"].to_netcdf(tmp_path / "draws.nc")
    fits["by site"] = az.from_netcdf(tmp_path / "draws.nc")
    exact = {name: refits(site).sum() for name, site in groups.items()}
    for name, idata in fits.items():
        loo = az.loo(idata)
        found = loo.elpd if hasattr(loo, "elpd") else loo.elpd_loo  # ArviZ 1 or 0.23.
        assert found == pytest.approx(exact[name], abs=0.3)
    assert az.compare(fits).index[0] == max(exact, key=exact.get)


@pytest.mark.filterwarnings("ignore:DataTree.ds is deprecated")  # Inside ArviZ.
def test_prior_sensitivity_tells_a_prior_that_matters_from_one_that_does_not():
    def sensitivity(a, b, prior=pm.Beta):
        rng = np.random.default_rng(0)
        with pm.Model():
            h = bn.pymc.CleanLabels("h", bn.Columns(), LABELS[[30]].T)
            bn.pymc.NoisyBernoulli("y", h, prior("eta", a, b), observed=Y)
            errors = np.sum(LABELS[30] != Y)
            eta = rng.beta(a + errors, b + M - errors, 100)
            idata = as_draws(h=np.tile(LABELS[30], (100, 1)).astype(int), eta=eta)
            bn.pymc.compute_log_likelihood(idata)
        assert list(idata.log_prior.data_vars) == ["eta"]
        if hasattr(az, "psense"):
            return float(az.psense(idata, var_names=["eta"])["eta"])
        return float(az.psens(idata, var_names=["eta"]))  # Before ArviZ 1.

    assert sensitivity(1, 2) < 0.05 < sensitivity(2, 100)
    assert sensitivity(1, 1, prior=lambda name, a, b: pm.Uniform(name, 0, 1)) < 1e-3


def by_enumeration(seen, latent=0.0):
    """Return log p(y_i | other rows) from log-likelihoods by stump and row."""
    prior = (np.zeros_like(seen) + latent).sum(axis=1)
    without = [logsumexp(prior + np.delete(seen, row, axis=1).sum(axis=1)) for row in range(M)]
    return logsumexp(prior + seen.sum(axis=1)) - np.array(without)


def flips(y, eta, rows=slice(None)):
    return np.log(np.where(LABELS[:, rows] == y, 1 - eta, eta))


def scores(**draws):
    idata = as_draws(h=np.tile(LABELS[30], (4, 1)).astype(int), **draws)
    (values,) = bn.pymc.compute_log_likelihood(idata).log_likelihood.data_vars.values()
    return values[0, 0]


def test_trusted_rows_coin_tosses_and_repeated_labels_are_left_out_whole():
    eta = np.where(np.arange(M) % 7 == 0, 0.5, 0.2)
    trusted, again = np.array([3, 8, 11, 40]), np.array([5, 5, 9, 3])
    seen = flips(Y, eta)
    seen[:, trusted] += flips(LABELS[30, trusted], 0.0, trusted)
    np.add.at(seen.T, again, flips(1, 0.3, again).T)
    with pm.Model():
        h = bn.pymc.CleanLabels("h", bn.Stumps(), X)
        bn.pymc.NoisyBernoulli("y", h, eta, observed=Y)
        bn.pymc.NoisyBernoulli("audit", h[trusted], 0.0, observed=LABELS[30, trusted])
        bn.pymc.NoisyBernoulli("again", h[again], 0.3, observed=np.ones(4))
        np.testing.assert_allclose(scores(), by_enumeration(seen), atol=1e-8)


def test_rows_that_are_nearly_certain_keep_their_digits():
    y = LABELS[30] ^ (np.arange(M) == 4)
    with pm.Model():
        bn.pymc.NoisyBernoulli("y", bn.pymc.CleanLabels("h", bn.Stumps(), X), 1e-30, observed=y)
        np.testing.assert_allclose(scores(), by_enumeration(flips(y, 1e-30)), atol=1e-4)


def test_a_free_variable_that_uses_the_labels_is_not_data():
    z = np.random.default_rng(0).normal(size=M)
    with pm.Model():
        h = bn.pymc.CleanLabels("h", bn.Stumps(), X)
        pm.Normal("z", h)
        bn.pymc.NoisyBernoulli("y", h, 0.3, observed=Y)
        expected = by_enumeration(flips(Y, 0.3), -((z - LABELS) ** 2) / 2)
        np.testing.assert_allclose(scores(z=np.tile(z, (4, 1))), expected, atol=1e-8)


def test_draws_and_models_that_cannot_be_scored_are_refused():
    with pm.Model():
        h = bn.pymc.CleanLabels("h", bn.Stumps(), X)
        with pytest.raises(ValueError, match="Nothing that is observed"):
            scores()
        pm.Potential("z", pt.dot(h, softmax(Y)))
        with pytest.raises(ValueError, match="no single row"):
            scores()
        with pytest.raises(TypeError, match="chains and draws"):
            bn.pymc.compute_log_likelihood({"h": LABELS[None]})
    with bn.pymc.model(bn.Stumps().tally(X, Y)), pytest.raises(ValueError, match="to_arviz"):
        scores()
