"""The bounds against reference values, high precision, and exact failure probabilities."""

import itertools
import json
from functools import partial
from pathlib import Path

import mpmath
import numpy as np
import pytest
from scipy import optimize, stats

from bayesnoise import bounds
from bayesnoise.bounds._vote import _moment

REFERENCE = json.loads((Path(__file__).parents[1] / "reference" / "bounds.json").read_text())

GIBBS_BOUNDS = {
    "occam": bounds.occam,
    "mcallester": bounds.mcallester,
    "seeger": bounds.seeger,
    "maurer": bounds.maurer,
    "catoni": partial(bounds.catoni, c=0.7),
}
ALL_BOUNDS = GIBBS_BOUNDS | {
    "finite_class": lambda error, kl, m, **k: bounds.finite_class(error, np.add(kl, 1), m, **k),
    "vc": lambda error, kl, m, **k: bounds.vc(error, np.add(kl, 1), m, **k),
    "first_order": bounds.first_order,
    "tandem": bounds.tandem,
    "c_bound": lambda error, kl, m, **k: bounds.c_bound(error, 0, kl, m, **k),
    **{f"oracle {lam}": partial(bounds.oracle, lam=lam) for lam in (0, 0.5, 1, 30, np.inf)},
}


def precise_kl(q, p):
    with mpmath.workdps(400):
        q, p = mpmath.mpf(q), mpmath.mpf(p)
        pairs = [(a, b) for a, b in ((q, p), (1 - q, 1 - p)) if a]
        return sum(a * mpmath.log(a / b) if b else mpmath.inf for a, b in pairs)


@pytest.mark.parametrize("case", REFERENCE["kl_inverse"], ids=str)
def test_inverses_match_the_reference(case):
    assert bounds.kl_upper(case["q"], case["budget"]) == pytest.approx(case["upper"], rel=1e-13)
    assert bounds.kl_lower(case["q"], case["budget"]) == pytest.approx(case["lower"], rel=1e-13)


@pytest.mark.parametrize("case", REFERENCE["majority_vote"], ids=lambda case: str(case["gibbs"]))
def test_vote_bounds_match_the_reference(case):
    rest, delta = (case["KL"], case["m"]), case["delta"]
    found = {
        "first_order": bounds.first_order(case["gibbs"], *rest, delta=delta),
        "tandem_bound": bounds.tandem(case["tandem"], *rest, delta=delta),
        "c_bound": bounds.c_bound(case["gibbs"], case["disagreement"], *rest, delta=delta),
        "xi": _moment(np.array(float(case["m"]))),
    }
    assert found == pytest.approx({name: case[name] for name in found}, rel=1e-10)


def test_inverses_are_on_the_safe_side_and_tight():
    rng = np.random.default_rng(0)
    rates = [0, 1e-300, 1e-30, 1e-9, 0.5, 1 - 1e-9, 1 - 2**-53, 1, *rng.random(12)]
    budgets = [1e-300, 1e-40, 1e-25, 700, 1e5, *10 ** rng.uniform(-16, 1.5, 15)]
    for q, budget in itertools.product(rates, budgets):
        high, low = bounds.kl_upper(q, budget), bounds.kl_lower(q, budget)
        assert 0 <= low <= q <= high <= 1
        assert high == 1 or precise_kl(q, high) >= budget
        assert low == 0 or precise_kl(q, low) >= budget
        assert precise_kl(q, max(q, high * (1 - 1e-13) - 1e-307)) <= budget
        assert precise_kl(q, min(q, low * (1 + 1e-11) + 1e-307)) <= budget


def test_kl_keeps_its_digits():
    for q, p in [(0.3, 0.3 + 1e-7), (1e-12, 2e-12), (0.9, 1e-200), (5e-324, 0.5), (0, 1e-20)]:
        assert bounds.kl(q, p) == pytest.approx(float(precise_kl(q, p)), rel=1e-8, abs=0)
    assert bounds.kl([0, 1, 0, 1, 0.5], [0, 1, 1, 0, 0]).tolist() == [0, 0, np.inf, np.inf, np.inf]


def test_closed_forms():
    assert bounds.mcallester(0.1, 5, 1000) == pytest.approx(0.1 + np.sqrt(15.596635 / 1998))
    assert bounds.finite_class(0, 5, 50, delta=0.05) == pytest.approx(np.sqrt(np.log(100) / 100))
    assert bounds.occam(0, np.log(4), 30, delta=0.04) == pytest.approx(1 - 0.01 ** (1 / 30))
    assert bounds.seeger(0, 0, 9, delta=0.1) == pytest.approx(1 - 0.01 ** (1 / 9))
    growth = (2 * np.e * 5000 / 2) ** 2
    assert bounds.vc(0, 2, 5000) == pytest.approx(np.sqrt(8 / 5000 * np.log(4 * growth / 0.05)))
    assert bounds.finite_class(0.1, 10**30, 10**4) < 0.2


def test_catoni_at_its_best_c_is_the_kl_bound():
    best = optimize.minimize_scalar(lambda c: bounds.catoni(0.1, 5, 1000, c=c), bounds=(0.01, 5))
    assert best.fun == pytest.approx(bounds.occam(0.1, 5, 1000), rel=1e-8)


@pytest.mark.parametrize("m", [1, 2, 7, 100, 1000, 1001, 20_000])
def test_the_moment_is_the_sum_and_below_maurers_constant(m):
    k = np.arange(m + 1)
    total = stats.binom.pmf(k, m, k / m).sum()
    assert _moment(np.array(float(m))) == pytest.approx(total, rel=1e-9)
    assert total <= 2 * np.sqrt(m)


@pytest.mark.parametrize("lam", [0.7, 1, 3, 50])
def test_the_oracle_bound_solves_lemma_7_1(lam):
    m, p = 10**6, np.linspace(0, 0.5, 200_001)
    bound = bounds.oracle(0.1, 2.0, m, lam=lam, delta=0.1)
    price = np.min(lam * bounds.kl(p, bound) + stats.bernoulli.entropy(p))
    slack = lam * (2 + np.log((m + 1) / 0.05)) / m + np.sqrt(2 * np.log(m) ** 2 * np.log(20) / m)
    assert price == pytest.approx(stats.bernoulli.entropy(0.1) + slack, rel=1e-8)
    assert bounds.oracle(0.9, 2.0, m, lam=lam) == 1


@pytest.mark.parametrize("name", GIBBS_BOUNDS)
def test_exact_failure_probability_for_the_luckiest_of_many_equal_hypotheses(name):
    size, delta = 50, 0.1
    for m, truth in itertools.product([1, 5, 40, 600], [0.02, 0.2, 0.5, 0.9]):
        k = np.arange(m + 1)
        fails = GIBBS_BOUNDS[name](k / m, np.log(size), m, delta=delta) < truth
        assert 1 - (1 - stats.binom.pmf(k[fails], m, truth).sum()) ** size <= delta


@pytest.mark.parametrize("name", ALL_BOUNDS)
def test_extreme_arguments_give_a_bound_between_the_error_and_one(name):
    grid = np.ix_([0, 0.5, 1], [0, -1e-17, 1e5, np.inf], [1, 10**9])
    values = ALL_BOUNDS[name](*grid)
    assert values.shape == (3, 4, 2)
    assert ((grid[0] <= values) & (values <= 1)).all()
    for index in np.ndindex(values.shape):
        alone = ALL_BOUNDS[name](*(axis.flat[i] for axis, i in zip(grid, index, strict=True)))
        assert type(alone) is float
        assert alone == pytest.approx(values[index], rel=1e-14)


@pytest.mark.parametrize("name", ALL_BOUNDS)
@pytest.mark.parametrize(
    ("arguments", "delta", "error", "message"),
    [
        ((np.nan, 1, 10), 0.05, ValueError, "(error|loss) must lie in"),
        (([0.1, 12], 1, 10), 0.05, ValueError, "holds 12"),
        ((0.1, -2, 10), 0.05, ValueError, "(kl|length|size|dimension) must lie in"),
        ((0.1, 1, 0), 0.05, ValueError, "m must lie in"),
        ((0.1, 1, 2.5), 0.05, ValueError, "m must be a whole number"),
        ((0.1, 1, 10), 0, ValueError, "delta must lie in"),
        (("0.1", 1, 10), 0.05, TypeError, "must be a number"),
    ],
)
def test_bad_arguments_are_named(name, arguments, delta, error, message):
    with pytest.raises(error, match=message):
        ALL_BOUNDS[name](*arguments, delta=delta)


def test_an_impossible_disagreement_is_refused():
    with pytest.raises(ValueError, match="disagreement cannot exceed"):
        bounds.c_bound(0.1, 0.4, 0, 1000)
