"""One set of checks for every hypothesis class, the manual's example included."""

import pickle
import sys
from functools import cache
from types import ModuleType

import numpy as np
import own_class
import pytest
from pages import ROOT, code_blocks
from scipy import special, stats

import bayesnoise as bn

pytestmark = pytest.mark.filterwarnings("ignore::bayesnoise.BayesNoiseWarning")

manual = sys.modules["manual"] = ModuleType("manual")
for code, _ in code_blocks(ROOT / "docs" / "your-own-class.md"):
    if "\nclass " in "\n" + code:
        exec(code, vars(manual))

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
        [bn.Stumps(), bn.Trees(depth=2, cuts=6), own_class.Intervals(GRID)]
    ),
    "continuous mixture": bn.Mixture([bn.Trees(depth=1), bn.HalfSpaces()], weights=[3, 1]),
    "own class": own_class.Intervals(GRID),
    "own list": manual.PreparedIntervals(GRID),
}
DATA_FREE = ["columns", "predictors", "bounded stumps", "trees", "own class", "own list"]
CONTINUOUS = ["bounded stumps", "half-spaces", "continuous mixture"]
SAMPLED = ["half-spaces", "continuous mixture"]
each_class = pytest.mark.parametrize("name", CLASSES)
each_exact_class = pytest.mark.parametrize("name", [key for key in CLASSES if key not in SAMPLED])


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
    assert spectrum.exact == (name not in SAMPLED)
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


@each_exact_class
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


FLIPS = np.log(np.where(BITS[:, None] == [0, 1], 0.7, 0.3))
UNEVEN = FLIPS * rng.uniform(0, 1, (40, 1))


def given_for(name, loglik):
    return bn.given(CLASSES[name], rows_for(name, X), loglik, classes=["no", "yes"])


@each_exact_class
def test_given_one_flip_rate_is_full_bayes_at_that_rate(name):
    given, post = given_for(name, FLIPS), bn.full_bayes(tally_of(name), noise=0.3)
    new = rows_for(name, NEW)
    assert given.log_evidence == pytest.approx(post.log_evidence, abs=1e-11)
    np.testing.assert_allclose(given.vote(new), post.vote(new), 0, 1e-11)
    np.testing.assert_array_equal(given.vote(given.prepared.read(new)), given.vote(new))
    np.testing.assert_array_equal(given.predict(new), post.predict(new))
    if name in ("columns", "predictors", "stumps"):
        np.testing.assert_allclose(given.probabilities, post.probabilities, 1e-11)
    elif not name.startswith("own"):
        with pytest.raises(AttributeError, match="needs a class that is a list"):
            given.probabilities  # noqa: B018


@each_exact_class
def test_the_gradient_of_the_log_evidence_is_the_vote(name):
    given, step = given_for(name, UNEVEN), 1e-5 * np.random.default_rng(0).normal(size=(40, 2))
    rise = given.given(UNEVEN + step).log_evidence - given.given(UNEVEN - step).log_evidence
    mass = given.label_mass(given.prepared.rows)
    assert rise / 2 == pytest.approx(np.sum(mass * step), rel=1e-6)
    np.testing.assert_allclose(mass[:, 1], given.vote(rows_for(name, X)), 0, 1e-13)


@each_exact_class
def test_draws_given_log_likelihoods_average_to_the_vote(name):
    given, rows, new = given_for(name, UNEVEN), rows_for(name, X), rows_for(name, NEW)
    draws = given.sample(400, rng=0)
    on_new = np.sum([h(new) == "yes" for h in draws], axis=0)
    on_rows = given.draw_labels(400, np.random.default_rng(0)).sum(axis=0)
    for votes, expected in ((on_new, given.vote(new)), (on_rows, given.vote(rows))):
        low, high = stats.binom.interval(1 - 1e-5, 400, expected)
        assert ((low <= votes) & (votes <= high)).all()
    assert list(map(str, draws)) == list(map(str, given.sample(400, rng=0)))
    assert given.sample(0) == []


@each_exact_class
def test_a_labelling_has_its_prior_and_an_impossible_one_is_refused(name):
    given = given_for(name, UNEVEN)
    bits = given.draw_labels(1, np.random.default_rng(0))[0]
    tally = CLASSES[name].tally(rows_for(name, X), bn.Labels(np.array(["no", "yes"]), bits))
    assert given.prepared.log_prior_of(bits) == pytest.approx(tally.spectrum.log_mass[0], abs=1e-11)
    assert given.prepared.log_prior_of(BITS) == -np.inf
    with pytest.raises(ValueError, match="No hypothesis can explain"):
        given.given(np.where(BITS[:, None] == [0, 1], 0, -np.inf))
    assert np.isnan(given.prepared.condition(UNEVEN * np.nan).log_evidence)


@each_exact_class
def test_conditionals_survive_pickling_and_changes_to_the_input(name):
    rows, loglik, new = rows_for(name, X), UNEVEN.copy(), rows_for(name, NEW)
    given = bn.given(CLASSES[name], rows, loglik, classes=["no", "yes"])
    votes, copy = given.vote(new), pickle.loads(pickle.dumps(given))
    rows[:], loglik[:] = rows[::-1].copy(), UNEVEN[::-1]
    reversed_rows = bn.given(CLASSES[name], rows, loglik, classes=["no", "yes"])
    for result in (given, copy, copy.given(UNEVEN), reversed_rows):
        np.testing.assert_allclose(result.vote(new), votes, 0, 1e-13)
    assert copy.prepared.fingerprint == given.prepared.fingerprint
    assert reversed_rows.prepared.fingerprint != given.prepared.fingerprint
    assert "log evidence" in repr(given)


@pytest.mark.parametrize("name", SAMPLED)
def test_given_refuses_half_spaces_with_the_reason(name):
    with pytest.raises(TypeError, match=r"HalfSpaces cannot be summed out.*Monte Carlo"):
        given_for(name, FLIPS)


def test_the_manuals_continuum_is_the_limit_of_a_fine_list():
    # Some rows lie outside the range of the cuts.
    cuts = np.linspace(-1, 1.5, 20_001)
    listed = bn.full_bayes(bn.Columns().tally(X[:, :1] > cuts, Y))
    post = bn.full_bayes(manual.Thresholds(-1, 1.5).tally(X, Y))
    np.testing.assert_allclose(post.error_distribution, listed.error_distribution, atol=3e-3)
    np.testing.assert_allclose(post.vote(NEW), listed.vote(NEW[:, :1] > cuts), atol=3e-3)
    drawn = np.mean([h(NEW) == "yes" for h in post.sample(1000, rng=0)], axis=0)
    np.testing.assert_allclose(drawn, post.vote(NEW), atol=0.06)
