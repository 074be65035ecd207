"""The rules with a rate for each group, against brute force and against the one-rate rules."""

import pickle
import tracemalloc
from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import bayesnoise as bn

pytestmark = pytest.mark.filterwarnings("ignore::bayesnoise.BayesNoiseWarning")

NODES, WEIGHTS = np.polynomial.legendre.leggauss(200)
SETTINGS = [
    {},
    {"lam": 0.5},
    {"lam": 3.0},
    {"noise": stats.beta(2, 6)},
    {"lam": 2.0, "noise": stats.beta(1, 4)},
    {"support": "full"},
    {"lam": 2.0, "noise": stats.beta(3, 2), "support": "full"},
]


def problem(seed, sizes=(5, 9, 9), count=7):
    """Return a tally, each row's group, the errors (hypotheses by groups) and the prior."""
    rng = np.random.default_rng(seed)
    group = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    y = rng.integers(2, size=len(group))
    wrong = rng.random((len(group), count)) < 0.7 * rng.random((len(sizes), count))[group]
    prior = rng.dirichlet(np.ones(count))
    errors = np.column_stack([wrong[group == g].sum(axis=0) for g in range(len(sizes))])
    return bn.Columns(prior).tally(y[:, None] ^ wrong, y), group, errors, prior


def log_joint(eta, k, m, lam=1.0, noise=None, support="half"):
    """Return log P(k errors in m rows, in their order | eta) + log P_lambda(eta) + log p(eta)."""
    likelihood = special.xlogy(k, eta) + special.xlog1py(m - k, -eta)
    tempering = -m / lam * np.log((1 - eta) ** lam + eta**lam)
    return likelihood + tempering + (0 if noise is None else noise.logpdf(eta))


def matching_rate(eta, lam=1.0, **_):
    return special.expit(lam * special.logit(eta))


@pytest.mark.parametrize("options", SETTINGS)
def test_full_bayes_matches_integration(options):
    tally, group, errors, prior = problem(0)
    sizes = np.bincount(group)
    # Squaring the nodes removes the square root that lambda = 1/2 has at 0.
    root = (NODES + 1) / 2
    eta = root**2 * (1 if options.get("support") == "full" else 0.5)
    terms = np.exp(log_joint(eta, errors[..., None], sizes[:, None], **options)) * WEIGHTS * root
    joint = prior * terms.sum(axis=2).prod(axis=1)
    priors = np.exp(log_joint(eta, 0, sizes[:, None], **options)) / (1 - eta) ** sizes[:, None]
    evidence = joint.sum() / (priors @ (WEIGHTS * root)).prod()
    means = terms @ matching_rate(eta, **options) / terms.sum(axis=2)

    post = bn.compare(tally, groups=group, **options)["full_bayes"]
    np.testing.assert_allclose(post.probabilities, joint / joint.sum(), rtol=1e-7)
    np.testing.assert_allclose(post.rates, joint @ means / joint.sum(), rtol=1e-7)
    assert post.log_evidence == pytest.approx(np.log(evidence), abs=1e-7)


@pytest.mark.parametrize(("lam", "support"), [(1, "half"), (0.3, "half"), (4, "full")])
def test_the_profile_and_mdl_match_their_definitions(lam, support):
    tally, group, errors, prior = problem(1)
    sizes = np.bincount(group)
    own = np.minimum(errors / sizes, 0.5 if support == "half" else 1)
    best_fit = (own**errors * (1 - own) ** (sizes - errors)).prod(axis=1)
    weights = prior * best_fit ** (1 / lam)

    rules = bn.compare(tally, groups=group, lam=lam, support=support)
    np.testing.assert_allclose(rules["profile"].probabilities, weights / weights.sum())
    np.testing.assert_allclose(rules["profile"].rates, weights @ own / weights.sum())
    assert rules["profile"].log_evidence == pytest.approx(np.log(weights.sum()))
    assert rules["mdl"].probabilities[weights.argmax()] == 1
    np.testing.assert_allclose(rules["mdl"].rates, own[weights.argmax()])
    assert rules["mdl"].kl_bits == pytest.approx(-np.log2(prior[weights.argmax()]))


@pytest.mark.parametrize("options", SETTINGS)
def test_empirical_bayes_is_a_posterior_at_rates_that_no_point_of_a_grid_beats(options):
    lam = options.get("lam", 1.0)
    grid = np.linspace(0, 1 if options.get("support") == "full" else 0.5, 201)
    for seed in range(3):
        tally, group, errors, prior = problem(seed, sizes=(6, 11))
        first, second = (
            np.exp(log_joint(grid, errors[:, [g]], size, **options))
            for g, size in enumerate((6, 11))
        )
        post = bn.compare(tally, groups=group, **options)["empirical_bayes"]
        eta = matching_rate(post.rates.to_numpy(), 1 / lam)
        joint = prior * np.exp(log_joint(eta, errors, np.array([6, 11]), **options).sum(axis=1))
        assert joint.sum() >= (first.T * prior @ second).max() * (1 - 1e-9)
        np.testing.assert_allclose(post.probabilities, joint / joint.sum(), atol=1e-9)


def test_empirical_bayes_on_many_groups_keeps_its_guarantees():
    for seed in range(10):
        tally, group, errors, _ = problem(seed, sizes=[2, 3] * 15, count=40)
        rules = bn.compare(tally, groups=group)
        post = rules["empirical_bayes"]
        expected = np.minimum(post.probabilities @ errors / np.bincount(group), 0.5)
        np.testing.assert_allclose(post.rates, expected, atol=1e-6)
        floor = max(rules["mdl"].log_evidence, bn.empirical_bayes(tally).log_evidence)
        assert floor - 1e-9 <= post.log_evidence <= rules["profile"].log_evidence
        assert (post.rates == 0).any()
        assert [rule for rule in rules if not rules[rule].exact] == ["empirical_bayes"]


@pytest.mark.parametrize(
    "options", [*SETTINGS, {"noise": 0.2}, {"lam": 0}, {"lam": np.inf}, {"lam": "auto"}]
)
def test_one_group_gives_the_one_rate_rules(options):
    # The first tally has three fixed points, and the second a perfect hypothesis.
    several = bn.Columns([0.05, 0.95]).tally(np.arange(9)[:, None] < [1, 4], np.zeros(9, int))
    perfect = bn.Stumps().tally(np.arange(8), np.arange(8) > 2)
    for tally in (several, perfect, problem(3)[0]):
        plain = bn.compare(tally, **options)
        grouped = bn.compare(tally, groups=["all"] * tally.spectrum.m, **options)
        for rule, post in grouped.items():
            np.testing.assert_allclose(post.probabilities, plain[rule].probabilities, atol=1e-6)
            np.testing.assert_allclose(
                post.flip_probability(), plain[rule].flip_probability(), atol=1e-6
            )
            assert post.kl_bits == pytest.approx(plain[rule].kl_bits, abs=1e-5)
            if "lam" not in options:
                assert post.rates["all"] == pytest.approx(plain[rule].eta, abs=1e-6)
                assert post.log_evidence == pytest.approx(plain[rule].log_evidence, abs=1e-5)


def test_at_lambda_zero_equal_codes_tie_whatever_the_order_of_the_groups():
    errors = np.array(list(product(range(1, 5), repeat=4)))
    errors = errors[(np.sort(errors) == [1, 2, 3, 4]).all(axis=1)]
    wrong = (np.arange(11) < errors[..., None]).reshape(24, 44).T
    tally = bn.Columns().tally(wrong, np.zeros(44, int))
    rules = bn.compare(tally, groups=np.arange(44) // 11, lam=0)
    np.testing.assert_allclose(rules["profile"].probabilities, 1 / 24)
    np.testing.assert_allclose(rules["full_bayes"].probabilities, 1 / 24, rtol=1e-3)
    assert rules["mdl"].probabilities[0] == 1


def test_on_the_full_support_a_stump_wins_its_tie_with_its_negation():
    rng = np.random.default_rng(0)
    for _ in range(4):
        X = rng.random((1500, 1))
        world = bn.theory.simulate(bn.Stumps(), X, groups=100, rng=rng)
        rules = bn.compare(bn.Stumps().tally(X, world.y), groups=world.groups, support="full")
        assert rules["full_bayes"].train_error == pytest.approx(0.5)
        assert rules["empirical_bayes"].train_error < 0.4
        assert rules["mdl"].train_error < 0.4


def messy_table(rng, n):
    return pd.DataFrame(
        {
            "a": np.where(rng.random(n) < 0.2, np.nan, rng.normal(size=n).round(1)),
            "b": rng.choice(np.array(["x", "y", "z", None]), n),
            "c": rng.random(n) < 0.5,
        }
    )


class OwnTally(bn.Tally):
    """A user's list, which offers nothing but its hypotheses."""

    def __init__(self, inner):
        for name in ("spectrum", "labels", "rows", "errors", "log_prior", "hypothesis"):
            setattr(self, name, getattr(inner, name))

    label_mass = sample = None


MODELS = bn.Predictors(
    [lambda X: X["c"], lambda X: X["a"] > 0, lambda X: X["b"] == "x"], prior=[1, 0, 2]
)


@pytest.mark.parametrize(
    "make",
    [
        bn.Stumps().tally,
        MODELS.tally,
        bn.Mixture({"stumps": bn.Stumps(), "models": MODELS}).tally,
        lambda X, y: OwnTally(bn.Stumps().tally(X, y)),
    ],
)
def test_every_list_agrees_with_running_its_hypotheses(make):
    rng = np.random.default_rng(0)
    X, new = messy_table(rng, 40), messy_table(rng, 6)
    y = np.where(X["c"] ^ (rng.random(40) < 0.35), "yes", "no")
    site = pd.Series(rng.choice(["west", "east", "north"], 40), dtype="category")
    tally = make(X, y)
    hypotheses = [tally.hypothesis(index) for index in range(len(tally.errors))]
    wrong = pd.DataFrame([h(X) != y for h in hypotheses]).T.groupby(site, observed=True)
    k, m = wrong.sum().to_numpy(), wrong.size().to_numpy()[:, None]
    integral = special.beta(k + 1, m - k + 1) * special.betainc(k + 1, m - k + 1, 0.5)
    q = np.exp(tally.log_prior) * integral.prod(axis=0)
    q /= q.sum()

    post = pickle.loads(pickle.dumps(bn.compare(tally, groups=site)))["full_bayes"]
    np.testing.assert_allclose(post.probabilities, q)
    votes = q @ [h(new) == "yes" for h in hypotheses]
    np.testing.assert_allclose(post.vote(new), votes)
    assert post.predict(new).tolist() == np.where(votes > 0.5, "yes", "no").tolist()
    np.testing.assert_allclose(post.flip_probability(), q @ [h(X) != y for h in hypotheses])
    assert post.rates.index.tolist() == ["east", "north", "west"]


def test_counts_past_one_byte_do_not_wrap():
    y = np.arange(700) % 2
    group = np.arange(700) < 300
    wrong = np.column_stack([np.arange(700) < 280, np.arange(700) >= 420])
    for tally in (bn.Columns().tally(y[:, None] ^ wrong, y), bn.Stumps().tally(y ^ wrong[:, 0], y)):
        rates = bn.compare(tally, groups=group, support="full")["mdl"].rates
        np.testing.assert_allclose(rates, [0, 280 / 300])


def test_summaries_follow_the_probabilities():
    tally, group, errors, _ = problem(2)
    rules = bn.compare(tally, groups=np.array(["<b>", "$a$", "c"])[group], lam=2)
    post = rules["profile"]
    q = post.probabilities
    assert post.top(3).index.tolist() == np.argsort(-q)[:3].tolist()
    inside = post.credible_set(0.9)["probability"]
    assert inside.iloc[:-1].sum() < 0.9 <= inside.sum()
    drawn = [str(h) for h in post.sample(2000, rng=0)]
    assert drawn.count(f"h[{q.argmax()}]") / 2000 == pytest.approx(q.max(), abs=0.04)
    assert rules.table.loc["profile", "train_error"] == pytest.approx(q @ errors.sum(axis=1) / 23)
    assert rules.distances.loc["mdl", "profile"] == pytest.approx(1 - q.max())
    assert "in 3 groups" in repr(rules)
    assert "the best maximum found" in repr(rules["empirical_bayes"])
    assert sum(rules.plot().lines[2].get_ydata()) == pytest.approx(1, abs=0.03)
    ax = rules.plot_rates()
    np.testing.assert_allclose(ax.lines[0].get_ydata(), np.sort(rules["full_bayes"].rates))
    assert r"\$a\$" in [label.get_text() for label in ax.get_xticklabels()]


@pytest.mark.parametrize("options", [{}, {"lam": 2.0, "noise": stats.beta(1, 4)}])
def test_draws_of_h_and_the_rates_follow_the_joint_posterior(options, tmp_path):
    full, group, errors, prior = problem(2)
    y = full.labels.bits
    predictions = np.column_stack([full.hypothesis(j)(full.rows) for j in range(7)])
    tally = bn.Columns(np.r_[0, prior[1:]]).tally(predictions, y)
    rules = bn.compare(tally, groups=np.array(["c", "b", "a"])[group], **options)
    for post in rules.values():
        idata = post.to_arviz(rng=0)
        h = idata.posterior["h"].to_numpy().ravel().astype(int)
        rates = matching_rate(idata.posterior["eta"].to_numpy().reshape(-1, 3), **options)
        np.testing.assert_allclose(
            np.bincount(h, minlength=7) / 4000, post.probabilities, atol=0.03
        )
        np.testing.assert_allclose(rates.mean(axis=0), post.rates, atol=0.01)
        if post.rule in ("full_bayes", "profile"):
            assert np.corrcoef(errors[h, 2], rates[:, 0])[0, 1] > 0.2
    assert idata.posterior["group"].to_numpy().tolist() == ["a", "b", "c"]
    idata.to_netcdf(tmp_path / "draws.nc")


@pytest.mark.filterwarnings("error")
def test_a_collapse_and_a_constant_winner_are_noticed_and_the_advice_works():
    rng = np.random.default_rng(0)
    X = rng.random((400, 2))
    site = np.arange(400) % 4
    tally = bn.Stumps().tally(X, (X[:, 0] > 0.5) ^ (rng.random(400) < 0.1 * site))
    with pytest.warns(bn.BayesNoiseWarning, match="empirical_bayes posterior has collapsed"):
        bn.compare(tally, groups=site, lam=60)
    bn.compare(tally, groups=site, lam="auto")
    with pytest.warns(bn.BayesNoiseWarning, match="constant hypothesis"):
        bn.compare(bn.Stumps().tally(X, rng.random(400) < 0.08), groups=site)


def test_an_unbounded_density_leaves_out_only_empirical_bayes():
    tally, group, *_ = problem(0, sizes=[2] * 6)
    rules = bn.compare(tally, groups=group, noise=stats.beta(0.5, 0.5))
    assert list(rules) == ["full_bayes", "profile", "mdl"]
    assert "no empirical Bayes" in repr(rules)
    with pytest.raises(KeyError, match="no maximum"):
        rules["empirical_bayes"]


def test_stumps_never_hold_hypotheses_by_rows():
    rng = np.random.default_rng(0)
    X = rng.random((5000, 3))
    tally = bn.Stumps().tally(X, (X[:, 0] > 0.5) ^ (rng.random(5000) < 0.2))
    site = rng.integers(20, size=5000)
    tracemalloc.start()
    bn.compare(tally, groups=site)["full_bayes"].vote(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < len(tally.errors) * 5000 / 8  # Less than a bit for each.


def test_what_cannot_be_done_names_the_remedy():
    X, y = np.arange(6.0)[:, None], [0, 0, 1, 0, 1, 1]
    site = list("aabbcc")
    tally = bn.Stumps().tally(X, y)
    for hypotheses in (
        bn.Stumps(bounds=(0, 5)),
        bn.Mixture([bn.Stumps(), bn.Stumps(bounds=(0, 5))]),
    ):
        with pytest.raises(ValueError, match="CleanLabels"):
            bn.compare(hypotheses.tally(X, y), groups=site)
    refusals = {
        "one value for each of the 6 rows": [{"groups": "site"}, {"groups": site[:5]}],
        "missing value": [{"groups": [*site[:5], gap]} for gap in (None, np.nan, "")],
        "impossible": [{"groups": site, "noise": 0.0}],
    }
    for message, cases in refusals.items():
        for options in cases:
            with pytest.raises(ValueError, match=message):
                bn.compare(tally, **options)
    with pytest.raises(ValueError, match="needs rows"):
        bn.compare(bn.tally_errors([1, 2], 6), groups=site)
    many = np.arange(20_000)
    with pytest.raises(ValueError, match="pass the limit"):
        bn.compare(bn.Stumps().tally(many, many % 2), groups=many)


def test_groups_with_the_rows_index_in_another_order_are_refused():
    table = pd.DataFrame({"x": np.arange(20.0), "site": np.arange(20) % 2})
    shuffled = table.sample(frac=1, random_state=0)
    tally = bn.Stumps().tally(shuffled[["x"]], (shuffled["x"] > 9).to_numpy())
    with pytest.raises(ValueError, match="groups has the index of X in another order"):
        bn.compare(tally, groups=table["site"])
    assert list(bn.compare(tally, groups=shuffled["site"]).rates.index) == [0, 1]
