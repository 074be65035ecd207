"""Each theorem's check gives its known verdict, and fails when its rule is made wrong."""

import runpy
from pathlib import Path

import pytest

import bayesnoise as bn
from bayesnoise._base.checks import check_lambda

EXAMPLES = Path(__file__).parents[2] / "examples"
SCRIPT = runpy.run_path(str(EXAMPLES / "reproduce_paper.py"))
EFFORT = SCRIPT["Effort"](m=10_000, replicates=1, seed=0)


def with_lambda(change):
    def spoil(rule):
        return lambda tally, lam, **options: rule(
            tally, lam=change(check_lambda(lam, tally.spectrum.m)), **options
        )

    return spoil


def without_noise(rule):
    return lambda tally, noise=None, **options: rule(tally, **options)


def as_profile(rule):
    return lambda tally, noise=None, **options: bn.profile(tally, **options)


def as_empirical_bayes(rule):
    return bn.empirical_bayes


LARGER, SMALLER = with_lambda(lambda lam: 1.4 * lam), with_lambda(lambda lam: lam / 1.4)
ALWAYS_ONE = with_lambda(lambda lam: 1)

CASES = {
    "3.1": ("corrected", "empirical_bayes", SMALLER),
    "3.2": ("printed", "empirical_bayes", LARGER),
    "3.3": ("printed", "empirical_bayes", ALWAYS_ONE),
    "3.4": ("printed", "empirical_bayes", ALWAYS_ONE),
    "3.5": ("printed", "empirical_bayes", as_profile),
    "4.1": ("corrected", "empirical_bayes", as_profile),
    "4.2": ("corrected", "empirical_bayes", as_profile),
    "4.3": ("corrected", "empirical_bayes", ALWAYS_ONE),
    "4.4": ("corrected", "empirical_bayes", LARGER),
    "5.1": ("corrected", "profile", as_empirical_bayes),
    "5.2": ("corrected", "profile", ALWAYS_ONE),
    "5.3": ("corrected", "full_bayes", LARGER),
    "5.4": ("corrected", "full_bayes", ALWAYS_ONE),
    "5.5": ("corrected", "full_bayes", without_noise),
    "6.1": ("printed", "profile", LARGER),
    "6.2": ("printed", "profile", ALWAYS_ONE),
    "6.3": ("corrected", "profile", as_empirical_bayes),
}


@pytest.mark.parametrize("number", SCRIPT["THEOREMS"])
def test_theorem(number, monkeypatch):
    check, (statement, rule, spoil) = SCRIPT["THEOREMS"][number], CASES[number]
    assert check(EFFORT).verdict == f"holds as {statement}"
    monkeypatch.setattr(bn, rule, spoil(getattr(bn, rule)))
    assert check(EFFORT).verdict == "FAILS"


@pytest.mark.filterwarnings("ignore::bayesnoise.BayesNoiseWarning")
def test_the_search_on_the_open_question_can_find_a_counterexample():
    script = runpy.run_path(str(EXAMPLES / "open_question.py"))
    script["RULES"].clear()
    script["RULES"]["half", "true"] = bn.profile
    script["RULES"]["half", "spoiled"] = lambda t, lam: bn.profile(
        t, lam=2 if lam == "sqrt" else lam / 2
    )
    worst, _ = script["search"](3, [10_000], 0)
    trends = [
        script["trend"](worst["half", r, "fixed", 10_000][0], 10_000) for r in ("true", "spoiled")
    ]
    assert trends == ["shrinks", "persists"]
