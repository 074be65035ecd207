"""The learning-curve runner: its statistics, and the same answer on any workers."""

import multiprocessing
from dataclasses import dataclass

import joblib
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster

import bayesnoise as bn
from bayesnoise import theory
from bayesnoise._base import threads


def curve(**options):
    schedules = {"one": 1, "root": "sqrt", "linear": lambda m: 50 * m}
    settings = {"lam": schedules, "replicates": 3, "rng": 7, **options}
    return theory.learning_curve(theory.WorstCase(), settings.pop("sizes", [30, 2_000]), **settings)


@pytest.fixture(scope="module")
def serial():
    return curve()


def test_the_table_is_tidy_and_bad_lambdas_do_not_warn(serial):
    assert len(serial) == len(serial.groupby(["schedule", "rule", "m"])) == 24
    assert serial.notna().all(axis=None)
    lams = serial.query("m == 30").groupby("schedule")["lam"].first()
    assert lams.to_dict() == {"one": 1, "root": 30**0.5, "linear": 1_500}
    risks = serial.query("m == 2000").set_index(["schedule", "rule"])["risk"]
    assert risks["root", "mdl"] == pytest.approx(0.1)
    assert risks["linear", "profile"] == pytest.approx(0.25 - 0.15 * 0.1 / 0.673135, abs=1e-3)


def test_means_and_standard_errors_are_those_of_the_binomial():
    world = theory.FiniteProblem([0.3])
    row = theory.learning_curve(world, 50, rules="profile", replicates=400, rng=0).iloc[0]
    assert row["train_error_se"] == pytest.approx(np.sqrt(0.21 / 50 / 400), rel=0.1)
    assert row["train_error"] == pytest.approx(0.3, abs=3 * row["train_error_se"])
    assert (row["risk"], row["risk_se"]) == pytest.approx((0.3, 0))
    assert theory.learning_curve(world, 5, replicates=1)["risk_se"].isna().all()


def test_a_row_depends_on_the_seed_and_not_on_the_other_rows(serial):
    part = serial.query("m == 2000 and rule == 'profile'").reset_index(drop=True)
    pd.testing.assert_frame_equal(curve(sizes=2_000, rules="profile"), part, check_exact=True)
    assert not curve(sizes=2_000, rules="profile", rng=8).equals(part)


@pytest.mark.parametrize("backend", ["loky", "threading", "multiprocessing"])
def test_two_workers_give_the_same_table(serial, backend, monkeypatch):
    # This is what JOBLIB_START_METHOD=spawn sets when joblib is imported.
    monkeypatch.setattr(joblib.parallel, "DEFAULT_MP_CONTEXT", multiprocessing.get_context("spawn"))
    with joblib.parallel_config(backend=backend):
        pd.testing.assert_frame_equal(curve(n_jobs=2), serial, check_exact=True)


def test_a_dask_cluster_gives_the_same_table(serial):
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    # Even without a dashboard the scheduler takes port 8787, unless it is told to pick a free one.
    options["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=2, processes=True, **options) as cluster,
        Client(cluster) as client,
        joblib.parallel_config(backend="dask"),
    ):
        table = curve()
        executed = client.run(lambda dask_worker: dask_worker.state.executed_count)
    pd.testing.assert_frame_equal(table, serial, check_exact=True)
    assert len(executed) == 2
    assert sum(executed.values()) > 0


@pytest.mark.parametrize("progress", [True, False])
def test_a_long_run_shows_progress(monkeypatch, capsys, progress):
    monkeypatch.setattr(threads, "_QUIET_SECONDS", -1)
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    curve(sizes=5, progress=progress)
    assert ("Learning curve" in capsys.readouterr().err) == progress


def test_a_users_own_problem_with_the_rules_options():
    @dataclass
    class Fixed:
        def tally(self, m, *, rng=None):
            return bn.tally_errors([2, 9], m)

        def risk(self, posterior):
            return posterior.probabilities[0]

    def risk(rule, **options):
        return theory.learning_curve(Fixed(), 10, rules=rule, replicates=1, **options)["risk"][0]

    assert risk("profile", support="full") == pytest.approx(0.148, abs=1e-3)
    assert risk("full_bayes", noise=0.4) == pytest.approx(1 / (1 + (2 / 3) ** 7))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sizes": []}, "sizes is empty"),
        ({"sizes": [10, 0]}, "sizes must be a whole number"),
        ({"rules": "bayes"}, "rules must be one of"),
        ({"lam": "auto"}, "no schedule"),
        ({"lam": [lambda m: m, lambda m: 1]}, "Pass a dict"),
        ({"lam": -1}, "lam must lie in"),
        ({"replicates": 0}, "replicates must be"),
        ({"support": "both"}, "support must be"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        curve(**options)


def test_a_class_is_not_a_problem():
    with pytest.raises(TypeError, match="must be an instance"):
        theory.learning_curve(theory.WorstCase, 10)
