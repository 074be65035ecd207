"""What the recursions will cost, in multiply-adds or their equivalent in time."""

import math
from bisect import bisect_right
from collections.abc import Callable

# The recursion on single numbers takes this many questions at a time.
BLOCK = 32

# In multiply-adds: the scalar work on one stump and on one square, and Python's on one node.
_PER_STUMP, _PER_SQUARE, _PER_NODE = 25, 1e4, 2e6
# On single numbers: one option of a last node and of an upper node, and one row's visit.
_PER_LAST_OPTION, _PER_UPPER_OPTION, _PER_VISIT = 10, 150, 20
_PER_SECOND = 1e10
# One limit covers time and memory: the default allows about seven minutes or 4 GB.
_PER_BYTE = 1000
# Below this, the product of a tree's factors would come too near to underflow.
_LOG_LIGHTEST = -250 * math.log(10)


def squares_cost(questions: int, rows: float) -> float:
    """Return the cost of the spectra of all the children of a node of height 3."""
    corner = rows / 4
    convolution = min(corner, 2 * questions) * corner / 4
    square = _PER_SQUARE + 4 * (_PER_STUMP * questions + convolution) + questions * rows / 32
    return questions**2 / 2 * square


def splits_cost(questions: int, rows: float) -> float:
    """Return the cost of a node's spectrum, given dense spectra of its children."""
    return questions * rows**2 / 12


def estimate(depth: int, questions: int, rows: int) -> tuple[float, float]:
    """Return the operations and the bytes that a tally needs."""
    stored = float(questions * rows)
    if depth < 3:
        return (questions ** (depth - 1)) * stored / 2, 2 * stored + 10 * stored * (depth - 1)
    operations = 0.0
    for level in range(depth - 2):
        nodes = math.comb(max(2 * questions, 1) + level - 1, level)
        operations += nodes * (_PER_NODE + splits_cost(questions, rows * 0.55**level))
        stored += nodes * (rows / 2**level + 50)
    return operations + nodes * squares_cost(questions, rows / 2 ** (depth - 3)), 12 * stored


def padded(questions: int) -> int:
    """Round a number of questions up to whole blocks."""
    return -(-questions // BLOCK) * BLOCK


def path_cost(length: int, questions: int, rows: int) -> float:
    """Return the cost of summing over the rows that answer yes to a whole path."""
    return rows * (length / 16 + (_PER_VISIT + padded(questions)) / 2**length)


def stumps_cost(length: int, questions: int, rows: int) -> float:
    """Return the cost of the evidence at all the corners of one path of the last level."""
    options = 2 * padded(questions) + 40
    return path_cost(length, questions, rows) + 2**length * options * _PER_LAST_OPTION


def split_options_cost(questions: int) -> float:
    """Return the cost of the evidence of one node above the last level."""
    return (questions + 4) * _PER_UPPER_OPTION


def estimate_given(depth: int, questions: int, rows: int) -> tuple[float, float]:
    """Return the operations and the bytes that the evidence and one vote need in `given`."""
    operations, memory = 0.0, 3.0 * questions * rows
    for length in range(depth):
        paths = math.comb(max(questions, 1) + length - 1, length)
        nodes = paths * 2**length
        memory += 64 * nodes
        if length == depth - 1:
            operations += paths * stumps_cost(length, questions, rows)
        else:
            operations += paths * path_cost(length, questions, rows)
            operations += nodes * split_options_cost(questions)
            memory += 200 * paths * padded(questions)
    return 3 * operations, memory


def check_cost(
    depth: int,
    questions: int,
    rows: int,
    limit: float,
    estimate: Callable[[int, int, int], tuple[float, float]] = estimate,
) -> None:
    """Refuse work past the limit, and say what would fit."""

    def cost(depth: int, questions: int) -> float:
        operations, memory = estimate(depth, questions, rows)
        return max(operations, _PER_BYTE * memory)

    if cost(depth, questions) <= limit:
        return
    fewer = bisect_right(range(1, questions), limit, key=lambda cuts: cost(depth, cuts))
    lower = bisect_right(range(1, depth), limit, key=lambda levels: cost(levels, questions))
    remedies = [f"depth to {lower}"] * (lower > 0) + [f"cuts to {fewer}"] * (fewer > 0)
    operations, memory = estimate(depth, questions, rows)
    raise ValueError(
        f"Trees of depth {depth} with {questions:,} cuts on {rows:,} rows would cost about "
        f"{cost(depth, questions):.1e} operations ({_duration(operations / _PER_SECOND)} on one "
        f"core, and {memory / 1e9:,.1f} GB), and max_cost is {limit:.1e}. "
        f"Lower {' or '.join(remedies) or 'the number of rows'}, or raise max_cost. "
        "Every column keeps at least one cut, so a wide table may need fewer columns."
    )


def check_range(depth: int, rarest: float, leaf: float) -> None:
    """Refuse a prior whose lightest tree, made of these factors, would underflow."""
    splits, lightest_leaf = 2**depth - 1, min(0.5, leaf or 0.5)
    full = splits * math.log(rarest) + (splits + 1) * math.log(0.5)
    stopped = splits // 2 * math.log(rarest) + (splits + 1) // 2 * math.log(lightest_leaf)
    if min(full, stopped) < _LOG_LIGHTEST:
        raise ValueError(
            f"Some trees of depth {depth} have a prior below 1e-250, which floating point cannot "
            "sum exactly. Lower depth, or use fewer cuts."
        )


def _duration(seconds: float) -> str:
    for unit, length in (("years", 3.15e7), ("days", 86_400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:,.0f} {unit}"
    return f"{seconds:.2g} seconds"
