"""What notebooks 01, 03, 04 and 06 teach holds on other seeds than the ones that they show.

Where a notebook has its own experiment, these tests run that very code, on fewer samples.
"""

import ast
import json
import warnings
from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest
from pages import ROOT

import bayesnoise as bn
from bayesnoise import bounds, theory

each_seed = pytest.mark.parametrize("seed", [1, 2, 3])


def is_definition(statement):
    if isinstance(statement, ast.Assign):
        target = ast.unparse(statement.targets[0])
        return target.isupper() and not target.startswith("X")  # X is a table, not a constant.
    return isinstance(statement, ast.Import | ast.ImportFrom | ast.FunctionDef)


@cache
def notebook(number):
    """Return a notebook's imports, constants and functions, without running its experiments."""
    (path,) = ROOT.glob(f"examples/{number}_*.ipynb")
    cells = json.loads(path.read_text(encoding="utf-8"))["cells"]
    code = "\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code")
    module = ast.parse(code)
    module.body = list(filter(is_definition, module.body))
    names = {}
    exec(compile(module, path.name, "exec"), names)
    return SimpleNamespace(**names)


@pytest.fixture
def tiny_samples():
    """On a handful of rows, the rules warn of the very faults that are being measured."""
    with warnings.catch_warnings(action="ignore", category=bn.BayesNoiseWarning):
        yield


@each_seed
def test_01_the_rules_are_the_heights_peaks_and_areas_of_the_curves(seed, tiny_samples):
    rng = np.random.default_rng(seed)
    m = 8
    errors = rng.choice(5, 3, replace=False)
    prior = rng.dirichlet(np.ones(3))
    eta = np.linspace(0, 0.5, 20_001)
    curves = prior[:, None] * eta ** errors[:, None] * (1 - eta) ** (m - errors[:, None])
    by_hand = {
        "empirical_bayes": curves[:, curves.sum(axis=0).argmax()],
        "profile": curves.max(axis=1),
        "full_bayes": curves.sum(axis=1),
    }

    rules = bn.compare(bn.tally_errors(errors, m, prior=prior))
    scaled = bn.compare(bn.tally_errors(8 * errors, 8 * m, prior=prior), lam=8)
    for rule, weights in by_hand.items():
        expected = pytest.approx(weights / weights.sum(), abs=1e-3)
        assert rules[rule].probabilities == expected
        # Only full Bayes can tell 64 rows at lambda = 8 from 8 rows.
        assert (scaled[rule].probabilities == expected) is (rule != "full_bayes")


@each_seed
def test_03_bayes_overfits_a_wrong_model_unless_lambda_grows(seed):
    m = 5_000
    world = theory.WorstCase(best=0.1, rest=0.25)
    tally = world.tally(m, rng=seed)
    for lam, error in [(1, 0.25), ("sqrt", 0.1)]:
        risks = [world.risk(post) for post in bn.compare(tally, lam=lam).values()]
        assert risks == pytest.approx([error] * 4, abs=0.005)

    for safe in (theory.WellSpecified(best=0.1, rest=0.25), world.truncated(10**6)):
        assert safe.risk(bn.full_bayes(safe.tally(m, rng=seed))) == pytest.approx(0.1, abs=0.005)


@each_seed
def test_04_the_bounds_hold_and_maurers_is_the_tightest(seed):
    simulate = notebook("04").simulate
    rng = np.random.default_rng(seed)
    X_new, y_new, clean_new = simulate(5_000, rng)
    for m in (100, 500, 3_000):
        X, y, _ = simulate(m, rng)
        tally = bn.Stumps(bounds=(0, 1)).tally(X, y)
        post = bn.full_bayes(tally)
        kl = post.kl_bits * np.log(2)
        gibbs_error = np.mean(np.abs(post.vote(X_new) - y_new))
        maurer = bounds.maurer(post.train_error, kl, m)
        mcallester = bounds.mcallester(post.train_error, kl, m)
        assert gibbs_error < maurer < mcallester < bounds.vc(tally.spectrum.counts[0] / m, 5, m)

        tuned = bn.gibbs(tally, beta="bound")
        assert bounds.maurer(tuned.train_error, tuned.kl_bits * np.log(2), m) <= maurer
        certificate = tuned.certificate(least_noise=0.08)
        assert np.mean(tuned.predict(X_new) != y_new) < certificate.vote
        assert np.mean(tuned.predict(X_new) != clean_new) < certificate.clean_vote


@each_seed
def test_06_both_faults_grow_with_the_groups_and_the_maximum_costs_more(seed, tiny_samples):
    study = notebook("06").study
    rng = np.random.default_rng(seed)
    one = study(60, 1, 40, rng).mean()
    many = study(60, 30, 50, rng).mean()

    assert one["empirical Bayes"] > 0.85
    assert many["mean plugged in"] < one["mean plugged in"] - 0.005
    cost_of_plugging_in = 0.9 - many["mean plugged in"]
    cost_of_the_maximum = many["mean plugged in"] - many["empirical Bayes"]
    assert cost_of_the_maximum > 2 * cost_of_plugging_in
    assert many["truth ruled out"] > 0.1


@each_seed
def test_06_the_model_beats_the_vote_and_a_prior_cures_most_of_ems_overconfidence(seed):
    lesson = notebook("06")
    rng = np.random.default_rng(seed)
    means = lesson.judge(*lesson.annotate(1_000, 250, rng)).groupby("rule").mean()
    excess = means["claimed"] - means["right"]

    assert means["right"].drop("majority vote").min() > means["right"]["majority vote"] + 0.02
    assert abs(excess["full Bayes"]) < 0.035  # Three standard errors, on 1,000 items.
    cost_of_plugging_in = excess["EM with the prior"] - excess["full Bayes"]
    cost_of_the_maximum = excess["EM"] - excess["EM with the prior"]
    assert 0.01 < cost_of_plugging_in < cost_of_the_maximum


@each_seed
def test_06_empirical_bayes_shrinks_well_but_its_intervals_are_too_short(seed):
    table = notebook("06").shrink(10, 150, np.random.default_rng(seed))
    error = table["error"]
    coverage = table["coverage"]

    assert error["empirical Bayes"] < 1.06 * error["full Bayes"]
    assert error["empirical Bayes"] < 0.8 * error["raw share"]
    assert coverage["full Bayes"] == pytest.approx(0.9, abs=0.035)
    assert coverage["empirical Bayes"] < coverage["full Bayes"] - 0.05
