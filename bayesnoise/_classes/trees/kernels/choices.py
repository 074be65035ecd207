"""One step of the descent that draws a tree with k errors, or finds the heaviest one.

The terms of a node's spectrum at k are its *options*:

    a leaf with either label    leaf * [that label makes k errors]
    a split on question c       ask[c] * sum over i of S_yes[i] * S_no[k - i]

One is chosen in proportion to its mass. After a split, so is the term i of the sum, which shares
the errors between the children. With `largest`, the sums are maxima and the largest term is chosen.

A *choice* is written as 0 or 1 for a leaf with that label, and as c + 1 for question c.
"""

from typing import Any

from bayesnoise._base.jit import kernel
from bayesnoise._classes.trees.vectors import part

# Equal priors that were multiplied in different orders still tie, and the first one wins.
_TIE = 1 - 1e-13


@part
def _merge(masses: Any, largest: bool) -> float:
    """Return the sum of the masses, or the largest."""
    total = 0.0
    for i in range(len(masses)):
        total = max(total, masses[i]) if largest else total + masses[i]
    return total


@part
def _pick(masses: Any, uniform: float, largest: bool) -> int:
    """Return a position in proportion to its mass, or the first with the largest. Never a zero."""
    goal = _merge(masses, largest) * (_TIE if largest else uniform)
    passed = 0.0
    chosen = 0
    for i in range(len(masses)):
        if masses[i] > 0:
            chosen = i
            passed = masses[i] if largest else passed + masses[i]
            if passed > goal:
                break
    return chosen


@part
def _shares(children: Any, question: int, k: int, room: Any) -> Any:
    """Return the fewest of `k` errors that the yes child can take, and each share's mass."""
    yes = 2 * question
    no = yes + 1
    origins = children.bounds[:, 0]
    lows = children.bounds[:, 1]
    highs = children.bounds[:, 2]
    fewest = max(lows[yes], k - highs[no])
    most = min(highs[yes], k - lows[no])
    ways = max(0, most - fewest + 1)
    at_yes = origins[yes] + fewest
    at_no = origins[no] + k - fewest
    for i in range(ways):
        room[i] = children.values[at_yes + i] * children.values[at_no - i]
    return fewest, room[:ways]


@kernel(_nrt=False)
def choose_splits(
    out: Any,
    errors: Any,
    uniforms: Any,
    children: Any,
    leaf_errors: Any,
    ask: Any,
    leaf: float,
    room: Any,
    largest: bool,
) -> None:
    """Choose at one node, for each of the sorted `errors`.

    A row of `out` receives the choice, and after a split the errors of the yes and the no child.
    `leaf_errors` are the node's errors if it is a leaf with the first or the second label.
    """
    options = room[: len(ask) + 1]
    room_for_shares = room[len(ask) + 1 :]
    for draw in range(len(errors)):
        k = errors[draw]
        if draw == 0 or k != errors[draw - 1]:
            options[0] = leaf * (k == leaf_errors[0])
            options[1] = leaf * (k == leaf_errors[1])
            for c in range(1, len(ask)):
                _, masses = _shares(children, c, k, room_for_shares)
                options[c + 1] = ask[c] * _merge(masses, largest)
        choice = _pick(options, uniforms[draw, 0], largest)
        out[draw, 0] = choice
        if choice > 1:
            fewest, masses = _shares(children, choice - 1, k, room_for_shares)
            yes_errors = fewest + _pick(masses, uniforms[draw, 1], largest)
            out[draw, 1] = yes_errors
            out[draw, 2] = k - yes_errors


@kernel(_nrt=False)
def choose_stumps(
    out: Any,
    nodes: Any,
    errors: Any,
    uniforms: Any,
    stump_errors: Any,
    sizes: Any,
    ask: Any,
    leaf: float,
    options: Any,
    largest: bool,
) -> None:
    """Choose at each of some nodes of height 1.

    A row of `out` receives the choice, and the labels of the yes and the no leaf. Option
    4 c + 2 i + j asks question c and gives those leaves the labels i and j. Question 0 is no split.
    """
    for draw in range(len(errors)):
        k = errors[draw]
        own = stump_errors[nodes[draw]]
        size = sizes[nodes[draw]]
        all_first_fits = k == size - own[0]
        all_second_fits = k == own[0]
        for c in range(len(ask)):
            labelled = ask[c] / 4  # The two leaves' labels are fair coins.
            constant = labelled if c else leaf
            options[4 * c] = constant * all_first_fits
            options[4 * c + 1] = labelled * (k == size - own[c])
            options[4 * c + 2] = labelled * (k == own[c])
            options[4 * c + 3] = constant * all_second_fits
        option = _pick(options, uniforms[draw], largest)
        question = option // 4
        yes_label = option // 2 % 2
        no_label = option % 2
        out[draw, 0] = question + 1 if question else no_label
        out[draw, 1] = yes_label
        out[draw, 2] = no_label
