"""Bayesian classification with noisy labels: y = h(x) XOR Ber(eta)."""

from bayesnoise import bounds
from bayesnoise._base.warnings import BayesNoiseWarning
from bayesnoise._classes.halfspaces import HalfSpaces
from bayesnoise._classes.mixture import Mixture
from bayesnoise._classes.trees import Trees
from bayesnoise._inputs.labels import Labels
from bayesnoise._spectrum import Spectrum
from bayesnoise._tally import HypothesisClass, Tally

__version__ = "0.1.0"
