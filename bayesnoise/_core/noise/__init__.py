"""Priors on the noise level eta, and integrals against them."""
