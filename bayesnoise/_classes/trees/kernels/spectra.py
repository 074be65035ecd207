"""The recursion upwards: the spectra of the children of a node of height 3.

Child 2 a, which answers yes to a, may split on any question b. Its children are then corners 0 and
1 of the square of a and b, and its spectrum gains

    ask[b] * (S_corner0 convolved with S_corner1).

The same square serves child 2 a + 1 and, with the questions in the other order, children 2 b and
2 b + 1. So each pair a <= b is visited once, and makes four convolutions.

Spectra are symmetric, so only the lower half of each is computed, and `complete` mirrors it.
"""

from typing import Any

from bayesnoise._base.jit import kernel
from bayesnoise._classes.trees.kernels.bands import band_of, correlate
from bayesnoise._classes.trees.kernels.layout import Atoms, Band
from bayesnoise._classes.trees.kernels.squares import atoms_of, fill_square
from bayesnoise._classes.trees.vectors import LANES, larger, part, pointers, shift, smaller

# A longer run of zeros in a spectrum is skipped. It must be at least `LANES`, since a strip that
# is read across the end of one run of atoms must not reach the next.
_LONG_GAP = 3 * LANES


@kernel(_nrt=False)
def add_squares(arrays: Any, firsts: Any, seconds: Any, largest: bool) -> None:
    """Add to the children's spectra the squares of a <= b, from two ranges of questions."""
    children, ceiling, square, node = pointers(arrays)
    for a in range(firsts[0], firsts[1]):
        for b in range(larger(a, seconds[0]), seconds[1]):
            if not fill_square(square, node, ceiling, a, b, largest):
                continue
            # Each side of the square is a child, which one question cuts into two corners.
            for side in range(2 if a == b else 4):
                answer = side & 1
                if side < 2:
                    child = 2 * a + answer
                    prior = node.ask[b]
                    wide = 2 * answer
                    slim = wide ^ 1
                else:
                    child = 2 * b + answer
                    prior = node.ask[a]
                    wide = answer
                    slim = wide ^ 2
                if square.sizes[wide] < square.sizes[slim]:
                    wide, slim = slim, wide

                # The corner with more rows has more zeros, so it is the one that is read as atoms.
                # The other is read in runs, and moved up to turn correlation into convolution.
                target = Band(band_of(children, child).values, 0, ceiling[child])
                atoms = atoms_of(square, node, wide)
                everywhere = Atoms(atoms.places, atoms.masses, 0)
                step = square.sizes[wide]
                moved = shift(square.dense, slim * square.dense_width + LANES - step)
                places, _, number = atoms_of(square, node, slim)
                start = 0
                while start < number:
                    end = _end_of_run(places, start, number)
                    run = Band(moved, step + places[start], step + places[end])
                    correlate(target, run, atoms, prior, everywhere, largest)
                    start = end + 1


@part
def _end_of_run(places: Any, start: int, number: int) -> int:
    """Return the last atom before the next long gap. A few good stumps lie far from the others."""
    last = number - 1
    zeros = places[last] - places[0] - number
    if zeros <= 2 * _LONG_GAP:  # Gaps come in mirrored pairs, so there is no long one.
        return last
    end = start
    while end < last and places[end + 1] - places[end] <= _LONG_GAP:
        end += 1
    return end


@kernel(_nrt=False)
def complete(arrays: Any, number: int, leaf: float, largest: bool) -> None:
    """Finish the first children's spectra: add the two leaves, mirror, and find the band."""
    bands, node = pointers(arrays)
    for child in range(number):
        values = band_of(bands, child).values
        size = node.sizes[child]
        errors = node.errors[child * node.width]  # Of stump 0, a constant.
        k = smaller(errors, size - errors)
        if largest:
            values[k] = larger(values[k], leaf)
        elif 2 * k == size:
            values[k] += 2 * leaf  # Both labels make k errors.
        else:
            values[k] += leaf

        low = size + 1
        for k in range(size >> 1, -1, -1):
            values[size - k] = values[k]
            if values[k] > 0:
                low = k
        bounds = shift(bands.bounds, 3 * child)
        bounds[1] = low
        bounds[2] = size - low
