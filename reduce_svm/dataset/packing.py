"""Splitting work into turns that each fit in memory."""

from collections.abc import Mapping
from typing import TypeVar

Key = TypeVar("Key")


def packed(sizes: Mapping[Key, float], room: float) -> list[list[Key]]:
    """Runs of keys whose sizes add up to at most `room`. A larger one has a run to itself."""
    runs: list[list[Key]] = []
    total = 0.0
    for key, size in sizes.items():
        if not runs or total + size > room:
            runs.append([])
            total = 0
        runs[-1].append(key)
        total += size
    return runs
