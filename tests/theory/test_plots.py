"""The figures draw the right numbers, and survive awkward tallies."""

import matplotlib.pyplot as plt
import numpy as np
import pytest
from scipy import stats

import bayesnoise as bn
from bayesnoise import theory

SMALL = bn.tally_errors([1, 4], m=9, prior=[0.05, 0.95])
TALLY_PLOTS = [theory.plot_spectrum, theory.plot_marginal_likelihood, theory.plot_joint_posterior]


def line(ax, label):
    (found,) = [each for each in ax.lines if label in each.get_label()]
    return np.asarray(found.get_xdata()), np.asarray(found.get_ydata())


def test_figure_one():
    ax = theory.plot_limiting_error([0.5, 3])
    best, limit = line(ax, "= 0.5")
    np.testing.assert_allclose(limit, 1 - np.exp(-2 * stats.bernoulli.entropy(best)))
    assert np.ravel(line(ax, "coin")) == pytest.approx([0.110028, 0.5], abs=1e-6)


@pytest.mark.parametrize("support", ["half", "full"])
def test_the_noise_prior_is_the_normalised_formula(support):
    eta, density = line(theory.plot_noise_prior(30, 2.5, support=support), "= 30")
    formula = ((1 - eta) ** 2.5 + eta**2.5) ** (-30 / 2.5)
    np.testing.assert_allclose(density, formula / np.trapezoid(formula, eta), rtol=1e-3)


def test_spectrum_times_weight_is_the_posterior():
    ax = theory.plot_spectrum(SMALL, lam=2)
    for name, rule in [("full Bayes", bn.full_bayes), ("profile", bn.profile)]:
        product = 10 ** (line(ax, "prior mass")[1] + line(ax, name)[1])
        np.testing.assert_allclose(product, rule(SMALL, lam=2).probabilities)


def test_the_marginal_likelihood_is_a_density_with_its_fixed_points():
    ax = theory.plot_marginal_likelihood(SMALL)
    eta, density = line(ax, "posterior")
    formula = 0.05 * eta * (1 - eta) ** 8 + 0.95 * eta**4 * (1 - eta) ** 5
    np.testing.assert_allclose(density, formula / np.trapezoid(formula, eta), rtol=0.01)
    assert line(ax, "empirical")[0][0] == pytest.approx(eta[density.argmax()], abs=2e-3)
    assert len(line(ax, "fixed points")[0]) == 3


def test_the_joint_posterior_sums_to_the_posterior_of_the_count():
    (image,) = theory.plot_joint_posterior(SMALL, lam=2).images
    _, _, low, high = image.get_extent()
    columns = image.get_array().mean(axis=0) * (high - low)
    np.testing.assert_allclose(
        columns, bn.full_bayes(SMALL, lam=2).error_distribution[:6], atol=5e-3
    )


def test_learning_curves_show_the_table_and_names_stay_text():
    schedules = {"$x^$": 1, "two": 2}
    table = theory.learning_curve(
        theory.TwoHypotheses(), [20, 5], lam=schedules, replicates=2, rng=0
    )
    ax = theory.plot_learning_curve(table)
    ax.figure.canvas.draw()
    assert len(ax.containers) == 8
    assert ax.containers[0][0].get_ydata().tolist() == table["risk"][[1, 0]].tolist()


def test_the_four_regimes():
    panels = theory.plot_regimes([3_000], replicates=1, rng=0, ax=plt.subplots(1, 4)[1])
    assert len({panel.get_title().split(":")[1] for panel in panels}) == 4
    for panel in panels:
        limits = [each.get_ydata()[0] for each in panel.lines if "limit" in each.get_label()]
        risks = [container[0].get_ydata()[0] for container in panel.containers]
        np.testing.assert_allclose(risks, np.broadcast_to(limits, 4), atol=0.01)


@pytest.mark.parametrize("plot", TALLY_PLOTS)
@pytest.mark.parametrize(
    ("tally", "options"),
    [
        (bn.tally_errors([0], m=1), {}),
        (bn.tally_errors([0, 50], m=50), {"support": "full", "lam": 0.05}),
        (bn.tally_errors([10**7, 10**8], m=10**9), {"lam": "sqrt"}),
        (SMALL, {"lam": np.inf}),
        (theory.WorstCase().tally(2_000, rng=0), {}),
    ],
)
def test_awkward_tallies_are_drawn_on_the_given_axes(plot, tally, options):
    _, ax = plt.subplots()
    assert plot(tally, ax=ax, **options) is ax
    assert np.isfinite([*ax.get_xlim(), *ax.get_ylim()]).all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: theory.plot_marginal_likelihood(SMALL, lam=0), "for a plot over eta"),
        (lambda: theory.plot_learning_curve([1, 2]), "result of learning_curve"),
        (lambda: theory.plot_regimes(ax=plt.subplots()[1]), "four axes"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
