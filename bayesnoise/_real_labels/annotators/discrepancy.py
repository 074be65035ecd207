"""What checked rows say of each annotator's accuracy, beyond what the model predicted.

Where the model is wrong, it can misjudge one annotator alone, such as an expert whom a bloc
outvotes. If it gives annotator j's label of row i the probability p_ij of being right, then

    logit P(the label is right)  =  logit p_ij + delta_j,     delta_j ~ Normal(0, 1/2)

The checked rows give each delta_j a posterior on a grid, and it moves the accuracy on the others.
"""

import numpy as np
from scipy.special import softmax

from bayesnoise._base.types import Bools, Floats
from bayesnoise._real_labels.annotators.annotations import Annotations
from bayesnoise._real_labels.inputs import Checks

_DELTA, _SCALE = np.linspace(-4, 4, 41), 1 / 2


def draw_shifts(
    data: Annotations,
    checks: Checks,
    counted: Bools,
    proba: Floats,
    draws: int,
    rng: np.random.Generator,
) -> Floats:
    """Return draws of the change in each annotator's number of right labels, draws by annotators.

    `proba` is by class and row, and must not know a checked row's class. Only the rows `counted`
    are changed.
    """
    annotators, right = len(data.names), proba[data.label, data.row]
    truth = np.full(len(data.index), -1)
    truth[checks.rows] = checks.truth
    checked = truth[data.row] >= 0
    moved = counted[data.row] & ~checked
    hits = np.bincount(data.annotator, truth[data.row] == data.label, annotators)
    checker, seen = data.annotator[checked], right[checked]
    giver, unseen = data.annotator[moved], right[moved]

    log_weights, shifts = np.empty((2, len(_DELTA), annotators))
    for step, delta in enumerate(_DELTA):
        gain = np.expm1(delta)
        fit = hits * delta - np.bincount(checker, np.log1p(gain * seen), annotators)
        log_weights[step] = fit - (delta / _SCALE) ** 2 / 2
        change = gain * unseen * (1 - unseen) / (1 + gain * unseen)
        shifts[step] = np.bincount(giver, change, annotators)

    uniforms, drawn = rng.random((draws, annotators)), np.zeros((draws, annotators), np.int8)
    for below in softmax(log_weights, axis=0).cumsum(axis=0)[:-1]:
        drawn += below < uniforms
    return np.take_along_axis(shifts, drawn, axis=0)
