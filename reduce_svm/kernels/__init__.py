"""Kernels and their two primitives, the tile and the weighted sum."""
