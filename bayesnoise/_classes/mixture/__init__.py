"""A prior over classes."""

from bayesnoise._classes.mixture.prior import Mixture, distinct_names

__all__ = ["Mixture", "distinct_names"]
