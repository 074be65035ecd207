"""What the recursions will cost, in multiply-adds or their equivalent in time.

These estimates refuse work that is too large before it starts, and cut the rest into pieces for
threads. They are fitted to timings, and need be right only within a small factor.

With C questions and m rows, a node of height 3 has C^2 / 2 squares. Each takes C m / 32 to count
its rows, and four convolutions. The node's own spectrum then takes C m^2 / 12. A tree of depth d
has about (2 C)^(d - 3) / (d - 3)! such nodes, each with fewer rows.
"""

import math
from bisect import bisect_right
from collections.abc import Callable

# The recursion on single numbers takes this many questions at a time: two strips, or one uint32.
BLOCK = 32

# The tally's costs, in multiply-adds.
_PER_STUMP = 25  # The scalar work on one stump at one corner.
_PER_SQUARE = 1e4  # The loops' overhead on one square.
_PER_NODE = 2e6  # Python's work on one node.
_ROWS_AN_OPERATION = 32  # A population count takes 64 rows in about two operations.
_PER_VOTE = 4  # One question of one row, under one pair of blocks.
# Splits are uneven and the cost is quadratic, so a child costs as if it had this share of the rows.
_ROWS_A_CHILD = 0.55
# A stored spectrum's overhead, in entries, and an entry's bytes with its working copies.
_ENTRIES_A_NODE = 50
_BYTES_AN_ENTRY = 12
# Below depth 3, the bytes for each question and row: of the answers, and of the children's spectra.
_BYTES_AN_ANSWER = 2
_BYTES_A_CHILD_COUNT = 10

# The costs on single numbers, in multiply-adds.
_PER_LAST_OPTION = 10  # One stump of a last node.
_PER_UPPER_OPTION = 150  # One option of an upper node, which NumPy has to locate.
_PER_VISIT = 20  # Reaching one row.
_ROWS_A_PATH_OPERATION = 16  # Listing the rows of a path, for each of its questions.
# A node's overhead, as a number of options.
_LAST_OVERHEAD = 40
_UPPER_OVERHEAD = 4
# The evidence and one vote take about this many passes.
_PASSES = 3
# The bytes for each question and row, for each node, and for each question of an upper path.
_GIVEN_BYTES_AN_ANSWER = 3.0
_GIVEN_BYTES_A_NODE = 64
_GIVEN_BYTES_A_SUM = 200

_PER_SECOND = 1e10
# One limit covers time and memory: the default allows about seven minutes or 4 GB.
_PER_BYTE = 1000
# Below this, the product of a tree's factors would come too near to underflow.
_LOG_LIGHTEST = math.log(1e-250)
_SECONDS_IN = {"years": 3.15e7, "days": 86_400, "hours": 3600, "minutes": 60}


def squares_cost(questions: int, rows: float) -> float:
    """Return the cost of the spectra of all the children of a node of height 3."""
    corner_rows = rows / 4
    atoms = min(corner_rows, 2 * questions)
    convolution = atoms * corner_rows / 4  # Half of the result, from a band half as wide.
    corner = _PER_STUMP * questions + convolution
    counting = questions * rows / _ROWS_AN_OPERATION
    square = _PER_SQUARE + 4 * corner + counting
    return questions**2 / 2 * square


def splits_cost(questions: int, rows: float) -> float:
    """Return the cost of a node's spectrum, given dense spectra of its children."""
    # Children with shares p and 1 - p of the rows take p (1 - p) m^2, which averages m^2 / 6.
    # Only the lower half is computed.
    return questions * rows**2 / 12


def block_pair_cost(questions: int, rows: float, n_pairs: int, new_rows: int) -> float:
    """Return the cost of a vote on `new_rows` under one of a node's pairs of blocks."""
    return squares_cost(questions, rows) / n_pairs + _PER_VOTE * questions * new_rows


def estimate(depth: int, questions: int, rows: int) -> tuple[float, float]:
    """Return the operations and the bytes that a tally needs."""
    entries = float(questions * rows)
    if depth == 1:
        return entries / 2, _BYTES_AN_ANSWER * entries
    if depth == 2:
        return questions * entries / 2, (_BYTES_AN_ANSWER + _BYTES_A_CHILD_COUNT) * entries
    operations = 0.0
    for length in range(depth - 2):
        nodes = _multisets(2 * questions, length)
        operations += nodes * (_PER_NODE + splits_cost(questions, rows * _ROWS_A_CHILD**length))
        entries += nodes * (rows / 2**length + _ENTRIES_A_NODE)
    lowest = depth - 3
    operations += _multisets(2 * questions, lowest) * squares_cost(questions, rows / 2**lowest)
    return operations, _BYTES_AN_ENTRY * entries


def whole_blocks(questions: int) -> int:
    """Round a number of questions up to whole blocks."""
    return math.ceil(questions / BLOCK) * BLOCK


def path_cost(length: int, questions: int, rows: int) -> float:
    """Return the cost of summing over the rows that answer yes to a whole path."""
    listing = length / _ROWS_A_PATH_OPERATION
    summing = (_PER_VISIT + whole_blocks(questions)) / 2**length
    return rows * (listing + summing)


def stumps_cost(length: int, questions: int, rows: int) -> float:
    """Return the cost of the evidence at all the corners of one path of the last level."""
    options = 2 * whole_blocks(questions) + _LAST_OVERHEAD
    return path_cost(length, questions, rows) + 2**length * options * _PER_LAST_OPTION


def split_options_cost(questions: int) -> float:
    """Return the cost of the evidence of one node above the last level."""
    return (questions + _UPPER_OVERHEAD) * _PER_UPPER_OPTION


def estimate_given(depth: int, questions: int, rows: int) -> tuple[float, float]:
    """Return the operations and the bytes that the evidence and one vote need in `given`."""
    operations = 0.0
    memory = _GIVEN_BYTES_AN_ANSWER * questions * rows
    for length in range(depth):
        paths = _multisets(questions, length)
        nodes = paths * 2**length
        memory += _GIVEN_BYTES_A_NODE * nodes
        if length == depth - 1:
            operations += paths * stumps_cost(length, questions, rows)
        else:
            operations += paths * path_cost(length, questions, rows)
            operations += nodes * split_options_cost(questions)
            memory += _GIVEN_BYTES_A_SUM * paths * whole_blocks(questions)
    return _PASSES * operations, memory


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
    depth_that_fits = bisect_right(range(1, depth), limit, key=lambda less: cost(less, questions))
    cuts_that_fit = bisect_right(range(1, questions), limit, key=lambda less: cost(depth, less))
    remedies = []
    if depth_that_fits:
        remedies.append(f"depth to {depth_that_fits}")
    if cuts_that_fit:
        remedies.append(f"cuts to {cuts_that_fit}")
    operations, memory = estimate(depth, questions, rows)
    raise ValueError(
        f"Trees of depth {depth} with {questions:,} cuts on {rows:,} rows would cost about "
        f"{cost(depth, questions):.1e} operations ({_duration(operations / _PER_SECOND)} on one "
        f"core, and {memory / 1e9:,.1f} GB), and max_cost is {limit:.1e}. "
        f"Lower {' or '.join(remedies) or 'the number of rows'}, or raise max_cost. "
        "Every column keeps at least one cut, so a wide table may need fewer columns."
    )


def check_range(depth: int, rarest: float, leaf: float) -> None:
    """Refuse a prior whose lightest tree would underflow.

    `rarest` is the least prior of a split, and `leaf` that of a leaf above the depth limit.
    """

    def log_prior_if_complete(levels: int, each_leaf: float) -> float:
        leaves = 2**levels
        return (leaves - 1) * math.log(rarest) + leaves * math.log(each_leaf)

    # The lightest tree splits everywhere, or everywhere but in its last level.
    lightest = log_prior_if_complete(depth, 0.5)
    if leaf > 0:
        lightest = min(lightest, log_prior_if_complete(depth - 1, leaf))
    if lightest < _LOG_LIGHTEST:
        raise ValueError(
            f"Some trees of depth {depth} have a prior below 1e-250, which floating point cannot "
            "sum exactly. Lower depth, or use fewer cuts."
        )


def _multisets(choices: int, length: int) -> int:
    """Return the number of sorted paths of this length, in which a choice may repeat."""
    return math.comb(max(choices, 1) + length - 1, length)


def _duration(seconds: float) -> str:
    for unit, length in _SECONDS_IN.items():
        if seconds >= 2 * length:
            return f"{seconds / length:,.0f} {unit}"
    return f"{seconds:.2g} seconds"
