"""Which annotators copy one another, and so form one voice.

**Copies** never disagree, although each often does with its next closest peer.

**Near copies** look just like excellent annotators, who also seldom disagree. The other annotators
tell the two apart. A *bloc* is a cluster, by single linkage, whose members disagree at a rate d of
at most a quarter of their rate D with the closest outsider. If they err independently, a label that
they all give is all but true. Given that label, the outsiders then agree only by chance. So a bloc
is one voice if the outsiders' kappa, given its label, clearly exceeds both d / D and what hard rows
would explain. Each outsider is weighted by its own kappa with the rest, so that guessers do not
dilute the test.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from scipy import sparse
from scipy.cluster.hierarchy import linkage
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import squareform

from bayesnoise._base.types import Floats, Ints
from bayesnoise._real_labels.annotators.annotations import Annotations

# Copies are sought among this many annotators, the busiest, since every pair is compared.
_MOST_COMPARED = 200
# Two annotators who never disagree are copies if each disagrees this often with its closest
# peer, on as many rows. With fewer, two good annotators among weak ones would pass for copies.
_MISSING_DISAGREEMENTS = 20
# A rate of disagreement from fewer shared rows is too rough to link two annotators.
_FEWEST_SHARED = 40
# The largest d / D of a bloc, and the standard errors by which kappa must exceed it.
_LOOSEST_BLOC = 0.25
_CLEAR = 3
# The least D of a bloc. Below it, the closest outsider all but agrees with the bloc too.
_OFTEN = 0.1
# The largest d / D against only two outsiders, who may as well be the pair that errs together.
_LOOSEST_AGAINST_TWO = 0.05
# Hard rows give a real crowd up to this kappa even given the truth.
_ORDINARY_KAPPA = 0.2


def once_each(data: Annotations, voice: Ints) -> tuple[sparse.csr_array, sparse.csr_array]:
    """Return `Voices.labels` and `Voices.present` for every row, given each annotator's `voice`."""
    classes = len(data.classes)
    voices = voice.max() + 1
    speaker = voice[data.annotator]
    ones = np.ones(len(speaker))
    repeats = sparse.csr_array((ones, (data.row, speaker)), (len(data.index), voices))
    weight = 1 / repeats[data.row, speaker]
    cells = (data.row, speaker * classes + data.label)
    labels = sparse.csr_array((weight, cells), (len(data.index), voices * classes))
    return labels, repeats.sign()


def merge_copies(
    data: Annotations, labels: sparse.csr_array, present: sparse.csr_array
) -> tuple[Ints, bool]:
    """Return each annotator's voice, given `once_each` for the annotators themselves.

    Also return whether near copies were merged on the word of only two outsiders.
    Rules that give one class can only disagree by abstaining, so that counts.
    """
    abstains = data.single_class()
    classes = len(data.classes)
    given = present.sum(axis=0)
    busiest = np.argsort(-given, kind="stable")[:_MOST_COMPARED]
    shared = _products(present[:, busiest])
    by_class = (_products(labels[:, busiest * classes + k]) for k in range(classes))
    agreed = sum(by_class, np.zeros_like(shared))

    either = given[busiest, None] + given[busiest] - shared
    compared = np.where(abstains[busiest, None] | abstains[busiest], either, shared)
    differs = ~np.isclose(agreed, compared, rtol=1e-9)
    rate = differs * (1 - agreed / np.maximum(compared, 1))
    closest = rate.min(axis=1, where=differs, initial=np.inf)
    closest = np.nan_to_num(closest, posinf=0)  # With no peer, nothing shows a copy.
    expected = compared * np.minimum.outer(closest, closest)

    one, other = busiest[np.argwhere(~differs & (expected >= _MISSING_DISAGREEMENTS))].T
    copies = sparse.coo_array((np.ones(len(one)), (one, other)), (len(given), len(given)))
    voice = connected_components(copies, directed=False)[1].astype(np.intp)

    is_contested = False
    sense = _sense(data, busiest, agreed, shared)
    is_linked = (compared >= _FEWEST_SHARED) & ~abstains[busiest, None] & ~abstains[busiest]
    for members, looseness in _blocs(np.where(is_linked, rate, 1)):
        bloc = np.unique(voice[busiest[members]])
        merged = np.where(np.isin(voice, bloc), bloc[0], voice)
        merged = np.unique(merged, return_inverse=True)[1]
        outsiders = int(merged.max())
        if outsiders < 3 and looseness > _LOOSEST_AGAINST_TWO:
            continue
        needed = max(looseness, _ORDINARY_KAPPA)
        if len(bloc) > 1 and _least_kappa(data, merged, bloc[0], sense) > needed:
            voice = merged
            is_contested = outsiders < 3
    return voice, is_contested


def _products(columns: sparse.csr_array) -> Floats:
    return (columns.T @ columns).toarray()


def _blocs(rate: Floats) -> Iterator[tuple[list[int], float]]:
    """Yield each bloc's members and its d / D, the closest bloc first."""
    if len(rate) < 2:
        return
    links = linkage(squareform(rate, checks=False), "single")
    children = links[:, :2].astype(int)
    outer = np.zeros(len(rate) + len(links))
    outer[children] = links[:, [2]]
    clusters = [[each] for each in range(len(rate))]
    for (one, other), inner, outside in zip(children, links[:, 2], outer[len(rate) :], strict=True):
        clusters.append(clusters[one] + clusters[other])
        if outside >= _OFTEN and inner < _LOOSEST_BLOC * outside:
            yield clusters[-1], inner / outside


def _sense(data: Annotations, busiest: Ints, agreed: Floats, shared: Floats) -> Floats:
    """Return each busy annotator's kappa with the others, or 0 if it is negative."""
    usage = data.usage()[busiest]
    habits = usage / np.maximum(usage.sum(axis=1, keepdims=True), 1)
    by_chance = shared * (habits @ habits.T)
    others = ~np.eye(len(busiest), dtype=bool)
    beyond = np.sum(agreed - by_chance, axis=1, where=others)
    possible = np.sum(shared - by_chance, axis=1, where=others)
    sense = np.zeros(len(data.names))
    sense[busiest] = np.maximum(beyond, 0) / np.maximum(possible, 1)
    return sense


def _least_kappa(data: Annotations, voice: Ints, bloc: int, sense: Floats) -> float:
    """Return a lower bound for the outsiders' kappa, given a label that the whole `bloc` gave."""
    labels, present = once_each(data, voice)
    classes = len(data.classes)
    weight = np.bincount(voice, sense) / np.bincount(voice)
    weight[bloc] = 0
    verdict = labels[:, bloc * classes + np.arange(classes)].toarray()
    is_unanimous = np.isclose(verdict, 1)
    ballots = np.kron(weight[:, None], np.eye(classes))

    # These are weighted counts of the ordered pairs of outsiders within rows.
    agreeing = 0.0
    by_chance = 0.0
    for rows in is_unanimous.T:
        said = labels[rows]
        usage = said.sum(axis=0).reshape(-1, classes)
        given = usage.sum(axis=1)
        chances = weight[:, None] * usage / np.maximum(given, 1)[:, None]
        agreeing += np.sum((said @ ballots) ** 2) - np.sum(said.power(2) @ ballots**2)
        by_chance += np.sum((present[rows] @ chances) ** 2) - np.sum(given @ chances**2)
    spoke = present[is_unanimous.any(axis=1)]
    pairs, squares = (np.sum((spoke @ w) ** 2 - spoke @ w**2) for w in (weight, weight**2))
    if np.isclose(pairs, by_chance):
        return 0.0
    error = np.sqrt(2 * max(squares, 0)) / pairs
    return (agreeing - by_chance) / (pairs - by_chance) - _CLEAR * error
