"""CleanLabels and its step against enumeration, and everything that they must refuse."""

import cloudpickle
import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from pymc.initial_point import make_initial_point_fn
from pymc.model.transform.conditioning import remove_value_transforms
from pymc_cases import (
    QUIET,
    assert_mean,
    by_group,
    parallel_draws,
    sites,
    stump_labels,
)
from scipy.special import softmax

import bayesnoise as bn
from bayesnoise.pymc._clean_labels import CleanLabelsStep
from bayesnoise.pymc._sweep import Sweep

X, SITE, Y = sites()
LABELS, M = stump_labels(X), len(Y)
NEW = sites(7, seed=5)[0]
RUN = {"chains": 1, "tune": 0, "random_seed": 0, **QUIET}
U = np.random.default_rng(0).normal(size=M) / 2


def site_model():
    with pm.Model(coords={"row": range(M)}) as model:
        eta = pm.Beta("eta", 1, 4, shape=2)
        h = bn.pymc.CleanLabels("h", bn.Stumps(), X, dims="row")
        bn.pymc.NoisyBernoulli("y", h, eta[SITE], observed=Y, dims="row")
    return model


def assert_labels(idata, q, among=slice(None)):
    found = idata.posterior["h"].mean(("chain", "draw"))
    np.testing.assert_allclose(found, q @ LABELS[among], atol=0.08)


def test_compiled_rates_for_sites_match_enumeration_in_serial_and_parallel_chains():
    q, rates, _ = by_group(LABELS, Y, SITE)
    with site_model():
        idata = parallel_draws(600, tune=100)
        found = bn.pymc.vote(idata, NEW[["b", "a"]])
        replicated = pm.sample_posterior_predictive(idata, random_seed=0, progressbar=False)
    assert_mean(idata.posterior["eta"], rates)
    assert_labels(idata, q)
    # Each step leaves its own statistics: ours and NUTS ran, and Metropolis did not.
    assert {"labels_changed", "diverging"} <= set(idata.sample_stats)
    assert "accepted" not in idata.sample_stats
    np.testing.assert_allclose(found, q @ stump_labels(X, NEW), atol=0.06)
    h, eta = idata.posterior["h"].to_numpy(), idata.posterior["eta"].to_numpy()[..., SITE]
    flips = replicated.posterior_predictive["y"].to_numpy() != h
    np.testing.assert_allclose(flips.mean((0, 1)), eta.mean((0, 1)), atol=0.05)


def test_several_labels_a_row_match_enumeration():
    rng = np.random.default_rng(0)
    row, annotator = rng.integers(M - 5, size=40), np.arange(40) % 2
    y = (X["a"].to_numpy()[row] > 0.5) ^ (rng.random(40) < 0.15 + 0.2 * annotator)
    q, rates, _ = by_group(LABELS[:, row], y, annotator)
    with pm.Model():
        h, eta = bn.pymc.CleanLabels("h", bn.Stumps(), X), pm.Beta("eta", 1, 4, shape=2)
        pm.Bernoulli("y", pt.stack([eta, 1 - eta])[h[row], annotator], observed=y)
        idata = pm.sample(400, step=pm.Slice([eta]), **RUN | {"tune": 20})
    assert_mean(idata.posterior["eta"], rates)
    assert_labels(idata, q)


def test_the_exact_step_is_assigned_also_after_pickling_and_pm_do():
    model = site_model()
    for each in (
        model,
        cloudpickle.loads(cloudpickle.dumps(model)),
        pm.do(model, {"eta": [0.1] * 2}),
    ):
        _, selected = pm.sampling.mcmc.assign_step_methods(each)
        assert selected[CleanLabelsStep] == [each.rvs_to_values[each["h"]]]


def test_a_named_dimension_is_one_dimension():
    assert list(site_model().dim_lengths) == ["row"]


def test_a_dimension_of_another_length_is_refused_at_once():
    with pm.Model(coords={"site": range(2)}) as model:
        with pytest.raises(ValueError, match="'site', which has length 2, but X has 30 rows"):
            bn.pymc.CleanLabels("h", bn.Stumps(), X, dims="site")
        with pytest.raises(ValueError, match="one dimension"):
            bn.pymc.CleanLabels("h", bn.Stumps(), X, dims=("site", "site"))
    assert not model.named_vars


def test_the_guard_does_not_go_by_the_names_of_the_callers():
    def find_MAP(model):
        return model.compile_logp()(model.initial_point())

    assert np.isfinite(find_MAP(site_model()))


def test_the_step_survives_the_pickling_that_spawned_processes_need():
    with site_model() as model:
        step, point = CleanLabelsStep([model.rvs_to_values[model["h"]]]), model.initial_point()
    copy = cloudpickle.loads(cloudpickle.dumps(step))
    for _ in range(5):
        np.testing.assert_equal(copy.step(point), step.step(point))


SUMS = {
    "normal": lambda h: pm.Normal("z", h, observed=U + 0.5),
    "a summed potential": lambda h: pm.Potential("z", (h * U).sum() + 3),
    "a dot product": lambda h: pm.Potential("z", pt.dot(h, U)),
    "a mask": lambda h: pm.Potential("z", pt.as_tensor(U)[pt.eq(h, 1)].sum()),
    "positions": lambda h: pm.Potential("z", pt.as_tensor(U)[h.nonzero()]),
    "a diagonal covariance": lambda h: pm.MvNormal("z", h, np.eye(M), observed=U + 0.5),
    "reversed, in a matrix": lambda h: pm.Potential("z", (h[::-1] * U[::-1]).reshape((5, 6)).T),
}


@pytest.mark.parametrize("form", SUMS)
def test_any_sum_over_rows_gives_each_row_its_own_odds(form):
    with pm.Model() as model:
        SUMS[form](bn.pymc.CleanLabels("h", bn.Stumps(), X))
    conditional, _ = Sweep(model, model["h"])(model.initial_point(), np.random.default_rng(0))
    np.testing.assert_allclose(conditional.loglik[:, 1] - conditional.loglik[:, 0], U, atol=1e-9)


def test_a_random_row_index_is_followed():
    rows = np.argsort(X["a"].to_numpy())[[2, 15, 27]]
    joint = np.exp(LABELS @ U)[:, None] * np.where(LABELS[:, rows], 0.95, 0.05)
    with pm.Model():
        h, which = bn.pymc.CleanLabels("h", bn.Stumps(), X), pm.Categorical("which", np.ones(3) / 3)
        pm.Potential("rows", h * U)
        bn.pymc.NoisyBernoulli("y", h[pt.as_tensor(rows)[which]], 0.05, observed=1)
        idata = pm.sample(700, **RUN | {"tune": 5})
    assert idata.posterior.sizes["draw"] == 700
    assert_mean(idata.posterior["which"], joint.sum(0) @ np.arange(3) / joint.sum())
    assert_labels(idata, joint.sum(1) / joint.sum())


def test_two_classes_in_one_model_each_get_a_step_and_a_vote():
    with pm.Model():
        first, second = (bn.pymc.CleanLabels(name, bn.Stumps(), X) for name in ("g", "h"))
        pm.Potential("rows", (first - second) * U)
        idata = pm.sample(500, **RUN)
        with pytest.raises(ValueError, match="one of the model's classes, 'g', 'h'"):
            bn.pymc.vote(idata, X)
        found = bn.pymc.vote(idata, X, name="g")
    assert_labels(idata, softmax(-LABELS.astype(float) @ U))
    np.testing.assert_allclose(found, softmax(LABELS @ U) @ LABELS, atol=0.08)


@pytest.mark.parametrize("form", ["a rate of 0", "observed later", "a summed potential"])
def test_trusted_rows_hold_from_the_initial_point(form):
    trusted = np.argsort(X["b"].to_numpy())[[1, 9, 20, 28]]
    truth = np.array([1, 1, 0, 0])
    with pm.Model() as model:
        h = bn.pymc.CleanLabels("h", bn.Stumps(), X)
        bn.pymc.NoisyBernoulli("y", h, 1 / 3, observed=Y)
        if form == "a summed potential":
            pm.Potential("checked", pt.switch(pt.eq(h[trusted], truth), 0, -np.inf).sum())
        else:
            observed = truth if form == "a rate of 0" else None
            bn.pymc.NoisyBernoulli("checked", h[trusted], 0.0, observed=observed)
    with pm.observe(model, {"checked": truth}) if form == "observed later" else model as model:
        assert np.isfinite(list(model.point_logps().values())).all()
        idata = pm.sample(250, **RUN)
    allowed = (LABELS[:, trusted] == truth).all(axis=1)
    assert (idata.posterior["h"][..., trusted] == truth).all()
    assert_labels(idata, softmax(np.log(0.5) * (LABELS[allowed] != Y).sum(axis=1)), allowed)


REFUSED = {
    "a count": (lambda h: pm.Normal("z", h.sum(), observed=3.0), "not a sum over"),
    "neighbours": (lambda h: pm.Potential("z", h[1:] * h[:-1]), "not a sum over"),
    "one pair": (lambda h: pm.Potential("z", 2.0 * pt.neq(h[3], h[7])), "not a sum over"),
    "a limit": (lambda h: pm.Potential("z", pt.switch(h.sum() > 28, -np.inf, 0)), "not a sum over"),
    "one labelling": (lambda h: pm.Potential("z", 99.0 * pt.eq(h, Y).all()), "not a sum over"),
    "a scaled sum of -inf": (
        lambda h: pm.Potential("z", pt.log(pt.eq(h, LABELS[40])[:4]).sum() / 2),
        "a term for each row",
    ),
    "away from the start": (
        lambda h: pm.Potential("z", pt.maximum(pm.Normal("w") - 1, 0) * h[0] * h[1]),
        "not a sum over",
    ),
    "0 log 0": (lambda h: pm.Potential("z", h * np.where(np.arange(M) == 4, -np.inf, 0)), "row 4"),
    "no hypothesis": (lambda h: bn.pymc.NoisyBernoulli("z", h, 0.0, observed=Y), "No hypothesis"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_a_likelihood_that_cannot_be_drawn_exactly_is_refused(case):
    add, message = REFUSED[case]
    with pm.Model():
        add(bn.pymc.CleanLabels("h", bn.Stumps(), X))
        with pytest.raises(ValueError, match=message):
            pm.sample(200, **RUN)


OTHERS = {
    "Metropolis": lambda h: pm.sample(5, step=pm.Metropolis(), **RUN),
    "BinaryGibbsMetropolis": lambda h: pm.sample(5, step=pm.BinaryGibbsMetropolis([h]), **RUN),
    "BinaryMetropolis": lambda h: pm.sample(50, step=pm.BinaryMetropolis([h]), **RUN),
    "Slice": lambda h: pm.sample(5, step=pm.Slice([h]), **RUN),
    "SMC": lambda h: pm.sample_smc(50, chains=1, random_seed=0, **QUIET),
    "find_MAP": lambda h: pm.find_MAP(progressbar=False),
}


@pytest.mark.filterwarnings("ignore:`find_MAP` will:FutureWarning")
@pytest.mark.parametrize("method", OTHERS)
def test_any_other_way_to_move_the_labels_is_refused(method):
    with site_model() as model:
        model.point_logps()
        with pytest.raises(ValueError, match="only by its own exact step"):
            OTHERS[method](model["h"])


def test_a_model_without_its_transforms_is_refused():
    with remove_value_transforms(site_model()), pytest.raises(ValueError, match="transform of 'h'"):
        pm.sample(5, **RUN)


def test_compiled_graphs_refuse_other_steps_too():
    with site_model() as model, pytest.raises(ValueError, match="only by its own exact step"):
        OTHERS["Metropolis"](model["h"])


def test_methods_for_continuous_variables_refuse_by_themselves():
    with site_model() as model:
        # This is how nutpie compiles a model.
        make_initial_point_fn(model=model, jitter_rvs=set(model.free_RVs))
        with pytest.raises(ValueError, match="For nutpie, .* use bn.pymc.summed_out"):
            pt.grad(model.logp(), model.value_vars)
        with pytest.raises(pm.variational.opvi.ParametrizationError, match="Discrete"):
            pm.fit(5, progressbar=False)
        with pytest.raises(ValueError, match="NUTS|nuts_sampler"):
            pm.sample(nuts_sampler="nutpie", **RUN)


def test_forward_draws_and_the_log_density_follow_the_prior():
    with site_model() as model:
        drawn = pm.sample_prior_predictive(600, random_seed=0).prior["h"].to_numpy()[0]
    assert (drawn[:, None] == LABELS).all(axis=2).any(axis=1).all()
    np.testing.assert_allclose(np.cov(drawn.T), np.cov(LABELS.T), atol=0.05)
    for labels in (LABELS[40].astype(int), Y):
        expected = (labels == LABELS).all(axis=1).mean()
        assert np.exp(pm.logp(model["h"], labels).eval()) == pytest.approx(expected)


def test_rows_that_could_change_and_half_spaces_are_refused():
    with pm.Model():
        with pytest.raises(TypeError, match="not pm.Data"):
            bn.pymc.CleanLabels("h", bn.Stumps(), pm.Data("X", X))
        with pytest.raises((TypeError, ValueError), match="Half"):
            bn.pymc.CleanLabels("h", bn.HalfSpaces(), X)
