"""Classes given by their predictions: a matrix of them, or the models that make them."""
