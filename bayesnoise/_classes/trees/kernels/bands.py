"""The one operation on arrays over error counts, in which most of the time is spent.

Going down the tree, a child's outside weights are a *correlation* of its parent's with its
sibling's spectrum S:

    target[j] = sum over i of S[i] * source[i + j].

Going up, a split's spectrum is the convolution of its children's, the sum of S[i] * T[j - i]. That
is a correlation too. Negating a tree on n rows turns i errors into n - i and keeps its prior, so
S[i] = S[n - i], and the convolution is the sum of S[i] * T[i + j - n]: T, moved up by n counts.

The sum runs over the atoms of S only, and makes a strip of neighbouring j at a time.
"""

from typing import Any

from bayesnoise._base.jit import kernel
from bayesnoise._classes.trees.kernels.layout import Atoms, Band
from bayesnoise._classes.trees.vectors import (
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

# Looking for strips to skip pays only if at least this many counts are not wanted.
_MANY_UNWANTED = 2 * LANES


@part
def band_of(bands: Any, index: int) -> Band:
    """Return one of the `Bands`."""
    bounds = shift(bands.bounds, 3 * index)
    return Band(shift(bands.values, bounds[0]), bounds[1], bounds[2])


@part
def clear(values: Any, low: int, high: int) -> None:
    """Set the entries from `low` to `high` to zero, and the rest of the last strip."""
    k = low
    while k <= high:
        store(values, k, repeat(0.0))
        k += LANES


@part
def correlate(
    target: Band, source: Band, atoms: Atoms, scale: float, wanted: Atoms, largest: bool
) -> None:
    """Add to ``target[j]`` the sum over the atoms of ``scale * mass * source[place + j]``.

    If `wanted` has any atoms, then a j that is not one of their places may be skipped. With
    `largest`, a maximum takes the place of every sum.
    """
    places, masses, number = atoms
    if number == 0:
        return
    j = larger(target.low, source.low - places[number - 1])
    last = smaller(target.high, source.high - places[0])
    # Only the atoms from `first` up to `end` bring the strip at j into the source's band.
    first = 0 if places[0] + j + LANES > source.low else number
    end = number
    next_wanted = 0
    has_gaps = wanted.number > 0 and last - j > wanted.number + _MANY_UNWANTED
    while j <= last:
        while first > 0 and places[first - 1] + j + LANES > source.low:
            first -= 1
        while places[end - 1] + j > source.high:
            end -= 1
        if first == end:
            j = source.low - places[first - 1]
            continue

        values = shift(source.values, j)
        before = load(target.values, j)
        total = repeat(0.0)
        if largest:
            for i in range(first, end):
                total = larger(total, repeat(masses[i]) * load(values, places[i]))
            store(target.values, j, larger(before, repeat(scale) * total))
        else:
            # Each sum waits for the one before, so two totals take the atoms in turn.
            other = repeat(0.0)
            i = first
            while i + 1 < end:
                total += repeat(masses[i]) * load(values, places[i])
                other += repeat(masses[i + 1]) * load(values, places[i + 1])
                i += 2
            if i < end:
                total += repeat(masses[i]) * load(values, places[i])
            store(target.values, j, before + repeat(scale) * (total + other))

        j += LANES
        if has_gaps:
            while next_wanted < wanted.number - 1 and wanted.places[next_wanted] < j:
                next_wanted += 1
            j = larger(j, wanted.places[next_wanted])


@kernel(_nrt=False)
def correlate_each(arrays: Any, number: int, largest: bool) -> None:
    """Add to each of a `number` of targets its source, correlated with its spectrum and scaled.

    `places` and `masses` are room for the atoms of one spectrum.
    """
    targets, sources, spectra, scales, places, masses = pointers(arrays)
    everywhere = Atoms(places, masses, 0)
    for i in range(number):
        spectrum = band_of(spectra, i)
        n_atoms = 0
        for k in range(spectrum.low, spectrum.high + 1):
            # A zero is written too, and then overwritten, which is quicker than a branch.
            mass = spectrum.values[k]
            places[n_atoms] = k
            masses[n_atoms] = mass
            n_atoms += mass > 0
        atoms = Atoms(places, masses, n_atoms)
        correlate(band_of(targets, i), band_of(sources, i), atoms, scales[i], everywhere, largest)
