"""Model files, and files of predictions."""
