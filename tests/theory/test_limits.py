"""The limits against reference values, direct minimisation, and the rules at huge m."""

import json
from pathlib import Path

import numpy as np
import pytest
from scipy import optimize, special, stats

import bayesnoise as bn
from bayesnoise import theory

REFERENCE = json.loads((Path(__file__).parents[1] / "reference" / "bounds.json").read_text())
LAMBDAS = [1e-3, 0.5, 1, 1 + 1e-9, 1.5, 2, 2.1, 40, 1e9]
entropy = stats.bernoulli.entropy


def columns(name, *keys):
    return [np.array([float(case[key]) for case in REFERENCE[name]]) for key in keys]


def test_limiting_error_matches_the_reference():
    best, lam, expected = columns("limiting_error", "L", "lam", "ell")
    np.testing.assert_allclose(theory.limiting_error(best, lam), expected, rtol=1e-11)
    assert type(theory.limiting_error(0.1, lam=1.0)) is float


def test_t_matches_the_reference():
    q, lam, bits = columns("T", "q", "lam", "T_bits")
    np.testing.assert_allclose(theory.T(q, lam=lam), bits * np.log(2), rtol=1e-12)


@pytest.mark.parametrize("lam", [0.05, 0.5, 1, 1.3, 2, 7])
def test_t_is_the_minimum_of_equation_16(lam):
    q, p = np.linspace(0.02, 0.999, 25), np.linspace(0, 0.5, 20_001)[:, None]
    searched = (lam * (special.rel_entr(p, q) + special.rel_entr(1 - p, 1 - q)) + entropy(p)).min(0)
    np.testing.assert_allclose(theory.T(q, lam=lam), searched, atol=1e-5)


@pytest.mark.parametrize("lam", [1.2, 2, 9])
def test_u_is_equation_7_and_not_the_exponent_of_section_7(lam):
    q = np.array([0.05, 0.3, 0.8])

    def objective(exponent):
        p = 1 / (1 + ((1 - q) / q) ** exponent)
        return lam * bn.bounds.kl(p, q) + entropy(p)

    np.testing.assert_allclose(theory.U(q, lam=lam), objective(lam / (lam - 1)), rtol=1e-10)
    assert lam == 2 or (objective(lam - 1) > theory.U(q, lam=lam) + 1e-3).all()


@pytest.mark.parametrize("lam", LAMBDAS)
def test_inverses_undo_the_functions(lam):
    q = np.array([0, 1e-200, 1e-9, 0.1, 0.45, 0.6, 0.9, 0.9999])
    np.testing.assert_allclose(theory.T_inverse(theory.T(q, lam=lam), lam=lam), q, rtol=1e-10)
    np.testing.assert_allclose(theory.U_inverse(theory.U(q[:5], lam=lam), lam=lam), q[:5], 1e-10)


def test_the_ends_of_every_range():
    q, lam = np.ix_([0, 0.2, 0.5, 0.7, 1], [0, 1e-300, *LAMBDAS, 1e300, np.inf])
    assert (theory.U(q, lam=lam) >= 0).all()
    values = theory.T(q, lam=lam)
    assert (values[1:] >= values[:-1]).all()
    assert values[:, 0].tolist() == [0] * 5
    assert values[:, -1] == pytest.approx([0, entropy(0.2), np.log(2), np.inf, np.inf])
    assert theory.T_inverse([0, 0.3, 5, np.inf], lam=0).tolist() == [0, 1, 1, 1]
    assert theory.T_inverse([0, 5, np.inf], lam=np.inf).tolist() == [0, 0.5, 1]


def test_the_critical_noise_is_where_the_limit_is_a_coin():
    lam = np.array([0.01, 0.5, 0.99, 1, 5])
    np.testing.assert_allclose(theory.limiting_error(theory.critical_noise(lam), lam), 0.5)
    assert theory.critical_noise([0, 1, np.inf]).tolist() == [0, 0.5, 0.5]


def test_best_lambda_minimises_the_bound_of_theorem_3_4():
    m, bits = 5_000, 7
    found = optimize.minimize_scalar(lambda x: 1 / x + x * (bits + np.log2(m)) / m, bounds=(1, m))
    assert theory.best_lambda(m, bits * np.log(2)) == pytest.approx(found.x, rel=1e-4)


@pytest.mark.parametrize(
    ("expected", "schedules"),
    [
        (
            "catastrophic overfitting",
            [0, lambda m: 1 / m, lambda m: 9 / np.log(m), lambda m: 2**-m],
        ),
        ("tempered overfitting", [1e-6, 1, 1e9, lambda m: 2 + 1 / np.log(m), lambda m: min(m, 9)]),
        (
            "consistent",
            [
                "sqrt",
                np.log,
                theory.best_lambda,
                lambda m: np.log(np.log(m)),
                lambda m: 100 * m**0.9,
                lambda m: m / np.log(m) ** 2,
            ],
        ),
        ("undecided", [lambda m: m / np.log(m), lambda m: m / np.sqrt(np.log(m))]),
        ("underfitting", [np.inf, lambda m: m / 100, lambda m: m**2, lambda m: 2**m, np.exp]),
    ],
)
def test_regimes(expected, schedules):
    assert [theory.regime(schedule) for schedule in schedules] == [expected] * len(schedules)


@pytest.mark.filterwarnings("ignore::bayesnoise.BayesNoiseWarning")
@pytest.mark.parametrize("rule", ["empirical_bayes", "profile", "full_bayes", "mdl"])
@pytest.mark.parametrize(("best", "rest"), [(0.1, 0.4), (0, 0.5), (0.02, 0.55), (0.3, 0.3), (0, 0)])
def test_underfitting_error_is_what_each_rule_does_at_huge_m(rule, best, rest):
    m, ratios = 10**8, [1, 11, 1e4]
    tally = bn.tally_errors([round(best * m), round(rest * m)], m, prior=[0.1, 0.9])
    found = [getattr(bn, rule)(tally, lam=ratio * m).train_error for ratio in ratios]
    assert theory.underfitting_error(best, rest, ratios, rule=rule) == pytest.approx(
        found, abs=1e-6
    )


def test_underfitting_error_solves_the_minimisation_of_theorem_3_5():
    def objective(q):
        return 11 * bn.bounds.kl(q, 0.1) + entropy(0.4 - 0.3 * q)

    q = optimize.minimize_scalar(objective, bounds=(0, 1), options={"xatol": 1e-10}).x
    limits = theory.underfitting_error(0.1, 0.4, [11, np.inf])
    assert limits == pytest.approx([0.4 - 0.3 * q, 0.37], abs=1e-8)
    assert theory.underfitting_error(0.1, 0.4, np.inf, rule="full_bayes") == pytest.approx(4 / 13)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: theory.limiting_error(0.6), "best must lie in"),
        (lambda: theory.limiting_error(0.1, -1), "lam must lie in"),
        (lambda: theory.U_inverse(1, lam=2), "level must lie in"),
        (lambda: theory.best_lambda(np.inf), "m must lie in"),
        (lambda: theory.regime("auto"), "lam must be"),
        (lambda: theory.underfitting_error(0.4, 0.1, 20), "best must not exceed rest"),
        (lambda: theory.underfitting_error(0.1, 0.4, 0.5), "ratio must lie in"),
        (lambda: theory.underfitting_error(0.1, 0.4, 20, rule="map"), "rule must be one of"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
