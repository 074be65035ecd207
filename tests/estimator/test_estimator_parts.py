import numpy as np
import pytest
from scipy import stats
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics.pairwise import linear_kernel, rbf_kernel

from bayesnoise._classes.halfspaces.encoding import Encoding
from bayesnoise._estimator import ridge
from bayesnoise._estimator.hypotheses import sized_mixture
from bayesnoise._inputs.table import read_table


@pytest.mark.parametrize(("many_rows", "tolerance"), [(1000, 1e-6), (10, 1e-3)])
@pytest.mark.parametrize("width", [3, 40])
def test_ridge_scores_match_refitting_without_each_row(monkeypatch, many_rows, tolerance, width):
    monkeypatch.setattr(ridge, "_PENALTIES", np.array([0.5]))
    monkeypatch.setattr(ridge, "_MANY_ROWS", many_rows)
    rng = np.random.default_rng(0)
    X, targets = rng.normal(size=(30, width)), np.eye(3)[rng.integers(3, size=30)]
    table = read_table(X)
    fit, held_out = ridge.Ridges.fit(list(ridge.RIDGES), table, Encoding.of(table), targets, rng)
    values, ranks = (stats.zscore(each) / width**0.5 for each in (X, stats.rankdata(X, axis=0)))
    kernels = [linear_kernel(ranks), rbf_kernel(ranks, gamma=1), rbf_kernel(values, gamma=1)]

    def refitted(kernel, seen):
        peer = KernelRidge(alpha=0.5, kernel="precomputed")
        return peer.fit(kernel[seen][:, seen] + 1, targets[seen]).predict(kernel[:, seen] + 1)

    for kernel, left_out, scores in zip(kernels, held_out, fit.score(table), strict=True):
        expected = [refitted(kernel, np.arange(30) != row)[row] for row in range(30)]
        np.testing.assert_allclose(left_out, expected, atol=tolerance)
        np.testing.assert_allclose(scores, refitted(kernel, np.arange(30)), atol=tolerance)


def test_ranks_are_skipped_only_for_many_near_normal_columns():
    X = np.random.default_rng(0).normal(size=(300, 120))
    tables = map(read_table, (X, np.exp(X), X[:, :20]))
    assert [len(ridge.useful_ridges(table, Encoding.of(table))) for table in tables] == [2, 3, 3]


@pytest.mark.parametrize(
    ("shape", "depth", "classes"), [((10, 2), 4, 2), ((50, 30), 3, 2), ((5, 400), 2, 1)]
)
def test_the_class_is_sized_to_the_table(shape, depth, classes):
    table = read_table(np.random.default_rng(0).normal(size=shape))
    found = sized_mixture(table).classes
    assert (found["trees"].depth, len(found)) == (depth, classes)
