"""Separated modes: each chain must give each its exact mass, or R-hat must show that it did not."""

import arviz as az
import numpy as np
import pymc as pm
import pytest
from all_trees import list_trees
from pymc_cases import QUIET, parallel_draws
from scipy.special import betainc, betaincinv, betaln, logit, softmax

import bayesnoise as bn
from bayesnoise.pymc._jumping_nuts import _density, modes_of
from bayesnoise.pymc._jumps import Jumps
from bayesnoise.pymc._step import ExactStep

RUN = {"chains": 2, "random_seed": 0, **QUIET}


def log_evidence(wrong, site):
    """Return log P(y | h) from errors by hypothesis and row, for uniform rates below 1/2."""
    members = np.equal.outer(site, np.unique(site)).astype(int)
    a = 1 + wrong @ members
    b = 1 + ~wrong @ members
    return (betaln(a, b) + np.log(betainc(a, b, 0.5))).sum(axis=1)


def rivals(sites, mass=0.7, m=240):
    """Return two columns that fit the labels very differently, and a prior that evens them out."""
    rng = np.random.default_rng(0)
    site, y = np.arange(m) % sites, rng.integers(2, size=m)
    wrong = rng.random((2, m)) < [[0.01], [0.4]]
    log_prior = np.log([mass, 1 - mass]) - log_evidence(wrong, site)
    return bn.Columns(log_prior=log_prior), y[:, None] ^ wrong.T, y, site


def rivals_model(sites, mass=0.7, summed=False):
    hypotheses, P, y, site = rivals(sites, mass)
    with pm.Model() as model:
        eta = pm.Uniform("eta", 0, 0.5, shape=sites)[site]
        if summed:
            label = bn.pymc.NoisyBernoulli.dist([0, 1], eta[:, None])
            bn.pymc.summed_out("h", hypotheses, P, pm.logp(label, y[:, None]))
        else:
            bn.pymc.NoisyBernoulli("y", bn.pymc.CleanLabels("h", hypotheses, P), eta, observed=y)
    return model


class ExactRates(ExactStep):
    """Draws uniform rates below 1/2 given h, in a hundredth of the time of interpreted NUTS."""

    name = "exact_rates"

    def __init__(self, vars, y, site, **unused):
        self.vars, self.y, self.site, self.rng = vars, y, site, np.random.default_rng()

    def step(self, point):
        wrong = (point["h_coded__"] == 2**21)[:, None] != self.y.reshape(len(self.y), -1)
        a = 1 + np.bincount(self.site, wrong.ravel())
        b = 1 + np.bincount(self.site, ~wrong.ravel())
        eta = betaincinv(a, b, self.rng.random(len(a)) * betainc(a, b, 0.5))
        return point | {"eta_interval__": logit(2 * eta)}, [{"tune": self.tune}]


def exact_rates(y, site):
    return ExactRates(pm.modelcontext(None).continuous_value_vars, y, site)


def assert_each_chain_gives(mass, inside):
    for chain in np.asarray(inside, float):
        ess = float(az.ess(chain[None], method="mean"))
        assert ess > 30
        assert abs(chain.mean() - mass) < 3.5 * np.sqrt(mass * (1 - mass) / ess)


@pytest.mark.parametrize("sites", [1, 5, 20])
def test_each_chain_gives_a_separated_mode_its_mass(sites):
    _, P, y, site = rivals(sites)
    with rivals_model(sites):
        idata = pm.sample(200, tune=3, step=exact_rates(y, site), **RUN)
    assert_each_chain_gives(0.7, (idata.posterior["h"] == P[:, 0]).all("h_dim_0"))


def test_two_annotators_who_follow_different_trees_each_get_their_mass():
    rng = np.random.default_rng(0)
    X = np.tile(np.indices((2, 2, 2)).reshape(3, -1).T, (10, 1)).astype(bool)
    Y = np.column_stack([X[:, 0] ^ X[:, 1], X[:, 1] ^ X[:, 2]])
    Y[rng.permutation(80)[:4], 0] ^= True
    Y[rng.permutation(80)[:4], 1] ^= True
    trees, annotator = bn.Trees(2), np.tile([0, 1], 80)
    every = list_trees(X.T, [0, 1, 2], 2, trees.split)
    wrong = (every.predictions[:, :, None] != Y).reshape(-1, 160)
    q = softmax(np.log(every.prior) + log_evidence(wrong, annotator))
    mass = q[(every.predictions == X[:, 0] ^ X[:, 1]).all(axis=1)].sum()
    assert 0.1 < mass < 0.9
    with pm.Model():
        h, eta = bn.pymc.CleanLabels("h", trees, X), pm.Uniform("eta", 0, 0.5, shape=2)
        bn.pymc.NoisyBernoulli("y", h[:, None], eta, observed=Y.astype(int))
        idata = pm.sample(120, tune=3, step=exact_rates(Y, annotator), **RUN)
    assert_each_chain_gives(mass, (idata.posterior["h"] == X[:, 0] ^ X[:, 1]).all("h_dim_0"))


@pytest.mark.parametrize("summed", [False, True], ids=["CleanLabels", "summed_out"])
def test_default_steps_jump_in_serial_and_parallel_chains(summed):
    with rivals_model(1, summed=summed):
        idata = parallel_draws(100, tune=30)
        found = bn.pymc.vote(idata, [[1, 0]])
    inside = idata.posterior["eta"][..., 0] < 0.15
    assert_each_chain_gives(0.7, inside)
    assert found == pytest.approx([float(inside.mean())])
    assert {"jumped", "diverging"} <= set(idata.sample_stats)


@pytest.mark.parametrize("summed", [False, True], ids=["CleanLabels", "summed_out"])
def test_a_mode_with_all_the_mass_is_found_though_the_start_leads_elsewhere(summed):
    with rivals_model(1, mass=1 - 1e-9, summed=summed):
        idata = pm.sample(10, tune=20, target_accept=0.9, **RUN)
    assert (idata.posterior["eta"] < 0.15).all()


def test_chains_start_in_different_modes_so_r_hat_shows_failed_jumps(monkeypatch):
    monkeypatch.setattr("bayesnoise.pymc._jumps._carry", lambda theta, *modes: theta)
    _, _, y, site = rivals(1)
    with rivals_model(1):
        idata = pm.sample(30, tune=5, step=exact_rates(y, site), **RUN)
    assert not idata.sample_stats["jumped"].any()
    assert az.rhat(idata.posterior["eta"][..., 0].to_numpy()) > 1.5


@pytest.mark.parametrize("summed", [False, True], ids=["CleanLabels", "summed_out"])
def test_a_discrete_rate_jumps_too(summed):
    _, P, y, _ = rivals(1)
    rates, errors = np.array([0.01, 0.2, 0.4]), (y[:, None] != P).sum(axis=0)[:, None]
    log_likelihood = errors * np.log(rates) + (240 - errors) * np.log1p(-rates)
    log_prior = np.log([0.7, 0.3]) - np.logaddexp.reduce(log_likelihood, axis=1)
    hypotheses = bn.Columns(log_prior=log_prior)
    with pm.Model():
        eta = pm.math.constant(rates)[pm.Categorical("kind", np.ones(3) / 3)]
        if summed:
            label = bn.pymc.NoisyBernoulli.dist([0, 1], eta)
            bn.pymc.summed_out("h", hypotheses, P, pm.logp(label, y[:, None]))
        else:
            bn.pymc.NoisyBernoulli("y", bn.pymc.CleanLabels("h", hypotheses, P), eta, observed=y)
        idata = pm.sample(150, tune=5, **RUN)
    assert_each_chain_gives(0.7, idata.posterior["kind"] == 0)
    assert idata.sample_stats["jumped"].any()


def test_mirror_modes_are_both_sampled_and_a_bound_ends_the_warning():
    rng = np.random.default_rng(0)
    X = rng.random((100, 2))
    y = (X[:, 0] > 0.5) ^ (rng.random(100) < 0.1)

    def sample(top, draws):
        with pm.Model():
            h, eta = bn.pymc.CleanLabels("h", bn.Stumps(), X), pm.Uniform("eta", 0, top)
            bn.pymc.NoisyBernoulli("y", h, eta, observed=y.astype(int))
            return pm.sample(draws, tune=0, step=pm.Metropolis([eta]), **RUN).posterior["eta"]

    with pytest.warns(bn.BayesNoiseWarning, match="bound the rates"):
        assert_each_chain_gives(0.5, sample(1, 100) > 0.5)
    sample(0.5, 4)


def test_no_chain_stays_at_a_light_peak_that_a_jittered_start_leads_to():
    rng = np.random.default_rng(2)
    X = rng.random((200, 2))
    Y = (X > 0.5) ^ (rng.random((200, 2)) < [0.09, 0.04])
    with pm.Model():
        label = bn.pymc.NoisyBernoulli.dist([[0], [1]], pm.Uniform("eta", 0, 0.5, shape=2))
        bn.pymc.summed_out("h", bn.Stumps(), X, pm.logp(label, Y[:, None].astype(int)).sum(-1))
        starts = [{"eta": np.array([0.09, 0.45])}, {"eta": np.array([0.45, 0.04])}]
        eta = pm.sample(10, tune=20, initvals=starts, **RUN).posterior["eta"]
    assert (eta[..., 1] < eta[..., 0]).all()


@pytest.mark.parametrize("mass", [1e-5, 1e-20], ids=["weighed", "too low to weigh"])
def test_a_chain_jumps_out_of_a_peak_that_is_too_light_to_matter(mass):
    model = rivals_model(1, mass=mass, summed=True)
    modes = modes_of(model)["h"]
    assert [mode.matters for mode in modes] == [True, False]
    jumps = Jumps(_density(model, "h"), modes)
    point, rng = {"eta_interval__": logit([0.02])}, np.random.default_rng(0)
    for _ in range(5):
        point, _, _ = jumps.move(point, rng)
    assert point["eta_interval__"] > 0


def test_nuts_keeps_a_model_with_one_peak_to_itself():
    # PyMC gives nutpie, and its own initialisation of NUTS, only to such a model.
    _, P, y, _ = rivals(1)
    with pm.Model() as model:
        label = bn.pymc.NoisyBernoulli.dist([0, 1], pm.Uniform("eta", 0, 0.5))
        bn.pymc.summed_out("h", bn.Columns(), P, pm.logp(label, y[:, None]))
    assert list(pm.sampling.mcmc.assign_step_methods(model)[1]) == [pm.NUTS]


def test_draws_of_a_chosen_sampler_that_missed_a_heavy_mode_get_a_warning():
    with rivals_model(1, mass=0.9, summed=True):
        idata = pm.sample(20, tune=30, step=pm.NUTS(), **RUN)
        with pytest.warns(bn.BayesNoiseWarning, match="missed a mode of 'h' that holds about [89]"):
            assert bn.pymc.vote(idata, [[1, 0]]) < 0.01
