"""The clean labels h(X) as a PyMC variable, and the Gibbs step that draws them exactly.

Given the other variables, theta, a likelihood that is a sum over rows gives each row two
log-likelihoods, and the class draws h from its posterior under those (`_sweep`). PyMC's own steps
move theta given h. Those two moves cannot leave a mode, so each sweep may first jump to another
(`_jumps`). Nothing else may move the labels (`_coded`).
"""

from __future__ import annotations

from contextlib import suppress
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.distribution import SymbolicRandomVariable, _support_point
from pymc.distributions.shape_utils import convert_dims
from pymc.initial_point import make_initial_point_fn
from pymc.logprob.abstract import _logprob
from pymc.logprob.transform_value import TransformedValue
from pymc.pytensorf import normalize_rng_param
from pymc.step_methods import STEP_METHODS
from pymc.step_methods.compound import Competence
from pymc.util import get_random_generator

from bayesnoise._base.types import Bools, Seed, TableLike
from bayesnoise._core.conditional import Prepared
from bayesnoise._core.tally import HypothesisClass
from bayesnoise.pymc._coded import Coded, decode, encode, held_log_prior
from bayesnoise.pymc._density import Density, Point
from bayesnoise.pymc._graph import INTERPRETED, Call
from bayesnoise.pymc._jumps import Jumps, warn_of_mirror_modes
from bayesnoise.pymc._modes import find_modes
from bayesnoise.pymc._step import ExactStep
from bayesnoise.pymc._stored import add_class, prepare_rows
from bayesnoise.pymc._sweep import Sweep

# How many random labellings test the sum over rows before any chain starts.
_FIRST_PROBES = 64
# Forward draws take a seed below this from PyMC's generator.
_SEEDS = 2**62


class CleanLabels:
    """The clean labels h(X) of the rows, for a hypothesis h drawn from a class's prior.

    `pm.sample` draws them exactly given the model's other variables, and gives those its usual
    steps. The log density must be a sum over rows: each term may use the clean label of one row,
    in any distribution and through any indexing. A term of -inf rules a label out.

    Parameters
    ----------
    name : str
    hypotheses : HypothesisClass
        Any class that `bn.given` takes.
    X : array or frame
        The training rows. They are fixed, so predict new rows with `vote`.
    dims : str, optional
        The name of the rows' dimension.

    Returns
    -------
    TensorVariable
        A free variable of m integers, each 0 or 1.

    Notes
    -----
    Before the chains start, the step searches for modes, such as one for each of two annotators
    who follow different rules. If several matter, chains start in different ones, in place of any
    ``initvals``, and jump between them with h summed out. It warns if h and its negation share the
    posterior, since the rates then need a bound.

    The sum over rows is tested in every sweep, and a model that fails raises a ValueError. The test
    is on drawn and random labellings, so it can miss a term that rewards only a very rare one.

    No other method can move the labels. For nutpie, SMC or `pm.find_MAP`, use `summed_out`.

    The sampler's statistic ``labels_changed`` counts the rows that each sweep changed, ``jumped``
    marks a move to another mode, and ``lp`` leaves out the prior of h.

    Examples
    --------
    >>> import pymc as pm
    >>> import bayesnoise as bn
    >>> X, y, site = [[1.0], [2.0], [3.0], [4.0]], [0, 0, 1, 1], [0, 1, 0, 1]
    >>> with pm.Model() as model:
    ...     h = bn.pymc.CleanLabels("h", bn.Stumps(), X)
    ...     eta = pm.Beta("eta", 1, 4, shape=2)
    ...     labels = bn.pymc.NoisyBernoulli("y", h, eta[site], observed=y)
    >>> model.free_RVs
    [h, eta]
    """

    def __new__(
        cls, name: str, hypotheses: HypothesisClass, X: TableLike, *, dims: Any = None
    ) -> Any:
        """Add the variable to the current model."""
        model = pm.modelcontext(None)
        prepared = prepare_rows(hypotheses, X)
        dims = convert_dims(dims)
        if dims is not None:
            _check_dims(model, dims, prepared.m)
        add_class(name, prepared, prepared.fingerprint)
        labels = CleanLabelsRV.build(prepared, model.root)
        return model.register_rv(labels, name, dims=dims, default_transform=Coded())


def _check_dims(model: Any, dims: tuple[str | None, ...], m: int) -> None:
    """Refuse a dimension of another length, which PyMC would notice only after sampling."""
    if len(dims) != 1:
        raise ValueError(f"dims must name one dimension, that of the rows; got {dims}.")
    (dim,) = dims
    if dim in model.dim_lengths:
        length = int(model.dim_lengths[dim].eval(mode=INTERPRETED))
        if length != m:
            raise ValueError(
                f"dims names {dim!r}, which has length {length}, but X has {m} rows. Name a "
                "dimension with one entry for each row of X."
            )


class CleanLabelsRV(SymbolicRandomVariable):
    """The random graph behind `CleanLabels`. `home` is the model in which it was made."""

    name = "clean_labels"
    extended_signature = "[rng]->[rng],(m)"
    _print_name = ("CleanLabels", "\\operatorname{CleanLabels}")
    prepared: Prepared
    home: Any

    @classmethod
    def build(cls, prepared: Prepared, home: Any) -> Any:
        """Return the variable, whose forward draws follow the class's prior."""
        draw = Call(_PriorDraw(prepared), pt.TensorType("int64", (prepared.m,)))
        rng = normalize_rng_param(None)
        next_rng, seed = pm.DiscreteUniform.dist(0, _SEEDS, rng=rng).owner.outputs
        op = cls(inputs=[rng], outputs=[next_rng, draw(seed)])
        op.prepared = prepared
        op.home = home
        return op(rng)


class _PriorDraw:
    """A function from a seed to clean labels from the prior, which is summed once."""

    def __init__(self, prepared: Prepared) -> None:
        self.prior = prepared.condition(np.zeros((prepared.m, 2)))

    def __call__(self, seed: Any) -> Bools:
        return self.prior.draw_labels(1, np.random.default_rng(int(seed)))[0]


@_logprob.register(CleanLabelsRV)
def _log_prior(op: CleanLabelsRV, values: Any, *inputs: Any, **kwargs: Any) -> Any:
    """Return the log of the prior mass of the hypotheses that give the rows these labels."""
    (labels,) = values
    if isinstance(getattr(labels.owner, "op", None), TransformedValue):
        # Samplers hold the labels fixed, so they need not pay for a sum over the class.
        return held_log_prior(labels)
    log_prior = Call(op.prepared.log_prior_of, pt.dscalar)(labels.astype(bool))
    are_labels = pt.all(pt.eq(labels, 0) | pt.eq(labels, 1))
    return pt.switch(are_labels, log_prior, -np.inf)


@_support_point.register(CleanLabelsRV)
def _starting_labels(op: CleanLabelsRV, rv: Any, *inputs: Any) -> Any:
    """Start from labels that the likelihood allows, since another step may go first."""
    labels = _PriorDraw(op.prepared)(0)
    for model in (pm.Model.get_context(error_if_none=False), op.home):
        variables = [] if model is None else clean_labels_of(model)
        own = [variable for variable in variables if variable.owner.op.prepared is op.prepared]
        if not own:
            continue
        zeros = {variable: np.zeros(variable.type.shape, int) for variable in variables}
        point = make_initial_point_fn(model=model, overrides=zeros)(0)
        with suppress(ValueError):  # The step reports it, at the user's own starting point.
            sweep = Sweep(model, own[0], mode=INTERPRETED)
            _, labels = sweep(point, np.random.default_rng(0))
        break
    return pt.constant(labels.astype("int64"))


def clean_labels_of(model: Any) -> list[Any]:
    """Return the model's free variables that are `CleanLabels`."""
    return [rv for rv in model.free_RVs if isinstance(rv.owner.op, CleanLabelsRV)]


class CleanLabelsStep(ExactStep):
    """The step that `pm.sample` assigns to `CleanLabels`: perhaps a jump, then an exact draw."""

    name = "clean_labels"
    default_blocked = False
    stats_dtypes_shapes = ExactStep.stats_dtypes_shapes | {
        "labels_changed": (int, []),
        "jumped": (bool, []),
    }

    def __init__(
        self,
        vars: list[Any],
        *,
        model: Any = None,
        initial_point: Point | None = None,
        compile_kwargs: dict[str, Any] | None = None,
        rng: Seed = None,
        blocked: bool = False,
    ) -> None:
        model = pm.modelcontext(model)
        point = initial_point or model.initial_point()
        compile_kwargs = compile_kwargs or {}
        self.vars = vars
        self.rng = get_random_generator(rng)

        variable = model.values_to_rvs[vars[0]]
        self._sweep = Sweep(model, variable, **compile_kwargs)
        # A model that the step cannot take is refused before any chain starts.
        self._sweep(point, np.random.default_rng(0), _FIRST_PROBES)

        density = Density(model, model.logp(), vars[0], self._sweep, point, **compile_kwargs)
        modes = find_modes(density)
        warn_of_mirror_modes(variable.name, modes)
        self._jumps = Jumps(density, modes)

    def setup_chain(self, rng: np.random.Generator, *lengths: Any, **options: Any) -> None:
        """Start a chain, in a mode of its own."""
        super().setup_chain(rng)
        self._jumps.start_chain(rng)

    def step(self, point: Point) -> tuple[Point, list[dict[str, Any]]]:
        """Replace the clean labels in `point` by an exact draw, in this mode or another."""
        name = self._sweep.codes.name
        before = decode(point[name])
        point, visit, jumped = self._jumps.move(point, self.rng)
        if visit is None:
            _, drawn = self._sweep(point, self.rng)
        else:
            drawn = visit.labels  # The jump did not depend on this draw, so it is still exact.
        changed = np.count_nonzero(drawn != before)
        stats = {"tune": self.tune, "labels_changed": changed, "jumped": jumped}
        return point | {name: encode(drawn)}, [stats]

    @staticmethod
    def competence(var: Any, has_grad: bool) -> Competence:
        """Claim `CleanLabels`, and nothing else."""
        is_ours = isinstance(var.owner.op, CleanLabelsRV)
        return Competence.IDEAL if is_ours else Competence.INCOMPATIBLE


STEP_METHODS.append(CleanLabelsStep)
