"""Draws from a posterior as ArviZ data."""
