"""The three rules of `consensus`, against enumeration, PyMC, closed forms and known truth."""

import itertools

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from crowds import checked, covered, independent, log_loss, misled
from pymc_cases import script
from scipy import optimize, stats
from scipy.special import gammaln, logsumexp, softmax

import bayesnoise as bn
from bayesnoise._real_labels.annotators import dawid_skene, sampler, tempering
from bayesnoise._real_labels.annotators.annotations import read_annotations
from bayesnoise._real_labels.annotators.discrepancy import draw_shifts
from bayesnoise._real_labels.inputs import Checks

RULES = ["tempered", "full_bayes", "empirical_bayes"]
# Lines of task, worker and label. In the second, workers label some tasks twice.
TINY = {
    "gaps": [(0, 0, 0), (0, 1, 0), (0, 2, 1), (1, 0, 1), (1, 1, 1), (2, 1, 0), (2, 2, 0),
             (3, 0, 1), (3, 2, 0), (4, 0, 0), (4, 1, 1), (4, 2, 1)],
    "repeats": [(0, 0, 0), (0, 0, 0), (0, 1, 2), (1, 0, 1), (1, 0, 2), (1, 1, 1), (2, 0, 2),
                (2, 1, 2), (2, 1, 2), (3, 0, 0), (3, 1, 0), (3, 1, 1)],
}  # fmt: skip


def long_form(lines):
    return pd.DataFrame(lines, columns=["task", "worker", "label"])


def enumerated(lines, prior, share_prior, checks):
    """Return the exact means of the true classes, the matrices and the accuracies."""
    task, worker, label = np.transpose(lines)
    size, log_weights, values = label.max() + 1, [], []
    for truth in map(np.array, itertools.product(range(size), repeat=task.max() + 1)):
        if any(truth[row] != true for row, true in checks.items()):
            continue
        counts = np.zeros((worker.max() + 1, size, size))
        np.add.at(counts, (worker, truth[task], label), 1)
        alpha, members = counts + prior, np.bincount(truth, minlength=size) + share_prior
        log_weights.append(
            gammaln(alpha).sum() - gammaln(alpha.sum(axis=2)).sum() + gammaln(members).sum()
        )
        accuracy = (np.trace(counts, axis1=1, axis2=2) + 1) / (counts.sum(axis=(1, 2)) + 2)
        values.append((np.eye(size)[truth], alpha / alpha.sum(axis=2, keepdims=True), accuracy))
    weights = softmax(log_weights)
    return [np.tensordot(weights, np.array(each), 1) for each in zip(*values, strict=True)]


@pytest.mark.parametrize(("name", "checks"), [("gaps", {}), ("gaps", {0: 1}), ("repeats", {})])
def test_plain_sampler_matches_enumeration(name, checks):
    crowd = bn.consensus(
        long_form(TINY[name]), rule="full_bayes", verified=checks, draws=600, rng=0
    )
    size = len(crowd.classes)
    proba, confusion, accuracy = enumerated(TINY[name], np.eye(size) + 2 / size, 1, checks)
    np.testing.assert_allclose(crowd.clean_proba, proba, atol=0.025)
    np.testing.assert_allclose(crowd.confusion, confusion.reshape(-1, size), atol=0.015)
    drawn = crowd.to_arviz().posterior["accuracy"].mean(("chain", "draw"))
    np.testing.assert_allclose(drawn, accuracy, atol=0.025)


@pytest.mark.parametrize("name", TINY)
def test_anchored_chain_matches_enumeration_under_the_stated_prior(name, monkeypatch):
    untempered = np.zeros_like(tempering.prior(False))
    untempered[0, 0] = 1
    monkeypatch.setattr(sampler, "prior", lambda _: untempered)
    task, worker, label = np.transpose(TINY[name])
    votes = pd.crosstab(task, label).to_numpy()
    size, labels = votes.shape[1], votes.sum(axis=1, keepdims=True)
    shares, said = votes / labels, np.eye(size)[label]
    anchor = shares * np.log(labels) / 3
    pooled = np.eye(size) + 2 / size + shares[task].T @ said
    own = np.einsum("ej,ek,el->jkl", np.eye(worker.max() + 1)[worker], anchor[task], said)
    prior = 3 * pooled / pooled.sum(axis=1, keepdims=True) + own
    expected, _, _ = enumerated(TINY[name], prior, 1 + anchor.sum(axis=0), {})
    crowd = bn.consensus(long_form(TINY[name]), draws=1500, rng=0)
    np.testing.assert_allclose(crowd.clean_proba, expected, atol=0.025)


def test_plain_sampler_matches_the_pymc_model():
    labels = long_form(TINY["gaps"]).pivot(index="task", columns="worker", values="label")
    model = script("models/annotators.py")["build_model"](labels.fillna(-1).to_numpy(int), 2)
    # On so few labels, weighting the model's prior draws is far quicker than compiling NUTS.
    variables = [model[name] for name in ("labels", "clean_proba", "confusion")]
    fit, *draws = pm.draw(variables, 5000, random_seed=0, mode="FAST_COMPILE")
    proba, confusion = (np.tensordot(softmax(fit.sum(axis=1)), each, 1) for each in draws)
    crowd = bn.consensus(labels, rule="full_bayes", draws=600, rng=0)
    np.testing.assert_allclose(crowd.clean_proba, proba, atol=0.035)
    np.testing.assert_allclose(crowd.confusion, confusion.reshape(-1, 2), atol=0.025)


def test_em_finds_the_maximum_likelihood():
    labels, _ = independent([0.9, 0.8, 0.8, 0.7], rows=400)

    def log_joint(p):
        ones = p[1:].reshape(4, 2)
        return np.log([p[0], 1 - p[0]]) + stats.bernoulli.logpmf(labels[..., None], ones).sum(1)

    start, bounds = np.append(0.5, np.tile([0.3, 0.7], 4)), [(0.01, 0.99)] * 9
    best = optimize.minimize(lambda p: -logsumexp(log_joint(p), axis=1).sum(), start, bounds=bounds)
    crowd = bn.consensus(labels, rule="empirical_bayes")
    np.testing.assert_allclose(crowd.confusion[1], best.x[1:], atol=0.005)
    np.testing.assert_allclose(crowd.clean_proba, softmax(log_joint(best.x), axis=1), atol=0.02)


def test_em_warns_if_it_stops_early(monkeypatch):
    monkeypatch.setattr(dawid_skene, "_MAX_STEPS", 2)
    with pytest.warns(bn.BayesNoiseWarning, match="not converged"):
        bn.consensus(independent([0.7] * 3)[0], rule="empirical_bayes")


@pytest.mark.parametrize("rule", RULES)
def test_with_every_row_checked_accuracies_are_binomial(rule):
    labels, truth = independent([0.9, 0.6, 0.3], rows=50)
    crowd = bn.consensus(labels, rule=rule, verified=dict(enumerate(truth)), draws=300, rng=0)
    right = (labels == truth[:, None]).sum(axis=0)[:, None]
    expected = stats.beta(1 + right, 51 - right).ppf([0.5, 0.025, 0.975])
    np.testing.assert_allclose(crowd.annotators.iloc[:, :3], expected, atol=0.02)
    np.testing.assert_array_equal(crowd.clean_proba, np.eye(2)[truth])


@pytest.mark.filterwarnings("ignore:The chains disagree")
@pytest.mark.parametrize("rule", RULES[:2])
@pytest.mark.parametrize(("annotators", "classes", "per_row"), [(5, 2, None), (15, 3, 5)])
def test_intervals_cover(rule, annotators, classes, per_row):
    hits, widths = [], []
    for seed in range(150 // annotators):
        accuracy = np.random.default_rng([seed, 1]).uniform(0.6, 0.95, annotators)
        labels, _ = independent(accuracy, 200, classes, per_row, seed)
        crowd = bn.consensus(labels, missing=-1, rule=rule, draws=50, rng=seed)
        hits.append(covered(crowd, accuracy))
        widths.append(crowd.annotators.eval("upper - lower"))
    assert np.mean(hits) >= 0.9
    assert np.mean(widths) < 0.35


def test_plain_bayes_is_calibrated_where_em_is_overconfident():
    labels, truth = independent(np.linspace(0.55, 0.9, 150), 600, per_row=3)
    default, plain, em = (bn.consensus(labels, missing=-1, rule=rule, rng=0) for rule in RULES)

    def excess(crowd):
        return crowd.clean_proba.max(axis=1).mean() - np.mean(crowd.labels == truth)

    assert abs(excess(plain)) < 0.05 < 0.1 < excess(em)
    assert log_loss(default, truth) < log_loss(em, truth) / 2


def test_default_finds_the_experts_among_guessers():
    labels, truth = independent([0.92] * 3 + [0.5] * 8, rows=600)
    crowd = bn.consensus(labels, rng=0)
    assert np.mean(crowd.labels == truth) > np.mean((labels.mean(axis=1) > 0.5) == truth) + 0.1
    np.testing.assert_allclose(crowd.annotators["accuracy"], [0.92] * 3 + [0.5] * 8, atol=0.06)


def test_correlated_errors_are_noticed_and_discounted():
    labels, truth = independent([0.75] * 7, rows=1000)
    assert "correlated" not in str(bn.consensus(labels, rng=0))
    copies = np.column_stack([labels, labels[:, 0], labels[:, 0]])
    default, plain = (bn.consensus(copies, rule=rule, rng=0) for rule in RULES[:2])
    assert "are correlated" in str(default)
    assert log_loss(default, truth) < log_loss(plain, truth) / 2


def test_checks_reveal_errors_that_all_annotators_share():
    before, after = [], []
    for seed in range(8):
        labels, truth = misled([0.97] * 4, share=0.25, seed=seed)
        accuracy, crowd = (labels == truth[:, None]).mean(axis=0), bn.consensus(labels, rng=0)
        before.append(covered(crowd, accuracy))
        crowd = checked(crowd, truth, 100, seed)
        after.append(covered(crowd, accuracy))
        assert 1 - crowd.clean_proba.max(axis=1).mean() == pytest.approx(0.225, abs=0.1)
        assert crowd.confusion.loc[(0, 0), 0] == pytest.approx(0.735, abs=0.12)
    assert np.mean(before) < 0.2
    assert np.mean(after) > 0.85


def test_checks_remove_the_caution_where_the_model_holds():
    labels, truth = independent([0.8] * 7, rows=1000)
    crowd = bn.consensus(labels, rng=0)
    assert crowd.clean_proba.max(axis=1).mean() < 0.92
    assert checked(crowd, truth, 200).clean_proba.max(axis=1).mean() > 0.95


def test_checks_find_an_expert_whom_a_bloc_outvotes():
    labels, truth = misled([0.95] * 5, share=0.3)
    crowd = bn.consensus(np.column_stack([labels, truth]), rng=0)
    assert crowd.annotators["accuracy"].idxmin() == 5
    assert checked(crowd, truth, 100).annotators["accuracy"].idxmax() == 5


def test_checks_do_not_confirm_the_prior_that_predicts_them():
    labels, truth = independent([0.7] * 9, rows=20)
    data, checks = read_annotations(labels, None, None), Checks(np.arange(10), 1 - truth[:10])
    without, with_checks = (sampler._tempered_model(data, each) for each in (Checks(), checks))
    np.testing.assert_array_equal(with_checks.anchor, without.anchor)
    np.testing.assert_array_equal(with_checks.prior, without.prior)


def test_tempering_by_hand():
    sizes, log_likelihood, labels = np.array([[1.0], [3]]), np.log([[1], [1 / 36]]), np.array([3.0])
    # Three labels at rho = 1/2 take a square root, so the odds are 1 to 3/6.
    proba = tempering.Tempering(0.5, 0.2).proba(sizes, log_likelihood, labels)
    assert proba[0, 0] == pytest.approx(0.8 * 2 / 3 + 0.2 / 4)
    prior = tempering.prior(False)
    ratio = tempering.posterior(prior, sizes, log_likelihood, labels, np.array([0])) / prior
    assert ratio[4, 10] / ratio[0, 0] == pytest.approx(proba[0, 0] / (12 / 13))


def test_shifts_match_quadrature():
    data = read_annotations(np.ones((110, 1), int), None, [0, 1])
    checks, proba = Checks(np.arange(10), np.ones(10, int)), np.full((2, 110), 0.5)
    shifts = draw_shifts(data, checks, np.ones(110, bool), proba, 5000, np.random.default_rng(0))
    right, delta = stats.logistic.cdf, stats.norm(0, 0.5)
    mean = delta.expect(lambda d: right(d) ** 11) / delta.expect(lambda d: right(d) ** 10)
    assert shifts.mean() == pytest.approx(100 * (mean - 0.5), abs=0.4)


def test_rules_that_abstain():
    rng = np.random.default_rng(0)
    truth, says = rng.integers(2, size=1500), np.arange(9) % 2
    chance = np.where(truth[:, None] == says, 0.4, 0.04)
    chance[:, 8] = 0.5  # This rule fires whatever the class.
    labels = np.where(rng.random(chance.shape) < chance, says, -1)
    kept = labels.max(axis=1) >= 0
    crowd = bn.consensus(labels[kept], missing=-1, rng=0)
    assert np.mean(crowd.labels == truth[kept]) > 0.85
    assert crowd.annotators["accuracy"][:8].min() > crowd.annotators["accuracy"][8] + 0.15
    with pytest.warns(bn.BayesNoiseWarning, match="keyword rules"):
        bn.consensus(labels[kept], missing=-1, rule="empirical_bayes")


@pytest.mark.parametrize("rule", RULES)
def test_thousands_of_labels_on_a_row_do_not_underflow(rule):
    labels, truth = independent([0.7] * 2000, rows=12, classes=3)
    crowd = bn.consensus(labels, rule=rule, draws=20, rng=0)
    np.testing.assert_array_equal(crowd.labels, truth)
    np.testing.assert_allclose(crowd.clean_proba.sum(axis=1), 1)


def test_chains_that_disagree_warn():
    labels, _ = independent([0.8, 0.8], rows=5000)
    with pytest.warns(bn.BayesNoiseWarning, match="chains disagree"):
        crowd = bn.consensus(labels, rule="full_bayes", draws=20, rng=0)
    assert "chains disagree" in str(crowd)
