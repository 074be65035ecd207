"""The recursion upwards: counting rows, and a node's spectrum from those of its children.

Two questions cut a node into the four corners of a *square*, in whichever order they are asked. One
pass of population counts gives the first corner's errors, and subtraction gives the other three.

Spectra are symmetric, so convolving with one is correlating with it, and only the lower half of
each result is computed. An array over error counts is passed in one of two forms: a *band*
(values, low, high), or its *atoms* (places, masses, number), which leave out the zeros.
"""

from typing import Any

from bayesnoise._base.jit import kernel
from bayesnoise._classes.trees.kernels import lanes
from bayesnoise._classes.trees.kernels.lanes import (
    LANES,
    larger,
    load,
    part,
    pointers,
    repeat,
    shift,
    smaller,
    store,
)

# A longer run of zeros in a spectrum is skipped. It must be at least `LANES`.
_GAP = 3 * LANES


@part
def _count_rows(node: Any, a: int, b: int, mask: Any, errors: Any) -> int:
    """Write each stump's errors on the rows that answer yes twice, and return their number."""
    lanes.keep_small()
    words, size = node.words, 0
    for w in range(words):
        mask[w] = node.rows[w] & node.yes[a * words + w] & node.yes[b * words + w]
        size += lanes.popcount(mask[w])
    for c in range(0, node.width, LANES):
        total = repeat(0)
        for w in range(words):
            wrong = lanes.intersect(load(node.wrong, c * words + w * LANES), repeat(mask[w]))
            total = lanes.add(total, lanes.popcount(wrong))
        store(errors, c, lanes.narrow(total))
    return size


@kernel(_nrt=False)
def count_children(counts: Any, room: Any, questions: int) -> None:
    """Fill in a node's counts under its first `questions`. Child 0 is the node itself."""
    lanes.keep_small()
    node, mask = pointers((counts, room))
    for question in range(questions):
        yes = shift(node.errors, 2 * question * node.width)
        size = _count_rows(node, 0, question, mask, yes)
        node.sizes[2 * question] = size
        node.sizes[2 * question + 1] = node.sizes[0] - size
        for c in range(0, node.width, LANES):
            store(yes, node.width + c, lanes.subtract(load(node.errors, c), load(yes, c)))


@part
def _reaches(node: Any, ceiling: Any, a: int, b: int, low: Any) -> bool:
    """Return whether corners with these fewest errors add to any child at or below its ceiling."""
    lanes.keep_small()
    a_first = (low[0] + low[1] <= ceiling[2 * a]) | (low[2] + low[3] <= ceiling[2 * a + 1])
    b_first = (low[0] + low[2] <= ceiling[2 * b]) | (low[1] + low[3] <= ceiling[2 * b + 1])
    return (a_first & (node.ask[b] > 0)) | (b_first & (node.ask[a] > 0))


@part
def fill_square(square: Any, node: Any, ceiling: Any, a: int, b: int, largest: bool) -> bool:
    """Find the spectra of the corners, unless they matter to no child. Return whether they do."""
    lanes.keep_small()
    width, errors, sizes, low = node.width, square.errors, square.sizes, square.low
    low[0] = low[1] = low[2] = low[3] = 0
    if not _reaches(node, ceiling, a, b, low):
        return False
    sizes[0] = _count_rows(node, a, b, square.mask, errors)
    sizes[1] = node.sizes[2 * a] - sizes[0]
    sizes[2] = node.sizes[2 * b] - sizes[0]
    sizes[3] = node.sizes[2 * a + 1] - sizes[2]
    for c in range(0, width, LANES):
        both = load(errors, c)
        only_b = lanes.subtract(load(node.errors, 2 * b * width + c), both)
        store(errors, width + c, lanes.subtract(load(node.errors, 2 * a * width + c), both))
        store(errors, 2 * width + c, only_b)
        neither = lanes.subtract(load(node.errors, (2 * a + 1) * width + c), only_b)
        store(errors, 3 * width + c, neither)
    for corner in range(4):
        size = fewest = repeat(lanes.narrow(sizes[corner]))
        for c in range(corner * width, (corner + 1) * width, LANES):
            stumps = load(errors, c)
            folded = smaller(stumps, lanes.subtract(size, stumps))
            store(square.folded, c, folded)
            fewest = smaller(fewest, folded)
        low[corner] = lanes.least_of(fewest)
    if not _reaches(node, ceiling, a, b, low):
        return False
    _add_stumps(square, node, largest)
    for corner in range(4):
        a_first = ceiling[2 * a + (corner >> 1)] - low[corner ^ 1]
        b_first = ceiling[2 * b + (corner & 1)] - low[corner ^ 2]
        _mirror(square, node, corner, larger(a_first, b_first), largest)
    return True


@part
def clear(values: Any, low: int, high: int) -> None:
    """Set the entries from `low` to `high` to zero, and the rest of the last strip."""
    lanes.keep_small()
    for k in range(low, high + 1, LANES):
        store(values, k, repeat(0.0))


@part
def _add_stumps(square: Any, node: Any, largest: bool) -> None:
    """Write the lower half of each corner's spectrum, in which a stump or its negation lies."""
    lanes.keep_small()
    step, width, dense = square.dense_width, node.width, shift(square.dense, LANES)
    for corner in range(4):
        low = square.low[corner]
        clear(shift(dense, corner * step), low - LANES, square.sizes[corner] - low + LANES)
    if largest:
        for corner in range(4):
            for c in range(node.questions):
                k = corner * step + square.folded[corner * width + c]
                dense[k] = larger(dense[k], node.stumps[c])
        return
    # Neighbouring stumps often share a count. Taking the corners in turn hides the wait for it.
    second, third, fourth = shift(dense, step), shift(dense, 2 * step), shift(dense, 3 * step)
    for c in range(node.questions):
        folded, prior = shift(square.folded, c), node.stumps[c]
        i, j, k, n = folded[0], folded[width], folded[2 * width], folded[3 * width]
        dense[i] += prior
        second[j] += prior
        third[k] += prior
        fourth[n] += prior


@part
def _mirror(square: Any, node: Any, corner: int, most: int, largest: bool) -> None:
    """Complete a corner's spectrum and list its atoms. Both are right up to `most` errors."""
    lanes.keep_small()
    size, middle = square.sizes[corner], (2 * corner + 1) * node.width
    dense = shift(square.dense, corner * square.dense_width + LANES)
    places, masses, n = shift(square.places, middle), shift(square.masses, middle), 0
    for last in range(smaller(most, size >> 1), square.low[corner] - 1, -LANES):
        held = lanes.positive(load(dense, last + 1 - LANES))
        while held:
            lane = lanes.highest_bit(held)
            held ^= 1 << lane
            k = last + 1 - LANES + lane
            places[-1 - n], places[n] = k, size - k
            masses[-1 - n] = masses[n] = dense[size - k] = dense[k]
            n += 1
    square.n_atoms[corner] = n
    # At half of the rows a stump meets its negation, and the atoms list that count twice.
    if not (largest | size & 1):
        dense[size >> 1] *= 2


@part
def atoms_of(square: Any, node: Any, corner: int) -> Any:
    """Return a corner's atoms."""
    lanes.keep_small()
    n = square.n_atoms[corner]
    start = (2 * corner + 1) * node.width - n
    return shift(square.places, start), shift(square.masses, start), 2 * n


@part
def band_of(bands: Any, index: int) -> Any:
    """Return one of the bands."""
    lanes.keep_small()
    bounds = shift(bands.bounds, 3 * index)
    return shift(bands.values, bounds[0]), bounds[1], bounds[2]


@part
def correlate(target: Any, band: Any, atoms: Any, scale: float, wanted: Any, largest: bool) -> None:
    """Add to target[j] the sum over the atoms (i, mass) of scale * mass * band[i + j].

    `wanted` is a sorted list (places, number). Unless it is empty, any other j may be skipped.
    With `largest`, a maximum takes the place of the sum.
    """
    lanes.keep_small()
    (out, j, last), (source, low, high), (places, masses, end) = target, band, atoms
    if not end:
        return
    j, last = larger(j, low - places[end - 1]), smaller(last, high - places[0])
    first, upcoming = end, 0
    while j <= last:
        # Only the atoms from `first` to `end` bring this strip into the band.
        while first > 0 and places[first - 1] + j + LANES > low:
            first -= 1
        while places[end - 1] + j > high:
            end -= 1
        if first == end:
            j = low - places[first - 1]
            continue
        total = repeat(0.0)
        if largest:
            for i in range(first, end):
                total = larger(
                    total, lanes.multiply(repeat(masses[i]), load(source, places[i] + j))
                )
            store(out, j, larger(load(out, j), lanes.multiply(repeat(scale), total)))
        else:
            for i in range(first, end):
                term = lanes.multiply(repeat(masses[i]), load(source, places[i] + j))
                total = lanes.add(total, term)
            store(out, j, lanes.add(load(out, j), lanes.multiply(repeat(scale), total)))
        j += LANES
        if wanted[1]:
            while upcoming < wanted[1] - 1 and wanted[0][upcoming] < j:
                upcoming += 1
            j = larger(j, wanted[0][upcoming])


@part
def _end_of_run(places: Any, start: int, number: int) -> int:
    """Return the last atom before the next long gap. A few good stumps lie far from the others."""
    lanes.keep_small()
    if places[number - 1] - places[0] <= number + 2 * _GAP:
        return number - 1
    while start + 1 < number and places[start + 1] - places[start] <= _GAP:
        start += 1
    return start


@kernel(_nrt=False)
def add_squares(arrays: Any, firsts: Any, seconds: Any, largest: bool) -> None:
    """Add to the children of a node of height 3 the splits from two ranges of questions."""
    lanes.keep_small()
    children, ceiling, square, node = pointers(arrays)
    for a in range(firsts[0], firsts[1]):
        for b in range(larger(a, seconds[0]), seconds[1]):
            if not fill_square(square, node, ceiling, a, b, largest):
                continue
            for side in range(2 if a == b else 4):
                if side < 2:
                    child, question, wide, narrow = 2 * a + side, b, 2 * side, 2 * side + 1
                else:
                    child, question, wide, narrow = 2 * b + side - 2, a, side - 2, side
                if square.sizes[wide] < square.sizes[narrow]:
                    wide, narrow = narrow, wide
                target, scale = (band_of(children, child)[0], 0, ceiling[child]), node.ask[question]
                # Reading the narrow corner from `size` further on makes a convolution.
                size, atoms = square.sizes[wide], atoms_of(square, node, wide)
                values = shift(square.dense, narrow * square.dense_width + LANES - size)
                places, _, number = atoms_of(square, node, narrow)
                start = 0
                while start < number:
                    end = _end_of_run(places, start, number)
                    band = values, size + places[start], size + places[end]
                    correlate(target, band, atoms, scale, (places, 0), largest)
                    start = end + 1


@kernel(_nrt=False)
def correlate_each(arrays: Any, number: int, largest: bool) -> None:
    """Add to each of a `number` of targets its source, correlated with its spectrum and scaled."""
    lanes.keep_small()
    targets, sources, spectra, scales, places, masses = pointers(arrays)
    for i in range(number):
        values, low, high = band_of(spectra, i)
        n_atoms = 0
        for k in range(low, high + 1):
            mass = values[k]
            places[n_atoms], masses[n_atoms] = k, mass
            n_atoms += mass > 0
        target, source = band_of(targets, i), band_of(sources, i)
        correlate(target, source, (places, masses, n_atoms), scales[i], (places, 0), largest)


@kernel(_nrt=False)
def complete(arrays: Any, number: int, leaf: float, largest: bool) -> None:
    """Add the two leaves to the first spectra, mirror each lower half, and find each range."""
    lanes.keep_small()
    bands, node = pointers(arrays)
    for child in range(number):
        values, size = band_of(bands, child)[0], node.sizes[child]
        errors = node.errors[child * node.width]
        k = smaller(errors, size - errors)
        values[k] = larger(values[k], leaf) if largest else values[k] + leaf * (1 + (2 * k == size))
        low = size + 1
        for k in range(size >> 1, -1, -1):
            values[size - k] = values[k]
            if values[k] > 0:
                low = k
        bands.bounds[3 * child + 1], bands.bounds[3 * child + 2] = low, size - low
