"""The line that tells a user why the first run is slow."""

import importlib
import sys

import numba
import pytest

from bayesnoise._base import jit

SOURCE = """
from bayesnoise._base.jit import kernel

@kernel()
def first():
    return 1

@kernel()
def second():
    return 2
"""


@pytest.fixture
def start(tmp_path, monkeypatch):
    """Return a function that loads two kernels as a new process would."""
    (path := tmp_path / "two_kernels.py").write_text(SOURCE)
    monkeypatch.syspath_prepend(tmp_path)

    def start(quiet_seconds):
        monkeypatch.setattr(jit, "_QUIET_SECONDS", quiet_seconds)
        monkeypatch.setattr(jit._notice, "_shown", False)
        return importlib.reload(importlib.import_module(path.stem))

    yield start
    sys.modules.pop(path.stem)


def test_compiling_is_announced_once_and_loading_never(start, capsys):
    kernels = start(0.0)
    assert kernels.first() + kernels.second() == 3
    shown = capsys.readouterr()
    (line,) = shown.err.splitlines()
    assert "compiling" in line
    assert "Later runs reuse" in line
    assert not shown.out
    kernels = start(0.0)
    assert kernels.first() + kernels.second() == 3
    assert not capsys.readouterr().err


def test_a_short_compilation_is_not_announced(start, capsys):
    assert start(float("inf")).first() == 1
    assert not capsys.readouterr().err


def test_other_code_that_numba_compiles_is_not_announced(start, capsys):
    start(0.0)
    assert numba.njit(lambda: 3)() == 3
    assert not capsys.readouterr().err


def test_without_a_cache_the_line_says_how_to_get_one(start, capsys, monkeypatch):
    def refuse(self):
        raise RuntimeError("cannot cache function")

    monkeypatch.setattr(numba.core.dispatcher.Dispatcher, "enable_caching", refuse)
    assert start(0.0).first() == 1
    assert "set NUMBA_CACHE_DIR" in capsys.readouterr().err
