"""A mixture under any log-likelihoods.

With weights pi_c, the evidence is Z = sum over c of pi_c Z_c, and class c holds the share
pi_c Z_c / Z of the posterior.

The classes may share a huge penalty, beside which rounding would hide their differences. So each
log(pi_c Z_c) is kept as a list of terms, and two lists are subtracted exactly.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesnoise._base.types import Bools, Floats, Ints, TableLike
from bayesnoise._classes.lists import draw_indices
from bayesnoise._classes.mixture.members import Member, MixtureRows, rows_for
from bayesnoise._core.conditional import Conditional, Prepared
from bayesnoise._core.tally import Hypothesis


class PreparedMixture(Prepared):
    """Several classes on the same rows, by name in `parts`."""

    def __init__(self, parts: dict[str, Prepared], log_weights: Floats) -> None:
        self.parts = parts
        self._log_weights = log_weights
        first = next(iter(parts.values()))
        self.classes = first.classes
        self.rows = MixtureRows({name: part.rows for name, part in parts.items()}, first.m)

    def read(self, X: TableLike) -> MixtureRows:
        """Let each class read new rows in its own way."""
        parts = {name: part.read(rows_for(name, X)) for name, part in self.parts.items()}
        first = next(iter(parts.values()))
        return MixtureRows(parts, len(first))

    def condition(self, loglik: Floats) -> MixtureConditional:
        """Condition each class, and share the posterior out by weight times evidence."""
        parts = {name: part.condition(loglik) for name, part in self.parts.items()}
        joint = [
            [log_weight, *part._evidence_terms()]
            for log_weight, part in zip(self._log_weights, parts.values(), strict=True)
        ]
        best = max(joint, key=math.fsum)
        if not math.isfinite(math.fsum(best)):  # No class explains the rows, so any shares will do.
            shares = np.ones(len(parts))
            return MixtureConditional(self, loglik, math.fsum(best), best, parts, shares)

        # Rounded sums may tie where the exact ones do not.
        for terms in joint:
            if _exact_difference(terms, best) > 0:
                best = terms
        relative = np.exp([_exact_difference(terms, best) for terms in joint])
        evidence = [*best, math.log(relative.sum())]
        shares = relative / relative.sum()
        return MixtureConditional(self, loglik, math.fsum(evidence), evidence, parts, shares)

    def _identity(self) -> Iterator[Any]:
        yield self._log_weights.astype(np.float32)
        yield from (part.fingerprint for part in self.parts.values())


def _exact_difference(terms: list[float], others: list[float]) -> float:
    """Return sum(terms) - sum(others), rounded only once."""
    negated = [-term for term in others]
    return math.fsum([*terms, *negated])


@dataclass(frozen=True, eq=False, repr=False)
class MixtureConditional(Conditional):
    """The posterior within each class, and each class's share."""

    _terms: list[float]
    _parts: dict[str, Conditional]
    _shares: Floats

    @property
    def probabilities(self) -> Floats:
        """The posterior probability of each hypothesis, one class after another."""
        pairs = zip(self._shares, self._parts.values(), strict=True)
        return np.concatenate([share * part.probabilities for share, part in pairs])

    def label_mass(self, X: TableLike) -> Floats:
        """Average the classes' votes."""
        pairs = zip(self._shares, self._parts.items(), strict=True)
        masses = [
            share * part.label_mass(rows_for(name, X)) for share, (name, part) in pairs if share
        ]
        return np.sum(masses, axis=0)

    def draw(self, n: int, rng: np.random.Generator) -> list[Hypothesis]:
        """Draw a class, and then a hypothesis from it."""
        drawn: dict[int, Hypothesis] = {}
        for name, places in self._draw_classes(n, rng):
            members = (Member(name, h) for h in self._parts[name].draw(len(places), rng))
            drawn.update(zip(places.tolist(), members, strict=True))
        return [drawn[place] for place in range(n)]

    def draw_labels(self, n: int, rng: np.random.Generator) -> Bools:
        """Draw a class, and then h(X) from it."""
        labels = np.empty((n, self.prepared.m), bool)
        for name, places in self._draw_classes(n, rng):
            labels[places] = self._parts[name].draw_labels(len(places), rng)
        return labels

    def _draw_classes(self, n: int, rng: np.random.Generator) -> Iterator[tuple[str, Ints]]:
        """Yield each class that is drawn, with the places of its draws."""
        chosen = draw_indices(self._shares, n, rng)
        for index, name in enumerate(self._parts):
            places = np.flatnonzero(chosen == index)
            if len(places):
                yield name, places

    def _evidence_terms(self) -> list[float]:
        return self._terms

    def _facts(self) -> list[tuple[str, Any]]:
        pairs = zip(self._parts, self._shares, strict=True)
        return [("classes", "\n".join(f"{share:.3f}  {name}" for name, share in pairs))]
