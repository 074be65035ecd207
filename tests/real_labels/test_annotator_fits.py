"""The three rules of `consensus`, against enumeration, PyMC, closed forms and known truth."""

import itertools
import re
from dataclasses import replace

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from crowds import covered, independent, log_loss
from pymc_cases import script
from scipy import optimize, stats
from scipy.special import gammaln, log_softmax, logsumexp, softmax

import bayesnoise as bn
from bayesnoise._real_labels.annotators import dawid_skene
from bayesnoise._real_labels.annotators.anchored import AnchoredModel
from bayesnoise._real_labels.annotators.annotations import read_annotations
from bayesnoise._real_labels.annotators.misfit import measure_misfit
from bayesnoise._real_labels.annotators.voices import find_patterns, find_voices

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


def voices_of(labels):
    data = read_annotations(labels, missing=-1)
    return find_voices(data, find_patterns(data))


def test_anchored_em_ends_at_the_stated_fixed_point():
    labels, _ = independent([0.9, 0.8, 0.7, 0.7], rows=60, classes=3, per_row=3)
    said = (labels[:, :, None] == np.arange(3)).astype(float)
    vote = said.sum(axis=1) / 3
    voices = voices_of(labels)
    start = vote[np.unique(voices.pattern, return_index=True)[1]]
    proba = AnchoredModel(voices, None, start, 0.3).fit().proba[voices.pattern]

    crowd = np.einsum("ik,ijl->kl", vote, said) + 3 * np.eye(3) + 2 / 3
    wrong = 1 - np.eye(3)
    crowds_errors = wrong * (crowd + 1) / (wrong * (crowd + 1)).sum(axis=1, keepdims=True)
    strength = 4 / (1 + said.sum(axis=(0, 2)) / (3 * 50))
    prior = strength[:, None, None] * crowd / crowd.sum(axis=1, keepdims=True)
    members = proba + 0.3 * vote
    counts = np.einsum("ik,ijl->jkl", members, said) + prior
    accuracy = np.einsum("jkk->j", counts)[:, None, None] / counts.sum(axis=(1, 2), keepdims=True)
    counts += (4 - strength[:, None, None]) * np.where(
        wrong, (1 - accuracy) * crowds_errors, accuracy
    )
    errors = (wrong * counts).sum(axis=2, keepdims=True)
    kept = np.where(wrong, errors / (errors + 2), 1)
    spread = kept * (counts + 2 * crowds_errors)
    for row in range(60):
        own = proba[row, :, None]
        theta = (spread - own * kept) / (counts.sum(axis=2, keepdims=True) - own)
        chances = np.where(said[row, :, None], theta, 1).prod(axis=(0, 2))
        joint = (members.sum(axis=0) - proba[row]) * chances
        np.testing.assert_allclose(proba[row], joint / joint.sum(), atol=0.005)


def test_a_models_slope_and_shifts_maximise_their_posterior():
    rng = np.random.default_rng(0)
    log_model = np.log(rng.dirichlet([1, 1], size=2000))
    truth = rng.random(2000) < softmax(0.5 * log_model + [0, 0.8], axis=1)[:, 1]
    data = read_annotations(truth[:, None] ^ (rng.random((2000, 3)) < 0.1))
    fit = AnchoredModel(find_voices(data, np.arange(2000)), log_model, data.votes() / 3, 0).fit()

    def loss(line):
        log_prior = log_softmax(line[0] * log_model + line[1:], axis=1)
        penalty = (4 + 2000 / 10) * (line[0] - 1) ** 2 + line[1:] @ line[1:]
        return penalty / 2 - np.sum(fit.proba * log_prior)

    np.testing.assert_allclose(fit.line, optimize.minimize(loss, np.zeros(3)).x, atol=0.005)
    np.testing.assert_allclose([fit.line[0], fit.line[2] - fit.line[1]], [0.5, 0.8], atol=0.15)


@pytest.mark.parametrize("shared", [0, 0.1, 0.3])
def test_misfit_is_the_correlation_of_errors_given_the_truth(shared):
    rng = np.random.default_rng(0)
    truth = rng.integers(2, size=4000)
    # Each error is the row's own with the chance sqrt(shared), so two have that correlation.
    is_shared = rng.random((4000, 6)) < np.sqrt(shared)
    wrong = np.where(is_shared, rng.random((4000, 1)), rng.random((4000, 6))) < 0.15
    labels = truth[:, None] ^ wrong
    voices = find_voices(read_annotations(labels), np.arange(4000))
    fit = AnchoredModel(voices, None, np.eye(2)[truth], anchor=10**4).fit()
    misfit = measure_misfit(voices, replace(fit, proba=np.eye(2)[truth]))
    assert misfit.correlation == pytest.approx(shared, abs=0.02)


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
@pytest.mark.parametrize(("annotators", "classes", "per_row"), [(5, 2, None), (15, 3, 5)])
def test_plain_intervals_cover(annotators, classes, per_row):
    hits, widths = [], []
    for seed in range(60 // annotators):
        accuracy = np.random.default_rng([seed, 1]).uniform(0.6, 0.95, annotators)
        labels, _ = independent(accuracy, 200, classes, per_row, seed)
        crowd = bn.consensus(labels, missing=-1, rule="full_bayes", draws=50, rng=seed)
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
    drawn = crowd.to_arviz().sample_stats
    worst = max(
        float(az.rhat(xr.Dataset({name: drawn[name]}), method="split")[name].max())
        for name in drawn
    )
    assert float(re.search(r"R-hat ([\d.]+)", str(crowd))[1]) == pytest.approx(worst, abs=0.02)
