"""Half-spaces under a Gaussian prior, with a spectrum estimated by sequential Monte Carlo."""

from bayesnoise._classes.halfspaces.prior import HalfSpaces

__all__ = ["HalfSpaces"]
