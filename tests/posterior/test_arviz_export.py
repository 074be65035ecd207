"""The ArviZ data of every rule: its format, its values, and the usual workflow on it."""

from functools import partial
from pathlib import Path

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytest
from pymc_cases import separated_rows, thresholds, unwarned
from scipy import stats
from scipy.integrate import quad
from scipy.special import logsumexp

import bayesnoise as bn
from bayesnoise._base.arviz import export, unpack

NEW = not az.__version__.startswith("0.")
PLOTS = (
    ["plot_trace_dist", "plot_rank", "plot_ppc_pava"]
    if NEW
    else ["plot_trace", "plot_rank", "plot_ppc"]
)
REFERENCE = Path(__file__).parents[1] / "reference"
P, Y = thresholds()
TALLY, SINGLE = bn.Columns().tally(P, Y), bn.Columns().tally(P[:, [4]], Y)
# The rows of the stored files of format 1.
EIGHT_COLUMNS = ["00001111", "00011110", "00111100", "11110000"]
EIGHT_ROWS = np.array([list(map(int, column)) for column in EIGHT_COLUMNS]).T
EIGHT_LABELS = np.array([0, 0, 0, 1, 1, 1, 1, 1])
CASES = {
    "full_bayes": partial(bn.full_bayes, TALLY),
    "tempered": partial(bn.full_bayes, TALLY, lam="sqrt"),
    "eta underflows": partial(bn.full_bayes, TALLY, lam=0.001),
    "lambda 0": partial(bn.full_bayes, TALLY, lam=0),
    "known rate": partial(bn.full_bayes, TALLY, noise=0.2),
    "empirical_bayes": partial(bn.empirical_bayes, TALLY),
    "profile": partial(bn.profile, TALLY),
    "mdl": partial(bn.mdl, TALLY),
    "gibbs": partial(bn.gibbs, TALLY),
    "one hypothesis": partial(bn.full_bayes, SINGLE),
    "one hypothesis, known rate": partial(bn.full_bayes, SINGLE, noise=0.2),
}


def elpd(idata):
    return az.loo(idata).elpd if NEW else az.loo(idata).elpd_loo


def layout(idata):
    return {name: {v: group[v].dims for v in group} for name, group in unpack(idata).items()}


def test_stored_format():
    draws, rows = ("chain", "draw"), {"y": ("chain", "draw", "row")}
    parameters = dict.fromkeys(["eta", "logit_eta", "errors", "h"], draws)
    expected = {
        "posterior": parameters,
        "log_prior": {"eta": draws, "h": draws},
        "log_likelihood": rows,
        "posterior_predictive": rows,
        "observed_data": {"y": ("row",)},
        "prior": parameters,
        "prior_predictive": rows,
    }
    exported = bn.full_bayes(TALLY).to_arviz(draws=50, prior=True, rng=0)
    sampled = bn.pymc.sample(TALLY, draws=50, prior=True, rng=0)
    assert layout(exported) == expected
    assert {name: layout(sampled)[name] for name in expected} == expected
    facts = {"bayesnoise_format": 3, "rule": "full_bayes", "lam": 1, "support": "half", "m": 40}
    assert (facts | {"sampler": "independent"}).items() <= exported.posterior.attrs.items()
    assert (facts | {"sampler": "collapsed"}).items() <= sampled.posterior.attrs.items()
    assert "flip_rate" in layout(CASES["tempered"]().to_arviz(draws=50, rng=0))["posterior"]
    constant = layout(bn.mdl(TALLY).to_arviz(draws=50, rng=0))["posterior"]
    assert constant == parameters | {"error_rate": draws}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # R-hat is 0/0 for a constant.
@pytest.mark.parametrize("case", CASES)
def test_every_rule_is_summarised_scored_and_saved(case, tmp_path):
    post = unwarned(CASES[case])
    idata = post.to_arviz(draws=250, prior=True, rng=0)
    assert float(az.summary(idata)["mean"]["eta"]) == pytest.approx(post.eta, abs=0.02)
    assert elpd(idata) == pytest.approx(post.loo().elpd, abs=0.1)
    assert bn.pymc.audit(idata, post).ok
    replicated = idata.posterior_predictive["y"].mean(("chain", "draw"))
    np.testing.assert_allclose(replicated, post.predict_proba(post.tally.rows)[:, 1], atol=0.06)
    idata.to_netcdf(tmp_path / "draws.nc")
    for name, group in unpack(az.from_netcdf(tmp_path / "draws.nc")).items():
        assert group.equals(unpack(idata)[name])


@pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore:Your data appears to have a single")
@pytest.mark.parametrize("case", ["mdl", "one hypothesis", "sampled"])
def test_plots_need_no_arguments(case):
    size = {"draws": 60, "chains": 2, "rng": 0}
    idata = bn.pymc.sample(TALLY, **size) if case == "sampled" else CASES[case]().to_arviz(**size)
    for plot in PLOTS:
        assert getattr(az, plot)(idata) is not None


def test_compare_ranks_as_exact_leave_one_out_does(tmp_path):
    posts = {name: CASES[name]() for name in ("tempered", "mdl", "known rate", "full_bayes")}
    draws = {name: post.to_arviz(draws=250, rng=0) for name, post in posts.items()}
    bn.pymc.sample(TALLY, draws=250, rng=0).to_netcdf(tmp_path / "sampled.nc")
    draws["full_bayes"] = az.from_netcdf(tmp_path / "sampled.nc")
    assert list(az.compare(draws).index) == sorted(posts, key=lambda name: -posts[name].loo().elpd)


def test_labels_and_facts_of_any_type_survive_a_file(tmp_path):
    shares = np.random.default_rng(0).random((2, 5, 2, 3))
    groups = {"posterior": {"share": shares}, "observed_data": {"y": [1, 0, 1, 1]}}
    exported = export(
        groups,
        dims={"share": ["true", "rater"], "y": ["row"]},
        coords={"true": [False, True], "rater": pd.Index(["ann", 7, ("a", "b")])},
        attrs={"checked": True, "rule": None, "interval": [0.1, 0.2]},
    )
    exported.to_netcdf(tmp_path / "draws.nc")
    stored = az.from_netcdf(tmp_path / "draws.nc")
    found = stored.posterior["share"].sel(true="True", rater="7")
    np.testing.assert_array_equal(found, shares[:, :, 1, 1])
    assert set(stored.observed_data.coords) == {"row"}
    facts = stored.observed_data.attrs
    assert (facts["checked"], facts["rule"]) == ("True", "None")
    assert list(facts["interval"]) == [0.1, 0.2]


def test_a_constant_is_stored_exactly_and_reads_as_a_variable():
    post = bn.mdl(TALLY)
    draws = post.to_arviz(draws=500, rng=0).posterior
    assert draws["h"].shape == (4, 500)
    assert (draws["h"] == post.probabilities.argmax()).all()
    np.testing.assert_allclose(draws["eta"], post.eta)
    k = TALLY.errors.min()
    assert stats.kstest(draws["error_rate"].values.ravel(), "beta", (k + 1, 41 - k)).pvalue > 0.001


@pytest.mark.parametrize(
    "case", ["full_bayes", "known rate", "empirical_bayes", "profile", "mdl", "one hypothesis"]
)
def test_pymc_predicts_from_an_export_as_the_posterior_does(case):
    post = CASES[case]()
    with bn.pymc.model(post.tally), pytensor.config.change_flags(mode="FAST_COMPILE"):
        idata = post.to_arviz(draws=200, rng=0)
        drawn = pm.sample_posterior_predictive(idata, random_seed=0, progressbar=False)
    found = drawn.posterior_predictive["y"].mean(("chain", "draw"))
    np.testing.assert_allclose(found, post.predict_proba(post.tally.rows)[:, 1], atol=0.06)


@pytest.mark.parametrize("rate", [0.003, 0.02, 0.5, 0.9])
def test_replicated_flips_are_independent_at_their_rate(rate):
    post = unwarned(bn.full_bayes, SINGLE, noise=rate, support="full")
    replicated = post.to_arviz(log_likelihood=False, rng=0).posterior_predictive["y"]
    flips = replicated.values.reshape(-1, 40) != P[:, 4]
    assert np.abs(flips.mean(axis=0) - rate).max() < 4 * np.sqrt(rate * (1 - rate) / 4000)
    assert flips.sum(axis=1).var() == pytest.approx(40 * rate * (1 - rate), rel=0.1)


@pytest.mark.parametrize("rule", [bn.full_bayes, bn.profile])
def test_optimistic_leave_one_out_predictions_are_pointed_out(rule):
    rng = np.random.default_rng(1)
    post = unwarned(rule, bn.Columns().tally(rng.random((50, 5000)) < 0.5, rng.random(50) < 0.5))
    with pytest.warns(bn.BayesNoiseWarning, match=r"leave-one-out predictions.*post\.loo"):
        post.to_arviz(draws=100, rng=0)
    assert "log_likelihood" in layout(post.to_arviz(draws=100, posterior_predictive=False))


@pytest.mark.parametrize("case", ["few draws", "a series in eta", "separated modes"])
def test_log_likelihood_is_that_of_a_row_given_the_others_and_eta(case):
    hypotheses, rows, y = separated_rows() if case == "separated modes" else (bn.Columns(), P, Y)
    post = unwarned(bn.full_bayes, hypotheses.tally(rows, y))
    idata = post.to_arviz(draws=20 if case == "few draws" else 500, chains=1, rng=0)
    eta = idata.posterior["eta"].to_numpy()[0, :, None, None]
    each = np.log(np.where(y[:, None] != rows, eta, 1 - eta))
    joint = post.tally.log_prior + each.sum(axis=1, keepdims=True)
    expected = logsumexp(joint, axis=2) - logsumexp(joint - each, axis=2)
    np.testing.assert_allclose(idata.log_likelihood["y"][0], expected, rtol=0, atol=5e-9)


@pytest.mark.parametrize("lam", [1, 3])
def test_log_prior_is_the_normalised_density_of_eta_and_the_prior_of_h(lam):
    noise, weights = stats.beta(2, 8), np.arange(1.0, P.shape[1] + 1)
    tally = bn.Columns(prior=weights).tally(P, Y)
    idata = unwarned(bn.full_bayes, tally, lam=lam, noise=noise).to_arviz(draws=50, rng=0)

    def density(eta):  # Theorem 4.3, times the Beta density.
        return ((1 - eta) ** lam + eta**lam) ** (-len(Y) / lam) * noise.pdf(eta)

    expected = np.log(density(idata.posterior["eta"]) / quad(density, 0, 0.5)[0])
    np.testing.assert_allclose(idata.log_prior["eta"], expected, atol=1e-7)
    chosen = weights[idata.posterior["h"].to_numpy().astype(int)] / weights.sum()
    np.testing.assert_allclose(idata.log_prior["h"], np.log(chosen), atol=1e-7)


@pytest.mark.filterwarnings("ignore:DataTree.ds is deprecated")  # ArviZ's own use of xarray.
@pytest.mark.parametrize(("rule", "rate"), [(bn.full_bayes, "eta"), (bn.class_conditional, "eta0")])
def test_prior_sensitivity_tells_a_flat_prior_from_one_that_fights_the_rows(rule, rate):
    def sensitivity(noise):
        idata = unwarned(rule, TALLY, noise=noise).to_arviz(draws=250, rng=0)
        if NEW:
            return float(az.psense(idata, var_names=rate, group="prior")[rate])
        return float(az.psens(idata, component="prior")[rate])

    assert sensitivity(None) < 1e-3
    assert sensitivity(stats.beta(2, 200)) > 0.05  # ArviZ's own threshold.


def test_the_tie_break_moves_no_score():
    post = bn.full_bayes(TALLY, noise=0.2)
    scores = post.to_arviz(draws=50, rng=0).log_likelihood["y"]
    assert np.abs(scores - post.loo().pointwise_elpd).max() < 1e-9


# With one or two errors 1/eta has a heavy tail, which ArviZ rightly points out.
@pytest.mark.filterwarnings("ignore:Estimated shape parameter of Pareto")
@pytest.mark.parametrize("flips", [0, 1, 2])
def test_psis_loo_is_near_exact_on_nearly_noise_free_data(flips):
    X = np.random.default_rng(0).random((100, 3))
    post = bn.full_bayes(bn.Stumps().tally(X, (X[:, 0] > 0.5) ^ (np.arange(100) < flips)))
    assert elpd(post.to_arviz(rng=0)) == pytest.approx(post.loo().elpd, abs=0.5)


def test_an_impossible_label_is_ranked_last_and_raises_nothing():
    post = bn.mdl(bn.Columns().tally(Y[:, None], Y ^ (np.arange(40) == 0)))
    assert post.loo().elpd == -np.inf
    assert elpd(post.to_arviz(draws=100, rng=0)) < -700


def test_a_class_that_is_no_list_has_the_same_groups_without_h():
    x = np.random.default_rng(0).random((40, 1))
    tally = bn.Stumps(bounds=(0, 1)).tally(x, np.where(Y, "yes", "no"))
    post = bn.full_bayes(tally)
    idata = post.to_arviz(draws=250, prior=True, rng=0)
    assert "h" not in idata.posterior
    assert idata.observed_data.attrs["labels"] == ["no", "yes"]
    assert elpd(idata) == pytest.approx(post.loo().elpd, abs=0.2)
    assert stats.kstest(2 * idata.prior["eta"].values.ravel(), "uniform").pvalue > 0.001


def test_pointwise_groups_need_rows_and_room():
    counted = bn.full_bayes(bn.tally_errors([1, 2], 10))
    assert list(layout(counted.to_arviz(draws=10))) == ["posterior", "log_prior"]
    with pytest.raises(ValueError, match="log_likelihood needs rows"):
        counted.to_arviz(log_likelihood=True)
    large = bn.full_bayes(bn.Columns().tally(*thresholds(m=5001)))
    assert set(layout(large.to_arviz())) == {"posterior", "log_prior", "observed_data"}
    assert "posterior_predictive" in layout(large.to_arviz(posterior_predictive=True))
    with pytest.raises(ValueError, match="the limit is 500,000,000"):
        large.to_arviz(draws=10**6, log_likelihood=True)
    assert "log_likelihood" not in layout(bn.full_bayes(TALLY).to_arviz(log_likelihood=False))


def test_a_file_of_format_1_opens_whole():
    # Full Bayes on eight rows and four hypotheses, with 1, 1, 3 and 7 errors.
    groups = unpack(az.from_netcdf(REFERENCE / "stored_format_1.nc"))
    assert {name: sorted(group.data_vars) for name, group in groups.items()} == {
        "posterior": ["errors", "eta", "h", "logit_eta"],
        "prior": ["errors", "eta", "h", "logit_eta"],
        "log_likelihood": ["y"],
        "observed_data": ["y"],
        "posterior_predictive": ["y"],
        "prior_predictive": ["y"],
    }
    draws = groups["posterior"]
    assert draws.attrs["bayesnoise_format"] == 1
    np.testing.assert_array_equal(draws["errors"], np.array([1, 1, 3, 7])[draws["h"]])
    assert groups["observed_data"]["y"].values.tolist() == [0, 0, 0, 1, 1, 1, 1, 1]
    # Its scores mean what today's do: those of each row given the others and the stored eta.
    eta = draws["eta"].to_numpy()[..., None, None]
    each = np.log(np.where(EIGHT_LABELS[:, None] != EIGHT_ROWS, eta, 1 - eta))
    joint = each.sum(axis=-2, keepdims=True)
    expected = logsumexp(joint, axis=-1) - logsumexp(joint - each, axis=-1)
    np.testing.assert_allclose(groups["log_likelihood"]["y"], expected, atol=1e-6)


def test_files_of_format_1_are_audited_and_vote_with_a_warning():
    predictions, y = EIGHT_ROWS, EIGHT_LABELS
    tally, fewer = (bn.Columns().tally(predictions[:m], y[:m]) for m in (8, 7))
    # Empirical Bayes on the same rows, with its fixed eta stored as a coordinate.
    fixed = az.from_netcdf(REFERENCE / "stored_format_1_coordinates.nc")
    assert "eta" in fixed.posterior.coords
    assert bn.pymc.audit(fixed, bn.empirical_bayes(tally)).ok
    whole = az.from_netcdf(REFERENCE / "stored_format_1.nc")
    assert bn.pymc.audit(whole, bn.full_bayes(tally)).total_variation < 0.15
    with pytest.warns(bn.BayesNoiseWarning, match="no fingerprint"):
        found = bn.pymc.vote(fixed, predictions, model=bn.pymc.model(tally))
    np.testing.assert_allclose(found, bn.empirical_bayes(tally).vote(predictions), atol=0.1)
    with pytest.raises(ValueError, match="of 8 rows, and it has 7"):
        bn.pymc.vote(fixed, predictions, model=bn.pymc.model(fewer))


@pytest.mark.parametrize(("number", "lacks"), [(2, {"log_prior"}), (3, set())])
def test_a_later_file_opens_and_its_fingerprints_still_match(number, lacks):
    X = pd.DataFrame({"age": [3.0, 1, 4, np.nan, 5, 9, 2, 6], "town": list("abacbbca")})
    y = list("nnnyyyny")
    post = unwarned(bn.full_bayes, bn.Stumps().tally(X, y))
    stored = az.from_netcdf(REFERENCE / f"stored_format_{number}.nc")
    assert stored.posterior.attrs["bayesnoise_format"] == number
    today = layout(unwarned(post.to_arviz, draws=10, prior=True, rng=0))
    assert layout(stored) == {name: today[name] for name in today if name not in lacks}
    assert bn.pymc.audit(stored, post).ok
    found = bn.pymc.vote(stored, X[["town", "age"]], model=bn.pymc.model(post.tally))
    np.testing.assert_allclose(found, post.vote(X), atol=0.1)
    with pytest.raises(ValueError, match="fingerprint is of another class"):
        bn.pymc.vote(stored, X, model=bn.pymc.model(bn.Stumps().tally(X.fillna(7), y)))
    # Users' files hold this one too, from any sampler.
    with pm.Model() as model:
        bn.pymc.CleanLabels("h", bn.Stumps(), X)
    assert model["h_fingerprint"].get_value() == 0xB7880152DB802
