"""Saving and loading. Run this file as a script to store the references of a new format."""

import datetime as dt
import os
import shutil
import stat
from decimal import Decimal
from pathlib import Path
from uuid import UUID

import arviz as az
import h5py
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from leaderboards import KINDS, assert_same, leaderboard, starter
from noisy_tables import answers
from sklearn.metrics import cohen_kappa_score

import bayesnoise as bn
from bayesnoise._base.version import FORMAT

REFERENCE = Path(__file__).parents[1] / "reference"
DAYS = pd.date_range("2024-03-30", periods=4)[[0, 1, 3, 2]]


def half_done(kind):
    """Return a result with 10 sampled checks, 2 others, and 10 offered rows still to check."""
    make, truth = starter(kind, rows=60)
    start = make()
    offered = start.to_check(20, rng=0).index
    others = start.labels.index.difference(offered)[:2]
    return start.verify(answers(truth, offered[:10].append(others)))


@pytest.fixture(scope="module")
def result():
    return half_done("evaluate")


@pytest.fixture
def path(tmp_path, result):
    result.save(tmp_path / "work.nc")
    return tmp_path / "work.nc"


@pytest.mark.parametrize("kind", KINDS)
def test_files_of_format_3_open_and_resume(kind):
    loaded = bn.load(REFERENCE / f"saved_format_3_{kind}.nc")
    make, truth = starter(kind, rows=60)
    checks = loaded.checks
    assert (len(checks), checks["sampled"].sum()) == (12, 10)
    assert (checks["true_label"] == truth[checks.index]).all()
    expected = make(verified=checks).clean_proba.to_numpy()
    assert loaded.clean_proba.to_numpy() == pytest.approx(expected, abs=0.03)
    assert loaded.verify(answers(truth, range(60))).checks["sampled"].sum() == 20


@pytest.mark.parametrize("kind", ["label_noise", "consensus"])
def test_exports_of_real_labels_without_a_format_number_open(kind):
    path = REFERENCE / f"stored_format_2_{kind}.nc"
    posterior = az.from_netcdf(path).posterior
    assert 0 < float(posterior["rate" if kind == "label_noise" else "accuracy"].mean()) < 1
    with pytest.raises(ValueError, match="ArviZ export"):
        bn.load(path)


NAMES = {
    "text": pd.Index(["a", "", "é\x00\n", "4"], name="id"),
    "a range": pd.RangeIndex(8, 0, -2),
    "large integers": pd.Index(np.array([2**64 - 1, 2**53 + 1, 1, 0], np.uint64)),
    "floats": pd.Index([0.1, 1e300, -1.5, np.inf]),
    "nullable integers": pd.Index([1, 2, 3, None], dtype="Int64"),
    "nanoseconds": DAYS.as_unit("ns") + pd.Timedelta(1, "ns"),
    "a time zone": DAYS.tz_localize("Europe/Paris"),
    "dates": pd.Index(DAYS.date),
    "durations": DAYS - DAYS[0],
    "periods": pd.period_range("2024-01", periods=4, freq="M"),
    "intervals": pd.interval_range(0, 4),
    "categories": pd.CategoricalIndex(list("dcba"), list("abcde"), ordered=True),
    "levels": pd.MultiIndex.from_arrays([list("aabb"), DAYS], names=["site", ("day", 1)]),
    "tuples": pd.Index([(1, "a"), (1, "b"), (2,), (3, None)], tupleize_cols=False),
    "mixed": pd.Index([1, "1", b"1", dt.time(1)]),
    "objects": pd.Index([UUID(int=1), Decimal("0.10"), Path("a/b.png"), True]),
}


@pytest.mark.parametrize("kind", NAMES)
def test_rows_keep_their_names(kind, tmp_path):
    index = NAMES[kind]
    scores = bn.evaluate(pd.DataFrame({"a": [0, 1, 1, 0]}, index), rng=0).verify({index[1]: 0})
    scores.save(tmp_path / "work.nc")
    loaded = bn.load(tmp_path / "work.nc")
    pd.testing.assert_index_equal(loaded.labels.index, index, exact=True)
    assert list(map(type, loaded.labels.index)) == list(map(type, index))
    assert_same(loaded, scores)


@pytest.mark.parametrize(
    "classes", [[False, True], [-1, 1], [0.5, 2.5], ["$", "ü b"], [b"a", b"b"], DAYS[:2].to_numpy()]
)
def test_classes_keep_their_type(classes, tmp_path):
    noise = bn.label_noise(np.array(classes)[[0, 1, 1, 0]], [0.2, 0.9, 0.3, 0.4], rng=0)
    noise.save(tmp_path / "work.nc")
    loaded = bn.load(tmp_path / "work.nc")
    assert loaded.classes.dtype == noise.classes.dtype
    assert_same(loaded, noise)


def test_a_function_is_asked_for_again(path):
    predictions, y, _ = leaderboard(30)
    with pytest.raises(ValueError, match="only for an evaluation"):
        bn.load(path, metric=cohen_kappa_score)

    def hits(true, predicted):
        return np.sum(true == predicted)

    scores = bn.evaluate(predictions, y, metric=hits, rng=0)
    scores.save(path)
    with pytest.raises(ValueError, match=r"function hits.*metric=function"):
        bn.load(path)
    assert_same(bn.load(path, metric=hits), scores)


@pytest.mark.parametrize("failure", [OSError("The disk is full."), KeyboardInterrupt()])
def test_a_failed_save_leaves_the_earlier_file_whole(result, path, monkeypatch, failure):
    def write_half(dataset, draft, **options):
        Path(draft).write_bytes(b"\x89HDF")
        raise failure

    with monkeypatch.context() as patch:
        patch.setattr(xr.Dataset, "to_netcdf", write_half)
        with pytest.raises(type(failure)):
            half_done("pass_rates").save(path)
    assert_same(bn.load(path), result)
    assert list(path.parent.iterdir()) == [path]


def test_names_that_cannot_be_stored_are_refused_before_writing(result, path):
    odd = bn.evaluate(pd.DataFrame({"a": [0, 1]}, [frozenset([1]), frozenset([2])]))
    with pytest.raises(TypeError, match="frozenset, which cannot be saved"):
        odd.save(path)
    assert_same(bn.load(path), result)


def test_saving_again_keeps_the_files_permissions_and_links(result, path):
    link = path.with_name("link.nc")
    link.symlink_to(path)
    path.chmod(0o600)
    half_done("pass_rates").save(link)
    assert link.is_symlink()
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert "pass rate" in repr(bn.load(path))


def test_a_damaged_file_is_never_misread(path):
    whole = path.read_bytes()
    for content in (b"", b"row,label\n", whole[: len(whole) // 2]):
        path.write_bytes(content)
        with pytest.raises(ValueError, match="damaged"):
            bn.load(path)
    path.write_bytes(whole)
    with h5py.File(path, "r+") as file:
        file["true_label"][0] = (file["true_label"][0] + 1) % 3
    with pytest.raises(ValueError, match="damaged"):
        bn.load(path)


def test_a_newer_format_says_so(path):
    with h5py.File(path, "r+") as file:
        file.attrs["bayesnoise_format"] = FORMAT + 1
    with pytest.raises(ValueError, match=r"newer.*Upgrade"):
        bn.load(path)


def test_other_files_say_what_they_are(result, path):
    result.to_arviz(draws=5).to_netcdf(str(path))
    with pytest.raises(ValueError, match=r"ArviZ export.*result\.save"):
        bn.load(path)
    xr.Dataset({"x": 1}).to_netcdf(path, engine="h5netcdf")
    with pytest.raises(ValueError, match=r"not one that result\.save"):
        bn.load(path)
    os.remove(path)
    with pytest.raises(FileNotFoundError):
        bn.load(path)
    shutil.rmtree(path.parent)
    with pytest.raises(FileNotFoundError, match="folder"):
        result.save(path)


if __name__ == "__main__":
    for name in KINDS:
        half_done(name).save(REFERENCE / f"saved_format_{FORMAT}_{name}.nc")
