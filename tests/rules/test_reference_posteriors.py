"""Every rule against posteriors computed in 60-digit arithmetic."""

import json
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import bayesnoise as bn

CASES = json.loads((Path(__file__).parents[1] / "reference" / "posteriors.json").read_text())[
    "cases"
]

pytestmark = pytest.mark.filterwarnings("ignore:.*collapsed to the prior")


def assert_close(actual, expected, scale, relative=0.0):
    actual, expected = np.atleast_1d(actual), np.array(expected, dtype=float, ndmin=1)
    finite = np.isfinite(expected)
    np.testing.assert_array_equal(actual[~finite], expected[~finite])
    allowed = 1e-9 + 1e-14 * scale + (1e-14 + relative) * np.abs(expected[finite])
    assert (np.abs(actual[finite] - expected[finite]) <= allowed).all(), (actual, expected)


@pytest.mark.parametrize(
    ("case", "expected"),
    [
        pytest.param(
            case,
            each,
            id="-".join([case["name"], each["rule"], *map(str, each["options"].values())]),
        )
        for case in CASES
        for each in case["expected"]
    ],
)
def test_reference_case(case, expected):
    m, lam = case["m"], float(case["lam"])
    tally = bn.tally_errors(
        case["errors"], m, prior=case.get("prior"), log_prior=case.get("log_prior")
    )
    options = expected["options"] | ({"noise": stats.beta(*case["beta"])} if "beta" in case else {})
    rule = getattr(bn, expected["rule"])
    if expected.get("infeasible"):
        with pytest.raises(ValueError, match="infeasible"):
            rule(tally, lam=lam, **options)
        return
    post = rule(tally, lam=lam, **options)
    actual = {
        "log_probabilities": post.log_probabilities,
        "eta": post.eta,
        "logit_eta": post.logit_eta,
        "log_evidence": post.log_evidence,
        "objective_bits": m * stats.bernoulli(post.train_error).entropy() / np.log(2)
        + (lam * post.kl_bits if post.kl_bits else 0),
    }
    if options.get("constrained"):
        # The reference solved these for Q itself, so below its 60 digits it has exact zeros.
        lost = np.isneginf(np.array(expected.get("log_probabilities", 0), dtype=float))
        lost = lost & (post.log_probabilities < np.log(1e-60))
        actual["log_probabilities"] = np.where(lost, -np.inf, post.log_probabilities)
    relative = 1e-9 if expected["rule"] == "empirical_bayes" else 0.0
    for name in expected.keys() - {"rule", "options"}:
        assert_close(actual[name], expected[name], m / lam if lam else 0, relative)
