"""All trees under any log-likelihoods: the recursion of the tally, on one number a node.

| Module     | Job                                                                  |
|------------|----------------------------------------------------------------------|
| `inside`   | the evidence, from the leaves up; read this one first                |
| `outside`  | the vote, from the root down                                         |
| `draws`    | trees from the posterior                                             |
| `prepared` | those three behind the protocol of `given`                           |
| `paths`    | a number for every node                                              |
| `layout`   | the arrays that the kernels take                                     |
| `row_sums` | kernels: sums over a node's rows, and their transpose                |
| `options`  | kernels: the weight of each thing that a node may do                 |
"""
