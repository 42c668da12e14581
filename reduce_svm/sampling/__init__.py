"""Passes that look at every row: the survey, its classes, and splits."""
