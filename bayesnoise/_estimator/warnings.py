"""When the estimator's answers should not be trusted.

A posterior's own checks read every error as a flip, which class overlap would fool. These rest on
the flip model and on the held-out scores instead.
"""

from collections.abc import Sequence

import numpy as np

from bayesnoise._base.checks import some
from bayesnoise._base.types import Floats
from bayesnoise._estimator.ensemble import Ensemble
from bayesnoise._estimator.leaks import Leak
from bayesnoise._estimator.training import Targets
from bayesnoise._posterior.flip_checks import constant_winner
from bayesnoise._real_labels.one_label.flip_model import FlipRateModel

# On fewer rows, or in a smaller class, nobody expects a clear answer.
_FEWEST_ROWS = 30
# One of two labels is rare if it has at most this share of the rows.
_RARE = 0.4
# A class is lost if under this share of its rows keep their label.
_LEAST_KEPT = 0.1
# The features say too little if the flip rate's interval is this wide, or reaches this high. Both
# are shares of the highest possible rate, on which scale the prior's interval is 0.95 wide.
_WIDEST_INTERVAL = 0.8
_PURE_NOISE = 0.96
_PROB = 0.95


def cautions(ensemble: Ensemble, targets: Targets, leaks: Sequence[Leak]) -> list[str]:
    """Return the warnings about an ensemble that was fitted to `targets`."""
    messages = [leak.message for leak in leaks if leak.hides_flips]
    # A leak would mislead the other checks.
    if not messages and (doubt := _doubt(ensemble, targets)):
        messages.append(doubt)
    if len(confined := ensemble.folds.confined_classes):
        messages.append(
            f"The rows labelled {some(targets.classes[confined])} come mostly from a few "
            "groups, so they were scored with the help of their own group. A mistake that such a "
            "group makes throughout cannot be found: check a few of its rows."
        )
    return messages


def _doubt(ensemble: Ensemble, targets: Targets) -> str | None:
    """Return the most important reason to doubt the flip model, if there is any."""
    flips = ensemble.flips
    scores = ensemble.held_out[:, ensemble.counted]
    if len(targets.codes) < _FEWEST_ROWS:
        return None
    targets = targets.take(ensemble.counted)
    if len(targets.codes) < _FEWEST_ROWS:
        return (
            "The rows of a group agree or disagree with their scores together, so the table is "
            f"worth only {len(targets.codes)} independent rows. That is too few to tell a flipped "
            "group from an unusual one. Do not rely on the suspects or the noise rate without "
            "checks. More groups would help."
        )
    if len(targets.classes) == 2:
        return _constant_has_won(flips, scores, targets) or _features_say_too_little(flips)
    return _features_say_too_little(flips) or _lost_classes(flips, scores, targets)


def _constant_has_won(flips: FlipRateModel, scores: Floats, targets: Targets) -> str | None:
    """Notice that a rare label is never predicted, so that all its rows look flipped."""
    second_share = targets.codes.mean()
    if min(second_share, 1 - second_share) > _RARE:
        return None
    predicted = flips.clean_proba(scores).argmax(axis=1)
    return constant_winner(np.eye(2)[predicted], targets.binary)


def _lost_classes(flips: FlipRateModel, scores: Floats, targets: Targets) -> str | None:
    """Notice the same among more than two classes."""
    n_classes = len(targets.classes)
    likeliest = flips.clean_proba(scores, targets.codes).argmax(axis=1)
    sizes = np.bincount(targets.codes, minlength=n_classes)
    kept = np.bincount(targets.codes[likeliest == targets.codes], minlength=n_classes)
    is_lost = (sizes >= _FEWEST_ROWS) & (kept < _LEAST_KEPT * sizes)
    if not is_lost.any():
        return None
    return (
        f"Almost all the rows labelled {some(targets.classes[is_lost])} look flipped. The features "
        "may simply not show those classes, so check a few of their rows before you relabel any."
    )


def _features_say_too_little(flips: FlipRateModel) -> str | None:
    """Notice a posterior of the flip rate that is as vague as its prior, or allows pure noise."""
    lower, upper = flips.posterior_interval(_PROB)
    is_narrow = upper - lower < _WIDEST_INTERVAL * flips.highest
    rules_out_pure_noise = upper < _PURE_NOISE * flips.highest
    if is_narrow and rules_out_pure_noise:
        return None
    lower, upper = flips.interval(_PROB)
    return (
        "The features say too little about the labels to tell flips from overlap: the rate of "
        f"random flips may be anywhere from {lower:.2f} to {upper:.2f}. Do not rely on the "
        "suspects. More rows, better features or your own models may help."
    )
