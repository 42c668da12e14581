"""Solvers that see the data only through kernel primitives."""
