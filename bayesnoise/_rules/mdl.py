"""Two-part minimum description length (equation 1): one hypothesis, and no averaging.

The labels are described by naming a hypothesis, in log(1 / prior(h)) nats, and then the k rows on
which it errs, in code(k) = m H(k / m) or log C(m, k) nats. MDL takes the hypothesis that minimises

    code(k) + lambda log(1 / prior(h))

Among the hypotheses with k errors only the heaviest can win, so the spectrum's largest single prior
at each k is all that it needs.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from scipy.special import gammaln

from bayesnoise._base.types import Bools, Floats, Ints
from bayesnoise._rules.profile import Maximised, entropy_code, folded, log_maximum, temper

Code = Literal["entropy", "binomial"]

# Descriptions whose lengths differ by less than this share are tied.
_ROUNDING = 1e-14
# Below this lambda, the tolerance for code / lambda would hide real differences between priors.
_TINY_LAMBDA = 1e-6

CONTINUOUS_PRIOR = (
    "MDL needs a discrete prior, to give each hypothesis a code length, but this prior is "
    "continuous. Use profile, which is its counterpart for any prior."
)


@dataclass(frozen=True, eq=False)
class MDL(Maximised):
    """The hypothesis that minimises code(k) + lambda log(1 / prior)."""

    name = "mdl"

    code: Code = "entropy"

    def code_length(self, counts: Ints, m: int) -> Floats:
        """Return the nats that say which `counts` of `m` labels are wrong."""
        if self.code == "entropy":
            return entropy_code(counts, m, self.support)
        k = np.floor(folded(counts, m, self.support))
        return gammaln(m + 1) - gammaln(m - k + 1) - gammaln(k + 1)

    @cached_property
    def slot(self) -> int:
        """The chosen count's place in the spectrum. Ties go to the fewest errors."""
        code = self.code_length(self.spectrum.counts, self.spectrum.m)
        return int(np.argmax(winners(self._log_largest, code, self.lam)))

    def log_weight(self) -> Floats:
        """Return a weight on the chosen count alone."""
        weight = np.full(len(self.spectrum.counts), -np.inf)
        weight[self.slot] = 0.0
        return weight

    @cached_property
    def kl(self) -> float:
        """The chosen hypothesis's own code length, log(1 / prior)."""
        return max(-float(self._log_largest[self.slot]), 0.0)

    @cached_property
    def log_evidence(self) -> float:
        """Minus the least description length, over lambda."""
        chosen = slice(self.slot, self.slot + 1)
        code = self.code_length(self.spectrum.counts[chosen], self.spectrum.m)
        return log_maximum(self._log_largest[chosen], code, self.lam)

    @property
    def _log_largest(self) -> Floats:
        if self.spectrum.log_largest is None:
            raise ValueError(CONTINUOUS_PRIOR)
        return self.spectrum.log_largest


def winners(log_prior: Floats, code: Floats, lam: float) -> Bools:
    """Mark the shortest descriptions, with all those that only rounding tells apart."""
    score = log_prior + temper(code, lam)
    best = int(np.argmax(score))
    size = 1 + abs(log_prior[best])
    if lam > _TINY_LAMBDA:
        size += code[best] / lam
    return score >= score[best] - _ROUNDING * size
