"""Dask collections on a real cluster, and memory-mapped files, against the same data in memory."""

import os
import sys

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from distributed import Client, LocalCluster
from scipy import sparse

import bayesnoise as bn
from bayesnoise._classes.matrix import columns, predictors
from bayesnoise._real_labels.probabilities import read_labels_and_probabilities

rng = np.random.default_rng(0)
Y = rng.random(300) < 0.5
P = Y[:, None] ^ (rng.random((300, 20)) < 0.2)
FRAME = pd.DataFrame(P).add_prefix("model ")
PREDICTORS = bn.Predictors([lambda X, j=j: np.asarray(X)[:, j] for j in range(20)])


@pytest.fixture(scope="module")
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **options) as cluster:
        yield cluster


@pytest.fixture
def client(cluster):
    with Client(cluster) as client:
        yield client


def assert_same_as_in_memory(hypotheses, X, y=Y, rules=(bn.full_bayes, bn.mdl)):
    tally, in_memory = hypotheses.tally(X, y), bn.Columns().tally(P, Y)
    for rule in rules:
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
    y = da.from_array(Y, chunks=100)
    assert_same_as_in_memory(hypotheses, chunked(), y, rules=[bn.full_bayes])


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


def shuffled():
    """Two models' predictions and the labels, which a merge brings together."""
    left = FRAME.iloc[:, :2].assign(key=range(300))
    right = pd.DataFrame({"key": range(300), "label": Y}).sample(frac=1, random_state=1)
    right = dd.from_pandas(right.reset_index(drop=True), npartitions=3)
    return dd.from_pandas(left, npartitions=3).merge(right, on="key")


def assert_one_row_order(hypotheses, X, y):
    post, in_memory = (
        bn.full_bayes(hypotheses.tally(*data), lam=50) for data in ((X, y), (P[:, :2], Y))
    )
    np.testing.assert_array_equal(post.tally.errors, in_memory.tally.errors)
    flips = post.flip_probability()
    np.testing.assert_allclose(np.sort(flips), np.sort(in_memory.flip_probability()))
    np.testing.assert_allclose(np.abs(post.vote(X) - post.tally.labels.bits), flips)


PAIR = bn.Predictors(PREDICTORS.predictors[:2])


def test_a_merged_frame_keeps_one_row_order(client):
    merged = shuffled()
    assert_one_row_order(bn.Columns(), merged[["model 0", "model 1"]], merged["label"])


@pytest.fixture
def in_process():
    with dask.config.set({"scheduler": "synchronous", "dataframe.shuffle.method": "disk"}):
        yield


def in_another_order(partition):
    return partition.sample(frac=1, random_state=rng).reset_index(drop=True)


@pytest.mark.usefixtures("in_process")
@pytest.mark.parametrize("hypotheses", [bn.Columns(), PAIR], ids=["columns", "predictors"])
def test_rows_that_never_come_in_the_same_order(hypotheses):
    merged = shuffled()
    frame = merged.map_partitions(in_another_order, meta=merged.dtypes.to_dict())
    X = frame[["model 0", "model 1"]]
    assert_one_row_order(hypotheses, X, frame["label"])
    post = bn.full_bayes(hypotheses.tally(P[:, :2], Y), lam=50)
    with pytest.warns(bn.BayesNoiseWarning, match="cannot be matched to rows"):
        post.vote(X)
    kept = X.persist()
    np.testing.assert_allclose(post.vote(kept), post.vote(kept.compute()))


LINES = FRAME.iloc[:, :2].assign(key=rng.permutation(300), label=Y)
KEYS = pd.DataFrame({"key": range(300)})
MODELS = ["model 0", "model 1"]
ERRORS = (Y[:, None] != P[:, :2]).sum(0).tolist()


def merge(frame, **options):
    options = {"shuffle_method": "tasks"} | options
    return frame.merge(dd.from_pandas(KEYS, npartitions=2), on="key", **options)


MOVES = {
    "merge on disk": lambda frame: merge(frame, shuffle_method="disk", broadcast=False),
    "merge by tasks": lambda frame: merge(frame, shuffle_method="tasks", broadcast=False),
    "broadcast merge": lambda frame: merge(frame, broadcast=True),
    "merge into a small frame": lambda frame: dd.from_pandas(KEYS, 1).merge(frame, on="key"),
    "staged shuffle": lambda frame: frame.shuffle("key", shuffle_method="tasks", max_branch=2),
    "sort with ties": lambda frame: frame.sort_values("model 0"),
    "index with ties": lambda frame: frame.assign(tens=frame["key"] // 10).set_index("tens"),
    "split, then merge": lambda frame: merge(
        frame.repartition(npartitions=1).repartition(npartitions=3)
    ),
    "merge, then gather": lambda frame: merge(frame).repartition(npartitions=1),
}


@pytest.mark.usefixtures("in_process")
@pytest.mark.parametrize("move", MOVES)
def test_moved_rows_pair_only_with_columns_of_their_own_frame(move):
    frame = dd.from_pandas(LINES, npartitions=3)
    moved = MOVES[move](frame)
    X = moved[MODELS]
    y = moved["label"]
    for rows, labels in ((X, Y), (P[:, :2], y), (X, frame["label"]), (X.values, y.values)):
        with pytest.raises(ValueError, match="cannot be paired.*persist"):
            bn.Columns().tally(rows, labels)
    assert bn.Columns().tally(X, y).errors.tolist() == ERRORS


@pytest.mark.usefixtures("in_process")
def test_a_persisted_frame_pairs_by_position():
    kept = merge(dd.from_pandas(LINES, npartitions=2)).persist()
    assert bn.Columns().tally(kept[MODELS], kept["label"].compute()).errors.tolist() == ERRORS


def test_a_shuffle_between_workers_is_refused_even_as_an_array_of_known_shape(client):
    merged = shuffled()
    array = merged[MODELS].to_dask_array(lengths=True)
    for X in (merged[MODELS], array, ~array.rechunk(100), xr.DataArray(array)):
        with pytest.raises(ValueError, match="cannot be paired"):
            bn.Columns().tally(X, Y)


@pytest.mark.usefixtures("in_process")
def test_rows_that_stay_in_order_pair_by_position_whatever_their_tasks_are_called(tmp_path):
    LINES.to_csv(tmp_path / "lines.csv", index=False)
    read = dd.read_csv(tmp_path / "lines.csv", blocksize=2000)
    split = dd.from_pandas(LINES, npartitions=1).clear_divisions().repartition(npartitions=3)
    frame = dd.from_pandas(LINES, npartitions=4).clear_divisions()
    named = frame.map_partitions(pd.DataFrame.copy, token="shuffle-barrier")
    joined = dd.concat([frame.partitions[:2], frame.partitions[2:]])
    resized = [frame.repartition(npartitions=n) for n in (3, 7)]
    for rows in (read, split, named, joined, *resized):
        assert bn.Columns().tally(rows[MODELS], Y).errors.tolist() == ERRORS
    X = da.from_array(P[:, :2], chunks=(-1, 1)).rechunk((70, -1))
    y = da.from_array(Y, chunks=50).rechunk(70)
    scores = da.stack([y, y], axis=1) @ da.ones(2, chunks=1)
    for labels in (y, scores > scores.mean()):
        assert bn.Columns().tally(X, labels).errors.tolist() == ERRORS


@pytest.mark.usefixtures("in_process")
def test_two_shuffled_frames_pair_by_a_sorted_index():
    frame = dd.from_pandas(LINES, npartitions=3)
    X = merge(frame).set_index("key")[MODELS]
    assert bn.Columns().tally(X, frame.set_index("key")["label"]).errors.tolist() == ERRORS


@pytest.mark.usefixtures("in_process")
def test_labels_and_probabilities_are_computed_in_one_order():
    merged = merge(dd.from_pandas(LINES.assign(p=0.1 + 0.8 * Y), npartitions=3))
    merged = merged.map_partitions(in_another_order, meta=merged.dtypes.to_dict())
    _, codes, _, matrix = read_labels_and_probabilities(merged["label"], merged["p"], None)
    np.testing.assert_array_equal(codes, matrix.argmax(axis=1))
    with pytest.raises(ValueError, match="y and probabilities cannot be paired"):
        read_labels_and_probabilities(Y, merged["p"], None)


@pytest.mark.usefixtures("in_process")
def test_an_xarray_coordinate_in_another_order_is_refused():
    X, y = xr.DataArray(FRAME), xr.DataArray(pd.Series(Y))
    for rows, labels in ((X, y), (X.chunk(100), y.chunk(70)), (FRAME, y)):
        assert bn.Columns().tally(rows, labels).errors.max() < 100
        with pytest.raises(ValueError, match="index of X in another order"):
            bn.Columns().tally(rows, labels[::-1])


@pytest.mark.usefixtures("in_process")
def test_a_sorted_frame_pairs_by_position():
    frame = dd.from_pandas(FRAME.assign(key=range(300, 0, -1)), npartitions=3).set_index("key")
    assert bn.Columns().tally(frame, Y[::-1]).errors.tolist() == (Y[:, None] != P).sum(0).tolist()


@pytest.mark.usefixtures("in_process")
@pytest.mark.parametrize("hypotheses", [bn.Columns(), PREDICTORS], ids=["columns", "predictors"])
def test_some_columns_of_parquet_files(hypotheses, tmp_path):
    wide = pd.concat([FRAME, FRAME.add_prefix("old "), FRAME.add_prefix("older ")], axis=1)
    dd.from_pandas(wide.assign(label=Y), npartitions=4).to_parquet(tmp_path)
    frame = dd.read_parquet(tmp_path)
    for y in (frame["label"], Y):
        tally = hypotheses.tally(frame[list(FRAME)], y)
        np.testing.assert_array_equal(tally.errors, (Y[:, None] != P).sum(0))


@pytest.mark.usefixtures("in_process")
def test_chunks_pass_the_checks_of_data_in_memory():
    def errors(X, y=Y, hypotheses=bn.Columns()):  # noqa: B008
        return hypotheses.tally(X, y).errors.tolist()

    mixed = pd.DataFrame({"coded": P[:, 0] + 1, "flag": P[:, 1], "key": range(300)})
    with_gap = dd.from_pandas(mixed, npartitions=3).query("key < 100 or key >= 200")
    kept = np.r_[:100, 200:300]
    assert errors(with_gap[["coded", "flag"]], Y[kept] + 1) == errors(P[kept, :2], Y[kept])
    assert errors(dd.from_pandas(FRAME, npartitions=2)["model 3"]) == errors(P[:, 3])
    chunked = da.from_array(P, chunks=(200, 15))
    assert errors(chunked.map_blocks(sparse.csr_matrix)) == errors(P)
    assert errors(da.ma.masked_array(chunked)) == errors(P)
    with pytest.raises(ValueError, match="missing"):
        errors(da.ma.masked_equal(chunked * 1, 0))
    labelled = xr.DataArray(chunked, dims=("row", "model"), coords={"model": list(FRAME)})
    assert errors(labelled, xr.DataArray(Y).chunk(70)) == errors(P)
    by_name = bn.Predictors([lambda X: X.sel(model="model 17")])
    assert errors(labelled, hypotheses=by_name) == errors(P[:, 17])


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
