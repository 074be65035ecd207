"""Draws from the prior, the coverage of credible sets, and the plots that teach them."""

from itertools import product

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import bayesnoise as bn
from bayesnoise import theory

P = np.array([[0, 0, 1], [0, 1, 1], [1, 1, 0], [1, 0, 0]])
PRIOR = np.array([0.5, 0.3, 0.2])


def test_simulations_follow_the_prior():
    rng, noise = np.random.default_rng(0), stats.beta(2, 6)
    worlds = [theory.simulate(bn.Columns(PRIOR), P, noise=noise, rng=rng) for _ in range(600)]
    assert all((world.clean == P[:, world.index]).all() for world in worlds)
    assert stats.chisquare(np.bincount([w.index for w in worlds]), 600 * PRIOR).pvalue > 0.001
    rates = np.array([world.eta for world in worlds])
    assert stats.kstest(noise.cdf(rates) / noise.cdf(0.5), "uniform").pvalue > 0.001
    assert np.mean([w.y != w.clean for w in worlds]) == pytest.approx(rates.mean(), abs=0.03)


def test_a_class_that_is_no_list_labels_the_rows_by_its_draw():
    X = np.random.default_rng(0).random((50, 2))
    world = theory.simulate(bn.Trees(2, cuts=6), X, noise=0.0, rng=1)
    assert world.index is None
    assert (world.y == world.hypothesis(X)).all()


@pytest.mark.filterwarnings("ignore::bayesnoise.BayesNoiseWarning")
def test_coverage_matches_a_sum_over_all_labellings():
    expected = 0.0
    for y in product([0, 1], repeat=4):
        k = (np.array(y)[:, None] != P).sum(axis=0)
        joint = 2 * PRIOR * special.beta(k + 1, 5 - k) * special.betainc(k + 1, 5 - k, 0.5)
        q = bn.empirical_bayes(bn.Columns(PRIOR).tally(P, y)).probabilities
        above = np.array([q[q > own].sum() for own in q])
        expected += joint @ np.clip((0.9 - above) / np.maximum(q, 1e-200), 0, 1)
    rules = ["full_bayes", "empirical_bayes"]
    table = theory.coverage(
        bn.Columns(PRIOR), 4, rows=lambda m, rng: P, rules=rules, replicates=600, rng=0
    )
    assert (np.abs(table["coverage"] - [0.9, expected]) < 3 * table["coverage_se"]).all()


def test_empirical_bayes_is_overconfident_on_few_rows():
    table = theory.coverage(bn.Stumps(bounds=(0, 1)), 5, replicates=400, rng=0).set_index("rule")
    assert table.loc["full_bayes", "coverage"] == pytest.approx(0.9, abs=0.035)
    assert table.loc["empirical_bayes", "coverage"] < 0.85
    assert table.loc["empirical_bayes", "eta_is_zero"] > 0.3
    lines = theory.plot_coverage(table.reset_index()).lines
    assert [line.get_ydata()[0] for line in lines] == [0.9, *table["coverage"]]


def test_each_group_draws_its_own_rate_from_the_prior():
    noise = stats.beta(2, 6)
    X = np.linspace(0, 1, 60_000).round(1)
    world = theory.simulate(bn.Stumps(), X, groups=200, noise=noise, rng=0)
    assert stats.kstest(noise.cdf(world.rates) / noise.cdf(0.5), "uniform").pvalue > 0.001
    flipped = pd.Series(world.y != world.clean).groupby(world.groups).mean()
    np.testing.assert_allclose(flipped, world.rates, atol=0.1)
    assert not hasattr(world, "eta")


def test_with_many_groups_only_empirical_bayes_falls_far_short():
    thresholds = np.linspace(0, 1, 40)
    table = theory.coverage(
        bn.Columns(),
        60,
        rows=lambda m, rng: rng.random((m, 1)) > thresholds,
        groups=lambda m, rng: np.arange(m) // 2,
        replicates=120,
        rng=0,
    ).set_index("rule")
    full, empirical = table.loc["full_bayes"], table.loc["empirical_bayes"]
    assert abs(full["coverage"] - 0.9) < 3 * full["coverage_se"]
    assert empirical["coverage"] < 0.7
    assert empirical["eta_is_zero"] > 0.4


def test_bad_arguments_are_named():
    with pytest.raises(ValueError, match="cannot fill"):
        theory.coverage(bn.Stumps(), 4, groups=5)
    with pytest.raises(ValueError, match="class that is a list"):
        theory.coverage(bn.Stumps(bounds=(0, 1)), 4, groups=2)
    with pytest.raises(TypeError, match="hypotheses must be"):
        theory.simulate(bn.Stumps, P)
    with pytest.raises(TypeError, match="rows must be a function"):
        theory.coverage(bn.Columns(), 4, rows=P)
    with pytest.raises(ValueError, match="must return 9 rows"):
        theory.coverage(bn.Columns(), 9, rows=lambda m, rng: P)
    with pytest.raises(ValueError, match="rules must be one of"):
        theory.coverage(bn.Columns(), 4, rules="mdl")


def test_the_map_is_the_vote_with_other_columns_at_typical_values():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"$a$": rng.random(41), "c": rng.random(41), "b": 10 * rng.random(41)})
    X["town"] = rng.choice(["Ayr", "Cork"], 41, p=[0.2, 0.8])
    y = np.where(X["$a$"] + X["c"] > 1, "_yes", "no")
    both = bn.compare(bn.Stumps().tally(X, y), lam=2)
    panels = theory.plot_vote(both, X, y, columns=["$a$", "b"])
    left, right, bottom, top = panels[1].images[0].get_extent()
    corners = pd.DataFrame({"$a$": [left, right], "b": [top, bottom]})
    expected = both["empirical_bayes"].vote(corners.assign(c=X["c"].median(), town="Cork"))
    np.testing.assert_allclose(panels[1].images[0].get_array()[[-1, 0], [0, -1]], expected)
    assert (panels[1].get_title(), panels[0].get_xlabel()) == ("empirical Bayes", r"\$a\$")
    assert [text.get_text().strip() for text in panels[0].get_legend().texts] == ["_yes", "no"]
    ax = plt.subplots()[1]
    assert theory.plot_vote(both["mdl"], X, columns=[0, 1], ax=ax) is ax
    for columns, message in ((None, "name two"), (["b", "town"], "not numeric")):
        with pytest.raises(ValueError, match=message):
            theory.plot_vote(both, X, columns=columns)


def test_eta_under_each_rule_is_where_the_rules_put_it():
    tally = bn.tally_errors([1, 2, 2, 3], m=12)
    mdl, profile, empirical, full = theory.plot_eta(tally).lines
    np.testing.assert_allclose(mdl.get_xdata(), [1 / 12])
    np.testing.assert_allclose(profile.get_xdata(), np.array([1, 2, 3]) / 12)
    np.testing.assert_allclose(empirical.get_xdata(), [bn.empirical_bayes(tally).eta])
    mean = np.average(full.get_xdata(), weights=full.get_ydata() - 3)
    assert mean == pytest.approx(bn.full_bayes(tally).eta, abs=0.003)
