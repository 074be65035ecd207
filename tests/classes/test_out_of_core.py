"""Dask collections on a real cluster, and memory-mapped files, against the same data in memory."""

import os
import sys

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster

import bayesnoise as bn
from bayesnoise._classes.matrix import columns, predictors

rng = np.random.default_rng(0)
Y = rng.random(300) < 0.5
P = Y[:, None] ^ (rng.random((300, 20)) < 0.2)
FRAME = pd.DataFrame(P).add_prefix("model ")
PREDICTORS = bn.Predictors([lambda X, j=j: np.asarray(X)[:, j] for j in range(20)])


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
        yield client


def assert_same_as_in_memory(hypotheses, X, y=Y):
    tally, in_memory = hypotheses.tally(X, y), bn.Columns().tally(P, Y)
    for rule in (bn.full_bayes, bn.mdl):
        post, expected = rule(tally, lam=5), rule(in_memory, lam=5)
        np.testing.assert_array_equal(post.probabilities, expected.probabilities)
        np.testing.assert_allclose(post.vote(X), expected.vote(P))
        np.testing.assert_allclose(post.flip_probability(), expected.flip_probability())


@pytest.mark.parametrize("hypotheses", [bn.Columns(), PREDICTORS], ids=["columns", "predictors"])
@pytest.mark.parametrize(
    "chunked",
    [
        lambda: da.from_array(P, chunks=(110, -1)),
        lambda: da.from_array(P, chunks=(-1, 7)),
        lambda: da.from_array(P * 1.0, chunks=(200, 11))[da.ones(300, dtype=bool, chunks=200)],
        lambda: dd.from_pandas(FRAME, npartitions=3),
    ],
    ids=["by rows", "by hypotheses", "unknown sizes", "frame"],
)
def test_dask_gives_the_same_posterior(client, hypotheses, chunked):
    assert_same_as_in_memory(hypotheses, chunked(), da.from_array(Y, chunks=100))


def test_chunks_are_read_on_the_workers_and_never_gathered(client):
    home = os.getpid()

    def guard(chunk):
        assert os.getpid() != home
        return chunk

    X = da.from_array(P, chunks=(100, 10)).map_blocks(guard, meta=P[:0, :0])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(da.Array, "compute", lambda *args, **kwargs: pytest.fail("gathered"))
        assert_same_as_in_memory(bn.Columns(), X)


def test_faults_in_dask_input_are_named(client):
    with pytest.raises(ValueError, match="probabilities"):
        bn.Columns().tally(da.from_array(P * 0.7, chunks=100), Y)
    with pytest.raises(ValueError, match="lengths differ"):
        bn.Columns().tally(dd.from_pandas(FRAME, npartitions=2), Y[1:])
    with pytest.raises(ValueError, match="another order"):
        bn.Columns().tally(dd.from_pandas(FRAME, npartitions=2), pd.Series(Y)[::-1])
    with pytest.raises(TypeError, match=r"X\.compute"):
        bn.Stumps().tally(da.from_array(P), Y)


def test_a_changed_source_is_noticed(client, tmp_path):
    path = tmp_path / "predictions.csv"
    FRAME.to_csv(path, index=False)
    post = bn.full_bayes(bn.Columns().tally(dd.read_csv(path), Y))
    FRAME[::-1].to_csv(path, index=False)
    with pytest.raises(ValueError, match="changed since"):
        post.flip_probability()


def test_missing_dask_gets_the_install_command(monkeypatch):
    X = da.from_array(P)
    monkeypatch.setitem(sys.modules, "dask.array", None)
    with pytest.raises(ImportError, match=r'pip install "\.\[dask\]"'):
        bn.Columns().tally(X, Y)


@pytest.mark.parametrize("hypotheses", [bn.Columns(), PREDICTORS], ids=["columns", "predictors"])
@pytest.mark.parametrize("order", "CF")
def test_memory_mapped_files_give_the_same_posterior(hypotheses, order, tmp_path, monkeypatch):
    monkeypatch.setattr(columns, "MAX_COPIED_CELLS", 0)
    monkeypatch.setattr(predictors, "_MAPPED_BYTES", 1000)
    np.save(tmp_path / "predictions.npy", np.array(P, order=order))
    assert_same_as_in_memory(hypotheses, np.load(tmp_path / "predictions.npy", mmap_mode="r"))
