"""The error spectrum, the protocols that hypothesis classes follow, and priors on eta."""
