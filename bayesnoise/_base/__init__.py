"""Numerics, argument checks, threads and displays: what every other layer may import."""
