"""What was observed of each row, in a model with `CleanLabels`.

The exact step needs each row's log-likelihoods only up to a constant. Leaving a row out needs the
constant too, and must tell the data's terms from those of free variables, such as imputed labels.
The data are the observed variables and potentials that use the clean labels.

`RowTerms` finds the row of a term from how it varies with the labels. A term that does not vary, as
under a flip rate of exactly 1/2, takes its row from its position in its array.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from pymc.model.transform.conditioning import remove_value_transforms

from bayesnoise._base.types import Bools, Floats, Ints
from bayesnoise._core.conditional import Conditional
from bayesnoise.pymc._draws import ModelDraws, other_model
from bayesnoise.pymc._graph import INTERPRETED, uses
from bayesnoise.pymc._row_terms import RowTerms, summands, term_vector, terms_using

_NO_ROW = (
    "Some term of the likelihood belongs to no single row of {name!r}, as in a dot product or a "
    "constant, so no row can be left out. Give each observation a term of its own, or pass each "
    "row's log-likelihoods to bn.pymc.summed_out."
)


class RowData:
    """The data's share of each row's log-likelihoods, at each draw.

    Attributes
    ----------
    name : str
        The name of the one observed variable, or else of the clean labels.
    """

    def __init__(self, draws: ModelDraws) -> None:
        self._draws = draws
        self._labellings = draws.clean_labels()
        model = remove_value_transforms(draws.model)  # Draws hold the variables untransformed.
        labels = model.rvs_to_values[model[draws.name]]

        data = terms_using(model, model.observed_RVs + model.potentials, labels)
        latent = terms_using(model, model.free_RVs, labels)
        del latent[draws.name]
        if not data:
            raise ValueError(
                f"Nothing that is observed uses {draws.name!r}, so no row has a score."
            )
        self.name = next(iter(data)) if len(data) == 1 else draws.name

        terms = [*data.values(), *latent.values()]
        others = [value for value in uses(terms, model.value_vars) if value is not labels]
        self._points = draws.points(others)
        inputs = [labels, *others]
        vector = term_vector(terms, labels, draws.name)
        self._terms = model.compile_fn(vector, inputs=inputs, point_fn=False)
        self._terms.trust_input = True

        arrays = [part for term in data.values() for part in summands(term)]
        arrays_at = model.compile_fn(
            arrays, inputs=inputs, point_fn=False, on_unused_input="ignore", mode=INTERPRETED
        )
        with np.errstate(all="ignore"):
            first = arrays_at(self._labellings[0].astype(labels.dtype), *self._points[0])
        self._shapes = [array.shape for array in first]
        self._ends = np.cumsum([array.size for array in first])  # The data's terms come first.

    def conditionals(self) -> Iterator[tuple[Conditional, Floats, Floats]]:
        """Yield the posterior of h at each draw, with its `loglik` in two: the data's, the rest."""
        # Without parameters there is one point, which stands for every draw.
        for point, labels in zip(self._points, self._labellings, strict=False):
            terms = self._row_terms(point, labels)
            if terms.shared.any():
                raise ValueError(_NO_ROW.format(name=self._draws.name))
            is_data = np.arange(len(terms.rows)) < self._ends[-1]
            parts = zip(self._shapes, self._ends, strict=True)
            data_rows = np.concatenate([self._rows(terms, shape, end) for shape, end in parts])
            seen = terms.by_row(is_data, data_rows)
            is_latent = ~is_data & terms.varies
            latent = terms.by_row(is_latent, terms.rows[is_latent])

            conditional = self._draws.source.condition(seen + latent)
            if not np.isfinite(conditional.log_evidence):
                raise other_model("no hypothesis can explain its rows at their parameters")
            yield conditional, seen, latent

    def _row_terms(self, point: tuple[Any, ...], labels: Bools) -> RowTerms:
        values = [np.asarray(value) for value in point]

        def evaluate(labellings: Bools) -> Floats:
            return np.array([self._terms(each, *values) for each in labellings.astype(np.int64)])

        no_probes = np.zeros((0, len(labels)), bool)  # The step has tested these draws.
        return RowTerms(evaluate, labels, no_probes, self._draws.name)

    def _rows(self, terms: RowTerms, shape: tuple[int, ...], end: int) -> Ints:
        """Return the row of each term of the array that ends at `end` in the vector of terms."""
        part = slice(end - math.prod(shape), end)
        rows = terms.rows[part]
        varies = terms.varies[part]
        if varies.all():
            return rows
        for length, positions in zip(shape, np.indices(shape), strict=True):
            positions = positions.ravel()
            if length == self._draws.source.m and (positions == rows)[varies].all():
                return positions
        raise ValueError(_NO_ROW.format(name=self._draws.name))
