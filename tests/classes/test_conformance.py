"""One set of checks for every hypothesis class, the manual's example included."""

import pickle
import sys
from functools import cache
from types import ModuleType

import numpy as np
import pytest
from pages import ROOT, code_blocks
from scipy import special, stats

import bayesnoise as bn

pytestmark = pytest.mark.filterwarnings("ignore::bayesnoise.BayesNoiseWarning")

manual = sys.modules["own_class"] = ModuleType("own_class")
exec(code_blocks(ROOT / "docs" / "your-own-class.md")[0], vars(manual))

rng = np.random.default_rng(0)
X, NEW = rng.uniform(-2, 2, (2, 40, 2))
BITS = (X[:, 0] + X[:, 1] / 2 > 0) ^ (rng.random(40) < 0.15)
Y = np.where(BITS, "yes", "no")
SLOPES = np.linspace(-2, 2, 15)
GRID = np.linspace(-2, 2, 7)

CLASSES = {
    "columns": bn.Columns(prior=np.arange(15.0)),
    "predictors": bn.Predictors([lambda X, s=s: X[:, 0] > s * X[:, 1] for s in SLOPES]),
    "stumps": bn.Stumps(),
    "bounded stumps": bn.Stumps(bounds=(-1.5, 2.5)),
    "trees": bn.Trees(depth=2, cuts={0: GRID[1:-1], 1: [-1, 0, 1]}),
    "half-spaces": bn.HalfSpaces(),
    "discrete mixture": bn.Mixture(
        [bn.Stumps(), bn.Trees(depth=2, cuts=6), manual.Intervals(GRID)]
    ),
    "continuous mixture": bn.Mixture([bn.Trees(depth=1), bn.HalfSpaces()], weights=[3, 1]),
    "own class": manual.Intervals(GRID),
}
DATA_FREE = ["columns", "predictors", "bounded stumps", "trees", "own class"]
CONTINUOUS = ["bounded stumps", "half-spaces", "continuous mixture"]
each_class = pytest.mark.parametrize("name", CLASSES)


def rows_for(name, rows):
    return rows[:, :1] > SLOPES * rows[:, 1:] if name == "columns" else rows.copy()


@cache
def tally_of(name):
    return CLASSES[name].tally(rows_for(name, X), Y, rng=0)


@each_class
def test_the_spectrum_is_a_distribution_that_describes_itself(name):
    spectrum = tally_of(name).spectrum
    assert isinstance(CLASSES[name], bn.HypothesisClass)
    assert spectrum.log_mass.shape == (41,)
    assert special.logsumexp(spectrum.log_mass) == pytest.approx(0, abs=1e-12)
    assert spectrum.exact == (name not in ("half-spaces", "continuous mixture"))
    assert (spectrum.log_largest is None) == (name in CONTINUOUS)
    assert (spectrum.independence != "fitted") == (name in DATA_FREE)


@each_class
def test_masses_at_each_count_add_up_to_that_many_errors(name):
    tally = tally_of(name)
    counts = tally.spectrum.counts
    mass = tally.label_mass(tally.rows, np.eye(41)[counts])
    np.testing.assert_allclose(mass.sum(axis=2), 1)
    errors = np.where(BITS, mass[..., 0], mass[..., 1]).sum(axis=1)
    np.testing.assert_allclose(errors, counts, atol=1e-9)
    np.testing.assert_allclose(tally.label_mass(rows_for(name, X), np.eye(41)[counts]), mass)


@each_class
def test_draws_have_their_errors_and_average_to_the_vote(name):
    post = bn.full_bayes(tally_of(name), lam=3)
    draws = post.sample(600, rng=0)
    errors = [np.sum(h(rows_for(name, X)) != Y) for h in draws]
    observed, expected = np.bincount(errors, minlength=41), 600 * post.error_distribution
    assert (stats.binom.sf(observed - 1, 600, expected / 600) > 1e-5).all()
    votes = np.sum([h(rows_for(name, NEW)) == "yes" for h in draws], axis=0)
    low, high = stats.binom.interval(1 - 1e-5, 600, post.vote(rows_for(name, NEW)))
    assert ((low <= votes) & (votes <= high)).all()
    assert list(map(str, draws[:20])) == list(map(str, post.sample(600, rng=0)[:20]))
    assert "object at" not in str(draws[0])


@each_class
def test_every_rule_applies_and_mdl_only_to_discrete_priors(name):
    tally, new = tally_of(name), rows_for(name, NEW)
    both = bn.compare(tally)
    assert ("mdl" in both) == (name not in CONTINUOUS)
    assert len(both.table) == len(both.distances) == len(both)
    for post in [*both.values(), bn.gibbs(tally), bn.full_bayes(tally, lam="auto")]:
        assert post.flip_probability().mean() == pytest.approx(post.train_error)
        assert post.top(3)["errors"].isin(tally.spectrum.counts).all()
        np.testing.assert_allclose(post.predict_proba(new).sum(axis=1), 1)
        np.testing.assert_array_equal(post.predict(new) == "yes", post.vote(new) > 0.5)
        for size in (1, 3):
            np.testing.assert_allclose(post.vote(new[:size]), post.vote(new)[:size])
    if name in CONTINUOUS:
        with pytest.raises(ValueError, match="discrete prior"):
            bn.mdl(tally)
    else:
        assert (tally.spectrum.log_largest <= tally.spectrum.log_masses + 1e-12).all()
        for k in tally.spectrum.counts[::4]:
            assert np.sum(tally.best(k)(rows_for(name, X)) != Y) == k


@pytest.mark.parametrize("name", DATA_FREE)
@pytest.mark.parametrize("rule", [bn.full_bayes, bn.profile, bn.empirical_bayes])
def test_loo_equals_tallying_again(name, rule):
    loo, rows = rule(tally_of(name), lam=1.5).loo(), rows_for(name, X)
    for i in range(0, 40, 5):
        post = rule(CLASSES[name].tally(np.delete(rows, i, 0), np.delete(Y, i)), lam=1.5)
        score = np.log(post.predict_proba(rows[[i]])[0, int(BITS[i])])
        assert loo.pointwise_elpd[i] == pytest.approx(score, abs=1e-9)
        assert loo.pointwise_vote[i] == pytest.approx(post.vote(rows[[i]])[0], abs=1e-9)


@each_class
def test_certificates_are_given_only_where_valid(name):
    post = bn.full_bayes(tally_of(name))
    if name in DATA_FREE:
        assert post.train_error < post.certificate().gibbs < 1
    else:
        with pytest.raises(ValueError, match="No certificate is valid"):
            post.certificate()


@each_class
def test_results_survive_pickling_and_changes_to_the_input(name):
    rows, labels, new = rows_for(name, X), Y.copy(), rows_for(name, NEW)
    post = bn.full_bayes(CLASSES[name].tally(rows, labels, rng=0))
    np.testing.assert_array_equal(rows, rows_for(name, X))
    rows[:], labels[:] = rows[::-1].copy(), "no"
    expected = bn.full_bayes(tally_of(name))
    for result in (post, pickle.loads(pickle.dumps(post))):
        np.testing.assert_array_equal(result.vote(new), expected.vote(new))
        np.testing.assert_array_equal(result.flip_probability(), expected.flip_probability())


@pytest.mark.parametrize("name", sorted(CLASSES.keys() - {"half-spaces", "continuous mixture"}))
def test_the_order_of_rows_changes_nothing(name):
    order = np.random.default_rng(1).permutation(40)
    post = bn.full_bayes(CLASSES[name].tally(rows_for(name, X)[order], Y[order]))
    expected = bn.full_bayes(tally_of(name)).flip_probability()[order]
    np.testing.assert_allclose(post.flip_probability(), expected)


@each_class
def test_bad_rows_are_refused(name):
    rows = rows_for(name, X)
    with pytest.raises(ValueError, match="lengths differ"):
        CLASSES[name].tally(rows[1:], Y)
    with pytest.raises(ValueError, match="no rows"):
        CLASSES[name].tally(rows[:0], Y[:0])
