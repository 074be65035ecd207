"""NoisyBernoulli, the prior on eta, and the models made from them."""

import dask.array as da
import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from pymc.logprob.utils import ParameterValueError
from pymc_cases import thresholds
from scipy import stats
from scipy.integrate import cumulative_trapezoid
from scipy.special import expit, log_expit, logsumexp

import bayesnoise as bn

NoisyBernoulli = bn.pymc.NoisyBernoulli


def log_density(model):
    """Return the log density as a function of logit(eta) and the discrete variable."""
    model = pm.model.transform.conditioning.remove_value_transforms(model)
    logp = model.compile_logp()
    return lambda **point: float(logp({name: np.asarray(x) for name, x in point.items()}))


@pytest.mark.parametrize("p", [[0, 1], [False, True], [0.0, 1.0], [0.25, 0.9]])
@pytest.mark.parametrize("rates", [{"eta": 0.2}, {"eta0": 0.05, "eta1": 0.4}])
def test_log_probability_and_draws_follow_the_xor(p, rates):
    eta0, eta1 = rates.get("eta0", 0.2), rates.get("eta1", 0.2)
    one = np.array(p) * (1 - eta1) + (1 - np.array(p)) * eta0
    label = NoisyBernoulli.dist(p, **rates)
    found = np.exp(pm.logp(label, np.array([[0], [1], [2], [-1]])).eval())
    np.testing.assert_allclose(found, [1 - one, one, [0, 0], [0, 0]], rtol=1e-6)
    draws = pm.draw(NoisyBernoulli.dist(p, **rates, shape=(20_000, 2)), random_seed=0)
    np.testing.assert_allclose(draws.mean(0), one, atol=0.012)


def test_likelihood_refuses_what_is_no_probability():
    for rates in ({}, {"eta0": 0.1}, {"eta": 0.1, "eta1": 0.1}):
        with pytest.raises(ValueError, match="either eta, or both"):
            NoisyBernoulli.dist(1, **rates)
    with pytest.raises(ValueError, match=r"p must lie in \[0, 1\]"):
        NoisyBernoulli.dist([-1, 1], 0.1)
    eta = pt.dscalar()
    with pytest.raises(ParameterValueError), np.errstate(invalid="ignore"):
        pm.logp(NoisyBernoulli.dist(1, eta), 1).eval({eta: 1.5})


def test_missing_labels_are_imputed():
    with pm.Model() as model, pytest.warns(pm.exceptions.ImputationWarning):
        NoisyBernoulli("y", [0, 1, 1], 0.1, observed=np.ma.masked_equal([0, 9, 1], 9))
    assert float(model.compile_logp()(model.initial_point())) == pytest.approx(3 * np.log(0.9))


@pytest.mark.parametrize(
    ("lam", "noise", "support", "span"),
    [
        (0.001, None, "half", (-4200, -3600)),
        (0.5, stats.beta(2, 8), "half", (-40, 0)),
        (1, stats.uniform(0.1, 0.6), "full", (-np.log(9) + 1e-9, np.log(7 / 3) - 1e-9)),
        (3, stats.expon(scale=0.1), "half", (-8, 0)),
        (1e4, None, "half", (-2, 0)),
        (1e4, None, "full", (-2, 2)),
    ],
)
def test_prior_and_its_forward_draws_are_p_lambda(lam, noise, support, span):
    theta = np.linspace(*span, 40_001)
    low, high = log_expit(theta), log_expit(-theta)
    expected = -50 / lam * np.logaddexp(lam * low, lam * high) + low + high
    expected += 0 if noise is None else noise.logpdf(expit(theta))
    below = cumulative_trapezoid(np.exp(expected - expected.max()), theta, initial=0)
    expected -= expected.max() + np.log(below[-1])
    with pm.Model() as model:
        bn.pymc.noise_prior(m=50, lam=lam, noise=noise, support=support, shape=len(theta))
    np.testing.assert_allclose(pm.logp(model["logit_eta"], theta).eval(), expected, atol=1e-5)
    draws = pm.draw(model["logit_eta"], random_seed=0)
    assert stats.kstest(np.interp(draws, theta, below / below[-1]), "uniform").pvalue > 0.001


@pytest.mark.parametrize(
    ("lam", "noise"), [(0.001, None), (1e4, None), (2, stats.expon(scale=0.1))]
)
def test_gradient_is_finite_and_right(lam, noise):
    with pm.Model() as model:
        eta = bn.pymc.noise_prior(m=50, lam=lam, noise=noise)
        NoisyBernoulli("y", [0, 1, 1], eta, observed=[0, 0, 1])
    ((name, start),) = model.initial_point().items()
    logp = model.compile_logp()
    with np.errstate(all="ignore"):
        slope = (logp({name: start + 1e-6}) - logp({name: start - 1e-6})) / 2e-6
        assert model.compile_dlogp()({name: start}) == pytest.approx([slope], rel=1e-4)


@pytest.mark.parametrize("lam", [0.001, "sqrt", 1e4])
def test_explicit_counted_and_marginal_models_agree_with_the_definition(lam):
    P, y = thresholds()
    prior, errors = np.arange(1, 10) / 45, (y[:, None] != P).sum(0)
    rows, counts = bn.Columns(prior).tally(P, y), bn.tally_errors(errors, 40, prior=prior)
    explicit, counted = (log_density(bn.pymc.model(t, lam=lam)) for t in (rows, counts))
    marginal = log_density(bn.pymc.model(rows, lam=lam, marginalize=True))
    value, gaps = 40**0.5 if lam == "sqrt" else lam, []
    for theta in np.array([-1.5, -0.7]) / min(value, 1):
        low, high = log_expit(theta), log_expit(-theta)
        joint = np.log(prior) + (errors + 1) * low + (41 - errors) * high
        joint -= 40 / value * np.logaddexp(value * low, value * high)
        with np.errstate(all="ignore"):
            gaps += [
                f(logit_eta=theta, h=h) - joint[h] for f in (explicit, counted) for h in (0, 5)
            ]
            gaps.append(marginal(logit_eta=theta) - logsumexp(joint))
    assert np.ptp(gaps) < 1e-8


def test_a_prior_too_small_for_a_float_still_counts():
    logp = log_density(bn.pymc.model(bn.tally_errors([5, 5], 50, log_prior=[0, -5000]), noise=0.1))
    assert logp(h=1) - logp(h=0) == pytest.approx(-5000)


def test_marginal_model_holds_one_term_for_each_distinct_count():
    tally = bn.tally_errors(np.arange(100_000) % 7, m=10**6)
    graph = bn.pymc.model(tally, marginalize=True).logp()
    constants = [v.data for v in pytensor.graph.ancestors([graph]) if hasattr(v, "data")]
    assert max(map(np.size, constants)) == 7


def test_compiled_workflow_on_stumps():
    rng = np.random.default_rng(0)
    X = rng.random((60, 2))
    tally = bn.Stumps().tally(X, (X[:, 1] > 0.5) ^ (rng.random(60) < 0.15))
    post, idata = bn.full_bayes(tally), bn.pymc.sample(tally, draws=500, chains=2, rng=0)
    with bn.pymc.model(tally) as model:
        prior = pm.sample_prior_predictive(300, random_seed=0)
        scores = pm.compute_log_likelihood(idata, extend_inferencedata=False, progressbar=False)
        pm.set_data({"X": (new := rng.random((7, 2)))})
        labels = pm.sample_posterior_predictive(idata, random_seed=0, progressbar=False)
    assert prior.prior_predictive["y"].shape == (1, 300, 60)
    assert stats.kstest(2 * prior.prior["eta"].values.ravel(), "uniform").pvalue > 0.001
    k, eta = idata.posterior["errors"], idata.posterior["eta"]
    np.testing.assert_allclose(scores["y"].sum("row"), k * np.log(eta) + (60 - k) * np.log1p(-eta))
    found = labels.posterior_predictive["y"].mean(("chain", "draw"))
    np.testing.assert_allclose(found, post.predict_proba(new)[:, 1], atol=0.05)
    assert max(v.get_value().size for v in model.data_vars) == 60


@pytest.mark.parametrize("n", [1, 3])
def test_new_rows_are_predicted_when_one_column_has_all_the_mass(n):
    y = np.arange(50) % 2
    tally = bn.Columns().tally(np.column_stack([1 - y, y]), y)
    idata = bn.pymc.sample(tally, draws=100, chains=1, rng=0)
    with bn.pymc.model(tally):
        pm.set_data({"X": np.tile([0, 1], (n, 1))})
        labels = pm.sample_posterior_predictive(idata, random_seed=0, progressbar=False)
        assert labels.posterior_predictive["y"].shape == (1, 100, n)
        assert labels.posterior_predictive["y"].mean() > 0.93
        pm.set_data({"X": np.ones((n, 3))})
        with pytest.raises(ValueError, match="predictions of all 2 hypotheses"):
            pm.sample_posterior_predictive(idata, progressbar=False)


def test_a_table_with_text_and_gaps_has_an_explicit_model():
    X = pd.DataFrame({"a": list("uvuvuw"), "b": [1, 2, np.nan, 4, 5, 6]})
    tally = bn.Stumps().tally(X, list("nynynn"))
    logp = log_density(bn.pymc.model(tally, noise=0.25))
    found = np.array([logp(h=h) for h in range(len(tally.errors))])
    expected = tally.log_prior + tally.errors * np.log(0.25) + (6 - tally.errors) * np.log(0.75)
    np.testing.assert_allclose(found, expected)


def test_model_refuses_with_a_remedy():
    tally = bn.tally_errors([1, 2], 10)
    for lam in (0, np.inf):
        with pytest.raises(ValueError, match=r"lam above 0 and finite.*to_arviz"):
            bn.pymc.model(tally, lam=lam)
    with pytest.raises(ValueError, match="nothing is left to sample"):
        bn.pymc.model(tally, noise=0.1, marginalize=True)
    with pytest.raises(TypeError, match="tally must be a Tally"):
        bn.pymc.model(bn.full_bayes(tally))


@pytest.mark.parametrize("form", ["rows", "counts", "no list", "marginal"])
def test_an_intervention_on_eta_reaches_the_likelihood_in_every_form(form):
    P, y = thresholds()
    tally = {
        "counts": bn.tally_errors([10, 14], 40),
        "no list": bn.Stumps(bounds=(0, 9)).tally(P.sum(axis=1, keepdims=True), y),
    }.get(form, bn.Columns().tally(P, y))
    model, spectrum = bn.pymc.model(tally, marginalize=form == "marginal"), tally.spectrum
    for eta in (0.05, 0.45):
        done = pm.do(model, {"eta": eta})
        point = done.initial_point()
        terms = np.arange(41) * np.log(eta) + np.arange(40, -1, -1) * np.log1p(-eta)
        if form == "marginal":
            expected = logsumexp(spectrum.log_mass + terms)
        else:
            expected = terms[point["errors"] if form == "no list" else tally.errors[point["h"]]]
        assert done.compile_fn(done.datalogp, inputs=done.value_vars, on_unused_input="ignore")(
            point
        ) == pytest.approx(expected)
    with pytest.raises(RuntimeError, match="could not be derived"):
        pm.observe(model, {"eta": np.array(0.05)}).logp()
    # The flat prior on eta has the density 2 eta (1 - eta) in logit(eta).
    observed = pm.observe(model, {"logit_eta": np.array(np.log(0.45 / 0.55))})
    rest = {value.name: point[value.name] for value in observed.value_vars}
    found = observed.compile_fn(observed.datalogp, inputs=observed.value_vars)(rest)
    assert found == pytest.approx(expected + np.log(2 * 0.45 * 0.55))


@pytest.mark.parametrize("rows", [True, False])
def test_an_intervention_replaces_a_known_rate(rows):
    tally = bn.Columns().tally(*thresholds()) if rows else bn.tally_errors([10, 14], 40)
    model, errors = bn.pymc.model(tally, noise=0.1), tally.errors[1]
    expected = errors * np.log(0.3) + (40 - errors) * np.log(0.7) - np.log(len(tally.errors))
    assert log_density(pm.do(model, {"eta": 0.3}))(h=1) == pytest.approx(expected)
    with pytest.raises(ValueError, match="variable or deterministic"):
        pm.observe(model, {"eta": 0.3})


def test_predictions_in_dask_have_an_explicit_model():
    P, y = thresholds()
    tally = bn.Columns().tally(da.from_array(P, chunks=(20, 9)), y)
    logp, errors = log_density(bn.pymc.model(tally, noise=0.25)), (y[:, None] != P).sum(0)
    expected = errors * np.log(0.25) + (40 - errors) * np.log(0.75) - np.log(9)
    np.testing.assert_allclose([logp(h=h) for h in range(9)], expected)


@pytest.mark.parametrize("wrap", [list, np.array, pd.Series, lambda y: pm.Data("data", y)])
def test_observed_values_that_are_not_labels_are_refused(wrap):
    with pm.Model(), pytest.raises(ValueError, match="0 or 1, but has 0.05, 0.95"):
        bn.pymc.NoisyBernoulli("y", [0, 1, 1], 0.1, observed=wrap([0.05, 0.95, 1.0]))


def test_observed_floats_and_gaps_are_labels():
    with pm.Model() as model, pytest.warns(pm.exceptions.ImputationWarning):
        bn.pymc.NoisyBernoulli("y", [0, 1, 1], 0.1, observed=np.array([0.0, np.nan, 1.0]))
    assert model.rvs_to_values[model["y_observed"]].data.tolist() == [0, 1]
