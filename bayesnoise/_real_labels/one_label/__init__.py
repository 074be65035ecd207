"""One label a row, with a model's probabilities for it: `label_noise`."""
