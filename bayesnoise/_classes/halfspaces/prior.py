"""The class of half-spaces: its options, and the checks before a run."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from bayesnoise._base.checks import check_choice, check_count
from bayesnoise._base.types import LabelsLike, Seed, TableLike
from bayesnoise._classes.halfspaces.encoding import Encoding
from bayesnoise._classes.halfspaces.hypothesis import Design
from bayesnoise._core.tally import Tally
from bayesnoise._inputs.labels import Labels
from bayesnoise._inputs.table import read_table

# The most weights, and the largest product of rows and weights. At both, a run takes hours.
MAX_WEIGHTS = 1_000
MAX_CELLS = 10**8
# Every visited state is held in memory. Fewer weights save none, since they need more sweeps.
MAX_PARTICLE_CELLS = 5 * 10**6
_FEWEST_WEIGHTS_COUNTED = 50
_FEWEST_PARTICLES = 8
_FEWEST_REPLICATES = 2  # The error is judged from their differences.
_REMEDY = "HalfSpaces took its scaling from these rows. Pass other rows as reference."


@dataclass(frozen=True, kw_only=True, repr=False)
class HalfSpaces:
    """Every linear classifier sign(w.x + b), under a Gaussian prior.

    Numbers are standardised, and each category becomes a centred indicator. A missing number takes
    the mean and has an indicator too. On these columns w ~ N(0, I) and b ~ N(0, v), where v is
    their total variance, so that b varies as much as w.x does.

    The spectrum is an **estimate**, by tempered sequential Monte Carlo. A posterior reports how far
    the independent runs differ in `spread`, and warns where they cannot be trusted. There is no
    certificate, and no MDL (equation 1), which needs a discrete prior.

    Parameters
    ----------
    intercept : bool
        If False, b = 0 and nothing is centred: each boundary passes through the origin of X.
    reference : array or frame, optional
        Other rows, from which to take the means, scales and categories. The prior then does not
        depend on the training rows.
    particles : int
        The size of each run. From 256 up, time grows in proportion and errors shrink.
    replicates : int
        The number of independent runs, at least 2. They share the cores.

    Notes
    -----
    A run costs about particles * rows * weights ** 1.5 * log(rows) operations. The limits are
    1,000 weights, 10^8 for rows * weights, and 5 * 10^6 for particles * replicates * weights.

    Examples
    --------
    >>> import numpy as np
    >>> import bayesnoise as bn
    >>> X = np.random.default_rng(0).normal(size=(100, 2))
    >>> tally = bn.HalfSpaces().tally(X, X[:, 0] > X[:, 1], rng=0)
    >>> bn.full_bayes(tally).predict([[2, 0], [0, 2]]).tolist()
    [True, False]
    >>> tally.spectrum.exact
    False
    """

    intercept: bool = True
    reference: TableLike = None
    particles: int = 256
    replicates: int = 4

    def __post_init__(self) -> None:
        checked = {
            "intercept": check_choice("intercept", self.intercept, (True, False)),
            "particles": check_count("particles", self.particles, _FEWEST_PARTICLES),
            "replicates": check_count("replicates", self.replicates, _FEWEST_REPLICATES),
            "reference": None if self.reference is None else read_table(self.reference),
        }
        for name, value in checked.items():
            object.__setattr__(self, name, value)

    def tally(self, X: TableLike, y: LabelsLike, *, rng: Seed = None) -> Tally:
        """Estimate the prior mass of the half-spaces at each number of errors on these rows."""
        labels = Labels.read(y, X)
        table = self.reference.schema.read(X) if self.reference else read_table(X)
        design = Design(Encoding.of(self.reference or table), self.intercept)
        self._check_size(design.size, len(table))
        # This import loads Numba, so it waits until the work is accepted.
        from bayesnoise._classes.halfspaces.pooling import estimate

        facts = {"independence": "promised"} if self.reference else {"remedy": _REMEDY}
        seeds = np.random.default_rng(rng).integers(2**63, size=self.replicates)
        streams = [np.random.default_rng(seed) for seed in seeds]
        return estimate(design, table, labels, self.particles, streams, **facts)

    def prepare(self, X: TableLike, classes: NDArray[Any]) -> NoReturn:
        """Refuse to be summed out by `given`."""
        raise TypeError(
            "HalfSpaces cannot be summed out exactly: it is a continuum with no finite sum or "
            "recursion, and even its tally is a Monte Carlo estimate. Use Trees, or list some "
            "half-spaces in Predictors, or sample their weights in PyMC."
        )

    def _check_size(self, weights: int, rows: int) -> None:
        if weights == 0:
            raise ValueError("No column of X varies, and intercept=False leaves nothing to weigh.")
        if weights > MAX_WEIGHTS or weights * rows > MAX_CELLS:
            raise ValueError(
                f"X has {rows:,} rows and needs {weights:,} weights, one for each number and each "
                f"category. The limits of HalfSpaces are {MAX_WEIGHTS:,} weights and {MAX_CELLS:,} "
                "for their product. Select columns, merge rare categories or sample the rows."
            )
        cells = self.particles * self.replicates * max(weights, _FEWEST_WEIGHTS_COUNTED)
        if cells > MAX_PARTICLE_CELLS:
            raise ValueError(
                f"particles * replicates * weights (counted as at least {_FEWEST_WEIGHTS_COUNTED}) "
                f"is {cells:,}, and the limit is {MAX_PARTICLE_CELLS:,}. Lower particles or "
                "replicates."
            )

    def __repr__(self) -> str:
        options = []
        for name in ("intercept", "particles", "replicates"):
            value = getattr(self, name)
            if value != getattr(HalfSpaces, name):
                options.append(f"{name}={value}")
        if self.reference:
            options.append("reference=...")
        return f"HalfSpaces({', '.join(options)})"
