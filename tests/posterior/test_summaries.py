"""What a posterior's probabilities mean: credible sets, estimated votes and false certainty."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import bayesnoise as bn

rng = np.random.default_rng(0)
X = rng.normal(size=(60, 2))
Y = np.where((X[:, 0] > 0) ^ (rng.random(60) < 0.25), "yes", "no")


def models(errors, m=1200):
    """Return labels, and named models that err independently of each other."""
    rng = np.random.default_rng(1)
    y = rng.random(m) < 0.5
    return pd.DataFrame({name: y ^ (rng.permutation(m) < k) for name, k in errors.items()}), y


@pytest.mark.parametrize("rule", [bn.full_bayes, bn.empirical_bayes, bn.profile, bn.compare])
def test_a_lead_that_chance_explains_is_named_once(rule):
    tally = bn.Columns().tally(*models({"poor": 400, "bert": 120, "gpt": 131}))
    with pytest.warns(bn.BayesNoiseWarning, match="bert leads.*accuracy.*gpt") as caught:
        rule(tally)
    assert len(caught) == 1


def test_the_advice_about_a_false_lead_works():
    post = bn.full_bayes(bn.Columns().tally(*models({"a": 120, "b": 131, "c": 135})), lam="auto")
    assert post.probabilities.max() < 0.9


def test_a_real_lead_and_a_true_rule_raise_no_alarm():
    assert bn.full_bayes(bn.Columns().tally(*models({"a": 120, "b": 170}))).probabilities[0] > 0.99
    x = np.arange(400)
    y = (x >= 200) ^ (x % 10 == 7)
    post = bn.full_bayes(bn.Columns().tally(x[:, None] >= [197, 200, 204], y), noise=0.001)
    assert post.probabilities[1] > 0.99
    assert "true rule" in repr(post)


def test_swapped_classes_are_named():
    P, y = models({"a": 900, "b": 1000})
    with pytest.warns(bn.BayesNoiseWarning, match="swapped"):
        bn.full_bayes(bn.Columns().tally(P, y)).flip_probability()


@pytest.mark.parametrize("rule", [bn.full_bayes, bn.profile])
def test_log_priors_with_no_digits_to_spare_still_sum_to_one(rule):
    tally = bn.tally_errors([3, 3, 9], 40, log_prior=[-1e200, -1e200, 0])
    np.testing.assert_allclose(rule(tally, lam=0).probabilities, [0.5, 0.5, 0])


@pytest.mark.parametrize("prob", [0.3, 0.9, 0.999])
def test_a_credible_set_is_the_smallest_that_splits_no_tie(prob):
    post = bn.full_bayes(bn.Stumps().tally(X, Y))
    q, inside = post.probabilities, post.credible_set(prob).index
    assert q[inside].sum() >= prob > q[q > q[inside].min() * 1.001].sum()
    assert np.delete(q, inside).max() < q[inside].min() * 0.999


def test_a_credible_set_of_a_continuum_holds_the_fewest_errors():
    post = bn.full_bayes(bn.Stumps(bounds=(-3, 3)).tally(X, Y))
    found = post.credible_set(0.8)
    assert found["errors"].tolist() == post.tally.spectrum.counts[: len(found)].tolist()
    assert found["probability"].sum() >= 0.8 > found["probability"][:-1].sum()


@pytest.mark.parametrize("hypotheses", [bn.Stumps(), bn.Trees(2, cuts=8)], ids=["list", "trees"])
def test_an_estimated_vote_has_binomial_error(hypotheses):
    post = bn.full_bayes(hypotheses.tally(X, Y), lam=2)
    estimate, exact = post.vote_estimate(X, draws=400, rng=0), post.vote(X)
    low, high = stats.binom.interval(1 - 1e-4, 400, exact)
    assert ((low <= 400 * estimate.vote) & (400 * estimate.vote <= high)).all()
    assert (np.abs(estimate.vote - exact) < 4 * estimate.se).all()
    assert ((estimate.labels == "yes") == (estimate.vote > 0.5))[estimate.vote != 0.5].all()
    assert not estimate.exact
    assert "estimate" in repr(estimate)


class OwnList(bn.Tally):
    """Thresholds on the first column, written against the public protocol alone."""

    cuts = (-0.5, 0.0, 0.1, 0.7)
    log_prior = np.log([1, 2, 3, 4])

    def __init__(self):
        self.rows, self.labels = X, bn.Labels.read(Y)
        self.errors = [int(np.sum(self.hypothesis(j)(X) != Y)) for j in range(4)]
        self.spectrum = bn.Spectrum.from_errors(self.errors, 60, self.log_prior)

    def hypothesis(self, index):
        return lambda X: self.labels.decode(X[:, 0] > self.cuts[index])

    def label_mass(self, X, q):
        raise NotImplementedError

    def sample(self, counts, rng):
        raise NotImplementedError


def test_a_users_own_list_has_probabilities():
    tally, k = OwnList(), np.array(OwnList().errors)
    weights = [1, 2, 3, 4] * special.beta(k + 1, 61 - k) * special.betainc(k + 1, 61 - k, 0.5)
    np.testing.assert_allclose(bn.full_bayes(tally).probabilities, weights / weights.sum())
    same = bn.Columns([1, 2, 3, 4]).tally(X[:, :1] > OwnList.cuts, Y)
    np.testing.assert_allclose(
        bn.class_conditional(tally).flip_probability(),
        bn.class_conditional(same).flip_probability(),
    )


def test_attributes_that_mean_something_else_make_no_list():
    tally = OwnList()
    tally.errors = [1, 2, 3, 4]
    with pytest.raises(AttributeError, match="agree with its spectrum"):
        _ = bn.full_bayes(tally).probabilities
