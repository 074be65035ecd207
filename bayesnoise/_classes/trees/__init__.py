"""All decision trees up to a depth, summed exactly.

Read `weights` for the prior, and then `recursion`, `voting` and `descent` for the method.

| Module               | Job                                                          |
|----------------------|--------------------------------------------------------------|
| `prior`, `tally`     | the public `Trees`, and the `TreeTally` that it returns      |
| `cuts`, `overlap`    | the questions to ask, and whether they came from other rows  |
| `weights`            | the prior, as a factor for each choice at a node             |
| `recursion`          | the error spectrum, from the leaves up                       |
| `voting`             | the vote, from the root down                                 |
| `descent`            | draws, and the heaviest tree                                 |
| `summed`             | the same three under any log-likelihoods, for `given`        |
| `tree`, `nodes`      | one tree, with its predictions and its rules                 |
| `plot`               | its picture                                                  |
| `cost`, `schedule`   | the size of the work, and its division among threads         |
| `kernels`, `vectors` | the compiled loops, and the operations they are written in   |
"""

from bayesnoise._classes.trees.prior import Trees

__all__ = ["Trees"]
