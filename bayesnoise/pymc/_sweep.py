"""An exact draw of a model's clean labels, given its other variables.

`RowTerms` reads each row's two log-likelihoods off the model, and the class draws h under those.
The draw is itself one more test that the density is a sum over rows.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from bayesnoise._base.types import Bools, Floats
from bayesnoise._core.conditional import Conditional
from bayesnoise.pymc._coded import Coded, decode, encode
from bayesnoise.pymc._density import Point
from bayesnoise.pymc._graph import uses
from bayesnoise.pymc._row_terms import RowTerms, term_vector, terms_using


class Sweep:
    """A function from a point of the model to the posterior of h there, and a draw of h(X).

    Attributes
    ----------
    codes : TensorVariable
        The value variable of the clean labels.
    """

    def __init__(self, model: Any, variable: Any, **compile_kwargs: Any) -> None:
        if not isinstance(model.rvs_to_transforms[variable], Coded):
            raise ValueError(
                f"The exact step needs the transform of {variable.name!r}. Leave that variable out "
                "of remove_value_transforms and change_value_transforms."
            )
        self.codes = model.rvs_to_values[variable]
        self._name = variable.name
        self._prepared = variable.owner.op.prepared

        rest = [rv for rv in model.basic_RVs + model.potentials if rv is not variable]
        terms = list(terms_using(model, rest, self.codes).values())
        vector = term_vector(terms, self.codes, self._name)
        others = [value for value in uses(terms, model.value_vars) if value is not self.codes]
        self._others = [(value.name, value.dtype) for value in others]
        self._terms = model.compile_fn(
            vector,
            inputs=[self.codes, *others],
            point_fn=False,
            on_unused_input="ignore",
            **compile_kwargs,
        )
        self._terms.trust_input = True

    def __call__(
        self, point: Point, rng: np.random.Generator, probes: int = 1
    ) -> tuple[Conditional, Bools]:
        """Draw, after testing the sum over rows on `probes` random labellings."""
        others = [np.asarray(point[name], dtype) for name, dtype in self._others]
        current = decode(point[self.codes.name])

        def evaluate(labellings: Bools) -> Floats:
            return np.array([self._terms(codes, *others) for codes in encode(labellings)])

        # Each probe has its own share of ones, so that some are nearly constant.
        tried = rng.random((probes, self._prepared.m)) < rng.random((probes, 1))
        with np.errstate(all="ignore"):
            while True:
                terms = RowTerms(evaluate, current, tried, self._name)
                conditional = self._condition(terms.loglik)
                drawn = conditional.draw_labels(1, rng)[0]
                if terms.holds_at(drawn):
                    return conditional, drawn
                tried = np.vstack([tried, drawn])  # It showed a term to be shared among rows.

    def _condition(self, loglik: Floats) -> Conditional:
        conditional = self._prepared.condition(loglik)
        if conditional.log_evidence == -np.inf:
            raise ValueError(
                f"No hypothesis of {self._name!r} gives every row a label that the model allows. "
                "Trust fewer rows, give them a small flip rate, or use a larger class."
            )
        return conditional
