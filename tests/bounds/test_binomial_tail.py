import mpmath
import numpy as np
import pytest
from scipy import stats

from bayesnoise import bounds


def log_tail(k, m, p):
    """Return ln P(Binomial(m, p) <= k), summed downwards from its last term in 50 digits."""
    with mpmath.workdps(50):
        p = mpmath.mpf(p)
        term = total = mpmath.binomial(m, k) * p**k * (1 - p) ** (m - k)
        for j in range(k, 0, -1):
            term *= j * (1 - p) / ((m - j + 1) * p)
            total += term
            if term < total * 1e-30:
                break
        return float(mpmath.log(total))


@pytest.mark.parametrize("length", [0, 7, 200, 490, 520, 3_000])
@pytest.mark.parametrize(
    ("k", "m"),
    [(0, 1), (3, 10), (0, 900), (1, 900), (30, 900), (700, 2_000), (10**5, 10**6), (5, 10**12)],
)
def test_it_lies_just_above_the_root_in_high_precision(k, m, length):
    found, level = bounds.binomial_tail(k, m, length=length), np.log(0.05) - length
    assert found == 1 or log_tail(k, m, found) <= level
    assert log_tail(k, m, found * (1 - (1e-9 if length < 500 else 1e-3))) > level


def test_it_broadcasts_to_the_limits_and_never_passes_occam():
    m = np.array([1, 2, 50, 10**9, 10**15])[:, None, None, None]
    k = np.floor(np.array([0, 1e-9, 0.3, 0.999, 1])[:, None, None] * m)
    length, delta = np.array([0, 1e-300, 40, 1e6, np.inf])[:, None], [1e-300, 0.05, 1 - 1e-12]
    found = bounds.binomial_tail(k, m, length=length, delta=delta)
    assert found.shape == (5, 5, 5, 3)
    assert ((found >= 0) & (found <= bounds.occam(k / m, length, m, delta=delta))).all()
    assert (found[:, -1] == 1).all()
    assert (found[:, :, -1] == 1).all()
    assert (found[..., 1] >= (k / m)[..., 0]).all()


@pytest.mark.parametrize("size", [1, 50])
def test_the_best_of_several_fails_no_more_often_than_delta(size):
    m, truth = 300, 0.2
    fewest = np.random.default_rng(0).binomial(m, truth, (1_000, size)).min(axis=1)
    failures = np.mean(bounds.binomial_tail(fewest, m, length=np.log(size)) < truth)
    assert 0.02 < failures <= 0.05
    failing = np.count_nonzero(bounds.binomial_tail(np.arange(m), m, length=np.log(size)) < truth)
    assert size * stats.binom.cdf(failing - 1, m, truth) <= 0.05


@pytest.mark.parametrize("errors", [0.1, 11, -1, np.nan])
def test_errors_must_be_a_count(errors):
    with pytest.raises(ValueError, match="errors must"):
        bounds.binomial_tail(errors, 10)
