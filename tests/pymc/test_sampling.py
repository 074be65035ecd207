"""The samplers against exact enumeration, and the audit on right and wrong draws."""

import pickle

import arviz as az
import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from pymc_cases import QUIET, enumerated, script, separated_modes, thresholds, unwarned
from scipy import stats

import bayesnoise as bn

TALLY = bn.Columns().tally(*thresholds())


def shares(idata, size):
    return (
        np.bincount(idata.posterior["h"].values.ravel(), minlength=size) / idata.posterior["h"].size
    )


def assert_matches_enumeration(idata, **prior):
    q, eta = enumerated(TALLY.errors, 40, **prior)
    draws = idata.posterior["eta"].values
    ess = float(az.ess(draws))
    assert ess > 100
    assert abs(draws.mean() - eta) < 4 * draws.std() / np.sqrt(ess)
    assert (np.abs(shares(idata, 9) - q) < 4 * np.sqrt(q * (1 - q) / ess) + 1 / ess).all()


@pytest.mark.parametrize(
    ("method", "noise", "lam"),
    [
        *[("collapsed", noise, lam) for noise in (None, stats.beta(2, 20)) for lam in (0.5, 1, 6)],
        # The model's density is tested for every prior in test_parts.py.
        ("nuts", None, 0.5),
        ("nuts", stats.beta(2, 20), 6),
    ],
)
def test_mcmc_agrees_with_enumeration(method, noise, lam):
    run = {"draws": 700, "chains": 1, "tune": 100, "rng": 0, **QUIET}
    idata = bn.pymc.sample(TALLY, lam=lam, noise=noise, method=method, **run)
    assert_matches_enumeration(idata, lam=lam, noise=noise)
    assert bn.pymc.audit(idata, bn.full_bayes(TALLY, lam=lam, noise=noise)).ok


def test_nuts_takes_any_scipy_prior():
    noise = stats.truncnorm(-1, 3, loc=0.1, scale=0.05)
    idata = bn.pymc.sample(
        TALLY, noise=noise, method="nuts", draws=600, chains=1, tune=150, rng=0, **QUIET
    )
    assert_matches_enumeration(idata, noise=noise)


@pytest.mark.parametrize("lam", [0.001, 1e4])
def test_compiled_nuts_is_stable_at_extreme_lambda(lam):
    idata = bn.pymc.sample(
        TALLY, lam=lam, method="nuts", draws=600, chains=1, tune=300, rng=0, **QUIET
    )
    assert bn.pymc.audit(idata, unwarned(bn.full_bayes, TALLY, lam=lam)).ok


def test_default_gets_separated_modes_right():
    idata = bn.pymc.sample(separated_modes(), rng=0)
    assert shares(idata, 2)[0] == pytest.approx(0.9, abs=0.02)
    audit = bn.pymc.audit(idata, bn.full_bayes(separated_modes()))
    assert audit.ok
    np.testing.assert_allclose(
        audit.modes[["eta", "exact"]], [[0.007, 0.9], [0.2, 0.1]], atol=0.003
    )


def test_compiled_smc_finds_both_modes_and_can_be_saved(tmp_path):
    tally = separated_modes()
    idata = bn.pymc.sample(tally, method="smc", draws=1000, chains=2, rng=0, **QUIET)
    assert shares(idata, 2)[0] == pytest.approx(0.9, abs=0.06)
    idata.to_netcdf(tmp_path / "smc.nc")
    evidence = az.from_netcdf(tmp_path / "smc.nc").sample_stats["log_marginal_likelihood"][:, -1]
    np.testing.assert_allclose(evidence, bn.full_bayes(tally).log_evidence, atol=0.4)


def test_audit_fails_the_categorical_baseline_on_all_stumps(monkeypatch):
    benchmark = script("benchmarks/samplers.py", monkeypatch)
    tally = bn.Stumps().tally(*benchmark["stumps"]())
    model = benchmark["by_hand"](tally.errors, 569, summed=False)
    idata = pm.sample(200, tune=100, chains=2, model=model, random_seed=0, **QUIET)
    audit = bn.pymc.audit(idata, bn.full_bayes(tally))
    assert len(tally.errors) > 30_000
    assert not audit.ok
    assert audit.total_variation > 0.3


def test_audit_rarely_fails_correct_draws(monkeypatch):
    false_alarms = script("benchmarks/calibration.py", monkeypatch)["false_alarms"]
    assert false_alarms(bn.full_bayes(TALLY), 100, draws=250) < 5


def test_audit_sees_through_r_hat_of_an_index():
    post, rng = bn.full_bayes(bn.tally_errors(np.full(400, 20), m=100)), np.random.default_rng(0)
    h = 4 * rng.integers(100, size=(4, 1000))
    disjoint = h + np.arange(4)[:, None] % 2
    assert az.rhat(disjoint) < 1.01
    audit = bn.pymc.audit({"index": disjoint}, post, h="index")
    assert not audit.ok
    assert audit.total_variation == pytest.approx(0.5, abs=0.01)


def test_audit_expects_the_distance_that_simulation_gives():
    post = bn.full_bayes(TALLY)
    draws = np.random.default_rng(0).choice(9, (4, 500), p=post.probabilities)
    row = bn.pymc.audit({"h": draws}, post).table.loc["h"]
    counts = np.random.default_rng(1).multinomial(round(row["ess"]), post.probabilities, 20_000)
    simulated = np.abs(counts / round(row["ess"]) - post.probabilities).sum(1) / 2
    assert row["by_chance"] == pytest.approx(simulated.mean(), rel=0.02)
    assert np.quantile(simulated, 0.9975) < row["limit"] < 0.06


def test_audit_fails_the_wrong_lambda_and_unmixed_chains():
    assert not bn.pymc.audit(bn.full_bayes(TALLY, lam=1.3).to_arviz(rng=0), bn.full_bayes(TALLY)).ok
    halves = bn.full_bayes(bn.tally_errors([20, 20], m=100))
    assert "disagree" in bn.pymc.audit({"h": np.repeat([[0], [1]], 500, axis=1)}, halves).verdict


@pytest.mark.parametrize("names", [("h",), ("eta",), ("h", "eta")])
def test_audit_displays_plots_and_pickles(names):
    post = bn.full_bayes(TALLY)
    draws = post.to_arviz(draws=200, rng=0).posterior
    audit = pickle.loads(pickle.dumps(bn.pymc.audit({n: draws[n] for n in names}, post)))
    assert "PASSED" in repr(audit)
    assert "total variation" in audit._repr_html_()
    assert audit.plot().get_title("left").startswith("Audit passed")


@pytest.mark.parametrize(
    ("draws", "names", "message"),
    [
        ({"x": np.zeros((2, 9))}, {}, "none of which"),
        ({"h": np.zeros((2, 9))}, {"eta": "rate"}, "no variable 'rate'"),
        ({"h": np.full((2, 9), 9)}, {}, "whole numbers in 0..8"),
        ({"eta": np.full((2, 9), 2.0)}, {}, r"lie in \[0, 1\]"),
        ({"h": np.zeros((90, 4))}, {}, r"shape \(chains, draws\)"),
    ],
)
def test_audit_names_bad_draws(draws, names, message):
    with pytest.raises(ValueError, match=message):
        bn.pymc.audit(draws, bn.full_bayes(TALLY), **names)


@pytest.mark.parametrize(("sampler", "runs"), [("exact", 150), ("default", 20)])
def test_simulation_based_calibration(sampler, runs, monkeypatch):
    benchmark = script("benchmarks/calibration.py", monkeypatch)
    assert min(benchmark["calibration"](benchmark[sampler], 2.0, runs)) > 0.01


def test_calibration_detects_the_wrong_posterior(monkeypatch):
    benchmark = script("benchmarks/calibration.py", monkeypatch)
    flat = lambda tally, lam, rng: benchmark["exact"](tally, 1.0, rng)  # noqa: E731
    assert min(benchmark["calibration"](flat, 2.0, 40)) < 0.01


def test_every_chain_splits_evenly_between_two_disjoint_hypotheses():
    P = np.arange(100)[:, None] // 20 == [0, 1]
    y = np.arange(100) % 2 == 0
    idata = bn.pymc.sample(bn.Columns().tally(P ^ y[:, None], y), posterior_predictive=False, rng=0)
    np.testing.assert_allclose(idata.posterior["h"].mean("draw"), 0.5, atol=0.05)


def test_seeds_and_processes():
    def run(**options):
        return bn.pymc.sample(TALLY, draws=30, chains=2, **options).posterior["eta"].values

    first = run(rng=1)
    np.testing.assert_array_equal(run(random_seed=1, cores=2), first)
    assert not np.isin(first[0], first[1]).any()
    assert not np.isin(run(rng=2), first).any()


def test_keywords_reach_pymc():
    seen = []
    options = {"tune": 5, "discard_tuned_samples": False, "callback": lambda **_: seen.append(1)}
    idata = bn.pymc.sample(TALLY, draws=10, chains=1, var_names=["eta"], rng=0, **options)
    assert len(seen) == 15
    assert idata.warmup_posterior.sizes["draw"] == 5


@pytest.mark.parametrize("prior", [{}, {"noise": 0.2}, {"support": "full"}, {"lam": 0.001}])
def test_default_works_for_a_class_that_is_no_list(prior):
    rng = np.random.default_rng(0)
    X = rng.random((40, 2))
    tally = bn.Stumps(bounds=(0, 1)).tally(X, (X[:, 0] > 0.5) ^ (rng.random(40) < 0.2))
    idata = unwarned(bn.pymc.sample, tally, draws=250, rng=0, **prior)
    assert "h" not in idata.posterior
    assert bn.pymc.audit(idata, unwarned(bn.full_bayes, tally, **prior)).ok


def test_collapsed_step_composes_with_nuts():
    with bn.pymc.model(TALLY) as model:
        pm.Normal("z", pm.Normal("mu"), observed=[2.0])
    idata = bn.pymc.sample(TALLY, model=model, draws=400, tune=150, chains=2, rng=0, **QUIET)
    assert_matches_enumeration(idata)
    assert float(idata.posterior["mu"].mean()) == pytest.approx(1, abs=0.15)
    assert set(idata.observed_data) == {"y", "z"}
    assert "diverging" in idata.sample_stats


def test_collapsed_step_goes_before_metropolis_and_can_be_used_again():
    with bn.pymc.model(TALLY) as model:
        step = bn.pymc.Collapsed([model["h"], model["eta"]], bn.full_bayes(TALLY))
        steps = [step, pm.Metropolis([pm.Poisson("count", 3)])]
        for _ in range(2):
            idata = pm.sample(10, tune=5, step=steps, chains=2, random_seed=0, **QUIET)
            assert idata.posterior.sizes["draw"] == 10


@pytest.mark.filterwarnings("ignore:The effect of Potentials")
def test_a_users_model_predicts_from_a_hypothesis_that_never_moves():
    tally = bn.tally_errors([2, 40], m=100)
    with bn.pymc.model(tally) as model:
        pm.Deterministic("is_second", model["h"] > 0)
        idata = bn.pymc.sample(tally, model=model, draws=50, rng=0)
        new = pm.sample_posterior_predictive(
            idata, var_names=["is_second"], random_seed=0, progressbar=False
        )
    assert not new.posterior_predictive["is_second"].any()


def own_model(top=0.5, weights=None):
    P, y = thresholds()
    with pm.Model() as model:
        h, eta = (
            pm.Categorical("h", weights() if weights else np.full(9, 1 / 9)),
            pm.Uniform("eta", 0, top),
        )
        bn.pymc.NoisyBernoulli("y", pt.as_tensor(P)[:, h], eta, observed=y)
    return model


def test_collapsed_step_works_in_a_model_of_plain_pymc_parts():
    assert_matches_enumeration(bn.pymc.sample(TALLY, model=own_model(), draws=300, rng=0))


def test_collapsed_step_refuses_a_conditional_that_is_not_its_own():
    def refused(model, message, **prior):
        with pytest.raises(ValueError, match=message):
            bn.pymc.sample(TALLY, model=model, **prior)

    refused(own_model(weights=lambda: pm.Dirichlet("w", np.ones(9))), "depends on 'w'")
    with own_model() as model:
        pm.Normal("child", model["eta"])
    refused(model, "depends on 'child'")
    with own_model() as model:
        pm.Binomial("checked", 20, model["eta"], observed=3)
    refused(model, "not the given posterior")
    refused(own_model(top=1), "not the given posterior")
    refused(own_model(), "not the given posterior", lam=2)
    refused(own_model(), "one scalar discrete variable", noise=0.1)
    with bn.pymc.model(TALLY) as model:
        pm.set_data({"labels": 1 - thresholds()[1]})
    refused(model, "not the given posterior")


def test_sample_names_bad_arguments():
    for options, message in [
        ({"method": "gibbs"}, "method must be one of"),
        ({"draws": 0}, "draws must be"),
        ({"draws": 10**10}, "past the limit"),
        ({"draws": 1, "method": "smc"}, "must be at least 2"),
        ({"rng": 0, "random_seed": 0}, "not both"),
        ({"method": "nuts", "model": own_model()}, "needs method='collapsed'"),
    ]:
        with pytest.raises(ValueError, match=message):
            bn.pymc.sample(TALLY, **options)


@pytest.mark.parametrize("forbid", ["the tail of eta", "a minor hypothesis"])
def test_a_constraint_on_a_small_part_of_the_posterior_is_noticed(forbid):
    tally = bn.tally_errors([10, 10, 11, 12], 100)
    with bn.pymc.model(tally) as model:
        banned = model["eta"] > 0.19 if forbid == "the tail of eta" else pm.math.eq(model["h"], 3)
        pm.Potential("ban", pm.math.switch(banned, -np.inf, 0))
    with pytest.raises(ValueError, match="not the given posterior"):
        bn.pymc.sample(tally, model=model, rng=0)


def test_inconsistent_draws_and_misplaced_options_are_named():
    tally = bn.tally_errors([10, 11], 100)
    zeros = np.zeros((2, 50), int)
    with pytest.raises(ValueError, match="not the tally's error count"):
        bn.pymc.audit({"h": zeros, "errors": zeros}, bn.full_bayes(tally))
    with pytest.raises(ValueError, match="method='nuts'"):
        bn.pymc.sample(tally, target_accept=0.9)


def test_single_precision_graphs():
    def log_density(precision):
        with pytensor.config.change_flags(floatX=precision, mode="FAST_COMPILE"):
            assert_matches_enumeration(bn.pymc.sample(TALLY, draws=300, chains=1, rng=0))
            bn.pymc.sample(TALLY, method="nuts", draws=2, tune=2, chains=1, rng=0, **QUIET)
            model = bn.pymc.model(TALLY, marginalize=True)
            return model.compile_logp()(model.initial_point())

    assert log_density("float32") == pytest.approx(log_density("float64"), abs=1e-4)


def test_the_collapsed_step_resumes_from_its_sampling_state():
    with bn.pymc.model(TALLY) as model:
        first, second = (bn.pymc.Collapsed(model.free_RVs, bn.full_bayes(TALLY)) for _ in "12")
    first.step({})
    second.sampling_state = first.sampling_state
    assert [first.step({}) for _ in range(1500)] == [second.step({}) for _ in range(1500)]
