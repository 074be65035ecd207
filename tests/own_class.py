"""A user's own class, written against `Tally` as the guide of release 0.1 taught."""

import numpy as np

import bayesnoise as bn


class Intervals:
    def __init__(self, grid):
        self.ends = [(low, high) for low in grid for high in grid if low < high]

    def tally(self, X, y, *, rng=None):
        return IntervalTally(self.ends, np.array(X), bn.Labels.read(y, X))

    def prepare(self, X, classes):
        members = [Interval(e, bn.Labels.read(classes)) for e in self.ends]
        return bn.Predictors({str(h): h for h in members}).prepare(X, classes)


class Interval:
    def __init__(self, ends, labels):
        self.ends, self.labels = ends, labels

    def __call__(self, X):
        x = np.asarray(X)[:, 0]
        return self.labels.decode((self.ends[0] <= x) & (x < self.ends[1]))

    def __repr__(self):
        return "{:g} <= x < {:g} -> {}".format(*self.ends, self.labels.classes[1])


class IntervalTally(bn.Tally):
    def __init__(self, ends, rows, labels):
        self.rows, self.labels, self.all = rows, labels, [Interval(e, labels) for e in ends]
        self.errors = np.array([np.sum(labels.encode(h(rows)) != labels.bits) for h in self.all])
        self.spectrum = bn.Spectrum.from_errors(self.errors, len(rows), independence="fixed")

    def label_mass(self, X, q):
        weights = q[:, self.errors] / np.bincount(self.errors)[self.errors]
        second = np.array([self.labels.encode(h(X)) for h in self.all])
        return np.stack([weights @ ~second, weights @ second], axis=-1)

    def sample(self, counts, rng):
        return [self.all[rng.choice(np.flatnonzero(self.errors == k))] for k in counts]

    def best(self, k):
        return self.all[np.argmax(self.errors == k)]
