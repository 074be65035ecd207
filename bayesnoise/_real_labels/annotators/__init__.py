"""Several annotators: their labels, Dawid and Skene's model, and its fits."""
