"""A prior over classes."""

from bayesnoise._classes.mixture.prior import Mixture, distinct_names
from bayesnoise._classes.mixture.tally import MixtureTally

__all__ = ["Mixture", "MixtureTally", "distinct_names"]
