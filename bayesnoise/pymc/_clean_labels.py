"""The clean labels h(X) as a PyMC variable, and the Gibbs step that draws them exactly.

Given the other variables, a likelihood that is a sum over rows gives each row two log-likelihoods,
and the class draws h from its posterior under those. PyMC's own steps move the rest.

Only this step knows which labellings the class can make, so nothing else may move the variable.
Samplers therefore hold each label as one of two large codes. Any other sampler proposes a number
that is neither code, and is refused in its first move.
"""

from __future__ import annotations

import traceback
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
from pymc.logprob.transforms import Transform
from pymc.pytensorf import normalize_rng_param
from pymc.step_methods import STEP_METHODS
from pymc.step_methods.compound import Competence
from pymc.util import get_random_generator
from pytensor.raise_op import CheckAndRaise

from bayesnoise._base.types import Bools, Floats, Seed, TableLike
from bayesnoise._core.conditional import Prepared
from bayesnoise._core.tally import HypothesisClass
from bayesnoise.pymc._graph import INTERPRETED, Call, uses
from bayesnoise.pymc._row_terms import RowTerms, term_vector
from bayesnoise.pymc._step import ExactStep
from bayesnoise.pymc._stored import add_class, prepare_rows

_CODE = 2**20
_FIRST_PROBES = 64
_OTHER_SAMPLER = (
    "CleanLabels can be moved only by its own exact step, which pm.sample() assigns when step= "
    "leaves it out. For SMC, find_MAP or any other method, use bn.pymc.summed_out in its place."
)

Point = dict[str, Any]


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
    Drawing h and the rest in turn can miss a mode that lies far from the others in both.
    `pm.sample_smc` on `summed_out` is the check.

    The sum over rows is tested in every sweep, and a model that fails raises a ValueError. So does
    any other sampler that would move the labels, and `pm.find_MAP`. The test is on drawn and random
    labellings, so it can miss a term that rewards only a very rare one.

    The sampler's statistic ``labels_changed`` counts the rows that each sweep changed, and its
    ``lp`` leaves out the prior of h.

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
        add_class(name, prepared, prepared.fingerprint)
        labels = CleanLabelsRV.build(prepared, model.root)
        return model.register_rv(labels, name, dims=convert_dims(dims), default_transform=_Coded())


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
        next_rng, seed = pm.DiscreteUniform.dist(0, 2**62, rng=rng).owner.outputs
        op = cls(inputs=[rng], outputs=[next_rng, draw(seed)])
        op.prepared, op.home = prepared, home
        return op(rng)


class _PriorDraw:
    """A function from a seed to clean labels from the prior, which is summed once."""

    def __init__(self, prepared: Prepared) -> None:
        self.prior = prepared.condition(np.zeros((prepared.m, 2)))

    def __call__(self, seed: Any) -> Bools:
        return self.prior.draw_labels(1, np.random.default_rng(int(seed)))[0]


def _encode(labels: Any) -> Any:
    return (labels.astype("int64") + 1) * _CODE


class _Coded(Transform):
    """From labels to the codes that samplers hold, and back."""

    name = "coded"

    def forward(self, value: Any, *inputs: Any) -> Any:
        return _encode(value)

    def backward(self, value: Any, *inputs: Any) -> Any:
        is_one = pt.eq(value, 2 * _CODE)
        is_code = pt.all(is_one | pt.eq(value, _CODE))
        return CheckAndRaise(ValueError, _OTHER_SAMPLER)(is_one.astype("int64"), is_code)

    def log_jac_det(self, value: Any, *inputs: Any) -> Any:
        return pt.zeros(())


@_logprob.register(CleanLabelsRV)
def _log_prior(op: CleanLabelsRV, values: Any, *inputs: Any, **kwargs: Any) -> Any:
    (labels,) = values
    if isinstance(getattr(labels.owner, "op", None), TransformedValue):
        # An optimiser would keep the first labels for good, which no graph shows. SMC is named too,
        # since it may fail on the codes before it moves them.
        callers = {frame.f_code.co_name for frame, _ in traceback.walk_stack(None)}
        if callers & {"find_MAP", "sample_smc"}:
            raise ValueError(_OTHER_SAMPLER)
        # The other steps hold the labels fixed, so they need not pay for a sum over the class.
        return CheckAndRaise(ValueError, _OTHER_SAMPLER)(pt.zeros(()), pt.all(labels >= 0))
    log_prior = Call(op.prepared.log_prior_of, pt.dscalar)(labels.astype(bool))
    return pt.switch(pt.all(pt.eq(labels, 0) | pt.eq(labels, 1)), log_prior, -np.inf)


@_support_point.register(CleanLabelsRV)
def _starting_labels(op: CleanLabelsRV, rv: Any, *inputs: Any) -> Any:
    """Start from labels that the likelihood allows, since another step may go first."""
    labels = _PriorDraw(op.prepared)(0)
    for model in (pm.Model.get_context(error_if_none=False), op.home):
        found = clean_labels_of(model) if model is not None else []
        if own := [variable for variable in found if variable.owner.op.prepared is op.prepared]:
            zeros = {variable: np.zeros(variable.type.shape, int) for variable in found}
            point = make_initial_point_fn(model=model, overrides=zeros)(0)
            with suppress(ValueError):  # The step reports it, at the user's own starting point.
                labels = _Sweep(model, own[0], mode=INTERPRETED)(point, np.random.default_rng(0))
            break
    return pt.constant(labels.astype("int64"))


def clean_labels_of(model: Any) -> list[Any]:
    """Return the model's free variables that are `CleanLabels`."""
    return [rv for rv in model.free_RVs if isinstance(rv.owner.op, CleanLabelsRV)]


class _Sweep:
    """A function from a point of the model to an exact draw of the clean labels, given the rest."""

    def __init__(self, model: Any, variable: Any, **compile_kwargs: Any) -> None:
        if not isinstance(model.rvs_to_transforms[variable], _Coded):
            raise ValueError(
                f"The exact step needs the transform of {variable.name!r}. Leave that variable out "
                "of remove_value_transforms and change_value_transforms."
            )
        value = model.rvs_to_values[variable]
        self.prepared, self.name, self.key = variable.owner.op.prepared, variable.name, value.name
        terms = [term for term in model.logp(sum=False) if uses([term], [value])]
        vector = term_vector(terms, value, self.name)
        inputs = [value, *(other for other in uses(terms, model.value_vars) if other is not value)]
        self.others = [(other.name, other.dtype) for other in inputs[1:]]
        self.terms = model.compile_fn(vector, inputs=inputs, point_fn=False, **compile_kwargs)
        self.terms.trust_input = True

    def __call__(self, point: Point, rng: np.random.Generator, probes: int = 1) -> Bools:
        others = [np.asarray(point[name], dtype) for name, dtype in self.others]

        def evaluate(labels: Bools) -> Floats:
            return self.terms(_encode(labels), *others)

        tried = rng.random((probes, self.prepared.m)) < rng.random((probes, 1))
        with np.errstate(all="ignore"):
            while True:
                terms = RowTerms(evaluate, self.labels(point), tried, self.name)
                drawn = self._draw(terms.loglik, rng)
                if terms.holds_at(drawn):
                    return drawn
                tried = np.vstack([tried, drawn])  # It showed a term to be shared among rows.

    def labels(self, point: Point) -> Bools:
        return point[self.key] == 2 * _CODE

    def _draw(self, loglik: Floats, rng: np.random.Generator) -> Bools:
        conditional = self.prepared.condition(loglik)
        if conditional.log_evidence == -np.inf:
            raise ValueError(
                f"No hypothesis of {self.name!r} gives every row a label that the model allows. "
                "Trust fewer rows, give them a small flip rate, or use a larger class."
            )
        return conditional.draw_labels(1, rng)[0]


class CleanLabelsStep(ExactStep):
    """The step that `pm.sample` assigns to `CleanLabels`."""

    name = "clean_labels"
    default_blocked = False
    stats_dtypes_shapes = ExactStep.stats_dtypes_shapes | {"labels_changed": (int, [])}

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
        model, self.vars, self.rng = pm.modelcontext(model), vars, get_random_generator(rng)
        self._sweep = _Sweep(model, model.values_to_rvs[vars[0]], **(compile_kwargs or {}))
        # A model that the step cannot take is refused before any chain starts.
        self._sweep(initial_point or model.initial_point(), np.random.default_rng(0), _FIRST_PROBES)

    def step(self, point: Point) -> tuple[Point, list[dict[str, Any]]]:
        """Replace the clean labels in `point` by an exact draw."""
        drawn = self._sweep(point, self.rng)
        changed = np.sum(drawn != self._sweep.labels(point))
        stats = {"tune": self.tune, "labels_changed": changed}
        return point | {self._sweep.key: _encode(drawn)}, [stats]

    @staticmethod
    def competence(var: Any, has_grad: bool) -> Competence:
        """Claim `CleanLabels`, and nothing else."""
        is_ours = isinstance(var.owner.op, CleanLabelsRV)
        return Competence.IDEAL if is_ours else Competence.INCOMPATIBLE


STEP_METHODS.append(CleanLabelsStep)
