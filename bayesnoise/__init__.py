"""Bayesian classification with noisy labels: y = h(x) XOR Ber(eta).

A hypothesis class counts its errors on the rows once, into a tally. A rule turns the tally into a
posterior, which predicts, draws, certifies and plots. `given` and `bayesnoise.pymc` take any other
noise model. `label_noise`, `consensus`, `evaluate` and `pass_rates` are for real labels, of any
number of classes.

Equation and theorem numbers are those of Zhu, Ohannessian and Srebro, "Overfitting and Generalizing
with (PAC) Bayesian Prediction in Noisy Binary Classification".

>>> import bayesnoise as bn
>>> tally = bn.Stumps().tally([[1], [2], [3], [4]], ["no", "no", "yes", "yes"])
>>> bn.full_bayes(tally).predict([[0], [5]]).tolist()
['no', 'yes']
"""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING

from bayesnoise import bounds
from bayesnoise._analyses.compare import Comparison, GroupedComparison, compare
from bayesnoise._analyses.lambda_path import LambdaPath, lambda_path
from bayesnoise._analyses.noise_rate import NoiseRate, noise_rate
from bayesnoise._analyses.rules import empirical_bayes, full_bayes, gibbs, mdl, profile
from bayesnoise._base.version import VERSION as _VERSION
from bayesnoise._base.warnings import BayesNoiseWarning
from bayesnoise._classes.counts import tally_errors
from bayesnoise._classes.matrix.columns import Columns
from bayesnoise._classes.matrix.predictors import Predictors
from bayesnoise._classes.stumps.stumps import Stumps
from bayesnoise._core.conditional import Conditional, Prepared
from bayesnoise._core.spectrum import Spectrum
from bayesnoise._core.tally import Hypothesis, HypothesisClass, ListedTally, Tally
from bayesnoise._inputs.labels import Labels
from bayesnoise._posterior.certificate import Certificate
from bayesnoise._posterior.grouped import GroupedPosterior
from bayesnoise._posterior.loo import LeaveOneOut
from bayesnoise._posterior.posterior import Posterior
from bayesnoise._posterior.vote_estimate import VoteEstimate
from bayesnoise._rules.empirical_bayes import FixedPoint

if _TYPE_CHECKING:
    from bayesnoise import pymc, theory
    from bayesnoise._analyses.class_conditional import ClassConditional, class_conditional
    from bayesnoise._analyses.given import given
    from bayesnoise._classes.halfspaces import HalfSpaces
    from bayesnoise._classes.halfspaces.hypothesis import HalfSpace
    from bayesnoise._classes.mixture import Mixture
    from bayesnoise._classes.mixture.tally import MixtureTally
    from bayesnoise._classes.questions import Question
    from bayesnoise._classes.trees import Trees
    from bayesnoise._classes.trees.nodes import Split
    from bayesnoise._classes.trees.tally import TreeTally
    from bayesnoise._classes.trees.tree import Tree
    from bayesnoise._estimator import NoisyLabelClassifier
    from bayesnoise._real_labels.annotators.consensus import Consensus, consensus
    from bayesnoise._real_labels.evaluation.evaluate import evaluate, pass_rates
    from bayesnoise._real_labels.evaluation.result import Difference, Evaluation
    from bayesnoise._real_labels.loading import load
    from bayesnoise._real_labels.one_label.label_noise import LabelNoise, label_noise
    from bayesnoise._real_labels.true_labels import TrueLabels

__version__ = _VERSION

__all__ = [
    "BayesNoiseWarning",
    "Certificate",
    "ClassConditional",
    "Columns",
    "Comparison",
    "Conditional",
    "Consensus",
    "Difference",
    "Evaluation",
    "FixedPoint",
    "GroupedComparison",
    "GroupedPosterior",
    "HalfSpace",
    "HalfSpaces",
    "Hypothesis",
    "HypothesisClass",
    "LabelNoise",
    "Labels",
    "LambdaPath",
    "LeaveOneOut",
    "ListedTally",
    "Mixture",
    "MixtureTally",
    "NoiseRate",
    "NoisyLabelClassifier",
    "Posterior",
    "Predictors",
    "Prepared",
    "Question",
    "Spectrum",
    "Split",
    "Stumps",
    "Tally",
    "Tree",
    "TreeTally",
    "Trees",
    "TrueLabels",
    "VoteEstimate",
    "bounds",
    "class_conditional",
    "compare",
    "consensus",
    "empirical_bayes",
    "evaluate",
    "full_bayes",
    "gibbs",
    "given",
    "label_noise",
    "lambda_path",
    "load",
    "mdl",
    "noise_rate",
    "pass_rates",
    "profile",
    "pymc",
    "tally_errors",
    "theory",
]

# What a small exact fit does not need is loaded on first use.
_LAZY = {
    "ClassConditional": "_analyses.class_conditional",
    "Consensus": "_real_labels.annotators.consensus",
    "Difference": "_real_labels.evaluation.result",
    "Evaluation": "_real_labels.evaluation.result",
    "HalfSpace": "_classes.halfspaces.hypothesis",
    "HalfSpaces": "_classes.halfspaces",
    "LabelNoise": "_real_labels.one_label.label_noise",
    "Mixture": "_classes.mixture",
    "MixtureTally": "_classes.mixture.tally",
    "NoisyLabelClassifier": "_estimator",
    "Question": "_classes.questions",
    "Split": "_classes.trees.nodes",
    "Tree": "_classes.trees.tree",
    "TreeTally": "_classes.trees.tally",
    "Trees": "_classes.trees",
    "TrueLabels": "_real_labels.true_labels",
    "class_conditional": "_analyses.class_conditional",
    "consensus": "_real_labels.annotators.consensus",
    "evaluate": "_real_labels.evaluation.evaluate",
    "given": "_analyses.given",
    "label_noise": "_real_labels.one_label.label_noise",
    "load": "_real_labels.loading",
    "pass_rates": "_real_labels.evaluation.evaluate",
}


def __getattr__(name: str) -> object:
    if name in ("pymc", "theory"):
        return _import_module(f"bayesnoise.{name}")
    if name in _LAZY:
        return getattr(_import_module(f"bayesnoise.{_LAZY[name]}"), name)
    raise AttributeError(f"module 'bayesnoise' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
