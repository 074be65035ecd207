"""Leave-one-out against refits from scratch, and the choice of lambda that rests on it."""

import numpy as np
import pytest
from scipy import stats

import bayesnoise as bn

pytestmark = pytest.mark.filterwarnings("ignore::bayesnoise.BayesNoiseWarning")


def problem(kind, m=17):
    rng = np.random.default_rng(1)
    y = rng.random(m) < 0.5
    rates = {
        "noisy": [0.2, 0.2, 0.3, 0.5, 0.9],
        "clean": [0, 0, 0.3, 0.5, 1],
        "bad": [0.45] + [0.9] * 4,
    }
    P = y[:, None] ^ (rng.random((m, 5)) < rates[kind])
    P[0, 0], P[0, 1] = ~y[0], ~y[0]
    return P, y, rng.dirichlet(np.ones(5))


def refits(rule, P, y, prior, **options):
    scores, errors = [], []
    for i in range(len(y)):
        post = rule(bn.Columns(prior).tally(np.delete(P, i, 0), np.delete(y, i)), **options)
        scores.append(post.predict_proba(P[[i]])[0, int(y[i])])
        errors.append(post.predict(P[[i]])[0] != y[i])
    return np.array(scores), np.array(errors)


@pytest.mark.parametrize("kind", ["noisy", "clean", "bad"])
@pytest.mark.parametrize(
    ("rule", "options"),
    [
        *[
            (rule, {"lam": lam})
            for rule in (bn.full_bayes, bn.profile, bn.empirical_bayes, bn.mdl)
            for lam in (0, 0.002, 1, "sqrt", np.inf)
        ],
        (bn.full_bayes, {"support": "full"}),
        (bn.full_bayes, {"noise": stats.beta(2, 8), "lam": 2}),
        (bn.full_bayes, {"noise": 0.1}),
        (bn.empirical_bayes, {"noise": 0.1}),
        (bn.empirical_bayes, {"support": "full"}),
        (bn.profile, {"support": "full", "lam": 0.5}),
        (bn.profile, {"constrained": True}),
        (bn.mdl, {"code": "binomial", "support": "full"}),
        (bn.gibbs, {"beta": 10}),
    ],
)
def test_loo_equals_refits(rule, options, kind):
    P, y, prior = problem(kind)
    loo = rule(bn.Columns(prior).tally(P, y), **options).loo()
    scores, errors = refits(rule, P, y, prior, **options)
    assert loo.exact
    np.testing.assert_allclose(np.exp(loo.pointwise_elpd), scores, rtol=1e-9, atol=1e-20)
    np.testing.assert_array_equal(loo.pointwise_error, errors)
    assert loo.error == errors.mean()


def test_loo_at_lambda_one_is_a_ratio_of_evidences():
    P, y, prior = problem("clean", m=1500)
    post = bn.full_bayes(bn.Columns(prior).tally(P, y))
    for i in (0, 1):
        rest = bn.full_bayes(bn.Columns(prior).tally(np.delete(P, i, 0), np.delete(y, i)))
        ratio = post.log_evidence - rest.log_evidence
        assert post.loo().pointwise_elpd[i] == pytest.approx(ratio, abs=1e-9)


def test_empirical_bayes_says_when_it_held_eta():
    P, y, prior = problem("noisy")
    post = bn.empirical_bayes(bn.Columns(prior).tally(P, y))
    loo = post.loo(refit=False)
    assert not loo.exact
    assert "held" in repr(loo)
    scores, _ = refits(bn.full_bayes, P, y, prior, noise=post.eta)
    np.testing.assert_allclose(np.exp(loo.pointwise_elpd), scores, rtol=1e-9)


@pytest.mark.parametrize("rule", [bn.full_bayes, bn.profile, bn.empirical_bayes, bn.mdl])
def test_auto_takes_the_best_lambda_of_the_path(rule):
    P, y, prior = problem("noisy", m=60)
    tally = bn.Columns(prior).tally(P, y)
    path = bn.lambda_path(tally)
    rows = path.table[path.table["rule"] == rule.__name__]
    scores = [rule(tally, lam=lam).loo(refit=False).elpd for lam in rows["lam"]]
    np.testing.assert_allclose(-60 * rows["loo_loss"], scores)
    chosen = rule(tally, lam="auto")
    assert chosen.loo(refit=False).elpd == pytest.approx(max(scores))
    assert chosen.lam == path.best[rule.__name__]


def test_the_path_agrees_with_single_fits_and_runs_no_predictor_again():
    P, y, _ = problem("noisy", m=200)
    calls = []
    predictors = [lambda X, j=j: calls.append(j) or X[:, j] for j in range(5)]
    tally = bn.Predictors(predictors).tally(P, y)
    table = bn.lambda_path(tally, lams=np.geomspace(0.5, 50, 12)).table
    assert sorted(calls) == list(range(5))
    for row in table.iloc[::5].itertuples():
        post = getattr(bn, row.rule)(tally, lam=row.lam)
        bound = post.certificate()
        expected = (post.train_error, post.kl_bits, bound.gibbs, bound.vote)
        assert (row.train_error, row.kl_bits, row.gibbs_bound, row.vote_bound) == pytest.approx(
            expected
        )


def test_the_path_says_what_it_cannot_give():
    P, y, _ = problem("noisy", m=60)
    path = bn.lambda_path(bn.Stumps().tally(P, y), lams=[0, 1, "sqrt", np.inf])
    assert path.table["gibbs_bound"].isna().all()
    assert "has seen the rows" in repr(path)
    assert [ax.get_ylabel() for ax in path.plot()][-1].startswith("leave-one-out")
    with pytest.raises(ValueError, match="column"):
        path.plot("gibbs_bound")
    assert "counts alone" in bn.lambda_path(bn.tally_errors([1, 2], 9))._repr_html_()


def test_loo_is_refused_where_it_has_no_meaning():
    with pytest.raises(ValueError, match="two rows"):
        bn.full_bayes(bn.Columns().tally([[1, 0]], [1])).loo()
    with pytest.raises(ValueError, match="MDL needs a class that is a list"):
        bn.mdl(bn.Trees(depth=1).tally([[0], [1], [2]], [0, 1, 1])).loo()
