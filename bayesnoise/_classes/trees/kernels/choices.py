"""One step of the descent that draws a tree, or finds the heaviest, with given errors.

A choice is written as 0 or 1 for a leaf with that label, and as c + 1 for question c.
"""

from typing import Any

from bayesnoise._base.jit import kernel
from bayesnoise._classes.trees.kernels.lanes import part

# Equal priors that were multiplied in different orders still tie, and the first one wins.
_TIE = 1 - 1e-13


@part
def _merge(masses: Any, largest: bool) -> float:
    total = 0.0
    for i in range(len(masses)):
        total = max(total, masses[i]) if largest else total + masses[i]
    return total


@part
def _pick(masses: Any, uniform: float, largest: bool) -> int:
    goal, passed, chosen = _merge(masses, largest) * (_TIE if largest else uniform), 0.0, 0
    for i in range(len(masses)):
        if masses[i] > 0:
            chosen, passed = i, masses[i] if largest else passed + masses[i]
            if passed > goal:
                break
    return chosen


@part
def _shares(children: Any, question: int, k: int, room: Any) -> Any:
    """Return the fewest of `k` errors on the yes side, and the mass of each share from there."""
    yes, no = 2 * question, 2 * question + 1
    low = max(children.bounds[yes, 1], k - children.bounds[no, 2])
    ways = max(0, min(children.bounds[yes, 2], k - children.bounds[no, 1]) - low + 1)
    at_yes, at_no = children.bounds[yes, 0] + low, children.bounds[no, 0] + k - low
    for i in range(ways):
        room[i] = children.values[at_yes + i] * children.values[at_no - i]
    return low, room[:ways]


@kernel(_nrt=False)
def choose_splits(
    out: Any,
    errors: Any,
    uniforms: Any,
    children: Any,
    own: Any,
    ask: Any,
    leaf: float,
    room: Any,
    largest: bool,
) -> None:
    """Write the choice at one node, and its children's errors, for each of the sorted `errors`."""
    options, ways = room[: len(ask) + 1], room[len(ask) + 1 :]
    for draw in range(len(errors)):
        k = errors[draw]
        if draw == 0 or k != errors[draw - 1]:
            options[0], options[1] = leaf * (k == own[1] - own[0]), leaf * (k == own[0])
            for c in range(1, len(ask)):
                options[c + 1] = ask[c] * _merge(_shares(children, c, k, ways)[1], largest)
        out[draw, 0] = choice = _pick(options, uniforms[draw, 0], largest)
        if choice > 1:
            low, masses = _shares(children, choice - 1, k, ways)
            out[draw, 1] = low + _pick(masses, uniforms[draw, 1], largest)
            out[draw, 2] = k - out[draw, 1]


@kernel(_nrt=False)
def choose_stumps(
    out: Any,
    nodes: Any,
    errors: Any,
    uniforms: Any,
    counts: Any,
    sizes: Any,
    ask: Any,
    leaf: float,
    options: Any,
    largest: bool,
) -> None:
    """Write the choice at each of some nodes of height 1, and the labels of its two leaves."""
    for draw in range(len(errors)):
        own, k = counts[nodes[draw]], errors[draw]
        zeros, ones = k == sizes[nodes[draw]] - own[0], k == own[0]
        for c in range(len(ask)):
            # The leaves of question c are labelled 00, 01, 10 or 11. Question 0 is no split.
            mass = ask[c] / 4 if c else leaf
            options[4 * c], options[4 * c + 3] = mass * zeros, mass * ones
            options[4 * c + 1] = ask[c] / 4 * (k == sizes[nodes[draw]] - own[c])
            options[4 * c + 2] = ask[c] / 4 * (k == own[c])
        option = _pick(options, uniforms[draw], largest)
        out[draw, 0] = option // 4 + 1 if option >= 4 else option % 2
        out[draw, 1], out[draw, 2] = option // 2 % 2, option % 2
