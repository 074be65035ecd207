"""The scikit-learn estimator. Importing it loads scikit-learn, so the package does that late."""

from bayesnoise._estimator.classifier import NoisyLabelClassifier

__all__ = ["NoisyLabelClassifier"]
