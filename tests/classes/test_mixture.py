import pickle

import numpy as np
import pytest
from angular_sweep import noisy_plane
from scipy import stats
from scipy.special import softmax

import bayesnoise as bn

X = noisy_plane(25, 0, seed=3)[0]
Y = X.sum(axis=1) > 0
FIRST = [lambda X, t=t: X[:, 0] > t for t in (-1, 0, 1)]
SECOND = [lambda X, t=t: X[:, 1] < t for t in (-0.5, 0.5)] + [lambda X: X[:, 1] > 0]
PRIORS = np.array([0.5, 0.3, 0.2]), np.array([0.1, 0.1, 0.8])


class Unlisted(bn.Tally):
    """A user's own tally, with nothing but what the protocol asks for."""

    def __init__(self, inner):
        self.inner, self.spectrum, self.labels = inner, inner.spectrum, inner.labels
        self.rows = inner.rows

    def label_mass(self, X, q):
        return self.inner.label_mass(X, q)

    def sample(self, counts, rng):
        return self.inner.sample(counts, rng)

    def best(self, k):
        return self.inner.best(k)


class Own:
    def tally(self, X, y, *, rng=None):
        return Unlisted(bn.Predictors(SECOND, prior=PRIORS[1]).tally(X, y))


@pytest.fixture(params=["listed", "own", "nested"])
def mixed(request):
    first = bn.Predictors(FIRST, prior=PRIORS[0])
    second = {
        "listed": bn.Predictors(SECOND, prior=PRIORS[1]),
        "own": Own(),
        "nested": bn.Mixture([Own(), Own()]),
    }[request.param]
    return bn.Mixture({"first": first, "second": second}, {"second": 3, "first": 1}).tally(X, Y)


@pytest.fixture
def joined():
    return bn.Predictors(FIRST + SECOND, prior=np.append(PRIORS[0], 3 * PRIORS[1])).tally(X, Y)


@pytest.mark.parametrize("rule", [bn.full_bayes, bn.profile, bn.empirical_bayes])
def test_a_mixture_is_the_joined_list(mixed, joined, rule):
    post, truth = rule(mixed, lam=2), rule(joined, lam=2)
    np.testing.assert_allclose(post.vote(X + 0.3), truth.vote(X + 0.3))
    np.testing.assert_allclose(post.flip_probability(), truth.flip_probability())
    assert post.class_probabilities["first"] == pytest.approx(truth.probabilities[:3].sum())
    assert post.kl_bits == pytest.approx(truth.kl_bits)


def test_a_mixture_of_lists_gives_each_hypothesis_its_probability(joined):
    classes = [bn.Predictors(FIRST, prior=PRIORS[0]), bn.Predictors(SECOND, prior=PRIORS[1])]
    post = bn.full_bayes(bn.Mixture(classes, [1, 3]).tally(X, Y), lam=2)
    np.testing.assert_allclose(post.probabilities, bn.full_bayes(joined, lam=2).probabilities)


def test_mdl_takes_the_heaviest_hypothesis_of_any_class(mixed, joined):
    np.testing.assert_array_equal(bn.mdl(mixed).predict(X), bn.mdl(joined).predict(X))
    for k in joined.spectrum.counts:
        np.testing.assert_array_equal(mixed.best(k)(mixed.rows), joined.best(k)(X))


def test_draws_follow_the_shares_of_the_classes():
    tally = bn.Mixture({"a": Own(), "b": Own(), "never": Own()}, [1, 3, 0]).tally(X, Y)
    counts = np.resize(tally.spectrum.counts, 2000)
    draws = tally.sample(counts, np.random.default_rng(0))
    assert [(h(X) != Y).sum() for h in draws[:20]] == counts[:20].tolist()
    names = [h.component for h in draws]
    assert set(names) == {"a", "b"}
    assert stats.binomtest(names.count("a"), 2000, 0.25).pvalue > 0.001


def test_classes_are_weighed_by_their_evidence():
    X, y = noisy_plane(40, 0.1, seed=2)
    tally = bn.Mixture([bn.Stumps(), bn.HalfSpaces()], [9, 1]).tally(X, y, rng=0)
    evidence = [bn.full_bayes(part).log_evidence for part in tally.parts.values()]
    post = bn.full_bayes(tally)
    expected = softmax(np.log([9, 1]) + evidence)
    np.testing.assert_allclose(post.class_probabilities[list(tally.parts)], expected)
    assert not tally.spectrum.exact
    assert len(tally.spectrum.replicates) == 4
    with pytest.raises(ValueError, match=r"discrete|continuous"):
        bn.mdl(tally)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(post)).vote(X), post.vote(X))
    (h,) = post.sample(1, rng=0)
    assert pickle.loads(pickle.dumps(h)).features == h.features


def test_a_class_without_weight_has_no_say():
    tally = bn.Mixture([Own(), bn.HalfSpaces(particles=8)], [1, 0]).tally(X, Y, rng=0)
    assert tally.spectrum.exact
    assert tally.spectrum.independence == "promised"
    assert bn.mdl(tally).class_probabilities["Own"] == 1


def test_one_fitted_prior_makes_the_mixture_fitted():
    assert bn.Mixture([Own(), bn.Stumps()]).tally(X, Y).spectrum.independence == "fitted"


def test_the_warning_of_a_class_that_matters_is_passed_on():
    tally = bn.Mixture([bn.Stumps(), bn.HalfSpaces()]).tally(*noisy_plane(200, 0.2, 0), rng=0)
    with pytest.warns(bn.BayesNoiseWarning, match="colder"):
        bn.full_bayes(tally, lam=0.05)


def test_classes_get_distinct_names():
    assert list(bn.Mixture([Own(), Own(), bn.HalfSpaces()]).classes) == [
        "Own",
        "Own #2",
        "HalfSpaces()",
    ]


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        (([],), ValueError, "empty"),
        ((Own(),), TypeError, "list of classes"),
        (([Own],), TypeError, "tally method"),
        (([Own()], [1, 2]), ValueError, "weights"),
        (([Own(), Own()], [1, -1]), ValueError, "negative"),
    ],
)
def test_bad_arguments_are_named(arguments, error, message):
    with pytest.raises(error, match=message):
        bn.Mixture(*arguments)


def test_a_cold_rule_doubts_an_estimate_that_seems_to_have_lost():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(80, 2))
    y = (X[:, 0] > 0) ^ (rng.random(80) < 0.2)
    oracle = bn.Predictors([lambda X: y ^ (np.arange(80) < 2)])
    tally = bn.Mixture({"line": bn.HalfSpaces(), "oracle": oracle}).tally(X, y, rng=0)
    assert bn.full_bayes(tally).class_probabilities["line"] < 1e-6
    with pytest.warns(bn.BayesNoiseWarning, match="colder"):
        bn.full_bayes(tally, lam=0)
