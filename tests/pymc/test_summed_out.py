"""The summed-out potential against enumeration, and votes from the draws of every kind of model."""

import arviz as az
import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from pymc_cases import (
    QUIET,
    assert_mean,
    by_group,
    separated_rows,
    sites,
    stump_labels,
    unwarned,
)
from scipy.special import logsumexp, softmax

import bayesnoise as bn

X, SITE, Y = sites()
LABELS = stump_labels(X)
NEW = sites(7, seed=5)[0]


def loglik(y, eta):
    return pm.logp(bn.pymc.NoisyBernoulli.dist([0, 1], eta[:, None]), y[:, None])


def site_model(rows=X, y=Y):
    with pm.Model() as model:
        eta, site = pm.Beta("eta", 1, 4, shape=2), pm.Data("site", SITE[: len(y)])
        bn.pymc.summed_out("h", bn.Stumps(), rows, loglik(y, eta[site]))
    return model


@pytest.fixture(scope="module")
def site_draws():
    with site_model(), pytensor.config.change_flags(mode="FAST_COMPILE"):
        return pm.sample(300, tune=100, chains=1, random_seed=0, **QUIET)


def test_rates_for_sites_match_enumeration(site_draws, tmp_path):
    q, rates, _ = by_group(LABELS, Y, SITE)
    assert_mean(site_draws.posterior["eta"], rates)
    site_draws.to_netcdf(tmp_path / "draws.nc")
    found = bn.pymc.vote(az.from_netcdf(tmp_path / "draws.nc"), NEW[["b", "a"]], model=site_model())
    np.testing.assert_allclose(found, q @ stump_labels(X, NEW), atol=0.03)


def test_the_value_and_gradient_are_exact_with_trusted_rows_too():
    values = np.random.default_rng(0).normal(size=(30, 2))
    values[[3, 8], [0, 1]] = -np.inf
    given = pt.dmatrix()
    with pm.Model():
        evidence = bn.pymc.summed_out("h", bn.Stumps(), X, given)
    both = pytensor.function([given], [evidence, pt.grad(2 * evidence, given)])
    terms = values[np.arange(30), LABELS.astype(int)].sum(axis=1)
    value, gradient = both(values)
    assert value == pytest.approx(logsumexp(terms) - np.log(len(terms)))
    np.testing.assert_allclose(gradient[:, 1], 2 * softmax(terms) @ LABELS, atol=1e-12)
    np.testing.assert_allclose(gradient.sum(axis=1), 2)
    assert both(np.where(Y[:, None] == [0, 1], 0, -np.inf))[0] == -np.inf
    assert np.isnan(both(values * np.nan)[0])
    with pytest.raises(ValueError, match=r"shape \(30, 2\)"):
        both(values.T)
    with pm.Model(), pytest.raises(ValueError, match="axis=1"):
        bn.pymc.summed_out("h", bn.Stumps(), X, values.T)


@pytest.mark.filterwarnings("ignore:`find_MAP` will:FutureWarning")
def test_find_map_is_empirical_bayes():
    post = bn.empirical_bayes(bn.Stumps().tally(X, Y))
    with pm.Model():
        bn.pymc.summed_out("h", bn.Stumps(), X, loglik(Y, pm.Uniform("eta", 0, 0.5, shape=1)))
        best = pm.find_MAP(progressbar=False)
        assert best["eta"] == pytest.approx([post.eta], abs=1e-4)
        np.testing.assert_allclose(bn.pymc.vote(best, NEW), post.vote(NEW), atol=1e-3)


def test_compiled_smc_weighs_separated_modes():
    hypotheses, predictions, y = separated_rows()
    with pm.Model():
        eta = pm.Uniform("eta", 0, 0.5, shape=1)
        bn.pymc.summed_out("h", hypotheses, predictions, loglik(y, eta))
        idata = pm.sample_smc(1000, chains=1, random_seed=0, **QUIET)
        assert bn.pymc.vote(idata, [[1, 0]]) == pytest.approx([0.9], abs=0.06)


def test_a_vote_refuses_the_draws_of_another_model(site_draws):
    changed = site_model()
    pm.set_data({"site": 1 - SITE}, model=changed)
    for model, message in [
        (site_model(X[:20], Y[:20]), "fingerprint is of another class"),
        (site_model(X * 2), "fingerprint is of another class"),
        (site_model(y=Y[::-1]), "likelihood has changed"),
        (changed, "likelihood has changed"),
        (pm.do(site_model(), {"eta": [0.1, 0.1]}), "likelihood has changed"),
        (pm.Model(), "no hypothesis class"),
    ]:
        with pytest.raises(ValueError, match=message):
            bn.pymc.vote(site_draws, NEW, model=model)
    with pytest.raises(TypeError, match="Pass model=model"):
        bn.pymc.vote(site_draws, NEW)
    with pytest.raises(ValueError, match="needs draws of 'eta'"):
        bn.pymc.vote({"rate": np.zeros((2, 9))}, NEW, model=site_model())


def test_a_vote_from_clean_labels_needs_their_draws_and_no_likelihood():
    with pm.Model() as model:
        bn.pymc.CleanLabels("h", bn.Stumps(), X)
    with pytest.warns(bn.BayesNoiseWarning, match="no fingerprint"):
        found = bn.pymc.vote({"h": LABELS[None]}, NEW, model=model)
    np.testing.assert_allclose(found, stump_labels(X, NEW).mean(axis=0))
    for draws, message in [
        ({"eta": [[0.1]]}, "needs draws of 'h'"),
        ({"h": LABELS[None, :, :20]}, "each of 30 rows"),
        ({"h": Y[None, None]}, "no hypothesis gives"),
    ]:
        with pytest.raises(ValueError, match=message):
            bn.pymc.vote(draws, NEW, model=model)
    with pytest.raises(ValueError, match="fixed by pm.do"):
        bn.pymc.vote({"h": LABELS[None]}, NEW, model=pm.do(model, {"h": Y}))


@pytest.mark.parametrize("rule", [bn.full_bayes, bn.empirical_bayes, bn.mdl])
@pytest.mark.parametrize("hypotheses", [bn.Stumps(), bn.Trees(2)], ids=["stumps", "trees"])
def test_a_vote_from_an_export_is_the_posteriors_own(hypotheses, rule, tmp_path):
    post = unwarned(rule, hypotheses.tally(X, Y))
    post.to_arviz(rng=0, posterior_predictive=False).to_netcdf(tmp_path / "draws.nc")
    idata = az.from_netcdf(tmp_path / "draws.nc")
    found = bn.pymc.vote(idata, NEW[["b", "a"]], model=bn.pymc.model(hypotheses.tally(X, Y)))
    np.testing.assert_allclose(found, post.vote(NEW), atol=0.03)
    with pytest.raises(ValueError, match="fingerprint is of another class"):
        bn.pymc.vote(idata, NEW, model=bn.pymc.model(hypotheses.tally(X * 2, Y)))


@pytest.mark.parametrize("marginalize", [False, True])
def test_plain_draws_of_the_papers_model_carry_the_fingerprint(marginalize):
    tally = bn.Trees(2).tally(X, Y)
    post = unwarned(bn.full_bayes, tally)
    with bn.pymc.model(tally, marginalize=marginalize) as model:
        step = pm.Slice() if marginalize else bn.pymc.Collapsed(model.free_RVs, post)
        idata = pm.sample(150, step=step, tune=20, chains=1, random_seed=0, **QUIET)
        np.testing.assert_allclose(bn.pymc.vote(idata, NEW), post.vote(NEW), atol=0.05)
    with pytest.raises(ValueError, match="fingerprint is of another class"):
        bn.pymc.vote(idata, NEW, model=bn.pymc.model(bn.Trees(2).tally(X[:25], Y[:25])))


def test_draws_without_their_evidence_cannot_vouch_for_the_labels(site_draws):
    rates_alone = {"eta": site_draws.posterior["eta"].to_numpy()[:, ::10]}
    with pytest.warns(bn.BayesNoiseWarning, match="with all its variables"):
        bn.pymc.vote(rates_alone, NEW, model=site_model())


def test_a_model_with_no_class_is_sent_to_pymcs_own_log_likelihood(site_draws):
    with pm.Model(), pytest.raises(ValueError, match=r"NoisyRatings.*pm\.compute_log_likelihood"):
        bn.pymc.compute_log_likelihood(site_draws)
