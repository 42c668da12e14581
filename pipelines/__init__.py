"""Runnable end-to-end scripts: `python -m pipelines.NAME --help`."""
