"""All trees under any log-likelihoods: the recursion of the tally, on one number a node.

`paths` numbers the nodes, `kernels` holds the compiled loops, `inside` finds the evidence, and
`outside` finds votes and draws from it.
"""
