"""Selectors, which choose the rows of stage 1, and recoveries, which choose those of stage 2."""
