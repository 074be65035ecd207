"""Resuming a saved result of any kind."""

from __future__ import annotations

from os import PathLike

from bayesnoise._real_labels.annotators.consensus import Consensus
from bayesnoise._real_labels.evaluation.metrics import MetricFunction, name_of
from bayesnoise._real_labels.evaluation.result import Evaluation
from bayesnoise._real_labels.one_label.label_noise import LabelNoise
from bayesnoise._real_labels.storage import read
from bayesnoise._real_labels.true_labels import TrueLabels

_KINDS = {kind.__name__: kind for kind in (LabelNoise, Consensus, Evaluation)}


def load(path: str | PathLike[str], *, metric: MetricFunction | None = None) -> TrueLabels:
    """Resume a result that `TrueLabels.save` wrote, in this release or an earlier one.

    The file holds data only, so loading it runs no code from it.

    Parameters
    ----------
    path : str or path-like
        The netCDF file.
    metric : callable, optional
        The function of an `Evaluation` that was scored by one, since a file cannot hold it.

    Returns
    -------
    TrueLabels
        Of the kind that was saved, with its checks and the rows that it offered.

    Raises
    ------
    ValueError
        If the file is damaged, has a newer format, or is an ArviZ export.

    Examples
    --------
    >>> import tempfile
    >>> import bayesnoise as bn
    >>> noise = bn.label_noise(["no", "yes", "yes", "no"], [0.2, 0.9, 0.3, 0.4], rng=0)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     noise.verify({2: "no"}).save(f"{folder}/work.nc")
    ...     print(bn.load(f"{folder}/work.nc").checks)
      true_label  sampled
    2         no     True
    """
    kind, stored = read(path)
    if kind not in _KINDS:
        raise ValueError(f"{path} holds a {kind!r}, so it is damaged, or from a newer bayesnoise.")
    if not stored.get("is_function"):
        if metric is not None:
            raise ValueError("metric= is only for an evaluation that was scored by a function.")
    elif not callable(metric) or name_of(metric) != stored["metric"]:
        raise ValueError(
            f"{path} was scored by the function {stored['metric']}, which a file cannot hold. Pass "
            "it again: load(path, metric=function)."
        )
    return _KINDS[kind]._restore(stored | {"function": metric})
