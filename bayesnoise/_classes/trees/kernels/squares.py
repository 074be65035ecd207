"""Counting rows and errors, and the spectra of the nodes of height 1.

A node of height 1 predicts as some stump c, or as its negation. If stump c errs on e_c of the
node's n rows, the node's spectrum is

    S[k] = sum over c of stumps[c] * ([k = e_c] + [k = n - e_c]).

So all that is needed from the data is e_c, which is a population count of two sets of rows.

Two questions a and b cut a node into the four corners of a *square*, in whichever order they are
asked:

                 b: yes     b: no
        a: yes   corner 0   corner 1     together, child 2 a
        a: no    corner 2   corner 3     together, child 2 a + 1
                 child 2 b  child 2 b + 1

Only corner 0 is counted from the rows. The children's counts are known, so subtraction gives the
other three. A corner's sibling is ``corner ^ 1`` if a is asked first, and ``corner ^ 2`` if b is.
"""

from typing import Any

from bayesnoise._base.jit import kernel
from bayesnoise._classes.trees.kernels.bands import clear
from bayesnoise._classes.trees.kernels.layout import Atoms
from bayesnoise._classes.trees.vectors import (
    LANES,
    highest_bit,
    larger,
    least_of,
    load,
    narrow,
    part,
    pointers,
    popcount,
    positive,
    repeat,
    shift,
    smaller,
    store,
)


@part
def _count_rows(node: Any, a: int, b: int, mask: Any, errors: Any) -> int:
    """Write each stump's errors on the rows that answer yes to a and b. Return their number."""
    words = node.words
    size = 0
    for w in range(words):
        mask[w] = node.rows[w] & node.yes[a * words + w] & node.yes[b * words + w]
        size += popcount(mask[w])
    for c in range(0, node.width, LANES):
        wrong = shift(node.wrong, c * words)
        total = repeat(0)
        for w in range(words):
            total += popcount(load(wrong, w * LANES) & repeat(mask[w]))
        store(errors, c, narrow(total))
    return size


@kernel(_nrt=False)
def count_children(counts: Any, room: Any, questions: int) -> None:
    """Fill in a node's `sizes` and `errors`, for the children under its first `questions`."""
    node, mask = pointers((counts, room))
    for question in range(questions):
        yes = shift(node.errors, 2 * question * node.width)
        no = shift(yes, node.width)
        size = _count_rows(node, 0, question, mask, yes)
        # Question 0 comes first, and its yes child is the node itself.
        node.sizes[2 * question] = size
        node.sizes[2 * question + 1] = node.sizes[0] - size
        for c in range(0, node.width, LANES):
            store(no, c, load(node.errors, c) - load(yes, c))


@part
def fill_square(square: Any, node: Any, ceiling: Any, a: int, b: int, largest: bool) -> bool:
    """Find the spectra of the corners, unless they matter to no child. Return whether they do.

    `ceiling` has the most errors that matter in each child, or -1.
    """
    low = square.low
    for corner in range(4):
        low[corner] = 0
    if not _matters(node, ceiling, a, b, low):
        return False  # Not even corners without errors would.

    sizes = square.sizes
    sizes[0] = _count_rows(node, a, b, square.mask, square.errors)
    sizes[1] = node.sizes[2 * a] - sizes[0]
    sizes[2] = node.sizes[2 * b] - sizes[0]
    sizes[3] = node.sizes[2 * a + 1] - sizes[2]

    width = node.width
    a_yes = shift(node.errors, 2 * a * width)
    a_no = shift(a_yes, width)
    b_yes = shift(node.errors, 2 * b * width)
    for c in range(0, width, LANES):
        both = load(square.errors, c)
        only_b = load(b_yes, c) - both
        store(square.errors, width + c, load(a_yes, c) - both)
        store(square.errors, 2 * width + c, only_b)
        store(square.errors, 3 * width + c, load(a_no, c) - only_b)

    for corner in range(4):
        size = repeat(narrow(sizes[corner]))
        fewest = size
        for c in range(corner * width, (corner + 1) * width, LANES):
            errors = load(square.errors, c)
            folded = smaller(errors, size - errors)
            store(square.folded, c, folded)
            fewest = smaller(fewest, folded)
        low[corner] = least_of(fewest)
    if not _matters(node, ceiling, a, b, low):
        return False

    _add_stumps(square, node, largest)
    for corner in range(4):
        # A corner may make the errors that its parent may, less the fewest that its sibling does.
        if_a_first = ceiling[2 * a + (corner >> 1)] - low[corner ^ 1]
        if_b_first = ceiling[2 * b + (corner & 1)] - low[corner ^ 2]
        _mirror(square, node, corner, larger(if_a_first, if_b_first), largest)
    return True


@part
def _matters(node: Any, ceiling: Any, a: int, b: int, low: Any) -> bool:
    """Return whether corners with these fewest errors add to any child at or below its ceiling."""
    a_first = (low[0] + low[1] <= ceiling[2 * a]) | (low[2] + low[3] <= ceiling[2 * a + 1])
    b_first = (low[0] + low[2] <= ceiling[2 * b]) | (low[1] + low[3] <= ceiling[2 * b + 1])
    return (a_first & (node.ask[b] > 0)) | (b_first & (node.ask[a] > 0))


@part
def _add_stumps(square: Any, node: Any, largest: bool) -> None:
    """Write the lower half of each corner's spectrum, in which a stump or its negation lies."""
    step = square.dense_width
    width = node.width
    dense = shift(square.dense, LANES)
    for corner in range(4):
        low = square.low[corner]
        high = square.sizes[corner] - low
        clear(shift(dense, corner * step), low - LANES, high + LANES)
    if largest:
        for corner in range(4):
            for c in range(node.questions):
                k = corner * step + square.folded[corner * width + c]
                dense[k] = larger(dense[k], node.stumps[c])
        return
    # Neighbouring stumps often share a count, and then each sum waits for the one before. Taking
    # the corners in turn fills that wait.
    second = shift(dense, step)
    third = shift(second, step)
    fourth = shift(third, step)
    for c in range(node.questions):
        folded = shift(square.folded, c)
        prior = node.stumps[c]
        k0 = folded[0]
        k1 = folded[width]
        k2 = folded[2 * width]
        k3 = folded[3 * width]
        dense[k0] += prior
        second[k1] += prior
        third[k2] += prior
        fourth[k3] += prior


@part
def _mirror(square: Any, node: Any, corner: int, most: int, largest: bool) -> None:
    """Complete a corner's spectrum and list its atoms. Both are right up to `most` errors."""
    size = square.sizes[corner]
    half = size >> 1
    dense = shift(square.dense, corner * square.dense_width + LANES)
    middle = (2 * corner + 1) * node.width
    places = shift(square.places, middle)
    masses = shift(square.masses, middle)
    # From the middle outwards, each atom goes to the left and its mirror image to the right.
    n = 0
    for last in range(smaller(most, half), square.low[corner] - 1, -LANES):
        first = last + 1 - LANES
        held = positive(load(dense, first))
        while held:
            lane = highest_bit(held)
            held ^= 1 << lane
            k = first + lane
            mass = dense[k]
            dense[size - k] = mass
            places[-1 - n] = k
            masses[-1 - n] = mass
            places[n] = size - k
            masses[n] = mass
            n += 1
    square.n_atoms[corner] = n
    # At half of the rows a stump meets its negation. The atoms list that count twice.
    if size == 2 * half and not largest:
        dense[half] *= 2


@part
def atoms_of(square: Any, node: Any, corner: int) -> Atoms:
    """Return a corner's spectrum as atoms."""
    n = square.n_atoms[corner]
    start = (2 * corner + 1) * node.width - n
    return Atoms(shift(square.places, start), shift(square.masses, start), 2 * n)
